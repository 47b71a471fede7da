package algos

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

// scouts let each group of an [envs.Async] go through a rollout at its own pace.
// A scout acts for one group and records what happens. The collector then takes
// the recorded steps in lockstep, so nothing that it computes depends on timing.
type scouts struct {
	all     []*scout
	parent  *agent.Agent  // of the scouts' own
	results []envs.Result // of all envs, in the step being played
	// last is the last step to record: the rollout's, or the first that has failed.
	last    atomic.Int64
	stop    chan struct{}
	running sync.WaitGroup
}

type scout struct {
	env             envs.Async
	group           int
	first, envs     int
	agent           *agent.Agent
	check           *envs.Checker
	width, maskSize int // of a row

	features, inputs []float32
	masks            []bool
	decoded          []float64
	acting           time.Duration
	taking           atomic.Int64 // the step under way
	cancel           context.CancelFunc

	// Tapes go round, from the scout to the collector and back.
	blank, recorded chan tape
	tapes           [tapesAhead]tape
	playing         tape
	position        int
}

// tape is several steps, so that the collector is not woken for each.
type tape []recordedStep

type recordedStep struct {
	actions []float32
	results []envs.Result
	firsts  []envs.Observation // of the episodes that begin
	err     error              // ends the recording
}

// A scout can be tapesAhead × longestTape steps ahead, or as many as keep the
// tapes of all envs within bytesAhead.
const tapesAhead, longestTape, bytesAhead = 8, 32, 64 << 20

// errCannotAct is never seen: the collector's own checks find the cause first.
var errCannotAct = errors.New("a scout could not act")

func newScouts(c *Collector) *scouts {
	s, first := &scouts{parent: c.Agent, results: make([]envs.Result, c.env.Len())}, 0
	length := min(max(bytesAhead/(tapesAhead*c.env.Len()*recordedBytes(c.env.Spec())), 1), longestTape)
	for group, n := range c.async.Groups() {
		one := &scout{
			env: c.async, group: group, first: first, envs: n, agent: c.Agent.Fork(nil), check: c.check, width: c.width, maskSize: c.maskSize,
			features: make([]float32, n*c.width), inputs: make([]float32, n*c.width), decoded: make([]float64, n*c.actionSize),
		}
		for i := range one.tapes {
			one.tapes[i] = make(tape, length)
		}
		s.all, first = append(s.all, one), first+n
	}
	return s
}

// recordedBytes estimates what one step of one env takes on a tape.
func recordedBytes(spec envs.Spec) int {
	bytes := 1024 // for the result and its info
	for _, leaf := range spec.Observation.Leaves() {
		if leaf.IsImage() {
			bytes += leaf.Size()
		} else {
			bytes += 8 * leaf.Size()
		}
	}
	return bytes
}

// start sends the scouts that many steps on from what the envs show now.
func (s *scouts) start(ctx context.Context, steps int, features []float32, masks []bool, streams []*rand.Rand) {
	s.stop = make(chan struct{})
	s.last.Store(int64(steps - 1))
	contexts := make([]context.Context, len(s.all))
	for i, one := range s.all {
		copy(one.features, features[one.first*one.width:])
		if one.masks = one.masks[:0]; len(masks) > 0 {
			one.masks = append(one.masks, masks[one.first*one.maskSize:][:one.envs*one.maskSize]...)
		}
		one.blank, one.recorded = make(chan tape, tapesAhead), make(chan tape, tapesAhead)
		for _, t := range one.tapes {
			one.blank <- t
		}
		one.playing, one.acting = nil, 0
		one.taking.Store(0)
		contexts[i], one.cancel = context.WithCancel(ctx)
	}
	for i, one := range s.all {
		s.running.Go(func() { s.record(contexts[i], one, streams[one.first:][:one.envs]) })
	}
}

// finish waits for the scouts, and returns the mean time that they spent acting.
func (s *scouts) finish() (acting time.Duration) {
	s.last.Store(-1)
	close(s.stop)
	s.running.Wait()
	for _, one := range s.all {
		one.cancel()
		acting += one.acting / time.Duration(len(s.all))
	}
	return acting
}

// await moves on to the next step, once every scout has recorded it.
func (s *scouts) await() {
	for _, one := range s.all {
		if one.position++; one.position >= len(one.playing) {
			if one.playing != nil {
				one.blank <- one.playing
			}
			one.playing, one.position = <-one.recorded, 0
		}
	}
}

// explore and step stand in for the policy and the envs.

func (s *scouts) explore(actions, _ []float32, _ []bool, _ *rand.Rand) {
	for _, one := range s.all {
		actions = actions[copy(actions, one.playing[one.position].actions):]
	}
}

func (s *scouts) step(context.Context, []float64) ([]envs.Result, error) {
	for _, one := range s.all {
		step := &one.playing[one.position]
		if step.err != nil {
			return nil, step.err
		}
		copy(s.results[one.first:], step.results)
	}
	return s.results, nil
}

// record is the goroutine of one scout.
func (s *scouts) record(ctx context.Context, one *scout, streams []*rand.Rand) {
	for {
		var t tape
		select {
		case t = <-one.blank:
		case <-s.stop:
			return
		}
		for i := range t {
			step := one.taking.Load()
			if step > s.last.Load() {
				one.recorded <- t
				return
			}
			if t[i].err = one.take(ctx, &t[i], streams); t[i].err != nil {
				s.endAt(step, t[i].err)
			}
			one.taking.Add(1)
		}
		one.recorded <- t
		runtime.Gosched() // the scouts may hold all of Go's threads, which the collector now needs
	}
}

// endAt makes a failed step the last. If the envs failed, and so are of no more
// use, it interrupts later steps, which would only delay the error.
func (s *scouts) endAt(step int64, cause error) {
	for last := s.last.Load(); step < last && !s.last.CompareAndSwap(last, step); {
		last = s.last.Load()
	}
	for _, one := range s.all {
		if one.taking.Load() > step && !errors.Is(cause, errCannotAct) {
			one.cancel()
		}
	}
}

// take records one step of the group.
func (s *scout) take(ctx context.Context, step *recordedStep, streams []*rand.Rand) error {
	if step.results == nil {
		step.actions, step.results, step.firsts = make([]float32, len(s.decoded)), make([]envs.Result, s.envs), make([]envs.Observation, s.envs)
	}
	start := time.Now()
	s.agent.Normalize(s.inputs, s.features)
	s.agent.ChooseEach(step.actions, s.inputs, s.masks, streams)
	if stuckEnv(s.check, s.masks, s.maskSize) >= 0 || !floats.AllFinite(step.actions) {
		return errCannotAct
	}
	s.agent.Decode(s.decoded, step.actions)
	s.acting += time.Since(start)

	results, err := s.env.StepGroup(ctx, s.group, s.decoded)
	for i := range results {
		step.keep(i, &results[i])
		setMask(&s.masks, i, s.envs, s.agent.Encode(floats.Row(s.features, i, s.width), results[i].Next), s.maskSize)
	}
	return err
}

// keep makes a deep copy of an env's result, in the memory that the step has.
func (s *recordedStep) keep(env int, src *envs.Result) {
	dst := &s.results[env]
	dst.CopyFrom(src.Step)
	if dst.Next, dst.Skipped = dst.Observation, src.Skipped; src.Done() {
		s.firsts[env].CopyFrom(src.Next)
		dst.Next = s.firsts[env]
	}
}
