package catalog

import (
	"maps"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/runs/runfolder"
	"github.com/gymbridge/gymbridge/internal/settings/redact"
)

// KeepArguments returns the named wrappers with the arguments that a policy was
// trained with, for each that was named without any. Where the policy withholds
// some, the named arguments supply those and the rest stay.
func KeepArguments(named, trained []envs.Wrapper) []envs.Wrapper {
	named = slices.Clone(named)
	for i, w := range named {
		at := slices.IndexFunc(trained, func(t envs.Wrapper) bool { return runfolder.EnvName(t.Name) == runfolder.EnvName(w.Name) })
		if at < 0 {
			continue
		}
		if args := trained[at].Args; w.Args == nil || len(redact.Withheld(args)) > 0 {
			named[i].Args = maps.Clone(args)
			maps.Copy(named[i].Args, w.Args)
		}
		trained = trained[at+1:]
	}
	return named
}
