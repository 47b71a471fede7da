package store

import "runtime/debug"

const module = "github.com/gymbridge/gymbridge"

// release is the Python package's version. py/hatch_build.py has the linker set it.
var release string

// Version returns the module's version, in the command or in a user's program.
func Version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		info = new(debug.BuildInfo)
	}
	if release != "" {
		return release + commit(info.Settings)
	}
	for _, m := range append(info.Deps, &info.Main) {
		if m.Path == module && m.Version != "" {
			return m.Version
		}
	}
	return "(devel)"
}

// commit returns a suffix such as "+0123456789ab.dirty", if Go recorded the commit.
// It tells apart the builds between one release and the next.
func commit(settings []debug.BuildSetting) string {
	var revision, dirty string
	for _, s := range settings {
		switch {
		case s.Key == "vcs.revision":
			revision = "+" + s.Value[:min(len(s.Value), 12)]
		case s.Key == "vcs.modified" && s.Value == "true":
			dirty = ".dirty"
		}
	}
	if revision == "" {
		return ""
	}
	return revision + dirty
}
