package online

import (
	"context"
	"errors"

	"github.com/gymbridge/gymbridge/bridge"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/protocol/wire"
)

// Serve offers the learner over WebSocket, as [bridge.Serve] offers envs: with its address, its token and its limits.
// All clients share the streams and the decisions. When ctx ends, Serve returns nil and leaves the learner open.
func (l *Learner) Serve(ctx context.Context, opts bridge.ServeOptions) error {
	opts.Learner = served{l}
	return bridge.Serve(ctx, opts)
}

// ServeStdio offers the learner to the process that started this one, as [bridge.ServeStdio] does.
func (l *Learner) ServeStdio(ctx context.Context) error {
	return bridge.ServeStdio(ctx, bridge.ServeOptions{Learner: served{l}})
}

// served is a Learner as a [wire.Learner].
type served struct{ *Learner }

func (s served) Decide(stream string, obs envs.Observation) (id uint64, action []float64, probability float64, err error) {
	d, err := s.Learner.Decide(stream, obs)
	return d.ID, d.Action, d.Probability, refusal(err)
}

func (s served) Reward(id uint64, reward float64) error { return refusal(s.Learner.Reward(id, reward)) }

func (s served) End(stream string, final envs.Observation, terminated bool) error {
	return refusal(s.Learner.End(stream, final, terminated))
}

func (s served) Wait(ctx context.Context) error {
	err := s.Learner.Wait(ctx)
	if err == nil || ctx.Err() != nil {
		return err
	}
	return &wire.Error{Kind: wire.KindStopped, Message: err.Error()}
}

func (s served) Stats() map[string]any {
	stats := map[string]any{"error": nil}
	for name, value := range s.Learner.Stats().all() {
		stats[name] = value
	}
	if err := s.Err(); err != nil {
		stats["error"] = err.Error()
	}
	return stats
}

func refusal(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, ErrClosed):
		return context.Canceled // The client is told that the server was stopped.
	case errors.Is(err, ErrNotPending):
		return &wire.Error{Kind: wire.KindNotPending, Message: err.Error()}
	}
	return &wire.Error{Kind: wire.KindInvalid, Message: err.Error()}
}
