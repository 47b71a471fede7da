package dataset_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/gymbridge/gymbridge/dataset"
	"github.com/gymbridge/gymbridge/envs"
)

func Example() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)

	spec := envs.Spec{Observation: envs.Box([]float64{0}, []float64{1}), Action: envs.Discrete(3)}
	w, err := dataset.Create(filepath.Join(dir, "log.npz"), spec)
	if err != nil {
		log.Panic(err)
	}
	step := dataset.Step{Observation: envs.Observation{Values: []float64{0.4}}, Action: []float64{2}, Reward: 1, Probability: 0.25}
	fmt.Println(w.Add("visitor 17", step), w.End("visitor 17", nil, true), w.Close())
	// Output: <nil> <nil> <nil>
}
