package algos_test

import (
	"errors"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/algos/ppo"
	"github.com/gymbridge/gymbridge/envs"
)

func newCollector(t *testing.T, task algotest.Task, copies int, head agent.Head) *algos.Collector {
	t.Helper()
	c, err := algos.NewCollector(task.Open(t, copies), agent.Design{Head: head}, algos.DefaultSettings(1, "tanh", 4), algos.Options{Steps: 1, Threads: 1})
	algotest.Must(t, err)
	t.Cleanup(c.Close)
	return c
}

// numbered pays each step its number, from 1.
func numbered(s algotest.Scene, _ []float64) float64 { return float64(s.Total + 1) }

func TestRolloutKeepsTheActionFromBeforeClipping(t *testing.T) {
	var received []float64
	task := algotest.Task{Action: envs.Box([]float64{10}, []float64{12}), Reward: func(_ algotest.Scene, action []float64) float64 {
		received = append(received, action[0])
		return 0
	}}
	var rollout algos.Rollout
	algotest.Must(t, rollout.Collect(t.Context(), newCollector(t, task, 2, agent.Gaussian), 50))
	if slices.Min(rollout.Actions) >= -1 || slices.Max(rollout.Actions) <= 1 {
		t.Error("the rollout's actions are clipped")
	}
	for i, action := range rollout.Actions {
		checkNear(t, "the env's action", received[i], 11+math.Max(-1, math.Min(1, float64(action))), 1e-5)
	}
}

func TestAdvantageStopsAtEveryEpisodeEnd(t *testing.T) {
	// At γ = λ = 1 an advantage is the rewards to come, less the value 100,
	// which a bootstrap adds back. The fifth step is cut by the batch.
	for _, c := range []struct {
		task algotest.Task
		want []float32
	}{
		{algotest.Task{Limit: 2}, []float32{3, 2, 7, 4, 5}},
		{algotest.Task{Length: 2}, []float32{-97, -98, -93, -96, 5}},
		{algotest.Task{Length: 5, Limit: 5}, []float32{-85, -86, -88, -91, -95}},
	} {
		c.task.Action, c.task.Reward = envs.Discrete(2), numbered
		var rollout algos.Rollout
		algotest.Must(t, rollout.Collect(t.Context(), newCollector(t, c.task, 1, agent.Categorical), 5))
		got := make([]float32, 5)
		if rollout.GAE(got, slices.Repeat([]float32{100}, len(rollout.Times)), 1, 1); !slices.Equal(got, c.want) {
			t.Errorf("length %d, limit %d: the advantages are %v, want %v", c.task.Length, c.task.Limit, got, c.want)
		}
	}
}

func TestReplaySumsOnlyWithinAnEpisodeAndWhatIsStored(t *testing.T) {
	c := newCollector(t, algotest.Task{Action: envs.Discrete(2), Reward: numbered, Length: 4}, 2, agent.Categorical)
	replay, err := algos.NewReplay(c, 13) // 7 steps of each env
	algotest.Must(t, err)
	for step := 1; step <= 9; step++ {
		if step == 7 {
			c.Restart()
		}
		transition, err := c.Step(t.Context(), c.Agent.Choose)
		algotest.Must(t, err)
		algotest.Must(t, replay.Add(transition))
	}
	var batch algos.Batch
	algotest.Must(t, replay.Sample(&batch, 500, 3, 0.5))
	got := map[float32]float32{}
	for i, reward := range batch.Rewards {
		got[reward] = batch.Discounts[i]
	}
	want := map[float32]float32{
		3 + 4.0/2: 0, 4: 0, // terminated; steps 1 and 2 are overwritten
		5 + 6.0/2: 0.25, 6: 0.5, // abandoned
		7 + 8.0/2 + 9.0/4: 0.125, 8 + 9.0/2: 0.25, 9: 0.5, // unfinished
	}
	if replay.Len() != 14 || !reflect.DeepEqual(got, want) {
		t.Errorf("%d steps give the rewards and discounts %v, want 14 and %v", replay.Len(), got, want)
	}
}

func TestReportHasRawEpisodesAndTimes(t *testing.T) {
	info := map[string]float64{"broken": math.NaN()}
	task := algotest.Task{Action: envs.Discrete(2), Length: 3, Info: info, Reward: func(s algotest.Scene, _ []float64) float64 {
		info["height"] = float64(s.Total)
		return 100
	}}
	report, err := newSmall(t, "ppo", task.Open(t, 1), 1, "n_steps=7 normalize_reward=true").Iterate(t.Context())
	algotest.Must(t, err)
	want := []algos.Episode{
		{Return: 300, Length: 3, Info: map[string]float64{"height": 2}, InfoMean: map[string]float64{"height": 1}},
		{Return: 300, Length: 3, Info: map[string]float64{"height": 5}, InfoMean: map[string]float64{"height": 4}},
	}
	if !reflect.DeepEqual(report.Episodes, want) {
		t.Errorf("the episodes are %v, want %v", report.Episodes, want)
	}
	if min(report.EnvTime, report.ActTime, report.UpdateTime) <= 0 {
		t.Errorf("the times are %v, %v and %v", report.EnvTime, report.ActTime, report.UpdateTime)
	}
}

func TestLinearSchedulesFallToZeroAndStayThere(t *testing.T) {
	l := newSmall(t, "ppo", masked.Open(t, 2), 256, "learning_rate=0.004 clip_schedule=linear")
	log := algotest.Train(t, l, 384)
	for i, want := range []float64{0.004, 0.003, 0.002, 0.001, 0, 0} {
		checkNear(t, "the learning rate", log.Metrics["charts/learning_rate"][i], want, 1e-12)
	}
	checkNear(t, "the last KL", last(log.Metrics["losses/mean_kl"]), 0, 0)
}

func TestTheLoopHasTheOutputsOfActingUnlessItWasInterrupted(t *testing.T) {
	env := &flaky{Vector: algotest.Task{Action: envs.Discrete(2), Noise: 3, Limit: 5}.Open(t, 3), fails: func(call int) bool { return call == 12 }}
	settings := ppo.Default().RolloutSettings
	settings.NSteps, settings.NormalizeObs = 8, true
	loop, err := algos.NewOnPolicy(env, agent.Design{}, &settings, algos.Options{Steps: 100, Threads: 1})
	algotest.Must(t, err)
	defer loop.Close()
	pass, atHand := loop.Agent.Module.Bind(loop.Agent.Params(), nil), []bool{}
	for len(atHand) < 3 {
		if _, err := loop.Iterate(t.Context(), nil, algotest.NoLearning{}); errors.Is(err, errHiccup) {
			continue
		}
		got, want := loop.Outputs(), pass.Forward(loop.Rollout.Inputs[:24*loop.Width()])
		if atHand = append(atHand, got != nil); got != nil && !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	if !slices.Equal(atHand, []bool{true, false, true}) {
		t.Errorf("the rollouts that have outputs are %v", atHand)
	}
}
