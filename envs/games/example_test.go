package games_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gymbridge/gymbridge/envs"
	_ "github.com/gymbridge/gymbridge/envs/games"
)

func Example() {
	vector, err := envs.MakeVector("pettingzoo.classic.tictactoe_v3:env", nil, 1)
	if err != nil {
		log.Fatal(err)
	}
	game, ctx := vector.(envs.GameVector), context.Background()
	results, err := game.ResetGames(ctx, []uint64{0})
	for cell := 0.0; err == nil && !results[0].Over; cell++ {
		results, err = game.StepGames(ctx, []float64{cell})
	}
	if err != nil {
		log.Fatal(err)
	}
	for _, agent := range results[0].Ended {
		fmt.Println(agent.Name, agent.Reward)
	}
	// Output:
	// player_1 1
	// player_2 -1
}
