package bridge_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gymbridge/gymbridge/bridge"
	"github.com/gymbridge/gymbridge/envs"
	_ "github.com/gymbridge/gymbridge/envs/classic"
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

// Serve offers Go envs over WebSocket, to Python or, as here, to [bridge.Open].
func ExampleServe() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	urls := make(chan string)
	go func() {
		ready := func(url string) { urls <- url }
		if err := bridge.Serve(ctx, bridge.ServeOptions{Envs: []string{"CartPole-v1"}, Listen: "127.0.0.1:0", Ready: ready}); err != nil {
			log.Fatal(err)
		}
	}()

	v, err := bridge.Open(ctx, bridge.Options{Env: "CartPole-v1", Envs: 2, Remotes: []string{<-urls}})
	if err != nil {
		log.Fatal(err)
	}
	defer v.Close()
	if _, err := v.Reset(ctx, []uint64{1, 2}); err != nil {
		log.Fatal(err)
	}
	results, err := v.Step(ctx, []float64{0, 1}) // one cart to the left, and one to the right
	if err != nil {
		log.Fatal(err)
	}
	for _, result := range results {
		fmt.Println("moving right:", result.Observation.Values[1] > 0)
	}
	// Output:
	// moving right: false
	// moving right: true
}
