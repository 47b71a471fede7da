package bridge_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gymbridge/gymbridge/bridge"
	"github.com/gymbridge/gymbridge/envs"
)

func ExampleOpen() {
	ctx := context.Background()
	v, err := bridge.Open(ctx, bridge.Options{Env: "HalfCheetah-v5", Envs: 8})
	if err != nil {
		log.Fatal(err)
	}
	defer v.Close()
	if _, err := v.Reset(ctx, envs.Seeds(1, "train", v.Len())); err != nil {
		log.Fatal(err)
	}
	results, err := v.Step(ctx, make([]float64, v.Len()*v.Spec().Action.Size()))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(results[0].Reward)
}

// A program with this main function and its own [envs.Register] calls is what
// Python's gymbridge.make(id, command=...) starts.
func ExampleServeStdio() {
	if err := bridge.ServeStdio(context.Background(), bridge.ServeOptions{}); err != nil {
		log.Fatal(err)
	}
}
