// Selfplay trains tic-tac-toe by self-play, or takes the policy file that it is given. It plays
// a match against perfect play, and then tries every possible sequence of moves against the policy:
//
//	go run ./examples/selfplay [POLICY]
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/envs/games"
	"github.com/gymbridge/gymbridge/experiment"
)

const game = "pettingzoo.classic.tictactoe_v3:env"

func main() {
	ctx, paths := context.Background(), os.Args[1:]
	if len(paths) == 0 {
		config := must(experiment.NewConfig("ppo", game, "eval_opponent=perfect"))
		paths = append(paths, must(experiment.Train(ctx, config, experiment.Options{Log: os.Stderr})).PolicyPath())
	}
	policy := must(agent.Load(paths[0]))

	env := must(experiment.NewSource(game).Open(ctx, 1, experiment.OpenOptions{}))
	defer env.Close()
	match := must(experiment.Evaluate(ctx, policy, env, experiment.EvalOptions{Opponent: "perfect"})).Match
	fmt.Printf("Against perfect play: drew %d, lost %d\n", match.Draws, match.Losses)

	losses := must(games.TicTacToeLosses(func(name string, obs envs.Observation) ([]float64, error) {
		return must(policy.For(name)).Actor(0).Act(obs)
	}))
	fmt.Printf("Of all possible games, it loses %d\n", len(losses))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
