package envs_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gymbridge/gymbridge/envs"
	_ "github.com/gymbridge/gymbridge/envs/classic"
)

// A vector steps copies of an env together, and resets those whose episodes end.
func ExampleMakeVector() {
	ctx := context.Background()
	v, err := envs.MakeVector("CartPole-v1", envs.Args{"max_episode_steps": 3}, 2)
	if err != nil {
		log.Fatal(err)
	}
	defer v.Close()
	if _, err := v.Reset(ctx, envs.Seeds(1, "train", v.Len())); err != nil {
		log.Fatal(err)
	}
	for range 4 {
		results, err := v.Step(ctx, []float64{0, 1}) // an action for each env
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(results[0].Reward, results[0].Truncated)
	}
	// Output:
	// 1 false
	// 1 false
	// 1 true
	// 1 false
}

// The leaves of a Dict lie end to end in an observation, with the images apart.
func ExampleSpace_Leaves() {
	space := envs.Dict(map[string]envs.Space{
		"position": envs.Box([]float64{-1}, []float64{1}, 3),
		"gear":     envs.Discrete(5),
		"camera":   envs.Image(64, 64, 3),
	})
	for _, leaf := range space.Leaves() {
		where := "Values"
		if leaf.IsImage() {
			where = "Pixels"
		}
		fmt.Printf("%s is %s[%d:%d]\n", leaf.Path, where, leaf.Offset, leaf.Offset+leaf.Size())
	}
	// Output:
	// ["camera"] is Pixels[0:12288]
	// ["gear"] is Values[0:1]
	// ["position"] is Values[1:4]
}

func ExampleArgs_Read() {
	size, wind := 7, 0.0 // the defaults
	targets := map[string]any{"size": &size, "wind": &wind}
	err := envs.Args{"wind": 2}.Read(targets)
	fmt.Println(size, wind, err)
	fmt.Println(envs.Args{"colour": "red"}.Read(targets))
	// Output:
	// 7 2 <nil>
	// unsupported operation: env argument "colour" (known: [size wind])
}

// These are the numbers of numpy.random.default_rng(42).uniform(0, 1, 2).
func ExampleRand() {
	var random envs.Rand
	random.Seed(42)
	fmt.Printf("%.6f %.6f\n", random.Uniform(0, 1), random.Uniform(0, 1))
	// Output: 0.773956 0.438878
}
