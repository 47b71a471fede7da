// Game is the gymbridge command with one more game, that of nim.go, and an opponent for it:
//
//	go build ./examples/game
//	./game check Nim-v0
//	./game train ppo Nim-v0 --steps 200k --eval-opponent optimal --out runs/nim
//	./game eval runs/nim --opponent optimal
package main

import (
	"os"

	"github.com/gymbridge/gymbridge/cli"
	"github.com/gymbridge/gymbridge/envs"
)

func init() {
	envs.RegisterGame("Nim-v0", newNim)
	envs.RegisterOpponent("optimal", optimal)
}

func main() { os.Exit(cli.Main(os.Args[1:])) }
