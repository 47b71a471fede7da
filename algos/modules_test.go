package algos_test

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

// onModule returns modules whose network is a definition, with 8 features.
func onModule(define nn.Definition) algos.Modules {
	return algos.Modules{Network: func(sees agent.Design, outputs int) (*nn.Module, error) {
		env, err := sees.Visible()
		if err != nil {
			return nil, err
		}
		if outputs == 0 {
			outputs = 8
		}
		return nn.Define(define).Build(env.Observation.Size(), outputs)
	}}
}

func twoLayers(l *nn.Layers, x ad.Value, outputs int) ad.Value {
	return l.Dense(ad.Tanh(l.Dense(x, 16)), outputs)
}

// withAuxLoss adds a loss for each row. A parameter that it may ignore makes it a network.
func withAuxLoss(m algos.Modules, takesNext bool, loss func(param, features, next, action, reward ad.Value) ad.Value) algos.Modules {
	m.AuxLoss = func(f, a int) (*nn.Module, bool, error) {
		module, err := nn.Define(func(l *nn.Layers, x ad.Value, _ int) ad.Value {
			param := l.Param("param", 1, 1, nil)
			y := loss(param, ad.Columns(x, 0, f), ad.Columns(x, f, 2*f), ad.Columns(x, 2*f, 2*f+a), ad.Columns(x, 2*f+a, 2*f+a+1))
			return ad.Add(y, ad.Mul(param, 1e-30))
		}).Build(2*f+a+1, 1)
		return module, takesNext, err
	}
	return m
}

// towardsHalf pulls the features, now and next, and its own parameter to ½.
func towardsHalf(param, features, next, _, _ ad.Value) ad.Value {
	return ad.Add(ad.RowSum(ad.Square(ad.Sub(ad.Concat(features, next), 0.5))), ad.Square(ad.Sub(param, 0.5)))
}

func TestEveryLearnerLearnsOnAModule(t *testing.T) {
	testenv.Long(t)
	headless := onModule(twoLayers)
	headless.Headless = true
	check := func(names []string, changes string, modules algos.Modules) {
		forEach(t, names, func(t *testing.T, name string) {
			checkLearnsTheCueWith(t, name, changes, algos.Options{Modules: modules})
		})
	}
	check(allBut("td7"), "", onModule(twoLayers))
	check([]string{"td7"}, "learning_rate=0.003", onModule(twoLayers)) // At 0.01 so deep an actor may saturate its tanh.
	check([]string{"ppo", "dqn", "sac", "crossq"}, "", headless)
	check([]string{"ppo", "td3"}, "", onModule(batchNormed))
	check([]string{"c51"}, "dueling=true", onModule(twoLayers))
	check([]string{"sac"}, "use_sde=true", onModule(twoLayers))
	check([]string{"ppo"}, "recurrent=gru lstm_hidden_size=8", onModule(twoLayers))
}

func TestCriticsSeeMoreOfTheObservationThanTheModuleOfThePolicy(t *testing.T) {
	var widths []int
	modules := onModule(func(l *nn.Layers, x ad.Value, outputs int) ad.Value {
		widths = append(widths, x.Cols())
		return l.Dense(x, outputs)
	})
	for _, name := range []string{"ppo", "sac"} {
		env, err := envs.NewVector(&secretEnv{hidden: cueBox, seen: cueBox})
		algotest.Must(t, err)
		widths = nil
		l := makers[name].New(t, env, smallSettings(name, "critic_only=[hidden]"), algos.Options{Steps: 1, Threads: 1, Modules: withAuxLoss(modules, true, towardsHalf)})
		algotest.Train(t, l, 120)
		if size := cueBox.Size(); widths[0] != size || widths[len(widths)-1] != 2*size {
			t.Errorf("the modules of %s take %v inputs", name, widths)
		}
	}
}

// The features are the observation here, so the loss is 1 exactly if each row is one true step.
func TestAuxLossGetsWholeStepsOfOneEpisode(t *testing.T) {
	const lastStepBonus = 100
	identity := onModule(func(l *nn.Layers, x ad.Value, _ int) ad.Value {
		return ad.Mul(ad.Concat(x, x, x, x), l.Buffer("one", 8, 1))
	})
	consistent := func(_, features, next, action, reward ad.Value) ad.Value {
		if action.Cols() == 3 {
			action = ad.MatMul(action, action.Graph().Constant([]float32{0, 1, 2}, 1))
		}
		wrongReward, restarted := ad.Abs(ad.Sub(reward, ad.Mul(ad.Columns(features, 0, 1), action))), ad.Sub(1, ad.Columns(next, 1, 2))
		return ad.Add(1, ad.Add(wrongReward, restarted))
	}
	forEach(t, allBut("trpo", "xqc"), func(t *testing.T, name string) { // XQC always scales the rewards.
		for _, c := range []struct {
			length, limit int
			takesNext     bool
		}{{3, 0, true}, {0, 3, true}, {3, 0, false}} {
			task := algotest.Task{Action: usualAction(name), Length: c.length, Limit: c.limit, Reward: func(s algotest.Scene, action []float64) float64 {
				if s.Time+1 == c.length {
					return lastStepBonus
				}
				return paysTheCue(s, action)
			}}
			changes := ""
			if slices.Contains(offPolicy, name) {
				changes = "n_steps=2"
			}
			l := makers[name].New(t, task.Open(t, 2), smallSettings(name, changes), algos.Options{Steps: 130, Threads: 1, Modules: withAuxLoss(identity, c.takesNext, consistent)})
			losses := algotest.Train(t, l, 130).Metrics["losses/aux_loss"]
			if len(losses) == 0 {
				t.Fatal("the loss is not logged")
			}
			if worst := slices.Max(losses); c.takesNext && (math.Abs(worst-1) > 1e-5 || slices.Min(losses) < 1-1e-5) || !c.takesNext && worst < lastStepBonus/10 {
				t.Errorf("%+v gives losses from %g to %g", c, slices.Min(losses), worst)
			}
		}
	})
}

func TestAuxLossTrainsTheFeaturesAndIsSaved(t *testing.T) {
	for name, modules := range map[string]algos.Modules{"ppo": onModule(twoLayers), "td7": onModule(twoLayers), "sac": {}, "xqc": {}} {
		open := func(coef float64) algos.Learner {
			modules := withAuxLoss(modules, true, towardsHalf)
			modules.AuxCoef = &coef
			env := algotest.Task{Action: usualAction(name), Reward: paysTheCue, Length: 5}.Open(t, 2)
			return makers[name].New(t, env, smallSettings(name, "learning_rate=0.02 activation_fn=tanh lr_schedule=constant"), algos.Options{Steps: 700, Threads: 1, Modules: modules})
		}
		last := func(l algos.Learner) float64 {
			losses := algotest.Train(t, l, 700).Metrics["losses/aux_loss"]
			return losses[len(losses)-1]
		}
		l, restored := open(1), open(1)
		if with, without := last(l), last(open(0)); with > without/4 {
			t.Errorf("%s ends with the loss %g, and with %g if that has no weight", name, with, without)
		}
		var saved bytes.Buffer
		algotest.Must(t, algos.Save(&saved, l))
		algotest.Must(t, algos.Restore(&saved, restored))
		if param := restored.State()["aux_loss.weights"].([]float32)[0]; param < 0.25 {
			t.Errorf("%s restores the loss's parameter as %g", name, param)
		}
	}
}

func TestModulesRefuseWhatIsNotBuilt(t *testing.T) {
	plain, headless := onModule(twoLayers), onModule(twoLayers)
	headless.Headless = true
	aux := func(m algos.Modules) algos.Options { return algos.Options{Modules: withAuxLoss(m, true, towardsHalf)} }
	for _, c := range []struct {
		name, changes, want string
		opts                algos.Options
	}{
		{"trpo", "", "aux_loss is not supported for trpo", aux(plain)},
		{"td7", "", "aux_loss needs features", aux(algos.Modules{})},
		{"ppo", "", "network gives none", aux(headless)},
		{"ppo", "recurrent=gru", "aux_loss and recurrent", aux(plain)},
		{"ppo", "recurrent=gru", "batch norm", algos.Options{Modules: onModule(batchNormed)}},
		{"ppo", "net_arch.vf=[4]", "network_head=false replaces", algos.Options{Modules: headless}},
		{"ppo", "share_features_extractor=true", "no features to share", algos.Options{Modules: headless}},
		{"dqn", "dueling=true", "network_head=false replaces", algos.Options{Modules: headless}},
		{"sac", "net_arch=[]", "needs a hidden layer", algos.Options{Modules: headless}},
		{"ppo", "", "both give the networks", algos.Options{Modules: plain, Network: nn.Define(twoLayers)}},
	} {
		c.opts.Steps = 1
		_, err := makers[c.name](algotest.Task{Action: usualAction(c.name)}.Open(t, 1), smallSettings(c.name, c.changes), c.opts)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s %s: got %v, want %q", c.name, c.changes, err, c.want)
		}
	}
}
