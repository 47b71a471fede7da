package bridge

import (
	"context"
	"errors"
	"fmt"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/protocol/wire"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
)

// newLearnerService refuses the options that only envs have.
func newLearnerService(opts ServeOptions) (*service, error) {
	if len(opts.Envs)+len(opts.Args)+len(opts.EvalArgs) > 0 || opts.MaxEnvs != 0 {
		return nil, usage.Errorf("a server has either a learner or envs; leave out Envs, Args, EvalArgs and MaxEnvs")
	}
	return &service{learner: opts.Learner}, nil
}

// learn carries out a request to the server's learner. A call that the learner refuses does not end the session.
func (s *session) learn(ctx context.Context, t wire.Type) (frame []byte, err error) {
	l, obs := s.service.learner, &s.observation
	var body any
	switch opened := s.codec != nil; {
	case t == wire.TypeOpen && !opened:
		body, err = s.openLearner()
	case t == wire.TypeDecide && opened:
		stream, err := s.decoder.Decide(s.codec, obs)
		if err != nil {
			return nil, err
		}
		id, action, probability, err := l.Decide(stream, *obs)
		if err != nil {
			return s.refuse(err)
		}
		return s.encoder.Decision(s.codec, id, action, probability)
	case t == wire.TypeReward && opened:
		id, reward, err := s.decoder.Reward()
		if err != nil {
			return nil, err
		} else if err := l.Reward(id, reward); err != nil {
			return s.refuse(err)
		}
	case t == wire.TypeEnd && opened:
		stream, terminated, err := s.decoder.End(s.codec, obs)
		if err != nil {
			return nil, err
		} else if err := l.End(stream, *obs, terminated); err != nil {
			return s.refuse(err)
		}
	case t == wire.TypeWait && opened:
		if err := s.wait(ctx); err != nil {
			return s.refuse(err)
		}
	case t == wire.TypeStats && opened:
		body = l.Stats()
	default:
		err = fmt.Errorf("%w: %s is out of turn, or is no request to a learner", wire.ErrMalformed, t)
	}
	if err != nil {
		return nil, err
	}
	return s.encoder.Message(t, body)
}

func (s *session) openLearner() (reply wire.Opened, err error) {
	var request wire.Open
	if err := s.decoder.Body(&request); err != nil {
		return reply, err
	} else if err := wire.CheckVersion(request.Protocol); err != nil {
		return reply, usage.Mark(err)
	} else if !request.Learner {
		return reply, usage.Errorf("this server has a learner, and no env; connect with gymbridge.Learner")
	}
	spec := s.service.learner.Spec()
	s.codec = wire.NewCodec(spec)
	reply = wire.Describe(envs.Spec{ID: spec.ID, Observation: spec.Observation, Action: spec.Action}, map[string]string{"gymbridge": store.Version()})
	reply.Features = []string{"learner"}
	return reply, nil
}

// wait stops waiting for the learner if the client leaves.
func (s *session) wait(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-s.requests.gone:
			cancel()
		case <-ctx.Done():
		}
	}()
	return s.service.learner.Wait(ctx)
}

func (s *session) refuse(err error) ([]byte, error) {
	refusal, ok := errors.AsType[*wire.Error](err)
	if !ok {
		return nil, err
	}
	return s.encoder.Message(wire.TypeRefused, map[string]string{"kind": refusal.Kind, "message": refusal.Message})
}
