package online_test

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/online"
)

func TestEachBadRewardIsRefusedAndCounted(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, choice, with("dqn"))
	first, second := must(l.Decide("a", at(0.25))), must(l.Decide("a", at(0.5)))
	check(t, l.End("a", at(0.75), false))
	for _, reward := range []float64{math.NaN(), math.Inf(1), 1e39} {
		if err := l.Reward(first.ID, reward); err == nil || errors.Is(err, online.ErrNotPending) {
			t.Errorf("%v gave %v", reward, err)
		}
	}
	check(t, errors.Join(l.Reward(second.ID, 2), l.Reward(first.ID, 1)))
	for _, err := range []error{l.Reward(first.ID, 5), l.Reward(0, 5), l.Reward(second.ID+1, 5), l.End("a", at(0), true)} {
		if !errors.Is(err, online.ErrNotPending) {
			t.Errorf("got %v", err)
		}
	}
	check(t, errors.Join(l.Wait(t.Context()), l.Close(), l.Close()))
	got := l.Stats()
	if got.PolicyUpdates = 0; got != (online.Stats{Decisions: 2, Steps: 2, InvalidRewards: 3, RepeatedRewards: 1, LateRewards: 2}) {
		t.Errorf("got %+v", got)
	}
	e := slices.Collect(logOf(dir).Episodes())[0]
	if fmt.Sprint(e.Rewards, e.Observations[2].Values, e.Terminated) != "[1 2] [0.75] false" || math.Exp(e.LogProbs[1]) != second.Probability {
		t.Errorf("the log has %+v", e)
	}
	if _, err := l.Decide("", at(0)); !errors.Is(err, online.ErrClosed) {
		t.Errorf("after Close, got %v", err)
	}
}

func TestWaitsTimeOut(t *testing.T) {
	for missing, steps := range map[*float64]int64{nil: 1, new(-1.0): 2} {
		dir, config := t.TempDir(), with("dqn")
		config.RewardTimeout, config.StreamTimeout, config.MissingReward = 300*time.Millisecond, 300*time.Millisecond, missing
		l := open(t, dir, choice, config)
		check(t, l.Reward(must(l.Decide("a", at(0))).ID, 1))
		unpaid := must(l.Decide("a", at(0)))
		check(t, l.Reward(must(l.Decide("a", at(0))).ID, 1)) // Nothing follows this one.
		eventually(t, "the timeout", func() bool { return l.Stats().OpenStreams == 0 })
		late := l.Reward(unpaid.ID, 1)
		check(t, errors.Join(l.Wait(t.Context()), l.Close()))
		if s := l.Stats(); late == nil || s.Steps != steps || s.MissingRewards != 1 || s.LateRewards != 1 || s.AbandonedStreams != 1 || logOf(dir).Incomplete != 3-int(steps) {
			t.Errorf("got %+v", s)
		}
	}
}

func TestNeglectedStreamsAndRewardsStayWithinMaxPending(t *testing.T) {
	config := with("dqn")
	config.MaxPending = 100
	l := open(t, t.TempDir(), choice, config)
	var group sync.WaitGroup
	for g := range 8 {
		group.Go(func() {
			for i := range 1000 {
				if d := must(l.Decide([]string{"", "shared", fmt.Sprint(g, i)}[i%3], at(0))); i%2 == 0 {
					_ = l.Reward(d.ID, 1)
				}
			}
		})
	}
	group.Wait()
	if s := l.Stats(); s.PendingRewards > 100 || s.OpenStreams > 100 || s.MissingRewards < 3900 || s.Evictions != s.MissingRewards+s.AbandonedStreams || l.Close() != nil {
		t.Errorf("got %+v, %v", s, l.Err())
	}
}

func TestAnEvictionCostsOnlyOneSegment(t *testing.T) {
	config := with("dqn")
	config.MaxPending = 1000
	l := open(t, t.TempDir(), choice, config)
	for i := range 1001 { // A hundred streams take turns, and would be paid at their ends.
		must(l.Decide(fmt.Sprint(i%100), at(0)))
	}
	if s := l.Stats(); s.MissingRewards != 10 || s.AbandonedStreams != 1 || s.PendingRewards != 991 {
		t.Errorf("got %+v", s)
	}
}

func TestARestartKeepsADecisionThatIsFarBackInTheLog(t *testing.T) {
	const width = 4096
	dir, wide := t.TempDir(), envs.Spec{Observation: envs.Box([]float64{-1}, []float64{1}, width), Action: choice.Action}
	obs, config := envs.Observation{Values: make([]float64, width)}, with("dqn", "net_arch=1", "buffer_size=100", "learning_starts=10000", "normalize_obs=false")
	l := open(t, dir, wide, config)
	pending := must(l.Decide("", obs))
	for range 3 { // Each Open begins a file, and the last two get 18 MB each.
		check(t, l.Close())
		l = open(t, dir, wide, config)
		for i := 0; i < 1100 && l.Stats().Steps < 2200; i++ {
			check(t, l.Reward(must(l.Decide("", obs)).ID, 0))
		}
		check(t, l.Wait(t.Context()))
	}
	check(t, l.Reward(pending.ID, 1))
}

func TestWhatTimedOutBeforeARestartIsNotLearnedAgain(t *testing.T) {
	dir, config := t.TempDir(), with("dqn")
	config.StreamTimeout = 300 * time.Millisecond
	l := open(t, dir, choice, config)
	for range 3 {
		check(t, l.Reward(must(l.Decide("a", at(0))).ID, 1))
	}
	eventually(t, "the timeout", func() bool { return l.Stats().OpenStreams == 0 })
	check(t, errors.Join(l.Wait(t.Context()), l.Close()))
	again := open(t, dir, choice, config)
	if check(t, again.Wait(t.Context())); again.Stats().Steps != l.Stats().Steps {
		t.Errorf("it went from step %d to %d", l.Stats().Steps, again.Stats().Steps)
	}
}

func TestLongUndiscountedEpisodesAreNotTakenForDivergence(t *testing.T) {
	const length = 2000 // The mean return to go is 500.
	l := open(t, t.TempDir(), choice, with("dqn", "gamma=1", "net_arch=16", "target_update_interval=20"))
	for i := range 15 * length {
		check(t, l.Reward(must(l.Decide("a", at(float64(i%length)/length))).ID, float64(i%2)))
		if i%length == length-1 {
			check(t, errors.Join(l.End("a", at(0), true), l.Wait(t.Context())))
		}
	}
	check(t, l.Close())
}

func TestARestartKeepsPendingDecisionsAndLearnsNothingTwice(t *testing.T) {
	dir, killed := t.TempDir(), t.TempDir()
	l := open(t, dir, choice, with("dqn"))
	check(t, os.CopyFS(killed, os.DirFS(dir))) // This has the checkpoint of step 0.
	play(t, l, 300, paysMatch)
	pending := must(l.Decide("", at(0)))
	check(t, errors.Join(l.Reward(must(l.Decide("open", at(0))).ID, 1), l.Close()))
	log := filepath.Join(killed, "decisions")
	check(t, errors.Join(os.RemoveAll(log), os.CopyFS(log, os.DirFS(filepath.Join(dir, "decisions")))))

	for _, dir := range []string{dir, killed} {
		l := open(t, dir, choice, with("dqn"))
		check(t, errors.Join(l.Reward(pending.ID, 1), l.Wait(t.Context())))
		d := must(l.Decide("", at(0)))
		if ended := l.End("open", at(0), true); l.Stats().Steps != 301 || d.ID <= pending.ID+1 || d.ID >= 1<<53 || ended == nil {
			t.Errorf("got %+v, the ID %d after %d, and %v", l.Stats(), d.ID, pending.ID, ended)
		}
		check(t, l.Close())
		l = open(t, dir, choice, with("dqn"))
		if check(t, l.Wait(t.Context())); l.Stats().Steps != 301 || l.Reward(pending.ID, 1) == nil {
			t.Errorf("opened again, it has %+v", l.Stats())
		}
	}
}

func TestADivergedLearnerNeverTakesOver(t *testing.T) {
	for _, c := range []struct{ algo, rate string }{{"dqn", "1e30"}, {"dqn", "100"}, {"dqn", "1"}, {"c51", "1e4"}, {"ppo", "1e30"}, {"ppo", "10"}} {
		t.Run(c.algo+c.rate, func(t *testing.T) {
			dir, quick := t.TempDir(), []string{"schedule_steps=1000", "net_arch=16", "learning_rate=0.01"}
			if c.algo == "ppo" {
				quick = append(quick, "n_steps=200")
			}
			l := open(t, dir, choice, with(c.algo, quick...))
			before := play(t, l, 2000, paysMatch)
			check(t, l.Close())
			l = open(t, dir, choice, with(c.algo, "learning_rate="+c.rate))
			after := play(t, l, 1000, paysMatch)
			if err := l.Err(); before < 0.9 || after < 0.9 || err == nil || !strings.Contains(err.Error(), "last good policy") || l.Close() == nil {
				t.Fatalf("the reward went from %v to %v, with %v", before, after, err)
			}
			l = open(t, dir, choice, with(c.algo, "learning_rate=1e-3"))
			if again := play(t, l, 400, paysMatch); again < 0.9 || l.Err() != nil {
				t.Errorf("opened again, it gets %v, with %v", again, l.Err())
			}
		})
	}
}

func TestOneRunStartsAnother(t *testing.T) {
	first, second := t.TempDir(), t.TempDir()
	l := open(t, first, choice, with("ppo", "n_steps=200", "learning_rate=0.01", "net_arch=16"))
	play(t, l, 2000, paysMatch)
	check(t, l.Close())
	if action := must(must(agent.Load(filepath.Join(first, "policy.safetensors"))).Actor(0).Act(at(1))); action[0] != 2 {
		t.Errorf("the saved policy takes %v", action)
	}
	for range 2 { // The second time, the origin has gone.
		l = open(t, second, choice, with("ppo", "init_from="+first))
		if reward := play(t, l, 200, paysMatch); reward < 0.9 {
			t.Errorf("it starts at %v", reward)
		}
		check(t, errors.Join(l.Close(), os.RemoveAll(first)))
	}
}

func TestRefusals(t *testing.T) {
	box := envs.Spec{Observation: choice.Observation, Action: choice.Observation}
	held, closed := t.TempDir(), t.TempDir()
	l := open(t, held, choice, with("dqn"))
	check(t, open(t, closed, choice, with("dqn")).Close())
	for _, c := range []struct {
		dir    string
		spec   envs.Spec
		config online.Config
		want   string
	}{
		{held, choice, with("dqn"), "another process"},
		{closed, choice, with("ppo"), "ppo"},
		{closed, envs.Spec{Observation: envs.Discrete(2), Action: choice.Action}, with("dqn"), "has changed"},
		{closed, choice, with("dqn", "net_arch=3"), "cannot change"},
		{"", envs.Spec{}, with("dqn"), "observation space"},
		{"", choice, with(""), "no learner"},
		{"", choice, with("sac"), "does not fit"},
		{"", choice, with("reinforce"), "not supported"},
		{"", choice, with("dqn", "steps=5"), "schedule_steps"},
		{"", choice, with("dqn", "envs=2"), "not supported"},
		{"", choice, with("dqn", "lr_schedule=linear"), "no last step"},
		{"", choice, with("dqn", "exploration_repeat=9"), "not supported"},
		{"", choice, with("ppo", "recurrent=lstm"), "memory"},
		{"", box, with("ppo", "use_sde=true"), "not supported"},
		{"", box, with("sac", "use_sde=true"), "not supported"},
		{"", box, with("td3", "noise_type=ornstein-uhlenbeck"), "not supported"},
		{"", choice, online.Config{Algo: "dqn", MaxPending: -1}, "negative"},
	} {
		fresh := filepath.Join(t.TempDir(), "run")
		if c.dir == "" {
			c.dir = fresh
		}
		_, err := online.Open(c.dir, c.spec, c.config)
		if _, missing := os.Stat(fresh); !errors.Is(err, experiment.ErrSetup) || !strings.Contains(err.Error(), c.want) || missing == nil {
			t.Errorf("%v gave %v, not %q", c.config, err, c.want)
		}
	}
	if _, err := experiment.Resume(t.Context(), experiment.Options{Dir: closed}); err == nil || !strings.Contains(err.Error(), "online run") {
		t.Errorf("Resume gave %v", err)
	}
	for _, obs := range []envs.Observation{{}, at(math.NaN()), {Values: []float64{0}, Mask: make([]bool, 3)}, {Values: []float64{0}, Mask: []bool{true}}} {
		if _, err := l.Decide("", obs); err == nil {
			t.Errorf("Decide took %v", obs)
		}
	}
}
