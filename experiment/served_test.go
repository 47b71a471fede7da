package experiment_test

import (
	"context"
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/bridge"
	"github.com/gymbridge/gymbridge/envs"
)

func TestAGoServersEvaluationIsAtTheLastLevelUnlessItsArgumentsChoose(t *testing.T) {
	for want, args := range map[float64]envs.Args{599: {"judge": true}, 7: {"start": 7}, 0: {"told": 0}} {
		config := scriptedConfig(t, "", func(s *scripted) (float64, bool, error) { return float64(s.told), true, nil })
		ctx, stop := context.WithCancel(t.Context())
		ready, done := make(chan string, 1), make(chan error, 1)
		go func() {
			done <- bridge.Serve(ctx, bridge.ServeOptions{Envs: []string{"Scripted"}, EvalArgs: args, Listen: "127.0.0.1:0", Ready: func(url string) { ready <- url }})
			close(ready)
		}()
		config.Remote = []string{<-ready}
		result, _ := train(t, config)
		stop()
		if got, err := numbers(t, result.Run, "eval/episodic_return"), <-done; err != nil || !slices.Equal(got, []float64{want, want, want}) {
			t.Errorf("%v: the evaluations were at the steps %v, want %v; %v", args, got, want, err)
		}
	}
}
