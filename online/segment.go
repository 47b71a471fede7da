package online

import (
	"math/rand/v2"
	"sync"

	"github.com/gymbridge/gymbridge/envs"
)

// segmentSteps is the most decisions in a segment.
const segmentSteps = 32

// step is a decision, or the observation that follows a segment's last decision.
type step struct {
	id              uint64
	obs             envs.Observation
	action          []float64
	logProb, reward float64
	rewarded        bool
	next            *step
	segment         *segment
	wait            link[step]
}

// A segment is consecutive decisions of one episode. The learner gets it whole, or not at all.
type segment struct {
	first, last *step
	// final follows the last decision. It is nil if the episode terminated, or was cut off there.
	final             *step
	terminated        bool
	steps, unrewarded int
	episode           *episode
}

// Steps and segments are used again, which spares Decide the garbage collector's work.
var (
	spareSteps    = sync.Pool{New: func() any { return new(step) }}
	spareSegments = sync.Pool{New: func() any { return new(segment) }}
	spareEpisodes = sync.Pool{New: func() any { return new(episode) }}
)

func newStep(obs envs.Observation) *step {
	s := spareSteps.Get().(*step)
	*s = step{obs: s.obs, action: s.action[:0]}
	s.obs.CopyFrom(obs)
	return s
}

func (g *segment) free() {
	for s := g.first; s != nil; {
		next := s.next
		s.next, s.segment = nil, nil
		spareSteps.Put(s)
		s = next
	}
	if g.final != nil {
		spareSteps.Put(g.final)
	}
	*g = segment{}
	spareSegments.Put(g)
}

// backlog holds the complete segments that the learner has yet to take. If they pass its limit, it keeps
// a sample in which each segment has the same chance, whatever its length, its actions and its rewards.
type backlog struct {
	segments     []*segment
	steps, limit int
	// Each segment is kept with a chance of 2 to the power of -halvings.
	halvings int
}

// add returns the number of steps that it has dropped.
func (b *backlog) add(g *segment) (dropped int) {
	if rand.Uint64()&(1<<b.halvings-1) != 0 {
		dropped = g.steps
		g.free()
		return dropped
	}
	b.segments, b.steps = append(b.segments, g), b.steps+g.steps
	for ; b.steps > b.limit; b.halvings++ {
		kept := b.segments[:0]
		for _, g := range b.segments {
			if rand.IntN(2) == 0 {
				kept = append(kept, g)
			} else {
				b.steps, dropped = b.steps-g.steps, dropped+g.steps
				g.free()
			}
		}
		b.segments = kept
	}
	return dropped
}

// take empties the backlog.
func (b *backlog) take() (segments []*segment) {
	segments, *b = b.segments, backlog{limit: b.limit}
	return segments
}

// link is a value's place in a queue, where it has waited since a time.
type link[T any] struct {
	older, newer *link[T]
	value        *T
	since        int64
}

// queue orders values by how long they have waited. Unlike container/list, it allocates nothing.
type queue[T any] struct{ root link[T] }

func (q *queue[T]) push(l *link[T], value *T, now int64) {
	if l.remove(); q.root.older == nil {
		q.root.older, q.root.newer = &q.root, &q.root
	}
	*l = link[T]{q.root.older, &q.root, value, now}
	l.older.newer, q.root.older = l, l
}

// oldest returns nil if the queue is empty.
func (q *queue[T]) oldest() *link[T] {
	if q.root.newer == &q.root {
		return nil
	}
	return q.root.newer
}

func (l *link[T]) remove() {
	if l.older != nil {
		l.older.newer, l.newer.older = l.newer, l.older
		*l = link[T]{}
	}
}
