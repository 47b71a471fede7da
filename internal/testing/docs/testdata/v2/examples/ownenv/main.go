// Ownenv is the gymbridge command with one more env, that of catch.go:
//
//	go build ./examples/ownenv
//	./ownenv check Catch-v0
//	./ownenv train ppo Catch-v0 --steps 40k --env-arg size=9
//	./ownenv sweep --algos ppo,dqn --env-ids Catch-v0 --seeds 1-3 --steps 40k
//	./ownenv compare runs/sweep
//	./ownenv serve Catch-v0 # for gymbridge.make("Catch-v0", url="ws://127.0.0.1:8765") in Python
package main

import (
	"os"

	"github.com/gymbridge/gymbridge/cli"
	"github.com/gymbridge/gymbridge/envs"
)

func main() {
	envs.Register("Catch-v0", newCatch)
	os.Exit(cli.Main(os.Args[1:]))
}
