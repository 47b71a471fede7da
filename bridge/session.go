package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/goalenv"
	"github.com/gymbridge/gymbridge/internal/protocol/wire"
	"github.com/gymbridge/gymbridge/internal/settings/redact"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/vecenv"
)

// session serves Go envs to one client.
type session struct {
	service  *service
	requests *queue
	send     func(frame []byte) error
	encoder  *wire.Encoder
	decoder  *wire.Decoder

	vector  envs.Vector // It is nil until the client has opened its envs.
	first   int         // the index of its first copy
	codec   *wire.Codec
	games   *games // It is nil unless the env is a game.
	actions []float64
	// observation is that of the latest request to a learner.
	observation envs.Observation
}

// serve answers requests until the client closes, leaves or is refused, or ctx
// ends. It then closes the envs. An env that is stuck is left behind.
func (sv *service) serve(ctx context.Context, requests *queue, send func(frame []byte) error) {
	s := &session{service: sv, requests: requests, send: send, encoder: wire.NewEncoder(), decoder: wire.NewDecoder()}
	done := make(chan struct{})
	go func() {
		defer close(done)
		s.finish(guarded(func() error { return s.answer(ctx) }))
	}()
	select {
	case <-done:
	case <-ctx.Done():
	case <-requests.gone:
	}
	waitFor(done, stopGrace)
}

// finish closes the envs, and sends the last message.
func (s *session) finish(err error) {
	if s.vector != nil {
		err = errors.Join(err, guarded(s.vector.Close))
		s.service.release(s.first)
	}
	last, body := wire.TypeClose, any(nil)
	if err != nil {
		failure := *errorMessage(err)
		failure.Message, failure.Traceback = s.service.redact(failure.Message), s.service.redact(failure.Traceback)
		last, body = wire.TypeError, &failure
	}
	if frame, err := s.encoder.Message(last, body); err == nil {
		_ = s.send(frame)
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

func errorMessage(err error) *wire.Error {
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

func (s *session) answer(ctx context.Context) error {
	for {
		limit := idleLimit
		if s.vector == nil && s.codec == nil && !s.service.trusted {
			limit = handshakeTimeout // A silent client must not keep its place.
		}
		message, err := s.requests.receive(ctx, time.Now().Add(limit))
		if err != nil {
			return err
		}
		t, err := s.decoder.Begin(message)
		if err != nil || t == wire.TypeClose {
			return err
		}
		frame, err := s.reply(ctx, t)
		if err == nil {
			err = s.send(frame)
		}
		if err != nil {
			return err
		}
	}
}

// reply carries out the request that the decoder has begun, and returns the frame of its reply.
func (s *session) reply(ctx context.Context, t wire.Type) (frame []byte, err error) {
	var body any
	switch opened := s.vector != nil; {
	case s.service.learner != nil:
		return s.learn(ctx, t)
	case s.games != nil && (t == wire.TypeStep || t == wire.TypeReset):
		return s.playGames(ctx, t)
	case s.games != nil && t == wire.TypeOmitState:
		s.games.omitState(s.vector.Spec())
	case t == wire.TypeStep && opened:
		return s.step(ctx)
	case t == wire.TypeReset && opened:
		return s.reset(ctx)
	case t == wire.TypeRender && opened:
		body, err = s.render(ctx)
	case t == wire.TypeTrainingStep && opened:
		var step int
		if err = s.decoder.Body(&step); err == nil {
			err = s.vector.(vecenv.Curriculum).SetTrainingStep(ctx, step)
		}
	case t == wire.TypeAttributes && opened:
		body, err = s.vector.(vecenv.Curriculum).Attributes(ctx)
	case t == wire.TypeComputeReward && opened:
		body, err = s.computeRewards(ctx)
	case t == wire.TypeOpen && !opened:
		body, err = s.open()
	default:
		err = fmt.Errorf("%w: %s is out of turn", wire.ErrMalformed, t)
	}
	if err != nil {
		return nil, err
	}
	return s.encoder.Message(t, body)
}

func (s *session) open() (reply wire.Opened, err error) {
	var request wire.Open
	if err := s.decoder.Body(&request); err != nil {
		return reply, err
	}
	if s.vector, s.first, err = s.service.open(request); err != nil {
		return reply, usage.Mark(err)
	}
	spec := s.vector.Spec()
	if spec.IsGame() && !request.Games {
		return reply, usage.Errorf("%s is a game with several agents, which this client cannot take", spec.ID)
	} else if spec.IsGame() {
		s.games = new(games)
		s.games.use(spec)
	}
	if s.codec = wire.NewCodec(spec); !s.service.trusted {
		spec = redact.Spec(spec)
	}
	reply = wire.Describe(spec, map[string]string{"go": runtime.Version()})
	if reply.Features = features; s.vector.(vecenv.Curriculum).HasCurriculum() {
		reply.Requests = []wire.Type{wire.TypeTrainingStep, wire.TypeAttributes}
	}
	if spec.State != nil {
		reply.Requests = append(reply.Requests, wire.TypeOmitState)
	}
	if _, err := goalenv.Of(s.vector); err == nil {
		reply.Requests = append(reply.Requests, wire.TypeComputeReward)
	} else if goalenv.HasGoals(spec) {
		reply.GoalsLack = err.Error()
	}
	return reply, nil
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
	if s.actions, err = s.decoder.Actions(s.codec, s.actions, s.vector.Len()); err != nil {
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

func (s *session) render(ctx context.Context) (wire.Picture, error) {
	img, err := s.vector.(envs.Renderer).Render(ctx)
	if err != nil {
		return wire.Picture{}, err
	}
	return wire.NewPicture(img), nil
}

func (s *session) computeRewards(ctx context.Context) (reply wire.GoalRewards, err error) {
	var request wire.GoalPairs
	codec, err := wire.NewGoalCodec(s.vector.Spec())
	if err = cmp.Or(s.decoder.Body(&request), err); err != nil {
		return reply, err
	}
	pairs, err := codec.ReadPairs(request)
	if err == nil {
		err = goalenv.Native(s.vector).ComputeRewards(ctx, pairs)
	}
	if lack, ok := errors.AsType[goalenv.NoGoalsError](err); ok {
		return wire.GoalRewards{Lacks: string(lack)}, nil
	}
	return wire.NewGoalRewards(pairs), err
}
