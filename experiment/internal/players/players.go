// Package players makes an [envs.Player] of a policy, of random play, or of an opponent's name.
package players

import (
	"context"
	"fmt"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/conformance"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
)

// RandomName names the opponent that is [conformance.RandomPlayer].
const RandomName = "random"

// OfPolicy returns a player that gives each agent of each game an actor, and so a memory, of its own.
func OfPolicy(policy *agent.Policy, stochastic bool, seed uint64) envs.Player {
	type key struct {
		game, agent, role int
		policy            *agent.Policy
	}
	actors, seeds := map[key]*agent.Actor{}, rand.NewPCG(seed, 0)
	return func(turn envs.Turn) ([]float64, error) {
		own, err := policy.For(turn.Name)
		if err != nil {
			return nil, err
		}
		k := key{turn.Game, turn.Agent, turn.Role, own}
		if actors[k] == nil {
			if actors[k], err = own.ActorFor(*turn.Spec, seeds.Uint64()); err != nil {
				return nil, err
			}
		}
		if turn.First {
			actors[k].Reset()
		}
		if stochastic {
			return actors[k].Sample(turn.Observation)
		}
		return actors[k].Act(turn.Observation)
	}
}

// Fits reports why a policy cannot act in an env, or for every agent of a game.
func Fits(policy *agent.Policy, spec envs.Spec) error {
	if !spec.IsGame() {
		_, err := policy.ActorFor(spec, 0)
		return err
	}
	for i, a := range spec.Agents {
		own, err := policy.For(a.Name)
		if err == nil {
			err = Fits(own, spec.ForAgent(i))
		}
		if err != nil {
			return fmt.Errorf("agent %s: %w", a.Name, err)
		}
	}
	return nil
}

// Options say how an opponent plays. Each field may be zero.
type Options struct {
	// Python, Timeout and Stderr are for a Python function.
	Python  string
	Timeout time.Duration
	Stderr  io.Writer
	// Stochastic, Seed and Network are for a policy.
	Stochastic bool
	Seed       uint64
	Network    nn.Builder
}

// Opponent is a player with a name.
type Opponent struct {
	Name string
	Play envs.Player

	rewind   func() envs.Player
	function *function
}

// Locate returns an opponent's name in the form that holds from any folder.
func Locate(name string) string {
	path, function := name, ""
	if at := strings.LastIndex(name, ":"); at >= 0 && strings.EqualFold(filepath.Ext(name[:at]), ".py") {
		path, function = name[:at], name[at:]
	}
	whole, err := filepath.Abs(path)
	if _, missing := os.Stat(path); name == RandomName || envs.Opponents()[name] != nil || missing != nil || err != nil {
		return name
	}
	return whole + function
}

// Open returns the opponent of a name: [RandomName], a registered one, a run folder, a policy file, or a
// Python function, whose calls ctx bounds.
func Open(ctx context.Context, name string, game envs.Spec, opts Options) (*Opponent, error) {
	if len(game.Agents) < 2 {
		return nil, usage.Errorf("%s has one agent, so it has no place for the opponent %s; leave that out", game.ID, name)
	}
	o, registered := &Opponent{Name: name}, envs.Opponents()
	switch _, missing := os.Stat(name); {
	case name == RandomName:
		o.Play = conformance.RandomPlayer
	case registered[name] != nil:
		o.Play = checked(name, registered[name])
	case missing == nil:
		policy, err := load(name, opts.Network)
		if err == nil {
			err = Fits(policy, game)
		}
		if err != nil {
			return nil, usage.Errorf("the opponent %s: %w", name, err)
		}
		o.rewind = func() envs.Player { return OfPolicy(policy, opts.Stochastic, opts.Seed+1) }
		o.Play = o.rewind()
	case strings.Contains(name, ":"):
		o.function = &function{name: name, game: game, opts: opts, ctx: ctx}
		if err := o.function.start(); err != nil {
			return nil, fmt.Errorf("the opponent %s: %w", name, err)
		}
		o.Play = checked(name, o.function.play)
	default:
		return nil, usage.Errorf("the opponent %q is no run folder or policy file; give one of those, a Python function as file.py:Name, or one of: %s",
			name, strings.Join(append([]string{RandomName}, slices.Sorted(maps.Keys(registered))...), ", "))
	}
	return o, nil
}

func load(target string, network nn.Builder) (*agent.Policy, error) {
	path, err := store.FindPolicy(target, false)
	if err != nil {
		return nil, err
	}
	return agent.LoadWith(path, network)
}

// Rewind restarts a policy's random stream, so that a match does not depend on those before it.
func (o *Opponent) Rewind() {
	if o.rewind != nil {
		o.Play = o.rewind()
	}
}

// Close ends the process of a Python function.
func (o *Opponent) Close() {
	if o.function != nil {
		o.function.stop()
	}
}

// checked refuses the illegal actions of a user's function, since a policy that wins by them has shown nothing.
func checked(name string, player envs.Player) envs.Player {
	return func(turn envs.Turn) ([]float64, error) {
		action, err := player(turn)
		if err == nil && !legal(action, turn.Spec.Action, turn.Observation.Mask) {
			err = fmt.Errorf("it chose %v, which is not in %v, or which the mask forbids", action, turn.Spec.Action)
		}
		if err != nil {
			return nil, fmt.Errorf("the opponent %s: %w", name, err)
		}
		return action, nil
	}
}

func legal(action []float64, space envs.Space, mask []bool) bool {
	if len(action) != space.Size() {
		return false
	}
	for _, leaf := range space.Leaves() {
		for i, x := range action[:leaf.Size()] {
			switch choice := x - leaf.Low.At(i); {
			case math.IsNaN(x) || math.IsInf(x, 0):
				return false
			case leaf.Kind == envs.KindBox:
			case choice < 0 || x > leaf.High.At(i) || x != math.Trunc(x) || mask != nil && !mask[int(choice)]:
				return false
			case mask != nil:
				mask = mask[leaf.Choices(i):]
			}
		}
		action = action[leaf.Size():]
	}
	return true
}
