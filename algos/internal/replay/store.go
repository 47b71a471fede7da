// Package replay stores the latest steps of some streams, and draws from them.
package replay

import (
	"fmt"

	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/compute/sysmem"
)

// How a record ends. Checkpoints hold these values.
const (
	goesOn float32 = iota
	cutShort
	terminated
	unwritten // it lies beside those of an env that has taken more steps
)

// Layout is the streams, and the sizes of a step.
type Layout struct {
	Envs                     int  // streams
	Uneven                   bool // whether each stream goes at a pace of its own, unlike the envs of a vector
	Features, Actions, Masks int
	Images                   []nn.Tower // among the features
	OneHots                  []Span     // likewise
}

// Step is one step of one env.
type Step struct {
	Features, Action, NextFeatures []float32
	NextMask                       []bool // nil if the env has given none
	Info                           []byte // what hindsight needs of the env's info, if anything
	Reward                         float32
	First, Terminated, Truncated   bool // First is in its episode
}

// Store keeps steps in rings, in one of two ways.
//
// Uneven streams share one ring, which so holds the latest steps whoever took them,
// with no gaps. Links lead from each step to the next of its stream.
//
// The envs of a vector keep pace but for a skipped step, so each has a ring of its own and needs
// no links. The rings are interleaved: slot t of env e is record t·Envs + e.
type Store struct {
	Layout
	// records grows to the capacity. A record is one step, in one piece so that
	// sampling it costs few cache misses: features, next features, action, reward,
	// ending. Its features leave out the images, and have an index for each one-hot code.
	records []float32
	images  []*imageStore
	spans   []compressed
	// infos has a row for each record, once a step has had an Info.
	infos struct{ Records [][]byte }
	// masks holds the next mask of each record, once an env has given one. It
	// has 1 for a forbidden action, so that zeroed memory allows all.
	masks []byte
	heads []int  // the record that each ring gets next
	links *links // nil unless the streams are uneven
	// episodes has that of each record, from the first call of Episode on.
	episodes []*episode

	width, recordSize, capacity int // width is that of the features in a record
	size                        int // the capacity before rounding
	prefetched                  float32
}

// NewStore returns a store for size steps, rounded up to as many for each ring.
// It refuses one that cannot fit in memory.
func NewStore(layout Layout, size int) (*Store, error) {
	s, rings, linked := &Store{Layout: layout, size: size, width: layout.Features}, layout.Envs, 0
	if layout.Uneven {
		rings, linked = 1, linkBytes
	}
	pixels := 0 // the least that a step adds: stacked frames and planes of colour look alike
	for _, image := range layout.Images {
		plane := image.Height * image.Width * image.Depth
		s.width, pixels = s.width-image.Planes*plane, pixels+plane
	}
	for _, code := range layout.OneHots {
		if code.Hi-code.Lo > MaxChoices {
			return nil, fmt.Errorf("a replay takes at most %d choices for an element of the observation, not %d; wrap the env to give fewer", MaxChoices, code.Hi-code.Lo)
		}
		s.width -= code.Hi - code.Lo - 1
	}
	s.recordSize = 2*s.width + s.Actions + 2
	bytes := float64(max(size, rings)) * float64(4*s.recordSize+s.Masks+pixels+linked)
	if err := sysmem.Fit(bytes, fmt.Sprintf("a replay of %d steps", size), "lower buffer_size"); err != nil {
		return nil, err
	}
	s.capacity = (max(size, 1) + rings - 1) / rings * rings
	s.records = make([]float32, 0, s.capacity*s.recordSize)
	for _, image := range layout.Images {
		s.images = append(s.images, newImageStore(image, s.Envs, s.capacity))
	}
	s.spans = s.compressedSpans()
	for ring := range rings {
		s.heads = append(s.heads, ring)
	}
	if layout.Uneven {
		s.links = newLinks(s.Envs, s.capacity)
	}
	return s, nil
}

// State points to the contents, in the form of algos.State.
func (s *Store) State() map[string]any {
	s.episodes = nil // the caller may restore other records
	state := map[string]any{"records": &s.records, "masks": &s.masks, "infos": &s.infos}
	if s.Uneven { // The names differ, so that neither kind of store takes the other's records.
		state[sharedHead], state["links"] = &s.heads, s.links
	} else {
		state["heads"] = &s.heads
	}
	for i, image := range s.images {
		image.addState(state, fmt.Sprint("images.", i, "."))
	}
	return state
}

// Extent bounds the records in use. [Store.Has] tells which of those are.
func (s *Store) Extent() int { return len(s.records) / s.recordSize }

// Has reports whether a record holds a step.
func (s *Store) Has(record int) bool {
	return (record+1)*s.recordSize <= len(s.records) && *s.ending(record) != unwritten
}

// Len returns the number of steps stored.
func (s *Store) Len() int {
	steps := 0
	for _, head := range s.heads {
		if s.Has(head) { // its ring is full
			head = s.capacity
		}
		steps += head / len(s.heads)
	}
	return steps
}

// Add stores a stream's next step, in place of the oldest of its ring if that is full, and returns its record.
func (s *Store) Add(stream int, step Step) int {
	head := &s.heads[stream%len(s.heads)]
	at := *head
	if s.Has(at) {
		s.drop(at)
	}
	// An episode that a restart abandoned must not run on into the new one.
	if last, ok := s.Newest(stream); step.First && ok && *s.ending(last) == goesOn {
		*s.ending(last) = cutShort
	}
	if s.Uneven {
		s.links.add(stream, at)
	}
	if s.episodes != nil {
		s.index(at)
	}
	s.grow(at + 1)
	for _, image := range s.images {
		image.put(stream, at, step.Features, step.NextFeatures)
	}
	ending := goesOn
	if step.Terminated {
		ending = terminated
	} else if step.Truncated {
		ending = cutShort
	}
	record := s.appendObservation(s.appendObservation(s.record(at)[:0], step.Features), step.NextFeatures)
	_ = append(append(record, step.Action...), step.Reward, ending)

	if step.NextMask != nil && len(s.masks) == 0 {
		s.masks = make([]byte, s.capacity*s.Masks)
	}
	mask := floats.Row(s.masks, at, s.Masks)
	clear(mask)
	for i, allowed := range step.NextMask {
		if !allowed {
			mask[i] = 1
		}
	}
	if len(step.Info) > 0 && len(s.infos.Records) == 0 {
		s.infos.Records = make([][]byte, s.capacity)
	}
	if at < len(s.infos.Records) {
		s.infos.Records[at] = append(s.infos.Records[at][:0], step.Info...)
	}
	*head = (at + len(s.heads)) % s.capacity
	return at
}

// drop frees what only the oldest record of a ring needs.
func (s *Store) drop(record int) {
	emptied := s.Uneven && s.links.drop(record)
	for _, image := range s.images {
		stream := s.stream(record)
		image.drop(stream, record, emptied)
		if s.Uneven && image.onGPU != nil { // No batch may ask for this stream's frames again.
			image.trimOnGPU(stream)
		}
	}
}

// stream returns the one that wrote a record.
func (s *Store) stream(record int) int {
	if s.Uneven {
		return s.links.Stream[record]
	}
	return record % s.Envs
}

func (s *Store) grow(extent int) {
	if full := s.capacity * s.recordSize; cap(s.records) < full { // a checkpoint restores only the records in use
		s.records = append(make([]float32, 0, full), s.records...)
	}
	for len(s.records) < extent*s.recordSize {
		s.records = s.records[:len(s.records)+s.recordSize]
		s.records[len(s.records)-1] = unwritten
	}
}

func (s *Store) record(i int) []float32 { return s.records[i*s.recordSize:][:s.recordSize] }
func (s *Store) ending(i int) *float32  { return &s.records[(i+1)*s.recordSize-1] }

// Next returns the record of the step that followed in the same episode, if that is stored.
func (s *Store) Next(record int) (next int, ok bool) {
	if s.Uneven {
		next = s.links.Next[record]
		return next, *s.ending(record) == goesOn && next != none
	}
	next = (record + s.Envs) % s.capacity
	return next, *s.ending(record) == goesOn && next != s.heads[record%s.Envs]
}

// StepsBetween returns how many steps a record comes after another of the same episode.
func (s *Store) StepsBetween(earlier, later int) (steps int) {
	if !s.Uneven {
		return (later - earlier + s.capacity) % s.capacity / s.Envs
	}
	for ; earlier != later; steps++ {
		earlier = s.links.Next[earlier]
	}
	return steps
}

// Newest returns the record that a stream wrote last, if that is stored.
func (s *Store) Newest(stream int) (record int, ok bool) {
	if s.Uneven {
		record = s.links.Newest[stream]
		return record, record != none
	}
	record = s.Later(s.heads[stream], -1)
	return record, s.Has(record)
}

// Reward returns that of a record.
func (s *Store) Reward(record int) float32 { return s.records[(record+1)*s.recordSize-2] }

// Terminated reports whether no reward can follow a record.
func (s *Store) Terminated(record int) bool { return *s.ending(record) == terminated }

// Action returns that of a record.
func (s *Store) Action(record int) []float32 { return s.record(record)[2*s.width:][:s.Actions] }

// AppendNextMask appends the mask that followed a record, if any env has given one.
func (s *Store) AppendNextMask(dst []bool, record int) []bool {
	for _, forbidden := range floats.Row(s.masks, record, s.Masks) {
		dst = append(dst, forbidden == 0)
	}
	return dst
}

// Info returns the [Step.Info] of a record.
func (s *Store) Info(record int) []byte {
	if record >= len(s.infos.Records) {
		return nil
	}
	return s.infos.Records[record]
}

// prefetch reads records in a loop so tight that their cache misses overlap.
// Otherwise a large replay is slower to sample than a small one.
func (s *Store) prefetch(records []int) {
	const cacheLine = 16
	var sum float32
	for _, i := range records {
		record := s.record(i)
		sum += record[len(record)-1]
		for j := 0; j < min(len(record), 4*cacheLine); j += cacheLine {
			sum += record[j]
		}
	}
	s.prefetched = sum // keeps the reads from being compiled away
}
