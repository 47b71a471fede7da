package runfolder

import "regexp"

var pickledEnv = regexp.MustCompile(`^env_[0-9a-f]{12}\.py$`)

// IsPickledEnv reports whether file is the name of one in which gymbridge.train keeps an env or a wrapper.
func IsPickledEnv(file string) bool { return pickledEnv.MatchString(file) }
