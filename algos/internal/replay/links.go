package replay

import "slices"

// none stands for no record.
const none = -1

// linkBytes is what links hold for each record.
const linkBytes = 16

// links chain each stream's steps through a ring that all streams share. The ring loses its
// oldest step first, so a link never outlives its target. The fields are exported for checkpoints.
type links struct {
	// Stream and Next have each record's stream, and the record that the stream wrote after it, or none.
	Stream, Next []int
	// Newest has the record that each stream wrote last, or none if the ring has no step of that stream.
	Newest []int
}

func newLinks(streams, capacity int) *links {
	return &links{Stream: make([]int, 0, capacity), Next: make([]int, 0, capacity), Newest: slices.Repeat([]int{none}, streams)}
}

// add makes a record the newest of a stream.
func (l *links) add(stream, record int) {
	if record == len(l.Next) {
		l.Stream, l.Next = append(l.Stream, 0), append(l.Next, 0)
	}
	if previous := l.Newest[stream]; previous != none {
		l.Next[previous] = record
	}
	l.Stream[record], l.Next[record], l.Newest[stream] = stream, none, record
}

// drop forgets the ring's oldest record, and reports whether its stream has no other.
func (l *links) drop(record int) (emptied bool) {
	if emptied = l.Next[record] == none; emptied {
		l.Newest[l.Stream[record]] = none
	}
	return emptied
}
