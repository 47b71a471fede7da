package vpg

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/algos/internal/pg"
	"github.com/gymbridge/gymbridge/envs"
)

func TestUpdateMatchesPyTorch(t *testing.T) {
	algotest.Parity(t, "vpg", algotest.MakerOf(Default, New), func(t *testing.T, l *learner, c *algotest.Case) (*algos.Report, algotest.Gradients) {
		c.Collect(t, l.loop, &l.cfg.RolloutSettings)
		l.loop.LearningRate, l.vfLearningRate = l.cfg.LearningRate, l.cfg.VFLearningRate
		algotest.Must(t, l.Learn())
		gradients := algotest.Gradients{"policy": l.pi.Params.Grads}
		if net, ok := l.baseline.(*pg.FittedValues); ok {
			gradients["value"] = net.Params.Grads
		}
		return &l.Report, gradients
	})
}

func TestReinforceUpdateMatchesPyTorch(t *testing.T) {
	maker := algotest.MakerOf(DefaultReinforce, NewReinforce)
	algotest.Parity(t, "reinforce", maker, func(t *testing.T, l *reinforce, c *algotest.Case) (*algos.Report, algotest.Gradients) {
		for step := range c.Play(t, l.loop.Collector) {
			if l.record(step); step.Results[0].Done() {
				break
			}
		}
		l.loop.LearningRate = l.cfg.LearningRate
		algotest.Must(t, l.update(&l.episodes[0]))
		return &l.Report, algotest.Gradients{"policy": l.pi.Params.Grads}
	})
}

// firstEpisode returns a learner after one update, with steps of reward 1.
func firstEpisode(t *testing.T, length int, changes string) *reinforce {
	task := algotest.Task{Action: envs.Discrete(2), Length: length, Reward: func(algotest.Scene, []float64) float64 { return 1 }}
	l := algotest.MakerOf(DefaultReinforce, NewReinforce).New(t, task.Open(t, 1), changes, algos.Options{Steps: 1, Threads: 1})
	algotest.Train(t, l, 1)
	return l.(*reinforce)
}

func TestReinforceSumsItsLossUnlessAsked(t *testing.T) {
	sum, mean := firstEpisode(t, 8, "").pi.Params.Grads, firstEpisode(t, 8, "loss_reduction=mean").pi.Params.Grads
	if slices.Max(sum) == 0 || !slices.EqualFunc(sum, mean, func(s, m float32) bool { return math.Abs(float64(s-8*m)) < 1e-4 }) {
		t.Error("over 8 steps, the summed loss's gradient is not 8 times the averaged one's")
	}
}

func TestReinforceOffersInitialisers(t *testing.T) {
	var seen [][]float32
	for _, name := range []string{"uniform", "lecun", "orthogonal"} {
		params := firstEpisode(t, 1, "init="+name).pi.Params.Values
		if slices.ContainsFunc(seen, func(other []float32) bool { return slices.Equal(other, params) }) {
			t.Errorf("init=%s changes nothing", name)
		}
		seen = append(seen, params)
	}
}

func TestReinforceLearnsFromAnEndlessEpisode(t *testing.T) {
	l := firstEpisode(t, 0, "max_episode_length=3 gamma=0.5")
	if want := []float32{1.75, 1.5, 1}; !slices.Equal(l.loop.Advantages, want) {
		t.Errorf("the returns are %v, want %v", l.loop.Advantages, want)
	}
}

func TestReinforceCutsAnEpisodeThatWouldNotFitInMemory(t *testing.T) {
	task := algotest.Task{Action: envs.Discrete(2), Noise: 100_000}
	const settings = "net_arch=[2] max_episode_length=1e7" // 4 TB of observations
	l := algotest.MakerOf(DefaultReinforce, NewReinforce).New(t, task.Open(t, 1), settings, algos.Options{Steps: 1, Threads: 1}).(*reinforce)
	if l.longest >= l.cfg.MaxEpisodeLength {
		t.Fatalf("episodes may take %d steps", l.longest)
	}
	l.longest = 3 // as on a very small machine
	log := algotest.Train(t, l, 6)
	if len(log.Metrics["losses/policy_loss"]) != 2 || len(log.Warnings) != 1 || !strings.Contains(log.Warnings[0], "max_episode_length=3") {
		t.Errorf("6 steps gave %+v, want two updates and one warning", log)
	}
}
