package algos

import (
	"fmt"

	"github.com/gymbridge/gymbridge/internal/floats"
	"github.com/gymbridge/gymbridge/internal/sysmem"
)

// How a stored step ends.
const (
	goesOn float32 = iota
	cutShort
	terminated
)

// Replay keeps the latest steps of a collector's envs and samples from them.
type Replay struct {
	c *Collector
	// records is a ring that grows to its capacity. A record is one step, in
	// one piece so that sampling it costs few cache misses: features, next
	// features, action, reward, ending.
	records []float32
	// masks holds the next mask of each record, once an env has given one. It
	// has 1 for a forbidden action, so that zeroed memory allows all.
	masks      []byte
	recordSize int
	capacity   int
	head       int // the record to write next

	drawn      []int
	prefetched float32
}

// Batch is a sample from a [Replay]. The target for a row is
// Rewards + Discounts × the value of NextInputs.
type Batch struct {
	Inputs, Actions []float32
	// Rewards are discounted sums over up to n steps.
	Rewards []float32
	// Discounts are γ to the power of those steps, or 0 if they terminated.
	Discounts  []float32
	NextInputs []float32
	// NextMasks is nil unless an env has given a mask.
	NextMasks []bool
}

// NewReplay returns a buffer for size steps, rounded up to whole steps of all
// envs. It refuses one that cannot fit in memory.
func NewReplay(c *Collector, size int) (*Replay, error) {
	n := c.env.Len()
	r := &Replay{c: c, recordSize: 2*c.width + c.actionSize + 2}
	bytes := float64(max(size, n)) * float64(4*r.recordSize+c.maskSize)
	if err := sysmem.Fit(bytes, fmt.Sprintf("a replay of %d steps", size), "lower buffer_size"); err != nil {
		return nil, err
	}
	r.capacity = (max(size, 1) + n - 1) / n * n
	r.records = make([]float32, 0, r.capacity*r.recordSize)
	return r, nil
}

// Len returns the number of steps stored.
func (r *Replay) Len() int { return len(r.records) / r.recordSize }

// State points to the buffer's contents.
func (r *Replay) State() State {
	return State{"records": &r.records, "masks": &r.masks, "head": &r.head}
}

// Add stores one step of every env.
func (r *Replay) Add(t *Transition) {
	c, n := r.c, len(t.Results)
	if t.NextMasks != nil && len(r.masks) == 0 {
		r.masks = make([]byte, r.capacity*c.maskSize)
	}
	if stored := r.Len(); stored > 0 {
		// An episode that a restart abandoned must not run on into the new one.
		for i, time := range t.Times {
			if ending := r.ending((r.head - n + i + r.capacity) % r.capacity); time == 0 && *ending == goesOn {
				*ending = cutShort
			}
		}
	}
	if full := r.capacity * r.recordSize; cap(r.records) < full { // a checkpoint restores only the records in use
		r.records = append(make([]float32, 0, full), r.records...)
	}
	r.records = r.records[:max(len(r.records), (r.head+n)*r.recordSize)]
	for i := range t.Results {
		result, ending := &t.Results[i], goesOn
		if result.Terminated {
			ending = terminated
		} else if result.Truncated {
			ending = cutShort
		}
		record := r.record(r.head + i)
		at := copy(record, floats.Row(t.Features, i, c.width))
		at += copy(record[at:], floats.Row(t.NextFeatures, i, c.width))
		at += copy(record[at:], floats.Row(t.Actions, i, c.actionSize))
		record[at], record[at+1] = float32(result.Reward), ending
	}
	masks := floats.Row(r.masks, r.head/n, n*c.maskSize)
	clear(masks)
	for i, allowed := range t.NextMasks {
		if !allowed {
			masks[i] = 1
		}
	}
	r.head = (r.head + n) % r.capacity
}

func (r *Replay) record(i int) []float32 { return floats.Row(r.records, i, r.recordSize) }
func (r *Replay) reward(i int) float32   { return r.records[(i+1)*r.recordSize-2] }
func (r *Replay) ending(i int) *float32  { return &r.records[(i+1)*r.recordSize-1] }

// prefetch reads the drawn records in a loop so tight that their cache misses
// overlap. Otherwise a large replay is slower to sample than a small one.
func (r *Replay) prefetch() {
	const cacheLine = 16
	var sum float32
	for _, i := range r.drawn {
		record := r.records[i*r.recordSize:][:r.recordSize]
		sum += record[len(record)-1]
		for j := 0; j < min(len(record), 4*cacheLine); j += cacheLine {
			sum += record[j]
		}
	}
	r.prefetched = sum // keeps the reads from being compiled away
}

// Sample fills b with rows steps, drawn uniformly with replacement. Each sums
// the rewards of up to nSteps steps, stopping at the end of its episode or of
// what is stored. The replay must not be empty.
func (r *Replay) Sample(b *Batch, rows, nSteps int, gamma float64) {
	c, n, stored := r.c, r.c.env.Len(), r.Len()
	b.Inputs, b.NextInputs, b.Actions = b.Inputs[:0], b.NextInputs[:0], b.Actions[:0]
	b.Rewards, b.Discounts, b.NextMasks = b.Rewards[:0], b.Discounts[:0], b.NextMasks[:0]
	for i := range floats.Resize(&r.drawn, rows) {
		r.drawn[i] = c.Rand.IntN(stored)
	}
	r.prefetch()
	for _, first := range r.drawn {
		last, reward, discount := first, float64(r.reward(first)), gamma
		for k := 1; k < nSteps && *r.ending(last) == goesOn; k++ {
			next := (last + n) % r.capacity
			if unwritten := next/n == r.head/n; unwritten {
				break
			}
			last, reward, discount = next, reward+discount*float64(r.reward(next)), discount*gamma
		}
		if *r.ending(last) == terminated {
			discount = 0
		}
		b.Inputs = append(b.Inputs, r.record(first)[:c.width]...)
		b.Actions = append(b.Actions, r.record(first)[2*c.width:][:c.actionSize]...)
		b.NextInputs = append(b.NextInputs, r.record(last)[c.width:2*c.width]...)
		b.Rewards, b.Discounts = append(b.Rewards, float32(reward)), append(b.Discounts, float32(discount))
		for _, forbidden := range floats.Row(r.masks, last, c.maskSize) {
			b.NextMasks = append(b.NextMasks, forbidden == 0)
		}
	}
	c.Agent.Normalize(b.Inputs, b.Inputs)
	c.Agent.Normalize(b.NextInputs, b.NextInputs)
}
