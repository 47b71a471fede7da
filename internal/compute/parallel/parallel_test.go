package parallel

import (
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type taskFunc func(part, parts int)

func (f taskFunc) Run(part, parts int) { f(part, parts) }

// newPool has its threads even on a machine with fewer cores.
func newPool(t *testing.T, threads int) *Pool {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(threads))
	p := New(threads)
	t.Cleanup(p.Close)
	return p
}

// cover runs a task that adds 1 to each count, with no lock for the race detector to credit.
func cover(t *testing.T, p *Pool, counts []int, maxParts int) {
	p.Run(taskFunc(func(part, parts int) {
		if parts < 1 || parts > max(1, min(maxParts, p.Threads())) {
			t.Errorf("%d parts, with a limit of %d on %d threads", parts, maxParts, p.Threads())
		}
		for i := part; i < len(counts); i += parts {
			counts[i]++
		}
	}), maxParts)
}

func checkCounts(t *testing.T, counts []int, want int) {
	for i, n := range counts {
		if n != want {
			t.Errorf("element %d was visited %d times, want %d", i, n, want)
			return
		}
	}
}

func TestEveryPartRunsOnce(t *testing.T) {
	closed := newPool(t, 2)
	closed.Close()
	for _, p := range []*Pool{nil, New(0), closed, newPool(t, 2), newPool(t, 5)} {
		r, counts := rand.New(rand.NewPCG(1, 2)), make([]int, 1000)
		const rounds = 2000
		for i := range rounds {
			if p != nil {
				p.ledger.until = 0
			}
			if i%200 == 0 {
				time.Sleep(2 * pollTime)
			}
			cover(t, p, counts, r.IntN(7))
			both(p, func() { cover(t, p, counts[:500], 4) }, func() { cover(t, p, counts[500:], 4) })
		}
		checkCounts(t, counts, 2*rounds)
	}
}

// both runs f and g as the two parts of a task.
func both(p *Pool, f, g func()) {
	p.Run(taskFunc(func(part, parts int) {
		lo, hi := Share(2, 1, part, parts)
		for _, call := range []func(){f, g}[lo:hi] {
			call()
		}
	}), 2)
}

func TestManyCallers(t *testing.T) {
	p := newPool(t, 3)
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			counts := make([]int, 1000)
			for range 1000 {
				cover(t, p, counts, 3)
			}
			checkCounts(t, counts, 1000)
		})
	}
	callers.Wait()
}

func TestNestedRunIsInline(t *testing.T) {
	p := newPool(t, 2)
	var inner atomic.Int32
	nested := func() { p.Run(taskFunc(func(_, parts int) { inner.Add(int32(parts)) }), 2) }
	if both(p, nested, nested); inner.Load() != 2 {
		t.Fatal("a nested task was split")
	}
}

func TestCallerWaitsForASlowWorker(t *testing.T) {
	p := newPool(t, 2)
	for range 1000 {
		var started atomic.Bool
		overlapped, finished := false, false
		p.ledger.until = 0
		both(p,
			func() { time.Sleep(time.Millisecond); overlapped = started.Load() },
			func() { started.Store(true); time.Sleep(20 * pollTime); finished = true },
		)
		if !finished {
			t.Fatal("Run returned early")
		}
		if overlapped {
			return
		}
	}
	t.Fatal("no worker ever ran a part")
}

func TestThreadsAreLimitedByGOMAXPROCS(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	if n := New(8).Threads(); n != 1 {
		t.Fatalf("%d threads", n)
	}
}

func TestPoolRunsInlineWhenWorkersNeverCome(t *testing.T) {
	p := &Pool{threads: 2, ledger: ledger{credit: stake}}
	p.Run(taskFunc(func(int, int) { time.Sleep(3 * stake) }), 2)
	if p.ledger.until == 0 {
		t.Fatal("the pool does not rest")
	}
	p.ledger.until += time.Hour
	p.Run(taskFunc(func(_, parts int) {
		if parts != 1 {
			t.Error("a resting pool split a task")
		}
	}), 2)
}

func TestNoAllocation(t *testing.T) {
	p := newPool(t, 2)
	task := taskFunc(func(int, int) {})
	if n := testing.AllocsPerRun(200, func() { p.ledger.until = 0; p.Run(task, 2) }); n != 0 {
		t.Fatalf("%v allocations", n)
	}
}

func TestLedger(t *testing.T) {
	const part = 100 * time.Microsecond
	good := outcome{helped: 1, own: part}
	for name, c := range map[string]struct {
		bad    outcome
		every  int
		shares bool
	}{
		"free cores":             {good, 1, true},
		"uneven parts":           {outcome{helped: 1, own: part, waited: 2 * part}, 1, true},
		"a wake for each burst":  {outcome{woken: 1, own: part, takenBack: part}, 5, true},
		"a rare hiccup":          {outcome{helped: 1, own: part, waited: 4 * time.Millisecond}, 1000, true},
		"a host that pauses us":  {outcome{helped: 1, own: part, frozen: 25 * time.Millisecond}, 3000, true},
		"workers never come":     {outcome{own: part, takenBack: part}, 1, false},
		"workers lose the core":  {outcome{helped: 1, own: part, waited: 3 * time.Millisecond}, 15, false},
		"a CPU quota":            {outcome{helped: 1, own: part, frozen: 50 * time.Millisecond}, 500, false},
		"tasks too small to cut": {outcome{helped: 1, own: 300 * time.Nanosecond}, 1, false},
	} {
		l := ledger{credit: stake}
		var clock, shared time.Duration
		for i := 1; clock < 5*time.Second; i++ {
			o := good
			if i%c.every == 0 {
				o = c.bad
			}
			took := shareCost + o.own + o.takenBack + o.waited + o.frozen
			clock, shared = clock+took, shared+took
			if l.record(o, clock); l.resting(clock) {
				clock = l.until
			}
		}
		if share := shared.Seconds() / clock.Seconds(); c.shares && share < 1 || !c.shares && (share > 0.2 || share < 0.01) {
			t.Errorf("%s: the pool shares %.0f%% of the time", name, 100*share)
		}
	}
}

// sums is arithmetic that splits evenly.
type sums int

func (n sums) Run(_, parts int) {
	x := 1.0
	for range int(n) / parts {
		x = x*0.999 + 1
	}
	if x < 0 {
		panic(x)
	}
}

// BenchmarkBurst times ten tasks and a serial stretch as long as one of them.
// Run two at once, or under taskset or a CPU quota, to see the cost of short cores.
func BenchmarkBurst(b *testing.B) {
	for _, name := range []string{"inline", "pool"} {
		b.Run(name, func(b *testing.B) {
			var p *Pool
			if name == "pool" {
				p = New(2)
				defer p.Close()
			}
			const task = sums(50_000)
			for b.Loop() {
				for range 10 {
					p.Run(task, 2)
				}
				task.Run(0, 1)
			}
		})
	}
}
