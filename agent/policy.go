package agent

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/gymbridge/gymbridge/agent/internal/runner"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/features"
	"github.com/gymbridge/gymbridge/internal/format/atomicfile"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
	"github.com/gymbridge/gymbridge/internal/format/tensorfile"
)

// Policy is a trained agent. It never changes, so any number of goroutines may
// share it, each acting through an [Actor] of its own. The policy of a
// game holds those of all its agents: see [Policy.For].
type Policy struct {
	file    *policyfile.Policy
	design  Design
	module  *nn.Module
	encoder features.Encoder
	check   *envs.Checker
	// members is nil unless the policy is a game's. Its other fields are then those of the first member.
	members []*Policy
	// critic opens the policy's critic. It may be nil.
	critic func() (*Policy, error)
}

func newPolicy(file *policyfile.Policy, design Design, module *nn.Module) *Policy {
	encoder, _ := features.NewEncoder(file.Env.Observation) // the file's Widths have been checked
	return &Policy{file: file, design: design, module: module, encoder: encoder, check: envs.NewChecker(file.Env)}
}

// Load reads a policy file, and its critic's if that lies beside it. It never runs code from them.
func Load(path string) (*Policy, error) { return LoadWith(path, nil) }

// LoadWith is like [Load] for a policy that was trained with a custom network
// that is not made of [nn.Layers], such as a Gorgonia graph. Build must make that network again.
func LoadWith(path string, build nn.Builder) (*Policy, error) {
	file, err := policyfile.ReadFile(path)
	if err != nil {
		return nil, err
	}
	p, err := open(path, file, build)
	if err == nil {
		p.readCritic(path)
	}
	return p, err
}

// Parse is like [Load] for the bytes of a file, such as an embedded one.
func Parse(data []byte) (*Policy, error) { return ParseWith(data, nil) }

// ParseWith is to [Parse] as [LoadWith] is to [Load].
func ParseWith(data []byte, build nn.Builder) (*Policy, error) {
	file, err := policyfile.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("the policy %w", err)
	}
	return open("the policy", file, build)
}

// open makes the policies of a file. Errors begin with the name.
func open(name string, f *policyfile.Policy, build nn.Builder) (*Policy, error) {
	var members []*Policy
	for _, file := range f.Members() {
		member, err := openMember(name, file, build)
		if err != nil {
			return nil, err
		}
		members = append(members, member)
	}
	return joined(f, members), nil
}

// openMember makes one policy's network, and checks its graph.
func openMember(name string, f *policyfile.Policy, build nn.Builder) (_ *Policy, err error) {
	var module *nn.Module
	switch {
	case f.Network.Kind != policyfile.Custom:
		if module, err = nn.NewModule(f.Network.Description()); err == nil && !f.Unlimited {
			err = module.CheckCost()
		}
	case build == nil:
		return nil, fmt.Errorf("%s %w", name, policyfile.ErrCustom)
	default:
		if module, err = build.Build(f.Network.Widths[0], f.Network.Widths[1]); err != nil {
			return nil, fmt.Errorf("%s does not fit the given network: %w", name, err)
		} else if _, _, n := module.Shape(); n != len(f.Params) {
			return nil, fmt.Errorf("%s does not fit the given network: it has %d parameters, where %d are needed", name, len(f.Params), n)
		}
	}
	p := newPolicy(f, designOf(f), module)
	if err == nil {
		err = runner.Check(f, p.encoder)
	}
	if err != nil {
		return nil, fmt.Errorf("%s %w", name, tensorfile.Damaged(err))
	}
	return p, nil
}

// Save writes the policy to one safetensors file, replacing it atomically. The
// same policy always gives the same bytes.
func (p *Policy) Save(path string) error { return atomicfile.Write(path, p.file.Write) }

// MarshalBinary returns the bytes that [Policy.Save] writes.
func (p *Policy) MarshalBinary() ([]byte, error) {
	var out bytes.Buffer
	err := p.file.Write(&out)
	return out.Bytes(), err
}

// Design describes the policy and its env. Do not change what it points to. If the agents
// of a game have different policies, it describes the first; [Policy.For] gives each.
func (p *Policy) Design() Design { return p.design }

// UsesMask reports whether the env gave action masks in training. Such a policy
// never learned to avoid illegal actions, so its actors refuse to act without a mask.
func (p *Policy) UsesMask() bool { return p.file.Mask == policyfile.MaskUsed }

// Actor returns a new actor. The seed matters only to [Actor.Sample].
func (p *Policy) Actor(seed uint64) *Actor {
	actor := p.newActor(&p.file.Env, p.encoder, p.check, seed)
	actor.needsMask, actor.err = p.UsesMask(), p.single()
	return actor
}

// ActorFor is like [Policy.Actor] for an env that is open now, rather than the
// one stored with the policy. It checks that the spaces agree, and looks Dict
// values up by key, since Gymnasium versions order them differently. The env may
// have the keys that were for critics only, and sets with other limits. As in training, a step on which the env
// gives no mask allows every action.
func (p *Policy) ActorFor(env envs.Spec, seed uint64) (*Actor, error) {
	if err := cmp.Or(p.single(), env.Validate()); err != nil {
		return nil, err
	}
	p, err := p.resizedFor(env.Observation)
	if err != nil {
		return nil, err
	}
	own := p.file.Env
	encoder, ok := p.encoder.Reading(env.Observation)
	if seen := env.Observation; !ok || len(encoder.Leaves) != len(seen.Leaves()) && len(encoder.Leaves) != len(without(seen, p.file.CriticOnly).Leaves()) {
		return nil, fmt.Errorf("the policy observes %v, but the env gives %v; use an env like %s", own.Observation, env.Observation, own.ID)
	}
	sameLeaf := func(a, b envs.Leaf) bool {
		return features.SameLayout(a, b) && (features.SameBounds(a, b) || own.ID == "" && boxWithin(a, b))
	}
	if !slices.EqualFunc(own.Action.Leaves(), env.Action.Leaves(), sameLeaf) {
		return nil, fmt.Errorf("the policy acts in %v, but the env takes %v; use an env like %s", own.Action, env.Action, own.ID)
	}
	return p.newActor(&env, encoder, envs.NewChecker(env), seed), nil
}

// boxWithin reports whether a is a Box inside b. A policy from logs has no env, and only the bounds that its data reached.
func boxWithin(a, b envs.Leaf) bool {
	for i := range a.Size() {
		if a.Low.At(i) < b.Low.At(i) || a.High.At(i) > b.High.At(i) {
			return false
		}
	}
	return a.Kind == envs.KindBox
}
