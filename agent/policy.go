package agent

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
)

// Policy is a trained agent. It never changes, so any number of goroutines may
// share it, each acting through an [Actor] of its own.
type Policy struct {
	model
	check *envs.Checker
}

// Design describes the policy and its env. Do not change what it points to.
func (p *Policy) Design() Design { return p.design }

// UsesMask reports whether the env gave action masks in training. Such a policy
// never learned to avoid illegal actions, so its actors refuse to act without a mask.
func (p *Policy) UsesMask() bool { return p.sawMask }

// ActorFor is like [Policy.Actor] for an env that is open now, rather than the
// one stored with the policy. It checks that the spaces agree, and looks Dict
// values up by key, since Gymnasium versions order them differently. The env may
// have the keys that were for critics only. As in training, a step on which the env
// gives no mask allows every action.
func (p *Policy) ActorFor(env envs.Spec, seed uint64) (*Actor, error) {
	own := p.design.Env
	if err := env.Validate(); err != nil {
		return nil, err
	}
	encoder, ok := p.encoder.reading(env.Observation)
	if seen := env.Observation; !ok || len(encoder.leaves) != len(seen.Leaves()) && len(encoder.leaves) != len(without(seen, p.design.CriticOnly).Leaves()) {
		return nil, fmt.Errorf("the policy observes %v, but the env gives %v; use an env like %s", own.Observation, env.Observation, own.ID)
	}
	if !slices.EqualFunc(own.Action.Leaves(), env.Action.Leaves(), sameLeaf) {
		return nil, fmt.Errorf("the policy acts in %v, but the env takes %v; use an env like %s", own.Action, env.Action, own.ID)
	}
	actor := p.Actor(seed)
	actor.encoder, actor.check = encoder, envs.NewChecker(env)
	actor.maskInValues, actor.needsMask = env.MaskSource == envs.MaskFromObservation, false
	return actor, nil
}

func sameLeaf(a, b envs.Leaf) bool {
	return a.Path == b.Path && sameLayout(a.Space, b.Space) && sameBounds(a.Space, b.Space)
}

// Actor returns a new actor. The seed matters only to [Actor.Sample].
func (p *Policy) Actor(seed uint64) *Actor {
	_, logStd := p.split()
	return &Actor{
		policy: p, encoder: p.encoder, check: p.check, rng: rand.New(rand.NewPCG(seed, 0)),
		runner: p.newRunner(nil, p.encoder.width, nil), chooser: newChooser(&p.design, logStd),
		maskInValues: p.design.Env.MaskSource == envs.MaskFromObservation, needsMask: p.sawMask,
	}
}
