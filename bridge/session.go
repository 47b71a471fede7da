package bridge

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/protocol/wire"
	"github.com/gymbridge/gymbridge/internal/settings/redact"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// session serves Go envs to one client.
type session struct {
	offer   offer
	encoder *wire.Encoder
	decoder *wire.Decoder
	vector  envs.Vector
	first   int // the number of its first copy
	codec   *wire.Codec
	actions []float64
}

// serve answers requests until the client closes, leaves or is refused, or ctx
// ends. It then closes the envs. An env that is stuck is left behind.
func (o offer) serve(ctx context.Context, receive func() ([]byte, error), send func(frame []byte) error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		s := &session{offer: o, encoder: wire.NewEncoder(), decoder: wire.NewDecoder()}
		err := guarded(func() error { return s.answer(ctx, receive, send) })
		if s.vector != nil {
			err = errors.Join(err, guarded(s.vector.Close))
			o.numbers.release(s.first)
		}
		last, body := wire.TypeClose, any(nil)
		if err != nil {
			failure := *refusal(err)
			failure.Message, failure.Traceback = o.redact(failure.Message), o.redact(failure.Traceback)
			last, body = wire.TypeError, &failure
		}
		if frame, err := s.encoder.Message(last, body); err == nil {
			_ = send(frame)
		}
	}()
	select {
	case <-done:
	case <-ctx.Done():
		waitFor(done, stopGrace)
	}
}

// guarded keeps one env's panic from ending a server.
func guarded(call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = &wire.Error{Kind: wire.KindEnv, Message: fmt.Sprint("the env panicked: ", cause), Traceback: string(debug.Stack())}
		}
	}()
	return call()
}

func refusal(err error) *wire.Error {
	if known, ok := errors.AsType[*wire.Error](err); ok {
		return known
	}
	switch {
	case errors.Is(err, context.Canceled):
		return &wire.Error{Kind: wire.KindStopped, Message: "the server was stopped"}
	case errors.Is(err, wire.ErrMalformed):
		return &wire.Error{Kind: wire.KindProtocol, Message: err.Error()}
	case errors.Is(err, ErrSetup):
		return &wire.Error{Kind: wire.KindSetup, Message: err.Error()}
	}
	return &wire.Error{Kind: wire.KindEnv, Message: err.Error()}
}

func (s *session) answer(ctx context.Context, receive func() ([]byte, error), send func([]byte) error) error {
	for {
		message, err := receive()
		if err != nil {
			return err
		}
		t, err := s.decoder.Begin(message)
		if err != nil || t == wire.TypeClose {
			return err
		}
		var frame []byte
		switch opened := s.vector != nil; {
		case t == wire.TypeStep && opened:
			frame, err = s.step(ctx)
		case t == wire.TypeReset && opened:
			frame, err = s.reset(ctx)
		case t == wire.TypeRender && opened:
			frame, err = s.render(ctx)
		case t == wire.TypeTrainingStep && opened:
			frame, err = s.setTrainingStep(ctx)
		case t == wire.TypeAttributes && opened:
			frame, err = s.attributes(ctx)
		case t == wire.TypeComputeReward && opened:
			frame, err = s.computeRewards(ctx)
		case t == wire.TypeOpen && !opened:
			frame, err = s.open()
		default:
			err = fmt.Errorf("%w: %s is out of turn", wire.ErrMalformed, t)
		}
		if err == nil {
			err = send(frame)
		}
		if err != nil {
			return err
		}
	}
}

func (s *session) open() (_ []byte, err error) {
	var request wire.Open
	if err := s.decoder.Body(&request); err != nil {
		return nil, err
	}
	if s.vector, s.first, err = s.offer.open(request); err != nil {
		return nil, usage.Mark(err)
	}
	spec := s.vector.Spec()
	if s.codec = wire.NewCodec(spec); !s.offer.trusted {
		spec = redact.Spec(spec)
	}
	reply := wire.Describe(spec, map[string]string{"go": runtime.Version()})
	if reply.Features = features; s.vector.(nativeVector).HasCurriculum() {
		reply.Requests = []wire.Type{wire.TypeTrainingStep, wire.TypeAttributes}
	}
	s.announceGoals(&reply)
	return s.encoder.Message(wire.TypeOpen, reply)
}

// nativeVector is what [envs.MakeVector] gives, beyond an [envs.Vector].
type nativeVector interface {
	HasCurriculum() bool
	SetTrainingStep(ctx context.Context, step int) error
	Attributes(ctx context.Context) (map[string]string, error)
}

func (s *session) attributes(ctx context.Context) ([]byte, error) {
	digests, err := s.vector.(nativeVector).Attributes(ctx)
	if err != nil {
		return nil, err
	}
	return s.encoder.Message(wire.TypeAttributes, digests)
}

func (s *session) setTrainingStep(ctx context.Context) ([]byte, error) {
	var step int
	if err := s.decoder.Body(&step); err != nil {
		return nil, err
	}
	if err := s.vector.(nativeVector).SetTrainingStep(ctx, step); err != nil {
		return nil, err
	}
	return s.encoder.Message(wire.TypeTrainingStep, nil)
}

func (s *session) reset(ctx context.Context) ([]byte, error) {
	var seeds []uint64
	if err := s.decoder.Body(&seeds); err != nil {
		return nil, err
	}
	observations, err := s.vector.Reset(ctx, seeds)
	if err != nil {
		return nil, err
	}
	return s.encoder.Observations(s.codec, observations)
}

func (s *session) step(ctx context.Context) (_ []byte, err error) {
	if s.actions, err = s.decoder.Actions(s.codec, s.actions[:0], s.vector.Len()); err != nil {
		return nil, err
	}
	if err := s.codec.CheckActions(s.actions, s.vector.Len()); err != nil {
		return nil, err
	}
	results, err := s.vector.Step(ctx, s.actions)
	if err != nil {
		return nil, err
	}
	return s.encoder.Results(s.codec, results)
}

func (s *session) render(ctx context.Context) ([]byte, error) {
	img, err := s.vector.(envs.Renderer).Render(ctx)
	if err != nil {
		return nil, err
	}
	return s.encoder.Message(wire.TypeRender, wire.NewPicture(img))
}
