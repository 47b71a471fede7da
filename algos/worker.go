package algos

import (
	"cmp"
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

// rolloutWorkers let each group of an [envs.Async] go through a rollout at its own pace.
// A worker acts for one group and queues what happens. The driver then takes the
// queued steps in lockstep, so nothing that it computes depends on timing.
type rolloutWorkers struct {
	all     []*rolloutWorker
	parent  *agent.Agent  // The workers' agents are its forks.
	results []envs.Result // It has those of all envs, in the step that the driver is taking.
	// last is the last step to take: the rollout's, or the first that has failed.
	last    atomic.Int64
	stop    chan struct{}
	running sync.WaitGroup
}

type rolloutWorker struct {
	env             envs.Async
	group           int
	first, envs     int
	agent           *agent.Agent
	check           *envs.Checker
	width, maskSize int

	features, inputs []float32
	masks            []bool
	decoded          []float64
	acting           time.Duration
	taking           atomic.Int64 // It numbers the step under way.
	cancel           context.CancelFunc

	// The chunks go from the worker to the driver, and back.
	free, queue chan chunk
	chunks      [chunksAhead]chunk
	reading     chunk
	position    int
}

// A chunk has several steps, so that the driver is not woken for each.
type chunk []queuedStep

type queuedStep struct {
	actions []float32
	results []envs.Result
	firsts  []envs.Observation // They belong to the episodes that begin.
	err     error              // It ends the rollout.
}

// A worker can be chunksAhead × longestChunk steps ahead, or as many as keep the
// chunks of all envs within bytesAhead.
const chunksAhead, longestChunk, bytesAhead = 8, 32, 64 << 20

// errCannotAct is never seen, because the driver's own checks find the cause first.
var errCannotAct = errors.New("a rollout worker could not act")

func newRolloutWorkers(d *vectorDriver) *rolloutWorkers {
	m, first := d.m, 0
	ws := &rolloutWorkers{parent: m.Agent, results: make([]envs.Result, d.env.Len())}
	length := min(max(bytesAhead/(chunksAhead*d.env.Len()*queuedBytes(m.Spec)), 1), longestChunk)
	for group, n := range d.async.Groups() {
		w := &rolloutWorker{
			env: d.async, group: group, first: first, envs: n, agent: m.Agent.Fork(nil), check: d.x.check, width: m.width, maskSize: m.maskSize,
			features: make([]float32, n*m.width), inputs: make([]float32, n*m.width), decoded: make([]float64, n*m.actionSize),
		}
		for i := range w.chunks {
			w.chunks[i] = make(chunk, length)
		}
		ws.all, first = append(ws.all, w), first+n
	}
	return ws
}

// queuedBytes estimates what one step of one env takes in a chunk.
func queuedBytes(spec envs.Spec) int {
	bytes := 1024 // This covers the result and its info.
	for _, leaf := range spec.Observation.Leaves() {
		if leaf.IsImage() {
			bytes += leaf.Size()
		} else {
			bytes += 8 * leaf.Size()
		}
	}
	return bytes
}

// start sends the workers that many steps on from what the envs show now.
func (ws *rolloutWorkers) start(ctx context.Context, steps int, features []float32, masks []bool, rngs []*rand.Rand) {
	ws.stop = make(chan struct{})
	ws.last.Store(int64(steps - 1))
	contexts := make([]context.Context, len(ws.all))
	for i, w := range ws.all {
		copy(w.features, features[w.first*w.width:])
		if w.masks = w.masks[:0]; len(masks) > 0 {
			w.masks = append(w.masks, masks[w.first*w.maskSize:][:w.envs*w.maskSize]...)
		}
		w.free, w.queue = make(chan chunk, chunksAhead), make(chan chunk, chunksAhead)
		for _, c := range w.chunks {
			w.free <- c
		}
		w.reading, w.acting = nil, 0
		w.taking.Store(0)
		contexts[i], w.cancel = context.WithCancel(ctx)
	}
	for i, w := range ws.all {
		ws.running.Go(func() { ws.work(contexts[i], w, rngs[w.first:][:w.envs]) })
	}
}

// finish waits for the workers, and returns the mean time that they spent acting.
func (ws *rolloutWorkers) finish() (acting time.Duration) {
	ws.last.Store(-1)
	close(ws.stop)
	ws.running.Wait()
	for _, w := range ws.all {
		w.cancel()
		acting += w.acting / time.Duration(len(ws.all))
	}
	return acting
}

// next waits until every worker has queued the next step, and returns its results.
func (ws *rolloutWorkers) next() (results []envs.Result, err error) {
	for _, w := range ws.all {
		if w.position++; w.position >= len(w.reading) {
			if w.reading != nil {
				w.free <- w.reading
			}
			w.reading, w.position = <-w.queue, 0
		}
		step := &w.reading[w.position]
		copy(ws.results[w.first:], step.results)
		err = cmp.Or(err, step.err)
	}
	return ws.results, err
}

// Explore writes the actions that the workers took in that step.
func (ws *rolloutWorkers) Explore(t *Transition) {
	actions := t.Actions
	for _, w := range ws.all {
		actions = actions[copy(actions, w.reading[w.position].actions):]
	}
}

// work is the goroutine of one worker.
func (ws *rolloutWorkers) work(ctx context.Context, w *rolloutWorker, rngs []*rand.Rand) {
	for {
		var c chunk
		select {
		case c = <-w.free:
		case <-ws.stop:
			return
		}
		for i := range c {
			step := w.taking.Load()
			if step > ws.last.Load() {
				w.queue <- c
				return
			}
			if c[i].err = w.take(ctx, &c[i], rngs); c[i].err != nil {
				ws.endAt(step, c[i].err)
			}
			w.taking.Add(1)
		}
		w.queue <- c
		runtime.Gosched() // The workers may hold all of Go's threads, and the driver now needs one.
	}
}

// endAt makes a failed step the last. If the envs failed, and so are of no more
// use, it interrupts later steps, which would only delay the error.
func (ws *rolloutWorkers) endAt(step int64, cause error) {
	for last := ws.last.Load(); step < last && !ws.last.CompareAndSwap(last, step); {
		last = ws.last.Load()
	}
	for _, w := range ws.all {
		if w.taking.Load() > step && !errors.Is(cause, errCannotAct) {
			w.cancel()
		}
	}
}

// take takes one step of the worker's group.
func (w *rolloutWorker) take(ctx context.Context, step *queuedStep, rngs []*rand.Rand) error {
	if step.results == nil {
		step.actions, step.results, step.firsts = make([]float32, len(w.decoded)), make([]envs.Result, w.envs), make([]envs.Observation, w.envs)
	}
	start := time.Now()
	w.agent.Normalize(w.inputs, w.features)
	w.agent.Recall(step.actions, nil, w.inputs, nil, w.masks, rngs)
	if stuckEnv(w.check, w.masks, w.maskSize) >= 0 || !floats.AllFinite(step.actions) {
		return errCannotAct
	}
	w.agent.Decode(w.decoded, step.actions)
	w.acting += time.Since(start)

	results, err := w.env.StepGroup(ctx, w.group, w.decoded)
	for i := range results {
		step.keep(i, &results[i])
		setMask(&w.masks, i, w.envs, w.agent.Encode(floats.Row(w.features, i, w.width), results[i].Next), w.maskSize)
	}
	return err
}

// keep makes a deep copy of an env's result, in the memory that the step has.
func (s *queuedStep) keep(env int, src *envs.Result) {
	dst := &s.results[env]
	dst.CopyFrom(src.Step)
	if dst.Next, dst.Skipped = dst.Observation, src.Skipped; src.Done() {
		s.firsts[env].CopyFrom(src.Next)
		dst.Next = s.firsts[env]
	}
}
