package agent

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/features"
)

// Sets locates the sets of an observation space among a network's inputs, in the order of [envs.Space.Sets].
func Sets(observation envs.Space) (sets []nn.Set) {
	e, _ := features.NewEncoder(observation) // an agent refuses what is too wide
	for _, set := range e.Sets() {
		sets = append(sets, nn.Set(set))
	}
	return sets
}

// Resize returns a policy with the same weights, for up to n entities in the sets that have
// those keys, or else in every set. If an action chooses an entity, the actions change to match.
func (p *Policy) Resize(n int, keys ...string) (*Policy, error) {
	if err := p.single(); err != nil {
		return nil, err
	}
	limits := p.file.Env.Observation.Limits()
	if len(limits) == 0 {
		return nil, fmt.Errorf("the policy observes %v, which has no set of entities to resize", p.file.Env.Observation)
	}
	if len(keys) == 0 {
		keys = slices.Collect(maps.Keys(limits))
	}
	for _, key := range keys {
		if limits[key] == 0 {
			return nil, fmt.Errorf("the policy has no set %q; its sets are %q", key, slices.Sorted(maps.Keys(limits)))
		}
		limits[key] = n
	}
	return p.resized(limits)
}

// resizedFor returns the policy with the limits that an observation space has for its sets.
// That space need not mark its Boxes as entities.
func (p *Policy) resizedFor(observation envs.Space) (*Policy, error) {
	limits, theirs := map[string]int{}, observation.Leaves()
	for _, own := range p.encoder.Leaves {
		at := slices.IndexFunc(theirs, func(l envs.Leaf) bool { return l.Path == own.Path })
		switch {
		case own.Set == nil:
		case at >= 0 && theirs[at].Set != nil:
			limits[own.Set.Key] = theirs[at].Set.Max
		case at >= 0 && len(theirs[at].Shape) == 2:
			limits[own.Set.Key] = theirs[at].Shape[0]
		default: // The caller refuses such a space.
			limits[own.Set.Key] = own.Set.Max
		}
	}
	return p.resized(limits)
}

func (p *Policy) resized(limits map[string]int) (*Policy, error) {
	if maps.Equal(limits, p.file.Env.Observation.Limits()) {
		return p, nil
	}
	env, err := p.file.Env.Resize(limits)
	if err != nil {
		return nil, err
	}
	resized, err := p.movedTo(env)
	if err == nil {
		resized.critic = sync.OnceValues(func() (*Policy, error) { return p.resizedCritic(limits) })
	}
	return resized, err
}

// movedTo returns the policy for an env that differs from its own only in the limits of its sets.
func (p *Policy) movedTo(env envs.Spec) (*Policy, error) {
	file, err := p.file.Members()[0].Resize(env)
	if err == nil {
		_, err = nn.NewModule(file.Network.Description())
	}
	if err != nil {
		return nil, fmt.Errorf("the policy's network is tied to the limits %v, and cannot take %v; only the built-in network, "+
			"or one of nn.Layers that pools over its entities, serves any number (%w)", p.file.Env.Observation.Limits(), env.Observation.Limits(), err)
	}
	moved, err := openMember("it", file, nil)
	if err != nil {
		return nil, fmt.Errorf("the policy cannot take the limits %v; use fewer entities (%w)", env.Observation.Limits(), errors.Unwrap(errors.Unwrap(err)))
	}
	return moved, nil
}

func (p *Policy) resizedCritic(limits map[string]int) (*Policy, error) {
	critic, err := p.openCritic()
	if err != nil {
		return nil, err
	} else if p.hasValues() {
		return critic.resized(limits)
	}
	// A critic's observation is a Tuple that begins with the env's whole observation.
	whole, env := p.file.Env, critic.file.Env
	whole.Observation = env.Observation.Parts[0]
	if whole, err = whole.Resize(limits); err != nil {
		return nil, fmt.Errorf("the critic cannot be resized with its policy: %w", err)
	}
	env.Observation.Parts = slices.Concat([]envs.Space{whole.Observation}, env.Observation.Parts[1:])
	return critic.movedTo(env)
}

// clearPadding returns the scaled features y, with zeros where the raw ones, x, have padding.
func (a *Agent) clearPadding(y, x ad.Value) ad.Value {
	var parts []ad.Value
	done := 0
	passOn := func(upTo int) {
		if done < upTo {
			parts = append(parts, ad.Columns(y, done, upTo))
		}
	}
	for _, set := range a.encoder.Sets() {
		passOn(set.Offset)
		_, present := nn.Set(set).Entities(x)
		rows := ad.Reshape(ad.Columns(y, set.Offset, set.End()), set.Cols)
		parts, done = append(parts, ad.Flatten(ad.ZeroPadding(rows, present))), set.End()
	}
	passOn(y.Cols())
	return ad.Concat(parts...)
}
