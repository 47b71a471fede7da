package wire

import (
	"bytes"
	"fmt"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/vmihailenco/msgpack/v5"
)

// Encoder builds frames: a message behind its length prefix. A frame is valid
// until the Encoder's next call.
type Encoder struct {
	buf  bytes.Buffer
	pack *msgpack.Encoder // cannot fail on plain values, since it writes to buf
	raw  []byte

	// These are memory for one message.
	batch, firsts []*envs.Observation
	scalars       []byte // rewards and flags
	keys          []string
	columns       map[string]int
}

// NewEncoder returns an Encoder.
func NewEncoder() *Encoder {
	e := &Encoder{raw: []byte{}, columns: map[string]int{}} // A nil slice would be encoded as nil.
	e.pack = msgpack.NewEncoder(&e.buf)
	e.pack.UseCompactInts(true)
	e.pack.SetSortMapKeys(true)
	return e
}

func (e *Encoder) begin(t Type) {
	var header [HeaderSize]byte
	e.buf.Reset()
	e.buf.Write(header[:])
	_ = e.pack.EncodeArrayLen(2)
	_ = e.pack.EncodeString(string(t))
}

func (e *Encoder) end() ([]byte, error) {
	frame := e.buf.Bytes()
	if len(frame)-HeaderSize > MaxMessage {
		return nil, TooLarge(MaxMessage)
	}
	le.PutUint32(frame, uint32(len(frame)-HeaderSize))
	return frame, nil
}

// Message encodes any message but those of the methods below.
func (e *Encoder) Message(t Type, body any) ([]byte, error) {
	e.begin(t)
	if err := e.pack.Encode(body); err != nil {
		return nil, fmt.Errorf("cannot encode the %s message: %w", t, err)
	}
	return e.end()
}

// Actions encodes a step request from actions that passed [Codec.CheckActions].
func (e *Encoder) Actions(c *Codec, actions []float64) ([]byte, error) {
	e.begin(TypeStep)
	e.raw = c.action.encode(e.raw[:0], actions, nil)
	_ = e.pack.EncodeBytes(e.raw)
	return e.end()
}
