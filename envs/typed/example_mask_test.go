package typed_test

import (
	"fmt"
	"log"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/envs/typed"
)

// Board is a game of noughts and crosses, as far as its types go.
type Board struct {
	Cells [3][3]int8 `gym:"n=3,start=-1"`
	Free  [3][3]bool `gym:"mask"`
}

func (b *Board) Seed(uint64) {}

func (b *Board) Reset() (Board, error) {
	row := [3]bool{true, true, true}
	*b = Board{Free: [3][3]bool{row, row, row}}
	return *b, nil
}

func (b *Board) Step(cell int) (typed.Step[Board], error) {
	b.Cells[cell/3][cell%3], b.Free[cell/3][cell%3] = 1, false
	return typed.Step[Board]{Observation: *b}, nil
}

// A plain int has no tag, so the spec gives its space. The mask is no part of
// the observation's space.
func ExampleWrap() {
	env, err := typed.Wrap(&Board{}, envs.Spec{Action: envs.Discrete(9), MaxSteps: 9})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(env.Spec().Observation)

	if _, err := env.Reset(); err != nil {
		log.Fatal(err)
	}
	step, err := env.Step([]float64{4})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(step.Observation.Values)
	fmt.Println(step.Observation.Mask)
	// Output:
	// Dict(cells: MultiDiscrete(3, shape=[3 3], start=-1))
	// [0 0 0 0 1 0 0 0 0]
	// [true true true true false true true true true]
}
