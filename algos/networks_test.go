package algos_test

import (
	"bytes"
	"math"
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/dist"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

func residual(l *nn.Layers, x ad.Value, outputs int) ad.Value {
	h := l.LayerNorm(l.Residual(l.Dense(x, 16), 16))
	l.Features(h)
	l.Init, l.Gain = "orthogonal", 0.01
	return l.Dense(h, outputs)
}

func batchNormed(l *nn.Layers, x ad.Value, outputs int) ad.Value {
	return l.Dense(ad.ReLU(l.Dense(l.BatchRenorm(x, 0.05, 10), 16)), outputs)
}

// checkLearnsTheCue trains a learner, and plays its policy as read from a file.
func checkLearnsTheCue(t *testing.T, name, changes string, network nn.Builder) {
	checkLearnsTheCueWith(t, name, changes, algos.Options{Network: network})
}

func checkLearnsTheCueWith(t *testing.T, name, changes string, opts algos.Options) {
	best := [2]float64{2, 0}
	if slices.Contains(twins, name) {
		best = [2]float64{0.5, -0.5}
	}
	task := algotest.Task{Action: usualAction(name), Length: 4, Reward: func(s algotest.Scene, action []float64) float64 {
		return 0.5 - math.Abs(action[0]-best[s.Cue])
	}}
	steps := 4000
	if name == "reinforce" { // it has no baseline to quiet its gradient
		steps = 20_000
	}
	opts.Steps, opts.Seed, opts.Threads = steps, 1, 1
	l := makers[name].New(t, task.Open(t, 2), smallSettings(name, changes), opts)
	algotest.Train(t, l, steps)
	policy, err := agent.Parse(policyBytes(t, l))
	algotest.Must(t, err)
	for cue, want := range best {
		checkNear(t, "the action", act(t, withPolicy{l, policy}, algotest.Scene{Cue: cue}, nil)[0], want, 0.2)
	}
}

type withPolicy struct {
	algos.Learner
	policy *agent.Policy
}

func (w withPolicy) Policy() *agent.Policy { return w.policy }

func allBut(names ...string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(name string) bool { return slices.Contains(names, name) })
}

func TestEveryLearnerTakesLayers(t *testing.T) {
	testenv.Long(t)
	t.Run("layer_norm", func(t *testing.T) {
		forEach(t, all, func(t *testing.T, name string) { checkLearnsTheCue(t, name, "layer_norm=true", nil) })
	})
	t.Run("residual", func(t *testing.T) {
		forEach(t, allBut("td7"), func(t *testing.T, name string) { checkLearnsTheCue(t, name, "layer_norm=false", nn.Define(residual)) })
	})
	t.Run("batch renorm", func(t *testing.T) {
		forEach(t, allBut("trpo", "td7"), func(t *testing.T, name string) {
			checkLearnsTheCue(t, name, "layer_norm=false", nn.Define(batchNormed))
		})
	})
	t.Run("shared", func(t *testing.T) {
		forEach(t, []string{"ppo", "vpg"}, func(t *testing.T, name string) {
			checkLearnsTheCue(t, name, "share_features_extractor=true", nn.Define(residual))
		})
	})
}

func TestLayerNormKeepsTheSameBytesOnAnyThreads(t *testing.T) {
	forEach(t, all, func(t *testing.T, name string) {
		var files [][]byte
		for _, threads := range []int{1, 2} {
			env := algotest.Task{Action: usualAction(name), Reward: paysTheCue, Limit: 50}.Open(t, 2)
			l := makers[name].New(t, env, smallSettings(name, "layer_norm=true net_arch=[128,128]"), algos.Options{Steps: 200, Threads: threads})
			algotest.Train(t, l, 200)
			files = append(files, policyBytes(t, l))
		}
		if !bytes.Equal(files[0], files[1]) || !bytes.Contains(files[0], []byte("layer_norm.1.weight")) {
			t.Error("the policies differ, or have no layer norm")
		}
	})
}

// A buffer has no gradient, but weight decay would still shrink it.
func TestRunningStatisticsAreNotTrained(t *testing.T) {
	define := func(l *nn.Layers, x ad.Value, outputs int) ad.Value {
		return l.Dense(ad.Mul(l.Dense(x, 3), l.Buffer("fixed", 3, 7)), outputs)
	}
	for name, changes := range map[string]string{"reinforce": "weight_decay=10", "trpo": "n_steps=20"} {
		env := algotest.Task{Action: usualAction(name), Reward: paysTheCue, Limit: 4}.Open(t, 1)
		l := makers[name].New(t, env, changes, algos.Options{Steps: 1, Threads: 1, Network: nn.Define(define)})
		params := l.State()["agent.params"].([]float32)
		before := slices.Clone(params)
		algotest.Train(t, l, 60)
		for i, x := range params {
			if (x == before[i]) != (before[i] == 7) {
				t.Errorf("%s moved parameter %d from %g to %g", name, i, before[i], x)
			}
		}
	}
}

func TestAMistakeInAnUpdateNamesItsLine(t *testing.T) {
	env := algotest.Task{Action: usualAction("dqn")}.Open(t, 1)
	c, err := algos.NewCollector(env, agent.Design{Head: agent.QValues}, algos.DefaultSettings(1, "tanh", 4), algos.Options{Steps: 1, Threads: 1})
	algotest.Must(t, err)
	defer c.Close()
	q, number, rate, rows := c.NewActor("Q-network"), c.NewParameter("temperature", 0), 0.1, []float32{1, 1}
	for want, mistake := range map[string]func(u *algos.Update, x ad.Value){
		"Update.Minimize: a loss must be one number":  func(u *algos.Update, x ad.Value) { u.Minimize(q.Train(x), &rate, q) },
		"Update.Minimize: the loss is not computed":   func(u *algos.Update, x ad.Value) { u.Minimize(ad.Mean(q.Train(x)), &rate, number) },
		"Update.Minimize: it needs a pointer":         func(u *algos.Update, x ad.Value) { u.Minimize(ad.Mean(q.Train(x)), nil, q) },
		"Model.Of: the Q-network takes batch×2":       func(_ *algos.Update, x ad.Value) { q.Of(x, x) },
		"Model.Of: the temperature is a number":       func(_ *algos.Update, x ad.Value) { number.Of(x) },
		"Update.Parameter: the Q-network is a":        func(u *algos.Update, _ ad.Value) { u.Parameter(q) },
		"Update.SkipStepsIf: a condition must be one": func(u *algos.Update, x ad.Value) { u.SkipStepsIf(x) },
		"Update.Follow: tau must be":                  func(u *algos.Update, _ ad.Value) { u.Follow(q.NewTarget(), 7) },
		"Gaussian.LogProb: the mean is batch×2":       func(_ *algos.Update, x ad.Value) { dist.Gaussian{Mean: x, LogStd: x}.LogProb(ad.RowSum(x)) },
	} {
		_, err := c.Trace(func(u *algos.Update) { mistake(u, u.Input(&rows, 2)) })
		checkError(t, err, "networks_test.go:", want)
	}

	// A good step does not hide the bad one before it.
	u, err := c.Trace(func(u *algos.Update) {
		u.Minimize(ad.Mul(u.Parameter(number), math.NaN()), &rate, number)
		u.Minimize(u.Parameter(number), &rate, number)
	})
	algotest.Must(t, err)
	checkError(t, u.Run(), "the gradient of the temperature")
}

func TestEachNetworkHasItsOwnSize(t *testing.T) {
	// A Task has 2 inputs. The picture's convolution has 304 parameters, and 400 outputs.
	dense := func(widths ...int) (n int) {
		for i, width := range widths[1:] {
			n += (widths[i] + 1) * width
		}
		return n
	}
	const conv = 304
	for _, c := range []struct {
		name, changes  string
		image          bool
		critic         string
		actor, critics int
	}{
		{"ppo", "net_arch={pi:[3],vf:[5,6]}", false, "value", dense(2, 3, 3), dense(2, 5, 6, 1)},
		{"ppo", "net_arch=[7] net_arch.vf=[]", false, "value", dense(2, 7, 3), dense(2, 1)},
		{"ppo", "net_arch=[7] net_arch.vf=[4] share_features_extractor=true", false, "value", dense(2, 7, 3), dense(7, 4, 1)},
		{"trpo", "net_arch={pi:[3],vf:[5]}", false, "baseline", dense(2, 3, 3), dense(2, 5, 1)},
		{"sac", "net_arch={pi:[3],qf:[5]}", false, "q2", dense(2, 3, 2), dense(3, 5, 1)},
		{"tqc", "net_arch={pi:[3],qf:[5]} n_critics=3", false, "q3", dense(2, 3, 2), dense(3, 5, 25)},
		{"dqn", "net_arch.qf=[5]", false, "agent", dense(2, 5, 3), dense(2, 5, 3)},
		{"ppo", "", true, "value", conv + dense(400, 128, 3), dense(128, 1)},
		{"vpg", "net_arch={pi:[3],vf:[5]}", true, "baseline", conv + dense(400, 128, 3, 3), dense(128, 5, 1)},
		{"ppo", "share_features_extractor=false", true, "value", conv + dense(400, 128, 3), conv + dense(400, 128, 1)},
		{"trpo", "", true, "baseline", conv + dense(400, 128, 3), conv + dense(400, 128, 1)},
	} {
		env := algotest.Task{Action: usualAction(c.name)}.Open(t, 1)
		if c.image {
			env = algotest.Catch{Side: 7, Stack: 2}.Open(t, 1)
		}
		state := makers[c.name].New(t, env, c.changes, algos.Options{Steps: 1, Threads: 1}).State()
		if actor, critic := len(state["agent.params"].([]float32)), len(state[c.critic+".params"].([]float32)); actor != c.actor || critic != c.critics {
			t.Errorf("%s with %s: got %d and %d parameters, want %d and %d", c.name, c.changes, actor, critic, c.actor, c.critics)
		}
	}
}

func TestNetworkSettingsThatCannotActAreRefused(t *testing.T) {
	for _, c := range []struct {
		name, changes string
		network       nn.Definition
		want          string
	}{
		{"ppo", "net_arch.qf=[4]", nil, "use pi and vf"},
		{"sac", "net_arch.vf=[4]", nil, "use pi and qf"},
		{"dqn", "net_arch.pi=[4]", nil, "use qf"},
		{"reinforce", "net_arch.vf=[4]", nil, "use pi"},
		{"vpg", "net_arch.vf=[4] baseline=linear", nil, "set baseline=mlp"},
		{"vpg", "share_features_extractor=true baseline=linear", nil, "set baseline=mlp"},
		{"td3", "layer_norm=true net_arch=[]", nil, "needs a hidden layer"},
		{"ppo", "share_features_extractor=true net_arch=[]", nil, "no hidden layer"},
		{"ppo", "layer_norm=true", residual, "call LayerNorm in yours"},
		{"ppo", "net_arch.pi=[4]", residual, "Options.Network replaces"},
		{"ppo", "share_features_extractor=true", batchNormed, "marks its features"},
		{"trpo", "", batchNormed, "use layer norm"},
		{"td7", "", residual, "td7 changes the built-in network, which Options.Network replaces"},
		{"td7", "net_arch.qf=[]", nil, "needs a hidden layer"},
		{"sac", "use_sde=true", residual, "use_sde changes the built-in network"},
		{"tqc", "n_quantiles=2", nil, "leaves none of n_quantiles=2"},
		{"crossq", "tau=0.005", nil, "no target networks"},
		{"crossq", "batch_size=1", nil, "batch_size of 2 or more"},
		{"crossq", "batch_size=1e6 critic_width=64", nil, "GB of memory"},
	} {
		opts := algos.Options{Steps: 1, Threads: 2}
		if c.network != nil {
			opts.Network = nn.Define(c.network)
		}
		_, err := makers[c.name](algotest.Task{Action: usualAction(c.name)}.Open(t, 1), c.changes, opts)
		checkError(t, err, c.want)
	}
}
