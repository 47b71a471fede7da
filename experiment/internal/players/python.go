package players

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/gymbridge/gymbridge/bridge"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// function is a user's Python function. It runs in a local worker, inside an env whose action is
// a turn and whose observation is the function's answer. py/gymbridge/_worker/opponent.py has that env.
type function struct {
	name string
	game envs.Spec
	opts Options
	ctx  context.Context //nolint:containedctx // An envs.Player takes none.

	env     envs.Vector // nil after a failure
	request []float64
}

func (f *function) start() error {
	size := 0
	for _, a := range f.game.Agents {
		if slices.ContainsFunc(a.Observation.Leaves(), func(l envs.Leaf) bool { return l.Padded }) {
			return usage.Errorf("a Python opponent is not supported for an observation with a Sequence; give a policy or a Go function")
		}
		choices := 0
		for _, n := range a.Action.Options() {
			choices += n
		}
		size = max(size, a.Observation.Size()+choices)
	}
	agents, err := json.Marshal(f.game.Agents)
	if err != nil {
		return err
	}
	const header = 3 // the agent, a seed, and the length of the mask
	f.request = make([]float64, header+size)
	f.env, err = bridge.Open(f.ctx, bridge.Options{
		Env: "_gymbridge.opponent:Opponent", Args: envs.Args{"function": f.name, "agents": string(agents), "size": len(f.request)},
		Python: f.opts.Python, StepTimeout: f.opts.Timeout, Stderr: f.opts.Stderr, Seeds: []uint64{0},
	})
	if err == nil {
		_, err = f.env.Reset(f.ctx, []uint64{0})
	}
	if err != nil {
		f.stop()
	}
	return err
}

func (f *function) play(turn envs.Turn) ([]float64, error) {
	if f.env == nil {
		if err := f.start(); err != nil {
			return nil, err
		}
	}
	obs := turn.Observation
	request := append(f.request[:0], float64(turn.Role), float64(turn.Rand.Uint32()), float64(len(obs.Mask)))
	for _, allowed := range obs.Mask {
		if request = append(request, 0); allowed {
			request[len(request)-1] = 1
		}
	}
	for _, leaf := range turn.Spec.Observation.Leaves() {
		if !leaf.IsImage() {
			request = append(request, obs.Values[leaf.Offset:][:leaf.Size()]...)
			continue
		}
		for _, pixel := range obs.Pixels[leaf.Offset:][:leaf.Size()] {
			request = append(request, float64(pixel))
		}
	}
	results, err := f.env.Step(f.ctx, f.request)
	if err != nil {
		f.stop()
		return nil, err
	}
	return results[0].Observation.Values[:turn.Spec.Action.Size()], nil
}

func (f *function) stop() {
	if f.env != nil {
		_ = f.env.Close() // The worker may be dead already.
		f.env = nil
	}
}
