// Ownenv trains on the env in catch.go. With -serve it offers that env to
// Python instead:
//
//	env = gymbridge.make("Catch-v0", url="ws://127.0.0.1:8765")
package main

import (
	"context"
	"flag"
	"fmt"
	"log"

	"github.com/gymbridge/gymbridge/bridge"
	"github.com/gymbridge/gymbridge/experiment"
)

func main() {
	address := flag.String("serve", "", "serve the env at this address, such as 127.0.0.1:8765")
	flag.Parse()
	ctx := context.Background()

	if *address != "" {
		ready := func(url string) { fmt.Println("serving at", url) }
		log.Fatal(bridge.Serve(ctx, bridge.ServeOptions{Envs: []string{"Catch-v0"}, Listen: *address, Ready: ready}))
	}

	config, err := experiment.NewConfig("ppo", "Catch-v0", "steps=40_000", "eval_episodes=100")
	if err != nil {
		log.Fatal(err)
	}
	result, err := experiment.Train(ctx, config, experiment.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s has a return of %.2f\n", result.PolicyPath(), *result.EvalReturnMean)
}
