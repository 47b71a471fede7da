// Act lets a Python test ask the Go actor for the actions of a policy file.
//
// It reads steps from standard input, in little-endian binary. A step has a row
// for each env: whether its episode starts, its observation's values and pixels,
// and a mask if the policy uses one. It writes the actions as float64.
package main

import (
	"bufio"
	"encoding/binary"
	"errors"
	"flag"
	"io"
	"log"
	"os"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
)

func main() {
	rows := flag.Int("envs", 1, "rows in a step")
	flag.Parse()
	if err := run(flag.Arg(0), *rows, bufio.NewReader(os.Stdin), os.Stdout); !errors.Is(err, io.EOF) {
		log.Fatal(err)
	}
}

func run(path string, rows int, in io.Reader, out io.Writer) error {
	policy, err := agent.Load(path)
	if err != nil {
		return err
	}
	actor, batch := policy.Actor(0), make([]envs.Observation, rows)
	for i := range batch {
		batch[i] = blank(policy)
	}
	for {
		for i, obs := range batch {
			var starts bool
			for _, field := range []any{&starts, obs.Values, obs.Pixels, obs.Mask} {
				if err := binary.Read(in, binary.LittleEndian, field); err != nil {
					return err
				}
			}
			if starts {
				actor.ResetRow(i)
			}
		}
		actions, err := actor.ActBatch(batch)
		if err == nil {
			err = binary.Write(out, binary.LittleEndian, actions)
		}
		if err != nil {
			return err
		}
	}
}

// blank returns an observation of the policy's sizes.
func blank(policy *agent.Policy) (obs envs.Observation) {
	env := policy.Design().Env
	for _, leaf := range env.Observation.Leaves() {
		if leaf.IsImage() {
			obs.Pixels = append(obs.Pixels, make([]uint8, leaf.Size())...)
		} else {
			obs.Values = append(obs.Values, make([]float64, leaf.Size())...)
		}
	}
	if policy.UsesMask() {
		for _, n := range env.Action.Options() {
			obs.Mask = append(obs.Mask, make([]bool, n)...)
		}
	}
	return obs
}
