// Package parallel splits short bursts of arithmetic across cores.
//
// Its tasks last tens of microseconds, less than it takes to wake a thread, so
// workers poll for a moment before they sleep, and the caller takes any part
// that no worker has claimed. When the workers do not pay for themselves, as
// when other programs want the cores, the pool runs tasks inline for a while.
package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// Task is work that can be done in any number of independent parts.
type Task interface{ Run(part, parts int) }

// Share returns one of parts near-equal ranges of [0, n), cut at multiples of
// grain, so that the kernels' tiles stay full.
func Share(n, grain, part, parts int) (lo, hi int) {
	if parts == 1 {
		return 0, n
	}
	grains := (n + grain - 1) / grain
	return min(n, grains*part/parts*grain), min(n, grains*(part+1)/parts*grain)
}

// Pool runs tasks. A nil *Pool runs them on the calling goroutine.
type Pool struct {
	threads int
	wake    chan struct{} // to a sleeping worker; closed by Close
	done    chan struct{} // to a sleeping caller
	workers sync.WaitGroup

	// The caller that holds busy owns these.
	busy   atomic.Bool
	closed bool
	ledger ledger

	_       [128]byte // keeps the above off the cache line that workers poll
	task    Task
	offer   atomic.Uint64 // parts<<32 | the first unclaimed part
	pending atomic.Int32  // parts after the first that are unfinished, plus callerAsleep
	awake   atomic.Int32  // workers
	frozen  atomic.Int64  // nanoseconds for which polling workers stood still
}

const (
	callerAsleep = 1 << 30
	// pollTime spans the env step between two bursts of an update.
	pollTime = 500 * time.Microsecond
	// A poll that takes longer than freeze was stopped by a CPU quota or another program.
	freeze = 5 * time.Millisecond
)

// New returns a pool of that many threads, the caller's included, or of
// GOMAXPROCS if that is fewer.
func New(threads int) *Pool {
	p := &Pool{
		threads: max(1, min(threads, runtime.GOMAXPROCS(0))),
		wake:    make(chan struct{}),
		done:    make(chan struct{}, 1),
		ledger:  ledger{credit: stake},
	}
	for range p.threads - 1 {
		p.workers.Go(p.work)
	}
	return p
}

// Threads returns the most parts that a task is cut into.
func (p *Pool) Threads() int {
	if p == nil {
		return 1
	}
	return p.threads
}

// Run calls t.Run(i, parts) for each i < parts and waits. The pool picks parts,
// from 1 to maxParts. It picks 1 if it is busy, so tasks may call Run. Parts
// must not wait for each other.
func (p *Pool) Run(t Task, maxParts int) {
	if maxParts > 1 && p.acquire() {
		p.share(t, min(maxParts, p.threads))
	} else {
		t.Run(0, 1)
	}
}

// Close stops the workers. Later tasks run inline. It must not overlap a task.
func (p *Pool) Close() {
	if p != nil && !p.closed {
		p.closed = true
		close(p.wake)
		p.workers.Wait()
	}
}

// acquire reports whether the next task is to be shared.
func (p *Pool) acquire() bool {
	if p.Threads() == 1 || !p.busy.CompareAndSwap(false, true) {
		return false
	}
	if p.closed || p.ledger.resting(now()) && saved == nil {
		p.busy.Store(false)
		return false
	}
	return true
}

// share runs a task and releases the pool.
func (p *Pool) share(t Task, parts int) {
	if saved != nil {
		simulate(t, parts)
		p.busy.Store(false)
		return
	}
	p.task = t
	p.pending.Store(int32(parts - 1))
	p.offer.Store(uint64(parts)<<32 | 1)
	o := outcome{woken: p.rouse(parts - 1), helped: parts - 1}

	start := now()
	t.Run(0, parts)
	own := now()
	for p.runPart() {
		o.helped--
	}
	spare := now()
	p.await()
	end := now()

	o.own, o.takenBack, o.waited = own-start, spare-own, end-spare
	o.frozen = time.Duration(p.frozen.Swap(0))
	p.ledger.record(o, end)
	p.busy.Store(false)
}

// rouse wakes workers until n are awake, and returns how many it woke. One that
// is just falling asleep is missed, which costs only its help with this task.
func (p *Pool) rouse(n int) (woken int) {
	for ; int(p.awake.Load()) < n; woken++ {
		select {
		case p.wake <- struct{}{}:
			p.awake.Add(1)
		default:
			return woken
		}
	}
	return woken
}

// runPart claims a part and runs it, if there is one.
func (p *Pool) runPart() bool {
	for {
		offer := p.offer.Load()
		part, parts := int(uint32(offer)), int(offer>>32)
		if part == parts {
			return false
		}
		if p.offer.CompareAndSwap(offer, offer+1) {
			p.task.Run(part, parts)
			if p.pending.Add(-1) == callerAsleep {
				p.done <- struct{}{}
			}
			return true
		}
	}
}

func (p *Pool) await() {
	finished := func() bool { return p.pending.Load() == 0 }
	if !p.poll(finished) && p.pending.Add(callerAsleep) != callerAsleep {
		<-p.done
	}
}

func (p *Pool) work() {
	offered := func() bool {
		offer := p.offer.Load()
		return uint32(offer) != uint32(offer>>32)
	}
	for range p.wake {
		for p.poll(offered) {
			p.runPart()
		}
		p.awake.Add(-1)
	}
}

// poll waits up to pollTime for a condition, and lets any other thread that
// wants the core have it.
func (p *Pool) poll(ready func() bool) bool {
	for start, last := now(), time.Duration(0); last < pollTime; {
		for range 128 {
			if ready() {
				return true
			}
			pause()
		}
		yield()
		gap := now() - start - last
		if last += gap; gap > freeze {
			p.frozen.Add(int64(gap))
		}
	}
	return ready()
}

var epoch = time.Now()

func now() time.Duration { return time.Since(epoch) }
