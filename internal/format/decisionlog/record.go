// Package decisionlog writes and reads the log of an online run, which docs/formats.md describes.
//
// A log is a folder of numbered files. Each is a series of blocks that have a length and a checksum,
// so that a reader can tell where a killed writer stopped. The first block holds the spec, and the others hold records.
package decisionlog

import (
	"encoding/binary"
	"errors"
	"math"
	"strings"

	"github.com/gymbridge/gymbridge/envs"
)

// Kind says what a [Record] tells.
type Kind byte

// The kinds of record. Each has a Time, and the fields that its comment names.
const (
	Decided    Kind = iota + 1 // ID, Episode, Step, Observation, Action and LogProb
	Rewarded                   // ID and Reward
	Terminated                 // ID and Episode, of the episode's last decision
	Truncated                  // ID and Episode likewise, and the final Observation
	Opened                     // ID, which is the first that the process gives out. All earlier episodes are cut off.
	Stopped                    // The learner has failed, and learns nothing until the run is opened again.
)

// Record is one event.
type Record struct {
	Kind Kind
	// Time is in nanoseconds since 1970.
	Time int64
	// ID is that of a decision. Episode is the ID of its episode's first, and Step counts those before it there.
	ID, Episode, Step uint64
	Observation       envs.Observation
	Action            []float64
	// LogProb is the logarithm of the probability, or of the density in the env's units, that the action had. It is NaN if there is none.
	LogProb, Reward float64
}

// Codec converts the records of one spec. It never changes, so goroutines may share it.
type Codec struct {
	// wide marks the values of an observation that float32 cannot hold.
	wide                   []bool
	pixels, masks, actions int
}

// NewCodec returns the Codec of a valid spec.
func NewCodec(spec envs.Spec) *Codec {
	c := &Codec{actions: spec.Action.Size()}
	for _, leaf := range spec.Observation.Leaves() {
		if leaf.IsImage() {
			c.pixels += leaf.Size()
			continue
		}
		whole := !strings.HasPrefix(leaf.DType, "float")
		for i := range leaf.Size() {
			c.wide = append(c.wide, leaf.DType == "float64" || whole && max(-leaf.Low.At(i), leaf.High.At(i)) > 1<<24)
		}
	}
	for _, options := range spec.Action.Options() {
		c.masks += options
	}
	return c
}

var le = binary.LittleEndian

// Append adds a record to a block's content. Its observation must have passed an [envs.Checker].
func (c *Codec) Append(b []byte, r *Record) []byte {
	b = le.AppendUint64(le.AppendUint64(append(b, byte(r.Kind)), uint64(r.Time)), r.ID)
	switch r.Kind {
	case Decided:
		b = binary.AppendUvarint(binary.AppendUvarint(b, r.ID-r.Episode), r.Step)
		b = appendFloat(c.appendObservation(b, &r.Observation), r.LogProb)
		for _, x := range r.Action {
			b = appendFloat(b, x)
		}
	case Rewarded:
		b = appendFloat(b, r.Reward)
	case Terminated:
		b = binary.AppendUvarint(b, r.ID-r.Episode)
	case Truncated:
		b = c.appendObservation(binary.AppendUvarint(b, r.ID-r.Episode), &r.Observation)
	}
	return b
}

func appendFloat(b []byte, x float64) []byte { return le.AppendUint64(b, math.Float64bits(x)) }

func appendBool(b []byte, x bool) []byte {
	if x {
		return append(b, 1)
	}
	return append(b, 0)
}

func (c *Codec) appendObservation(b []byte, obs *envs.Observation) []byte {
	for i, x := range obs.Values {
		if c.wide[i] {
			b = appendFloat(b, x)
		} else {
			b = le.AppendUint32(b, math.Float32bits(float32(x)))
		}
	}
	b = appendBool(append(b, obs.Pixels...), len(obs.Mask) > 0)
	for _, allowed := range obs.Mask {
		b = appendBool(b, allowed)
	}
	return b
}

var errRecord = errors.New("a record does not fit the log's spaces")

// cursor reads a block's content. Past the end it gives zeros, and is broken.
type cursor struct {
	rest   []byte
	broken bool
}

func (d *cursor) take(n int) (b []byte) {
	if n > len(d.rest) {
		d.rest, d.broken = nil, true
		return make([]byte, 8)
	}
	b, d.rest = d.rest[:n], d.rest[n:]
	return b
}

func (d *cursor) uint() uint64   { return le.Uint64(d.take(8)) }
func (d *cursor) float() float64 { return math.Float64frombits(d.uint()) }

func (d *cursor) varint() uint64 {
	x, n := binary.Uvarint(d.rest)
	if n <= 0 {
		n = len(d.rest) + 1
	}
	d.take(n)
	return x
}

// next reads a record into the memory that r has.
func (c *Codec) next(d *cursor, r *Record) error {
	r.Kind, r.Time, r.ID = Kind(d.take(1)[0]), int64(d.uint()), d.uint()
	switch r.Kind {
	case Decided:
		r.Episode, r.Step = r.ID-d.varint(), d.varint()
		c.readObservation(d, &r.Observation)
		r.LogProb, r.Action = d.float(), r.Action[:0]
		for i := 0; i < c.actions && !d.broken; i++ {
			r.Action = append(r.Action, d.float())
		}
	case Rewarded:
		r.Reward = d.float()
	case Terminated:
		r.Episode = r.ID - d.varint()
	case Truncated:
		r.Episode = r.ID - d.varint()
		c.readObservation(d, &r.Observation)
	case Opened, Stopped:
	default:
		return errRecord
	}
	if d.broken {
		return errRecord
	}
	return nil
}

func (c *Codec) readObservation(d *cursor, obs *envs.Observation) {
	obs.Values = obs.Values[:0]
	for i := 0; i < len(c.wide) && !d.broken; i++ {
		if c.wide[i] {
			obs.Values = append(obs.Values, d.float())
		} else {
			obs.Values = append(obs.Values, float64(math.Float32frombits(le.Uint32(d.take(4)))))
		}
	}
	obs.Pixels = append(obs.Pixels[:0], d.take(c.pixels)...)
	if obs.Mask = obs.Mask[:0]; d.take(1)[0] == 0 {
		obs.Mask = nil
		return
	}
	for _, allowed := range d.take(c.masks) {
		obs.Mask = append(obs.Mask, allowed != 0)
	}
}
