package algos

import (
	"slices"

	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/features"
)

// setEncoder returns what the built-in network does with an env's sets of entities.
func (s Settings) setEncoder(env envs.Spec) nn.SetEncoder {
	e := nn.SetEncoder{Hidden: s.EntityNetArch, Attention: s.EntityEncoder == "attention"}
	encoder, _ := features.NewEncoder(env.Observation) // An agent refuses what is too wide.
	for _, set := range encoder.Sets() {
		e.Sets = append(e.Sets, nn.Set(set))
	}
	chosen, ok := encoder.SetOf(env.ActionOver)
	if !ok {
		return e
	}
	e.Actions, e.Chosen = env.Action.Choices(0), slices.Index(e.Sets, nn.Set(chosen))
	mask, noMask := env.MaskLeaf()
	for _, leaf := range encoder.Leaves {
		if noMask == nil && leaf.Path == mask.Path && leaf.Set == nil { // As an input, it would tie the weights to the slots.
			e.MaskFrom, e.MaskTo = leaf.Lo, leaf.Hi
		}
	}
	return e
}

// checkSets reports the settings of sets that do nothing.
func (s *Settings) checkSets(run *Run) {
	m := modelsOf(run.Learner)
	switch {
	case m == nil:
	case len(m.Spec.Observation.Sets()) == 0:
		run.Unused("the observation has no Sequence, and entities names no Box", &s.EntityEncoder, &s.EntityNetArch)
	case m.opts.Network != nil || m.opts.Modules.Network != nil:
		run.Unused("the run has a network of its own", &s.EntityEncoder, &s.EntityNetArch)
	}
}

// adviseSets says how the actions are read, since a forgotten action_over or action_options is otherwise hard to see.
func adviseSets(run *Run) {
	env := run.Env
	for _, set := range env.Observation.Sets() {
		switch {
		case env.Action.Kind != envs.KindDiscrete || env.Action.Choices(0)%set.Max != 0:
		case set.Key == env.ActionOver:
			run.Logf("Each action chooses one of up to %d entities of %s, with action_options=%d", set.Max, set.Key, env.Action.Choices(0)/set.Max)
		case env.ActionOver == "":
			run.Logf("The built-in network does not see the order of %s; if an action chooses one of its entities, set action_over=%[1]s", set.Key)
		}
	}
}
