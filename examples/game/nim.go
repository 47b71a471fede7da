package main

import (
	"encoding/json"
	"math/rand/v2"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/envs/typed"
)

// nim is a game for two. They take 1 to 3 stones in turn, and whoever takes the last stone wins.
type nim struct {
	Stones, Mover int
	Random        []byte // only in a snapshot
	random        envs.Rand
}

type table struct {
	Stones int     `gym:"n=13"`
	Legal  [3]bool `gym:"mask"`
}

type move struct {
	Take int `gym:"n=3,start=1"`
}

func newNim(args envs.Args) (envs.Game, error) {
	if err := args.Read(nil); err != nil {
		return nil, err
	}
	return typed.WrapTurnBased(&nim{}, envs.Spec{Agents: []envs.Agent{{Name: "first"}, {Name: "second"}}})
}

func (n *nim) Seed(seed uint64) { n.random.Seed(seed) }
func (n *nim) Turn() int        { return n.Mover }

func (n *nim) Reset() error {
	n.Stones, n.Mover = 5+rand.New(&n.random).IntN(8), 0
	return nil
}

func (n *nim) Observe(int) table {
	return table{n.Stones, [3]bool{n.Stones >= 1, n.Stones >= 2, n.Stones >= 3}}
}

func (n *nim) Move(m move, outcomes []envs.Outcome) error {
	if n.Stones = max(n.Stones-m.Take, 0); n.Stones == 0 {
		outcomes[n.Mover] = envs.Outcome{Reward: 1, Terminated: true}
		outcomes[1-n.Mover] = envs.Outcome{Reward: -1, Terminated: true}
	}
	n.Mover = 1 - n.Mover
	return nil
}

// Snapshot and Restore are optional. With them, a resumed run equals one that never stopped.
func (n *nim) Snapshot() (_ []byte, err error) {
	if n.Random, err = n.random.MarshalBinary(); err != nil {
		return nil, err
	}
	return json.Marshal(n)
}

func (n *nim) Restore(snapshot []byte) error {
	if err := json.Unmarshal(snapshot, n); err != nil {
		return err
	}
	return n.random.UnmarshalBinary(n.Random)
}

// optimal leaves a multiple of four stones if it can, and otherwise plays at random.
func optimal(turn envs.Turn) ([]float64, error) {
	take := int(turn.Observation.Values[0]) % 4
	if take == 0 {
		take = 1 + turn.Rand.IntN(3)
	}
	return []float64{float64(take)}, nil
}
