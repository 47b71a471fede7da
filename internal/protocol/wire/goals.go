package wire

import (
	"fmt"
	"math"

	"github.com/gymbridge/gymbridge/envs"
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

// GoalCodec converts the goals of one spec, and their rewards, to and from raw bytes.
type GoalCodec struct {
	// Size counts the numbers in a goal.
	Size              int
	achieved, desired Codec // a goal travels as an action does
}

// NewGoalCodec returns that of a valid spec, or an [envs.NoGoalsError].
func NewGoalCodec(spec envs.Spec) (*GoalCodec, error) {
	achieved, desired, err := spec.Goals()
	if err != nil {
		return nil, err
	}
	return &GoalCodec{achieved.Size(), Codec{action: newLayout(achieved)}, Codec{action: newLayout(desired)}}, nil
}

// WritePairs fills a request, in the memory that it has, with as many pairs from
// the given one on as every server takes. It returns their number.
func (c *GoalCodec) WritePairs(dst *GoalPairs, g *envs.Goals, first int) (n int) {
	const overhead, binHeader = 1 << 10, 5
	for room := MaxOpen - overhead; (first+n)*c.Size < len(g.Achieved); n++ {
		if room -= c.achieved.action.bytes + c.desired.action.bytes; len(g.Infos) > 0 {
			room -= binHeader + len(g.Infos[first+n])
		}
		if room < 0 && n > 0 {
			break
		}
	}
	if dst.Infos = nil; len(g.Infos) > 0 {
		dst.Infos = g.Infos[first : first+n]
	}
	lo, hi := first*c.Size, (first+n)*c.Size
	dst.Achieved, dst.Desired = c.achieved.appendActions(dst.Achieved[:0], g.Achieved[lo:hi]), c.desired.appendActions(dst.Desired[:0], g.Desired[lo:hi])
	return n
}

// ReadPairs fills the goals of dst.
func (c *GoalCodec) ReadPairs(dst *envs.Goals, request GoalPairs) (err error) {
	n := len(request.Achieved) / c.achieved.action.bytes
	if len(request.Achieved) != n*c.achieved.action.bytes || len(request.Desired) != n*c.desired.action.bytes {
		return malformed("%d and %d bytes are not pairs of goals", len(request.Achieved), len(request.Desired))
	}
	if dst.Achieved, err = c.achieved.readActions(dst.Achieved[:0], request.Achieved, n); err == nil {
		dst.Desired, err = c.desired.readActions(dst.Desired[:0], request.Desired, n)
	}
	return err
}

// NewGoalRewards returns the reply with the answers in g.
func NewGoalRewards(g *envs.Goals) GoalRewards {
	reply := GoalRewards{Rewards: make([]byte, 8*len(g.Rewards)), Terminated: make([]byte, len(g.Rewards))}
	for i, reward := range g.Rewards {
		if le.PutUint64(reply.Rewards[8*i:], math.Float64bits(reward)); g.Terminated[i] {
			reply.Terminated[i] = 1
		}
	}
	return reply
}

// AppendTo adds the answers for n pairs to g.
func (r GoalRewards) AppendTo(g *envs.Goals, n int) error {
	if r.Lacks != "" {
		return envs.NoGoalsError(r.Lacks)
	}
	if len(r.Rewards) != 8*n || len(r.Terminated) != n {
		return malformed("%d bytes of rewards and %d flags answer %d pairs of goals", len(r.Rewards), len(r.Terminated), n)
	}
	for i, flag := range r.Terminated {
		reward := math.Float64frombits(le.Uint64(r.Rewards[8*i:]))
		unknown := math.IsNaN(reward) && (len(g.Infos) == 0 || len(g.Infos[len(g.Rewards)]) == 0)
		if !unknown && !(math.Abs(reward) <= math.MaxFloat32) {
			return fmt.Errorf("the reward is %v; it must be finite, also where the two goals are equal", reward)
		}
		g.Rewards, g.Terminated = append(g.Rewards, reward), append(g.Terminated, flag != 0)
	}
	return nil
}
