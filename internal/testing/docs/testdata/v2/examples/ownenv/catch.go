package main

import (
	"encoding/json"
	"fmt"

	"github.com/gymbridge/gymbridge/envs"
)

// catch drops a ball down a square grid, and pays 1 if the paddle is under it
// and -1 if not.
type catch struct {
	random               envs.Rand
	size                 int
	ball, height, paddle int
}

func newCatch(args envs.Args) (envs.Env, error) {
	c := &catch{size: 7}
	if err := args.Read(map[string]any{"size": &c.size}); err != nil {
		return nil, err
	}
	if c.size < 2 {
		return nil, fmt.Errorf("size is %d; it must be at least 2", c.size)
	}
	return c, nil
}

func (c *catch) Spec() envs.Spec {
	return envs.Spec{
		Observation: envs.MultiDiscrete(c.size, c.size, c.size),
		Action:      envs.Discrete(3), // left, stay, right
		MaxSteps:    c.size,
	}
}

func (c *catch) Seed(seed uint64) { c.random.Seed(seed) }

func (c *catch) Reset() (envs.Observation, error) {
	c.ball, c.height, c.paddle = int(c.random.Uniform(0, float64(c.size))), c.size-1, c.size/2
	return c.observe(), nil
}

func (c *catch) Step(action []float64) (envs.Step, error) {
	c.paddle = min(max(c.paddle+int(action[0])-1, 0), c.size-1)
	c.height--
	step := envs.Step{Observation: c.observe(), Terminated: c.height == 0}
	if step.Terminated {
		step.Reward, step.Info = -1, map[string]float64{"is_success": 0}
		if c.paddle == c.ball {
			step.Reward, step.Info["is_success"] = 1, 1
		}
	}
	return step, nil
}

// observe gives raw values. The agent makes them one-hot.
func (c *catch) observe() envs.Observation {
	return envs.Observation{Values: []float64{float64(c.ball), float64(c.height), float64(c.paddle)}}
}

// snapshot is all that changes. With Snapshot and Restore, a resumed run ends
// exactly as an unbroken one; without them it starts fresh episodes.
type snapshot struct {
	Random               []byte
	Ball, Height, Paddle int
}

func (c *catch) Snapshot() ([]byte, error) {
	random, err := c.random.MarshalBinary()
	if err != nil {
		return nil, err
	}
	return json.Marshal(snapshot{random, c.ball, c.height, c.paddle})
}

func (c *catch) Restore(data []byte) error {
	var s snapshot
	if err := json.Unmarshal(data, &s); err != nil {
		return err
	}
	c.ball, c.height, c.paddle = s.Ball, s.Height, s.Paddle
	return c.random.UnmarshalBinary(s.Random)
}
