package wire

import (
	"context"

	"github.com/gymbridge/gymbridge/envs"
)

// The requests to a learner. TypeRefused is a reply that, unlike TypeError, leaves the connection open.
const (
	TypeDecide  Type = "decide"
	TypeReward  Type = "reward"
	TypeEnd     Type = "end"
	TypeWait    Type = "wait"
	TypeStats   Type = "stats"
	TypeRefused Type = "refused"
)

// The kinds of refusal, whose body is an [Error].
const (
	KindInvalid    = "invalid"
	KindNotPending = "not_pending"
)

// Decide reads a decide request.
func (d *Decoder) Decide(c *Codec, obs *envs.Observation) (stream string, err error) {
	d.array(2, "a decide request")
	stream = string(d.bytes())
	d.observations(c, obs)
	return stream, d.end()
}

// Reward reads a reward request.
func (d *Decoder) Reward() (id uint64, reward float64, err error) {
	d.array(2, "a reward request")
	id, reward = uint64(min(max(0, d.float()), 1<<63)), d.float() // Some languages have only floats, which hold any ID.
	return id, reward, d.end()
}

// End reads an end request. It empties final if the request has none.
func (d *Decoder) End(c *Codec, final *envs.Observation) (stream string, terminated bool, err error) {
	d.array(3, "an end request")
	stream = string(d.bytes())
	if d.null() {
		*final = envs.Observation{}
	} else {
		d.observations(c, final)
	}
	terminated = d.bool()
	return stream, terminated, d.end()
}

// Decision encodes the reply to a decide request.
func (e *Encoder) Decision(c *Codec, id uint64, action []float64, probability float64) ([]byte, error) {
	e.begin(TypeDecide)
	_ = e.pack.EncodeArrayLen(3)
	_ = e.pack.EncodeUint(id)
	e.raw = c.action.encode(e.raw[:0], action, nil)
	_ = e.pack.EncodeBytes(e.raw)
	_ = e.pack.EncodeFloat64(probability)
	return e.end()
}

// Learner is what a server offers in place of envs. Package online has one. An error of its
// methods that is an [*Error] refuses one request, and any other ends the session.
type Learner interface {
	Spec() envs.Spec
	Decide(stream string, obs envs.Observation) (id uint64, action []float64, probability float64, err error)
	Reward(id uint64, reward float64) error
	End(stream string, final envs.Observation, terminated bool) error
	Wait(ctx context.Context) error
	Stats() map[string]any
}
