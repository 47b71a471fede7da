package adapt

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"reflect"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
)

// Adapt is [Vector], with the options that choose gives for the env, or for each agent of a game.
func Adapt(inner envs.Vector, choose func(envs.Spec) (Options, error)) (envs.Vector, error) {
	game, isGame := inner.(envs.GameVector)
	if !isGame || !inner.Spec().IsGame() {
		opts, err := choose(inner.Spec())
		if err != nil {
			return nil, err
		}
		return Vector(inner, opts)
	}
	v := &gameView{GameVector: game, results: make([]envs.GameResult, game.Len()), frames: make([][]envs.Observation, game.Len())}
	var err error
	v.spec, err = game.Spec().MapAgents(func(given envs.Spec) (envs.Spec, error) {
		opts, err := choose(given)
		if err != nil {
			return given, err
		}
		adapted, err := Vector(agentSpec{game, given}, opts)
		if err != nil {
			return given, err
		}
		spec := adapted.Spec()
		v.roles = append(v.roles, role{opts, newStack(given.Observation, spec.Observation, opts.Padding), envs.NewChecker(spec)})
		return spec, nil
	})
	if err != nil || reflect.DeepEqual(v.spec, game.Spec()) {
		return inner, err
	}
	if snapshotter, ok := inner.(envs.Snapshotter); ok {
		return &snapshotGameView{v, snapshotter}, nil
	}
	return v, nil
}

// agentSpec lets [Vector] work out the spec of one agent. It is never stepped.
type agentSpec struct {
	envs.Vector
	spec envs.Spec
}

func (a agentSpec) Spec() envs.Spec { return a.spec }

type gameView struct {
	envs.GameVector
	spec    envs.Spec
	roles   []role
	frames  [][]envs.Observation // the stack of each agent of each game
	results []envs.GameResult
	scratch []bool
}

// role adapts the observations of the agents that have one [envs.AgentStep.Role].
type role struct {
	opts  Options
	stack stack
	check *envs.Checker
}

func (v *gameView) Spec() envs.Spec { return v.spec }

// Unwrap returns the vector inside.
func (v *gameView) Unwrap() envs.Vector { return v.GameVector }

func (v *gameView) ResetGames(ctx context.Context, seeds []uint64) ([]envs.GameResult, error) {
	return v.adapt(v.GameVector.ResetGames(ctx, seeds))
}

func (v *gameView) StepGames(ctx context.Context, actions []float64) ([]envs.GameResult, error) {
	return v.adapt(v.GameVector.StepGames(ctx, actions))
}

func (v *gameView) adapt(results []envs.GameResult, err error) ([]envs.GameResult, error) {
	for i := 0; i < len(results) && err == nil; i++ {
		r := results[i]
		if r.Ended, err = v.adaptSteps(i, v.results[i].Ended, r.Ended); err == nil {
			r.Acting, err = v.adaptSteps(i, v.results[i].Acting, r.Acting)
		}
		v.results[i] = r
	}
	if err != nil {
		return nil, err
	}
	return v.results, nil
}

// adaptSteps returns the given steps as the view shows them, in the memory of shown.
func (v *gameView) adaptSteps(game int, shown, given []envs.AgentStep) ([]envs.AgentStep, error) {
	shown = slices.Grow(shown[:0], len(given))[:len(given)]
	for j, step := range given {
		role, obs := &v.roles[step.Role], step.Observation
		if role.opts.Frames > 0 {
			for len(v.frames[game]) <= step.Agent {
				v.frames[game] = append(v.frames[game], envs.Observation{})
			}
			frames := &v.frames[game][step.Agent]
			role.stack.put(frames, obs, step.First)
			obs.Values, obs.Pixels = frames.Values, frames.Pixels
		}
		if role.opts.OnlyMaskKey {
			obs.Mask = nil
		}
		var err error
		if obs.Mask, err = role.check.MaskOf(obs, &v.scratch); err != nil {
			return nil, fmt.Errorf("game %d, agent %s: %w", game, step.Name, err)
		}
		step.Observation = shown[j].Observation
		step.Observation.CopyFrom(obs)
		shown[j] = step
	}
	return shown, nil
}

func (v *gameView) Render(ctx context.Context) (image.Image, error) {
	if renderer, ok := v.GameVector.(envs.Renderer); ok {
		return renderer.Render(ctx)
	}
	return nil, errors.ErrUnsupported
}

type snapshotGameView struct {
	*gameView
	inner envs.Snapshotter
}

type gameSnapshot struct {
	Inner  []byte
	Frames [][]envs.Observation
}

func (v *snapshotGameView) Snapshot() ([]byte, error) {
	inner, err := v.inner.Snapshot()
	if err != nil {
		return nil, err
	}
	return json.Marshal(gameSnapshot{inner, v.frames})
}

func (v *snapshotGameView) Restore(data []byte) error {
	var state gameSnapshot
	if err := json.Unmarshal(data, &state); err != nil || len(state.Frames) != len(v.frames) {
		return errors.Join(errors.New("the snapshot has no frames for these games"), err)
	}
	v.frames = state.Frames
	return v.inner.Restore(state.Inner)
}
