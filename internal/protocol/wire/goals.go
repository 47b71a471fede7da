package wire

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/goalenv"
)

// GoalPairs is a compute_reward request: values of the two goals' spaces, end to end.
type GoalPairs struct {
	Achieved []byte   `msgpack:"achieved"`
	Desired  []byte   `msgpack:"desired"`
	Infos    [][]byte `msgpack:"infos,omitempty"`
	// Training says that the env that is asked also trains, so it must not change.
	Training bool `msgpack:"training,omitempty"`
}

// GoalRewards is the reply to [GoalPairs]: a float64 and a bool for each pair,
// or else what the env turned out to lack.
type GoalRewards struct {
	Rewards    []byte `msgpack:"rewards"`
	Terminated []byte `msgpack:"terminated"`
	Lacks      string `msgpack:"lacks,omitempty"`
}

// GoalCodec converts the goals of one spec to and from raw bytes.
type GoalCodec struct{ achieved, desired layout }

// NewGoalCodec returns the GoalCodec of a valid spec, or a [goalenv.NoGoalsError].
func NewGoalCodec(spec envs.Spec) (*GoalCodec, error) {
	achieved, desired, err := goalenv.Spaces(spec)
	return &GoalCodec{newLayout(achieved, false), newLayout(desired, false)}, err
}

// Size returns how many numbers a goal holds.
func (c *GoalCodec) Size() int { return c.achieved.elements }

// WritePairs fills a request with the pairs from first on, as many as every
// server accepts in one message. It returns their number.
func (c *GoalCodec) WritePairs(dst *GoalPairs, g *goalenv.Pairs, first int) (n int) {
	const overhead, binHeader = 1 << 10, 5
	for room := MaxOpen - overhead; (first+n)*c.Size() < len(g.Achieved); n++ {
		if room -= c.achieved.bytes + c.desired.bytes; len(g.Infos) > 0 {
			room -= binHeader + len(g.Infos[first+n])
		}
		if room < 0 && n > 0 {
			break
		}
	}
	if dst.Infos = nil; len(g.Infos) > 0 {
		dst.Infos = g.Infos[first : first+n]
	}
	from, to := first*c.Size(), (first+n)*c.Size()
	dst.Achieved = c.achieved.encode(dst.Achieved[:0], g.Achieved[from:to], nil)
	dst.Desired = c.desired.encode(dst.Desired[:0], g.Desired[from:to], nil)
	return n
}

// ReadPairs returns the goals of a request.
func (c *GoalCodec) ReadPairs(request GoalPairs) (*goalenv.Pairs, error) {
	var achieved, desired envs.Observation
	n := len(request.Achieved) / c.achieved.bytes
	err := cmp.Or(c.achieved.decode(&achieved, request.Achieved, n, "achieved"), c.desired.decode(&desired, request.Desired, n, "desired"))
	return &goalenv.Pairs{Achieved: achieved.Values, Desired: desired.Values}, err
}

// NewGoalRewards returns the reply with the answers in g.
func NewGoalRewards(g *goalenv.Pairs) GoalRewards {
	return GoalRewards{Rewards: pack([]byte{}, g.Rewards), Terminated: pack([]byte{}, g.Terminated)}
}

// pack appends the raw bytes of a slice of floats or bools.
func pack[T float64 | bool](dst []byte, values []T) []byte {
	dst, _ = binary.Append(dst, le, values) // It cannot fail on these types.
	return dst
}

// AppendTo adds the answers for n pairs to g.
func (r GoalRewards) AppendTo(g *goalenv.Pairs, n int) error {
	if r.Lacks != "" {
		return goalenv.NoGoalsError(r.Lacks)
	}
	if len(r.Rewards) != 8*n || len(r.Terminated) != n {
		return malformed("%d bytes of rewards and %d flags answer %d pairs of goals", len(r.Rewards), len(r.Terminated), n)
	}
	for i, flag := range r.Terminated {
		reward := floatAt(r.Rewards, i)
		unknown := math.IsNaN(reward) && (len(g.Infos) == 0 || len(g.Infos[len(g.Rewards)]) == 0)
		if !unknown && !(math.Abs(reward) <= math.MaxFloat32) {
			return fmt.Errorf("the reward is %v; it must be finite, also where the two goals are equal", reward)
		}
		g.Rewards, g.Terminated = append(g.Rewards, reward), append(g.Terminated, flag != 0)
	}
	return nil
}
