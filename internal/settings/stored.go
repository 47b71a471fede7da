package settings

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// VersionKey names the format of a stored config. Those of version 1 lack it.
const VersionKey = "format_version"

// formatVersion goes up when a key changes its meaning. A new key needs only an old tag.
const formatVersion = 2

func isVersion(e Entry) bool { return e.Key == VersionKey }

func checkVersion(text string) error {
	version, err := strconv.Atoi(strings.TrimSpace(text))
	switch {
	case err != nil || version < 1:
		return fmt.Errorf("%s is %q; it must be a whole number from 1 to %d", VersionKey, text, formatVersion)
	case version > formatVersion:
		return fmt.Errorf("the config has format version %d, but this gymbridge reads up to %d; upgrade gymbridge", version, formatVersion)
	}
	return nil
}

// Old returns what a config from before the setting existed means by it, as
// [Field.String] would write it. It is empty for a setting that was always there.
func (f Field) Old() string { return f.tag.Get("old") }

// SetOld gives its old value to each setting that has one.
func (fs Fields) SetOld() error {
	for _, f := range fs.where(func(f Field) bool { return f.Old() != "" }) {
		node, err := parseNode(f.Old())
		if err == nil {
			err = f.SetNode(node)
		}
		if err != nil {
			return fmt.Errorf("the old tag of %s: %w", f.Key, err)
		}
	}
	return nil
}

// AllIn reports whether the entries have every setting that was always there.
func (fs Fields) AllIn(entries []Entry) bool {
	return !slices.ContainsFunc(fs, func(f Field) bool {
		return f.Old() == "" && !slices.ContainsFunc(entries, func(e Entry) bool { return e.Key == f.Key })
	})
}
