package experiment

import (
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/runs/runfolder"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// inheritedWrappers returns those that a run of this config must have in place of
// its own, or nil. Only a run folder is trusted to name code. A wrapper that the
// user names without arguments gets those that the origin gave it.
func (c *Config) inheritedWrappers(o origin, chosen bool) []envs.Wrapper {
	if !c.InheritWrappers {
		return nil
	}
	if !chosen && o.config != nil && len(o.config.Wrappers) > 0 {
		return o.config.Wrappers
	}
	if completed := catalog.KeepArguments(c.Wrappers, o.wrappers); !slices.EqualFunc(completed, c.Wrappers, sameWrapper) {
		return completed
	}
	return nil
}

// checkWrappers refuses an env that lacks a wrapper of the origin's, since a
// wrapper can change what an action or an observation means and leave its space as it is.
func (r *run) checkWrappers(trained []envs.Wrapper) error {
	var flags []string
	for _, w := range trained {
		if !slices.ContainsFunc(r.env.Spec().Wrappers, func(own envs.Wrapper) bool { return runfolder.EnvName(own.Name) == runfolder.EnvName(w.Name) }) {
			flags = append(flags, "--wrapper "+runfolder.Quote(w.Name))
		}
	}
	if len(flags) == 0 || !r.config.InheritWrappers {
		return nil
	}
	return usage.Errorf("init_from: the policy was trained with wrappers that this run lacks; if you trust their code, add %s, or set inherit_wrappers=false to train without them",
		strings.Join(flags, " "))
}
