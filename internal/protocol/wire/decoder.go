package wire

import (
	"bytes"
	"errors"
	"io"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// maxInfoKeys keeps memory flat under an env that invents keys for ever.
const maxInfoKeys = 4096

// Decoder reads a message: call Begin, then the one method that suits its
// type. Steps are read in place, without allocation.
type Decoder struct {
	// MaySkip says that the open request allowed skipped steps.
	MaySkip bool

	data   []byte
	rest   bytes.Reader
	unpack *msgpack.Decoder
	err    error // the first fault; later reads return zeros
	keys   map[string]string

	// These are memory for one message.
	batch   []*envs.Observation
	columns []string
}

// NewDecoder returns a Decoder.
func NewDecoder() *Decoder {
	d := &Decoder{keys: map[string]string{}}
	d.unpack = msgpack.NewDecoder(&d.rest) // The library adds no buffer to an io.ByteScanner.
	d.unpack.UseLooseInterfaceDecoding(true)
	return d
}

// Begin starts on a message and returns its type.
func (d *Decoder) Begin(message []byte) (Type, error) {
	d.data, d.err = message, nil
	d.rest.Reset(message)
	d.array(2, "a message")
	name := d.bytes()
	for _, t := range types {
		if string(name) == string(t) {
			return t, d.err
		}
	}
	d.fail(malformed("its type %.20q is unknown", name))
	return "", d.err
}

// Reply starts on the reply to a request of type t. A worker's refusal comes
// back as an [*Error].
func (d *Decoder) Reply(message []byte, t Type) error {
	got, err := d.Begin(message)
	switch {
	case err != nil || got == t:
		return err
	case got != TypeError:
		return malformed("a %s reply to a %s request", got, t)
	}
	refusal := new(Error)
	if err := d.Body(refusal); err != nil {
		return err
	}
	return refusal
}

// Body decodes the rest of the message into v.
func (d *Decoder) Body(v any) error {
	// The library allocates from declared lengths, so check them all first.
	start, budget := d.offset(), maxValues
	d.skip(1, &budget)
	if err := d.end(); err != nil {
		return err
	}
	d.rest.Reset(d.data[start:])
	d.fail(d.unpack.Decode(v))
	return d.err
}

// Actions reads a step request for n envs into the memory of dst.
func (d *Decoder) Actions(c *Codec, dst []float64, n int) ([]float64, error) {
	actions := envs.Observation{Values: dst}
	d.fail(c.action.decode(&actions, d.bytes(), n, "a step request"))
	return actions.Values, d.end()
}

// key reads the name of an info.
func (d *Decoder) key() string {
	name := d.bytes()
	key, known := d.keys[string(name)]
	if !known {
		if len(d.keys) == maxInfoKeys {
			clear(d.keys)
		}
		key = string(name)
		d.keys[key] = key
	}
	return key
}

// null passes over a nil, and reports whether there was one.
func (d *Decoder) null() bool {
	code, _ := d.unpack.PeekCode()
	if code == msgpcode.Nil {
		d.fail(d.unpack.DecodeNil())
	}
	return code == msgpcode.Nil
}

// skip passes over one value that lies inside depth arrays or maps.
func (d *Decoder) skip(depth int, budget *int) {
	code, err := d.unpack.PeekCode()
	if *budget--; *budget < 0 {
		err = malformed("it holds more than %d values", maxValues)
	}
	if d.fail(err); d.err != nil {
		return
	}
	var items int
	switch {
	case msgpcode.IsFixedArray(code) || code == msgpcode.Array16 || code == msgpcode.Array32:
		items = d.length(d.unpack.DecodeArrayLen())
	case msgpcode.IsFixedMap(code) || code == msgpcode.Map16 || code == msgpcode.Map32:
		items = 2 * d.length(d.unpack.DecodeMapLen())
	case msgpcode.IsString(code) || msgpcode.IsBin(code):
		d.bytes()
		return
	case msgpcode.IsExt(code):
		d.fail(malformed("it holds an extension type"))
		return
	default:
		d.fail(d.unpack.Skip())
		return
	}
	if depth == MaxNesting {
		d.fail(malformed("it is nested more than %d deep", MaxNesting))
	}
	for ; items > 0 && d.err == nil; items-- {
		d.skip(depth+1, budget)
	}
}

func (d *Decoder) offset() int { return len(d.data) - d.rest.Len() }

func (d *Decoder) fail(err error) {
	switch {
	case err == nil || d.err != nil:
	case errors.Is(err, ErrMalformed):
		d.err = err
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		d.err = malformed("it ends too soon")
	default:
		d.err = malformed("%v", err)
	}
}

func (d *Decoder) end() error {
	if d.rest.Len() > 0 {
		d.fail(malformed("%d bytes follow it", d.rest.Len()))
	}
	return d.err
}

// length vets a declared length. It returns -1 for nil, and after a fault.
func (d *Decoder) length(n int, err error) int {
	if d.fail(err); d.err == nil && n > d.rest.Len() {
		d.fail(malformed("it declares a length of %d with %d bytes left", n, d.rest.Len()))
	}
	if d.err != nil {
		return -1
	}
	return n
}

func (d *Decoder) array(want int, what string) {
	if n := d.length(d.unpack.DecodeArrayLen()); n != want && d.err == nil {
		d.fail(malformed("%s has %d elements, not %d", what, max(n, 0), want))
	}
}

// bytes returns a string or binary value, as part of the message.
func (d *Decoder) bytes() []byte {
	n := d.length(d.unpack.DecodeBytesLen())
	if n < 0 {
		return nil
	}
	start := d.offset()
	_, _ = d.rest.Seek(int64(n), io.SeekCurrent)
	return d.data[start : start+n]
}

func (d *Decoder) float() float64 {
	d.refuseNil()
	x, err := d.unpack.DecodeFloat64()
	d.fail(err)
	return x
}

func (d *Decoder) bool() bool {
	d.refuseNil()
	b, err := d.unpack.DecodeBool()
	d.fail(err)
	return b
}

// refuseNil is needed because the library reads nil as 0 or false.
func (d *Decoder) refuseNil() {
	if code, _ := d.unpack.PeekCode(); code == msgpcode.Nil {
		d.fail(malformed("it has nil for a number or a flag"))
	}
}
