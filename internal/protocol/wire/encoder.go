package wire

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/vmihailenco/msgpack/v5"
)

// Encoder builds frames: a message behind its length prefix. A frame is valid
// until the Encoder's next call.
type Encoder struct {
	buf  bytes.Buffer
	pack *msgpack.Encoder // cannot fail on plain values, since it writes to buf
	raw  []byte
	keys []string
}

// NewEncoder returns an Encoder.
func NewEncoder() *Encoder {
	e := &Encoder{raw: []byte{}} // A nil slice would be encoded as nil.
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

// Observations encodes the reply to a reset.
func (e *Encoder) Observations(c *Codec, observations []envs.Observation) ([]byte, error) {
	e.begin(TypeReset)
	_ = e.pack.EncodeArrayLen(len(observations))
	for _, obs := range observations {
		e.observation(c, obs)
	}
	return e.end()
}

// Results encodes the reply to a step.
func (e *Encoder) Results(c *Codec, results []envs.Result) ([]byte, error) {
	e.begin(TypeStep)
	_ = e.pack.EncodeArrayLen(len(results))
	for i := range results {
		r := &results[i]
		if r.Skipped {
			e.observation(c, r.Next)
			continue
		}
		_ = e.pack.EncodeArrayLen(resultFields)
		e.step(c, &r.Step)
		if r.Done() {
			e.observation(c, r.Next)
		} else {
			_ = e.pack.EncodeNil()
		}
	}
	return e.end()
}

func (e *Encoder) step(c *Codec, step *envs.Step) {
	e.observation(c, step.Observation)
	_ = e.pack.EncodeFloat64(step.Reward)
	_ = e.pack.EncodeBool(step.Terminated)
	_ = e.pack.EncodeBool(step.Truncated)
	e.info(step.Info)
}

func (e *Encoder) observation(c *Codec, obs envs.Observation) {
	_ = e.pack.EncodeArrayLen(2)
	e.raw = c.observation.encode(e.raw[:0], obs.Values, obs.Pixels)
	_ = e.pack.EncodeBytes(e.raw)
	if obs.Mask == nil {
		_ = e.pack.EncodeNil()
		return
	}
	_ = e.pack.EncodeBytesLen(len(obs.Mask))
	for _, allowed := range obs.Mask {
		if allowed {
			e.buf.WriteByte(1)
		} else {
			e.buf.WriteByte(0)
		}
	}
}

func (e *Encoder) info(info map[string]float64) {
	e.keys = e.keys[:0]
	for key := range info {
		e.keys = append(e.keys, key)
	}
	slices.Sort(e.keys)
	_ = e.pack.EncodeMapLen(len(info))
	for _, key := range e.keys {
		_ = e.pack.EncodeString(key)
		_ = e.pack.EncodeFloat64(info[key])
	}
}
