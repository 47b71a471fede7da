package bridge

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/protocol/wire"
)

// games is what a vector holds if its env is a game.
type games struct {
	codec     *wire.GameCodec
	check     *envs.GameChecker
	results   []envs.GameResult
	stateless bool // The results are to have no state, whatever the spec says.
}

// use prepares for the messages of a valid spec.
func (g *games) use(spec envs.Spec) {
	g.codec = wire.NewGameCodec(spec)
	g.check, _ = envs.NewGameChecker(spec)
}

func (g *games) omitState(spec envs.Spec) {
	spec.State, g.stateless = nil, true
	g.use(spec)
}

// gameVector is what [Open] returns for a game.
type gameVector struct{ *vector }

// OmitState spares the games the work of computing their state. Later results have none, though the spec stays as it is.
func (v gameVector) OmitState() {
	v.games.omitState(v.spec)
	for i := range v.games.results {
		r := &v.games.results[i]
		r.State, r.EndState = envs.Observation{}, envs.Observation{}
	}
}

// tellOmitState passes OmitState on to the workers that have not had it, such as one that replaced another.
func (v gameVector) tellOmitState(ctx context.Context) {
	for _, w := range v.workers {
		if v.games.stateless && w.broken == nil && w.takes(wire.TypeOmitState) {
			w.requests = slices.DeleteFunc(w.requests, func(t wire.Type) bool { return t == wire.TypeOmitState })
			w.failure = w.call(ctx, wire.TypeOmitState, nil, new(any), v.opts.StepTimeout) // The next request reports a failure.
		}
	}
}

// ResetGames implements [envs.GameVector].
func (v gameVector) ResetGames(ctx context.Context, seeds []uint64) ([]envs.GameResult, error) {
	v.tellOmitState(ctx)
	if err := v.reset(ctx, seeds); err != nil {
		return nil, err
	}
	return v.games.results, nil
}

// StepGames implements [envs.GameVector]. It treats actions as Step does.
func (v gameVector) StepGames(ctx context.Context, actions []float64) ([]envs.GameResult, error) {
	g := v.games
	if err := usable(ctx, v.workers); err != nil {
		return nil, err
	}
	if !v.started {
		return nil, errors.New("call ResetGames before StepGames")
	}
	if err := g.check.Actions(g.results, actions); err != nil {
		return nil, err
	}
	if err := g.codec.CheckActions(g.results, actions); err != nil {
		return nil, err
	}
	v.tellOmitState(ctx)
	request := func(w *worker) (frame []byte, err error) {
		frame, actions, err = w.encoder.GameActions(g.codec, g.results[w.from:w.to], actions)
		return frame, err
	}
	if err := v.exchange(ctx, v.workers, request, func() {}); err != nil {
		return nil, err
	}
	return g.results, nil
}

// readGames takes the reply to a reset or a step, at whose body the worker's decoder stands.
func (v *vector) readGames(ctx context.Context, w *worker, t wire.Type) error {
	g := v.games
	if err := w.decoder.Games(g.codec, g.results[w.from:w.to]); err != nil {
		return w.explain(ctx, err)
	}
	for i := w.from; i < w.to; i++ {
		v.elapsed[i]++
		if err := g.check.Result(&g.results[i]); err != nil && t == wire.TypeReset {
			return fmt.Errorf("%senv %d, reset: %w", w.origin(), i, err)
		} else if err != nil {
			return fmt.Errorf("%senv %d, step %d: %w", w.origin(), i, v.elapsed[i], err)
		}
		if t == wire.TypeReset || g.results[i].Over {
			v.elapsed[i] = 0
		}
	}
	return nil
}

// playGames answers a client's reset or step of native games.
func (s *session) playGames(ctx context.Context, t wire.Type) (_ []byte, err error) {
	vector := s.vector.(envs.GameVector)
	switch {
	case t == wire.TypeReset:
		var seeds []uint64
		if err = s.decoder.Body(&seeds); err == nil {
			s.games.results, err = vector.ResetGames(ctx, seeds)
		}
	case s.games.results == nil:
		err = fmt.Errorf("%w: a step before the first reset", wire.ErrMalformed)
	default:
		if s.actions, err = s.decoder.GameActions(s.games.codec, s.games.results, s.actions); err == nil {
			err = s.games.codec.CheckActions(s.games.results, s.actions)
		}
		if err == nil {
			s.games.results, err = vector.StepGames(ctx, s.actions)
		}
	}
	if err != nil {
		return nil, err
	}
	return s.encoder.Games(t, s.games.codec, s.games.results)
}
