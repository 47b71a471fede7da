package algos_test

import (
	"bytes"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/algos/ppo"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

const withBonus = " exploration_bonus=true"

// lock is a combination lock. A wrong digit starts it over, and only opening it pays.
// Random play opens it about once in two million steps.
type lock struct {
	prize float64
	at    [1]float64
}

var combination = []float64{2, 0, 3, 1, 1, 3, 0, 2, 3, 0}

func (*lock) Spec() envs.Spec {
	return envs.Spec{ID: "Lock", Observation: envs.Discrete(len(combination) + 1), Action: envs.Discrete(4), MaxSteps: 30}
}

func (*lock) Seed(uint64) {}

func (l *lock) Reset() (envs.Observation, error) {
	l.at[0] = 0
	return envs.Observation{Values: l.at[:]}, nil
}

func (l *lock) Step(action []float64) (envs.Step, error) {
	step := envs.Step{Observation: envs.Observation{Values: l.at[:]}}
	if action[0] != combination[int(l.at[0])] {
		l.at[0] = 0
	} else if l.at[0]++; int(l.at[0]) == len(combination) {
		step.Reward, step.Terminated = l.prize, true
	}
	return step, nil
}

func TestTheBonusOpensALockThatChanceDoesNot(t *testing.T) {
	const steps = 12_000
	opened := func(prize float64, seed uint64, changes string) float64 {
		env, err := envs.NewVector(&lock{prize: prize}, &lock{prize: prize}, &lock{prize: prize}, &lock{prize: prize})
		algotest.Must(t, err)
		changes = smallSettings("ppo", "gamma=0.95 learning_rate=0.003 n_steps=64 normalize_reward=true robust_reward=true"+changes)
		returns := algotest.Train(t, makers["ppo"].New(t, env, changes, algos.Options{Steps: steps, Seed: seed, Threads: 1}), steps).Returns
		if i := slices.IndexFunc(returns, func(r float64) bool { return r != 0 && r != prize }); i >= 0 {
			t.Errorf("an episode is reported with the return %g, which the env never pays", returns[i])
		}
		late := 0.0
		for _, r := range returns[len(returns)-50:] {
			late += r / prize / 50
		}
		return late
	}
	for seed, prize := range []float64{1, 1e-3, 1e3} {
		if without, with := opened(prize, uint64(seed), ""), opened(prize, uint64(seed), withBonus); without > 0.1 || with < 0.9 {
			t.Errorf("with a prize of %g, PPO opens %g of the locks with the bonus, and %g without it", prize, with, without)
		}
	}
}

func TestTheBonusIsReportedApartAndDecays(t *testing.T) {
	const steps = 600
	task := algotest.Task{Action: envs.Discrete(3), Length: 5, Noise: 2, Reward: func(algotest.Scene, []float64) float64 { return 2 }}
	forEach(t, onPolicy, func(t *testing.T, name string) {
		l := newSmall(t, name, task.Open(t, 2), steps, withBonus)
		var log algotest.Log
		for l.Steps() < steps+200 {
			report, err := l.Iterate(t.Context())
			algotest.Must(t, err)
			if log.Add(report); report.Reward != 2*float64(report.Steps) {
				t.Fatalf("%d steps that pay 2 are reported with a reward of %g", report.Steps, report.Reward)
			}
		}
		if returns := slices.Compact(log.Returns); !slices.Equal(returns, []float64{10}) {
			t.Errorf("the returns are %v, and the env pays 10", returns)
		}
		bonus, novelty := log.Metrics["exploration/bonus"], log.Metrics["exploration/novelty"]
		if len(bonus) == 0 || bonus[0] <= 0 || bonus[len(bonus)-1] != 0 || slices.Min(novelty) <= 0 {
			t.Errorf("the bonus is %v, and the novelty %v; only the first should end at 0", bonus, novelty)
		}
		if plain := algotest.Train(t, newSmall(t, name, task.Open(t, 2), steps, ""), 100); plain.Metrics["exploration/bonus"] != nil {
			t.Error("a run without the bonus reports one")
		}
	})
}

func TestTheBonusReturnsInAnExtendedRun(t *testing.T) {
	task := algotest.Task{Action: envs.Discrete(3), Length: 5, Noise: 2}
	l := makers["ppo"].New(t, task.Open(t, 2), smallSettings("ppo", withBonus), algos.Options{Steps: 300, TotalSteps: 900, Seed: 1, Threads: 1})
	algotest.Train(t, l, 400)
	if bonus := algotest.Train(t, l, 600).Metrics["exploration/bonus"]; slices.Min(bonus) <= 0 {
		t.Errorf("after the first schedule has ended, the bonus is %v", bonus)
	}
}

type keepsRollout struct{}

func (keepsRollout) Learn() error { return nil }

// Every observation of this task is new, so a bonus that was not centred would pay for staying alive.
func TestTheBonusIsSmallBesideDenseRewardsAndPaysNothingForSurviving(t *testing.T) {
	for _, c := range []struct{ offset, size float64 }{{0, 1}, {0, 1e-4}, {100, 1}} {
		pays := func(time int) float64 { return c.offset + c.size*float64(time%2) }
		task := algotest.Task{Action: envs.Discrete(2), Limit: 50, Noise: 20, Reward: func(s algotest.Scene, _ []float64) float64 { return pays(s.Time) }}
		s := ppo.Default().RolloutSettings
		s.NSteps, s.ExplorationBonus = 2000, true
		loop, err := algos.NewOnPolicy(task.Open(t, 2), agent.Design{Algo: "own"}, &s, algos.Options{Steps: 1e9, Threads: 1})
		algotest.Must(t, err)
		t.Cleanup(loop.Close)
		_, err = loop.Iterate(t.Context(), nil, keepsRollout{})
		algotest.Must(t, err)
		var bonuses []float32
		for row, reward := range loop.Rollout.Rewards[100:] {
			bonuses = append(bonuses, float32((float64(reward)-pays(loop.Rollout.Times[100+row]))/c.size))
		}
		if mean, std := floats.MeanStd(bonuses); math.Abs(mean) > 0.003 || std > 0.05 || std < 1e-4 {
			t.Errorf("beside rewards of %+v, the bonus is %g ± %g of their size", c, mean, std)
		}
	}
}

func TestTheBonusDependsOnNeitherGroupsNorCheckpoints(t *testing.T) {
	const steps = 300
	task := algotest.Task{Action: envs.Discrete(3), Reward: paysTheCue, Length: 7, Noise: 1}
	for name, changes := range map[string]string{"ppo": "n_steps=5 batch_size=10" + withBonus, "reinforce": withBonus} {
		open := func() (algos.Learner, envs.Vector) {
			env := task.Open(t, 4)
			return newSmall(t, name, env, steps, changes), env
		}
		straight, _ := open()
		want := algotest.Train(t, straight, steps)
		grouped := newSmall(t, name, group(t, task, 1, 3), steps, changes)
		if !reflect.DeepEqual(algotest.Train(t, grouped, steps), want) || !bytes.Equal(policyBytes(t, grouped), policyBytes(t, straight)) {
			t.Errorf("%s: groups give another report or policy", name)
		}
		if resumed, got := trainInHops(t, open, steps, 70); !reflect.DeepEqual(got, want) || !bytes.Equal(policyBytes(t, resumed), policyBytes(t, straight)) {
			t.Errorf("%s: resuming gives another report or policy", name)
		}
	}
}

func TestTheBonusAllocatesNothingAndStaysOutOfThePolicy(t *testing.T) {
	task := algotest.Task{Action: envs.Discrete(3), Reward: paysTheCue, Limit: 4}
	l, plain := newSmall(t, "ppo", task.Open(t, 2), 1e6, withBonus), newSmall(t, "ppo", task.Open(t, 2), 1e6, "")
	if !bytes.Equal(policyBytes(t, l), policyBytes(t, plain)) {
		t.Error("the bonus changes a new learner's policy")
	}
	algotest.Train(t, l, 300)
	if allocs := testing.AllocsPerRun(5, func() {
		_, err := l.Iterate(t.Context())
		algotest.Must(t, err)
	}); allocs > 0 {
		t.Errorf("an iteration allocates %g times", allocs)
	}
}

func TestTheBonusIsRefusedWhereItIsNotBuilt(t *testing.T) {
	if _, err := tryGame(t, nativeGames(t, spread, 1), 100, smallLearner("ppo", withBonus), "policies=shared"); err == nil || !strings.Contains(err.Error(), "exploration_bonus is not supported for games") {
		t.Errorf("in a game, the error is %v", err)
	}
	for _, name := range offPolicy {
		if _, err := makers[name](nil, withBonus, algos.Options{}); err == nil || !strings.Contains(err.Error(), `unknown setting "exploration_bonus"`) {
			t.Errorf("with %s, the error is %v", name, err)
		}
	}
	x, err := algos.NewExperience((&lock{}).Spec(), 1)
	algotest.Must(t, err)
	if _, err = makers["ppo"](nil, withBonus, algos.Options{Steps: 100, Experience: x}); err == nil || !strings.Contains(err.Error(), "exploration_bonus needs an env") {
		t.Errorf("on recorded steps, the error is %v", err)
	}
}

func TestTheBonusDoesNotHideThatTheEnvNeverPays(t *testing.T) {
	const steps = 24_000
	l := newSmall(t, "ppo", algotest.Task{Action: envs.Discrete(2), Limit: 9}.Open(t, 2), steps, "n_steps=250 n_epochs=1 batch_size=500"+withBonus)
	unpaid := func(warning string) bool { return strings.HasPrefix(warning, "no reward seen yet") }
	if slices.ContainsFunc(algotest.Train(t, l, steps/2).Warnings, unpaid) || !slices.ContainsFunc(algotest.Train(t, l, steps).Warnings, unpaid) {
		t.Error("the warning should come in the second half of the run")
	}
}
