package store

import (
	"runtime/debug"
	"testing"
)

func TestCommit(t *testing.T) {
	revision := debug.BuildSetting{Key: "vcs.revision", Value: "0123456789abcdef0123"}
	for want, settings := range map[string][]debug.BuildSetting{
		"":                    {{Key: "vcs.modified", Value: "true"}}, // a repository with no commit yet
		"+0123456789ab":       {revision, {Key: "vcs.modified", Value: "false"}},
		"+0123456789ab.dirty": {revision, {Key: "vcs.modified", Value: "true"}},
	} {
		if got := commit(settings); got != want {
			t.Errorf("%v gives %q, want %q", settings, got, want)
		}
	}
}
