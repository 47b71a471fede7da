package algos_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/envs"
)

// noEnv is what these tests give in place of an env.
var noEnv envs.Vector

func see(values ...float64) envs.Observation { return envs.Observation{Values: values} }

func specWith(action envs.Space) envs.Spec {
	return envs.Spec{Observation: envs.Box([]float64{-9}, []float64{9}, 2), Action: action}
}

// withoutEnv returns a small learner, and the experience that feeds it.
func withoutEnv(t *testing.T, name string, streams, steps int, changes string) (algos.Learner, *algos.Experience) {
	t.Helper()
	x, err := algos.NewExperience(specWith(usualAction(name)), streams)
	algotest.Must(t, err)
	return makers[name].New(t, noEnv, smallSettings(name, changes), algos.Options{Steps: steps, Seed: 1, Threads: 1, Experience: x}), x
}

func record(t *testing.T, x *algos.Experience, stream int, obs envs.Observation, action float64) uint64 {
	t.Helper()
	id, err := x.Record(stream, obs, []float64{action})
	algotest.Must(t, err)
	return id
}

// drain iterates until the learner has taken every complete step.
func drain(t *testing.T, l algos.Learner) (log algotest.Log) {
	t.Helper()
	for {
		report, err := l.Iterate(t.Context())
		if errors.Is(err, algos.ErrNeedsSteps) {
			return log
		}
		algotest.Must(t, err)
		log.Add(report)
	}
}

// wanted is the action that pays for a cue of ±1.
func wanted(name string, cue float64) float64 {
	if slices.Contains(twins, name) {
		return cue / 2
	}
	return cue + 1
}

// recordEpisodes records an episode of two steps in each stream. The first shows a cue and pays
// nothing. The second shows how near the first action came to the wanted one, and pays that, so
// a learner must bootstrap. The streams interleave, and the rewards come last, in reverse order.
func recordEpisodes(t *testing.T, name string, x *algos.Experience, streams int, rng *rand.Rand, act func(envs.Observation) float64) {
	t.Helper()
	var ids []uint64
	var rewards []float64
	scores := make([]float64, streams)
	for _, stream := range rng.Perm(streams) {
		cue := float64(2*rng.IntN(2) - 1)
		action := act(see(cue, 0))
		scores[stream] = 1 - 2*math.Abs(action-wanted(name, cue))
		ids, rewards = append(ids, record(t, x, stream, see(cue, 0), action)), append(rewards, 0)
	}
	for _, stream := range rng.Perm(streams) {
		obs := see(0, scores[stream])
		ids, rewards = append(ids, record(t, x, stream, obs, act(obs))), append(rewards, scores[stream])
		algotest.Must(t, x.End(stream, obs, true))
	}
	for i, id := range slices.Backward(ids) {
		algotest.Must(t, x.Reward(id, rewards[i]))
	}
}

func atRandom(name string, rng *rand.Rand) func(envs.Observation) float64 {
	return func(envs.Observation) float64 {
		if slices.Contains(twins, name) {
			return 2*rng.Float64() - 1
		}
		return float64(rng.IntN(3))
	}
}

func checkFollowsTheCue(t *testing.T, name string, l algos.Learner) {
	t.Helper()
	for _, cue := range []float64{-1, 1} {
		action, err := l.Policy().Actor(0).Act(see(cue, 0))
		algotest.Must(t, err)
		checkNear(t, fmt.Sprint("the action for the cue ", cue), action[0], wanted(name, cue), 0.2)
	}
}

func TestDQNAndSACLearnFromHandMadeTransitions(t *testing.T) {
	const streams, steps = 5, 3000
	forEach(t, []string{"dqn", "sac"}, func(t *testing.T, name string) {
		l, x := withoutEnv(t, name, streams, steps, "gamma=0.9")
		for rng := rand.New(rand.NewPCG(1, 2)); l.Steps() < steps; drain(t, l) {
			recordEpisodes(t, name, x, streams, rng, atRandom(name, rng))
		}
		checkFollowsTheCue(t, name, l)
	})
}

func TestOnPolicyLearnersLearnFromTheRecordedStepsOfTheirPolicy(t *testing.T) {
	const streams, steps = 3, 3000
	forEach(t, []string{"ppo", "reinforce"}, func(t *testing.T, name string) {
		l, x := withoutEnv(t, name, streams, steps, "gamma=0.9")
		for rng := rand.New(rand.NewPCG(1, 2)); l.Steps() < steps; drain(t, l) {
			actor := l.Policy().Actor(rng.Uint64())
			recordEpisodes(t, name, x, streams, rng, func(obs envs.Observation) float64 {
				action, err := actor.Sample(obs)
				algotest.Must(t, err)
				return action[0]
			})
		}
		checkFollowsTheCue(t, name, l)
	})
}

// One step waits for its reward across each save.
func TestARestoredLearnerContinuesWithItsRecordedSteps(t *testing.T) {
	forEach(t, all, func(t *testing.T, name string) {
		train := func(hops bool) []byte {
			l, x := withoutEnv(t, name, 3, 300, "normalize_obs=true normalize_reward=true")
			for rng := rand.New(rand.NewPCG(1, 2)); l.Steps() < 300; {
				for range 7 {
					recordEpisodes(t, name, x, 2, rng, atRandom(name, rng))
				}
				late := record(t, x, 2, see(0, rng.Float64()), 0)
				if drain(t, l); hops {
					var file bytes.Buffer
					algotest.Must(t, algos.Save(&file, l))
					l, x = withoutEnv(t, name, 3, 300, "normalize_obs=true normalize_reward=true")
					algotest.Must(t, algos.Restore(&file, l))
				}
				algotest.Must(t, x.Reward(late, 1))
			}
			return policyBytes(t, l)
		}
		untrained, _ := withoutEnv(t, name, 3, 300, "normalize_obs=true")
		if want := train(false); !bytes.Equal(train(true), want) || bytes.Equal(want, policyBytes(t, untrained)) {
			t.Error("saving and restoring changes the policy, or training does not")
		}
	})
}

func collectorWithoutEnv(t *testing.T, streams int) (*algos.Collector, *algos.Experience) {
	t.Helper()
	x, err := algos.NewExperience(specWith(envs.Discrete(3)), streams)
	algotest.Must(t, err)
	c, err := algos.NewCollector(noEnv, agent.Design{Head: agent.Categorical}, algos.DefaultSettings(1, "tanh", 4), algos.Options{Steps: 1, Threads: 1, Experience: x})
	algotest.Must(t, err)
	t.Cleanup(c.Close)
	return c, x
}

// recordUnevenStreams records the steps 1, 2 and 4 in stream 0, which then terminates, and 3
// in stream 1, which is truncated. Stream 1 goes on with 5 and 6. A step shows its number and pays it.
func recordUnevenStreams(t *testing.T, x *algos.Experience) {
	t.Helper()
	step := func(stream int, number float64) {
		algotest.Must(t, x.Reward(record(t, x, stream, see(number, 0), 0), number))
	}
	step(0, 1)
	step(0, 2)
	step(1, 3)
	algotest.Must(t, x.End(1, see(-3, 0), false))
	step(0, 4)
	step(1, 5)
	step(1, 6)
	algotest.Must(t, x.End(0, see(-4, 0), true))
	step(1, 7) // It never learns what followed.
}

func TestARolloutLinksEachStepToTheNextOfItsStream(t *testing.T) {
	c, x := collectorWithoutEnv(t, 2)
	recordUnevenStreams(t, x)
	var r algos.Rollout
	algotest.Must(t, r.Collect(t.Context(), c, 3))
	followers := map[float32]float32{}
	for row, next := range r.Next {
		if followers[r.Rewards[row]] = 0; next >= 0 {
			followers[r.Rewards[row]] = r.Inputs[2*next]
		}
	}
	if want := map[float32]float32{1: 2, 2: 4, 4: 0, 3: -3, 5: 6, 6: 7}; !reflect.DeepEqual(followers, want) {
		t.Errorf("the steps are followed by %v, want %v", followers, want)
	}
}

func TestAReplaySumsRewardsWithinAStream(t *testing.T) {
	c, x := collectorWithoutEnv(t, 2)
	recordUnevenStreams(t, x)
	replay, err := algos.NewReplay(c, 10)
	algotest.Must(t, err)
	for range 6 {
		transition, err := c.Step(t.Context(), nil)
		algotest.Must(t, err)
		algotest.Must(t, replay.Add(transition))
	}
	if _, err := c.Step(t.Context(), nil); !errors.Is(err, algos.ErrNeedsSteps) {
		t.Errorf("an incomplete step gives %v", err)
	}
	var b algos.Batch
	algotest.Must(t, replay.Sample(&b, 200, 3, 1))
	got := map[float32][2]float32{}
	for i, reward := range b.Rewards {
		got[b.Inputs[2*i]] = [2]float32{reward, b.Discounts[i] * b.NextInputs[2*i]}
	}
	if want := map[float32][2]float32{1: {7, 0}, 2: {6, 0}, 4: {4, 0}, 3: {3, -3}, 5: {11, 7}, 6: {6, 7}}; !reflect.DeepEqual(got, want) {
		t.Errorf("the sums and what they bootstrap from are %v, want %v", got, want)
	}
}

func TestAStepWithoutItsRewardHoldsBackOnlyItsOwnStream(t *testing.T) {
	l, x := withoutEnv(t, "dqn", 2, 100, "")
	late := record(t, x, 0, see(0, 0), 0)
	for stream := range 2 {
		algotest.Must(t, errors.Join(x.Reward(record(t, x, stream, see(0, 0), 0), 1), x.End(stream, see(0, 0), true)))
	}
	if drain(t, l); l.Steps() != 1 {
		t.Errorf("the learner has taken %d steps, want that of stream 1", l.Steps())
	}
	algotest.Must(t, errors.Join(x.Reward(late, 5), x.Reward(record(t, x, 1, see(0, 0), 0), 0), x.End(1, see(0, 0), true)))
	if got := drain(t, l).Returns; !slices.Equal(got, []float64{1, 6, 0}) {
		t.Errorf("the returns are %v, want 1, 6 and 0", got)
	}
}

func TestExperienceRefusesWhatIsInvalid(t *testing.T) {
	c, x := collectorWithoutEnv(t, 2)
	good, masked := see(0, 0), envs.Observation{Values: []float64{0, 0}, Mask: []bool{true, false, true}}
	try := func(stream int, obs envs.Observation, action ...float64) error {
		_, err := x.Record(stream, obs, action)
		return err
	}
	checkError(t, try(2, good, 0), "there is no stream 2")
	checkError(t, try(-1, good, 0), "there is no stream -1")
	checkError(t, try(0, see(0), 0), "stream 0: observation has 1 values")
	checkError(t, try(1, see(0, math.NaN()), 0), "stream 1: observation has NaN")
	checkError(t, try(0, good), "the action [] is not in")
	checkError(t, try(0, good, 3), "the action [3] is not in")
	checkError(t, try(0, good, 0.5), "the action [0.5] is not in")
	checkError(t, try(0, masked, 1), "action_mask forbids")
	checkError(t, x.End(0, good, true), "stream 0 has no episode to end")
	checkError(t, x.Reward(1, 1), "no step has the id 1")

	id := record(t, x, 0, masked, 2)
	failed, _ := x.Record(1, see(0), []float64{0})
	checkError(t, x.Reward(failed, 5), "check the error of Record")
	checkError(t, x.Reward(id, math.Inf(1)), "reward is +Inf")
	checkError(t, x.End(0, see(), true), "observation has 0 values")
	algotest.Must(t, x.Reward(id, 1))
	checkError(t, x.Reward(id, 2), "has its reward already")
	algotest.Must(t, x.End(0, good, true))
	checkError(t, x.Reward(id, 2), "has its reward already")
	step, err := c.Step(t.Context(), nil)
	if algotest.Must(t, err); step.Results[0].Reward != 1 || step.Actions[0] != 2 || !slices.Equal(step.Masks, masked.Mask) {
		t.Errorf("the refused calls have changed the step to %+v", step)
	}
}

func TestALearnerWithoutAnEnvRefusesWhatNeedsOne(t *testing.T) {
	fresh := func() *algos.Experience {
		x, err := algos.NewExperience(specWith(envs.Discrete(3)), 1)
		algotest.Must(t, err)
		return x
	}
	_, taken := withoutEnv(t, "dqn", 1, 1, "")
	for _, c := range []struct {
		name, changes string
		env           envs.Vector
		x             *algos.Experience
		want          string
	}{
		{"dqn", "", noEnv, nil, "either an env or Options.Experience"},
		{"dqn", "", native(t, "CartPole-v1"), fresh(), "either an env or Options.Experience"},
		{"dqn", "", noEnv, taken, "another learner has"},
		{"dqn", "her=true", noEnv, fresh(), "no env to compute the rewards"},
		{"ppo", "recurrent=gru", noEnv, fresh(), "recurrent needs an env"},
	} {
		_, err := makers[c.name](c.env, c.changes, algos.Options{Steps: 1, Experience: c.x})
		checkError(t, err, c.want)
	}
	_, err := fresh().Record(0, see(0, 0), []float64{0})
	checkError(t, err, "no learner has this experience")
	_, err = algos.NewExperience(specWith(envs.Discrete(3)), 0)
	checkError(t, err, "at least one stream")
}

func TestFindActionRangeNeedsAnEnvOnlyForWideBounds(t *testing.T) {
	build := func(action envs.Space, changes string, from *agent.Policy) (algos.Learner, error) {
		x, err := algos.NewExperience(specWith(action), 1)
		algotest.Must(t, err)
		l, err := makers["ppo"](noEnv, changes, algos.Options{Steps: 1, Experience: x, From: from})
		if err == nil {
			t.Cleanup(l.Close)
		}
		return l, err
	}
	for _, action := range []envs.Space{envs.Discrete(3), envs.Box([]float64{-10}, []float64{10})} {
		_, err := build(action, "find_action_range=true", nil)
		algotest.Must(t, err)
	}
	wide := envs.Box([]float64{-100}, []float64{100})
	_, err := build(wide, "find_action_range=true", nil)
	checkError(t, err, "find_action_range needs an env", "reach 100", "set FindActionRange to false")
	l, err := build(wide, "", nil)
	algotest.Must(t, err)
	_, err = build(wide, "find_action_range=true", l.Policy())
	algotest.Must(t, err)
}

func TestARefusedLearnerLeavesItsExperienceToTheNext(t *testing.T) {
	x, err := algos.NewExperience(specWith(envs.Discrete(3)), 1)
	algotest.Must(t, err)
	opts := algos.Options{Steps: 1, Experience: x}
	_, err = makers["dqn"](noEnv, "her=true", opts)
	checkError(t, err, "no env to compute the rewards")
	l, err := makers["dqn"](noEnv, "", opts)
	algotest.Must(t, err)
	record(t, x, 0, see(0, 0), 0)
	l.Close()
	_, err = makers["dqn"](noEnv, "", opts)
	checkError(t, err, "another learner has") // The step is the first learner's.
}

func TestRecordedStepsCauseTheFirstUpdateWhenTheDocsSay(t *testing.T) {
	for _, c := range []struct {
		name, changes string
		first         int
	}{{"dqn", "learning_starts=20 train_freq=4", 24}, {"ppo", "n_steps=8 batch_size=8", 3 * 8}} {
		l, x := withoutEnv(t, c.name, 3, 100, c.changes)
		untrained := policyBytes(t, l)
		for bytes.Equal(policyBytes(t, l), untrained) && l.Steps() < 100 {
			obs := see(1, float64(l.Steps()%5))
			algotest.Must(t, errors.Join(x.Reward(record(t, x, 0, obs, float64(l.Steps()%3)), obs.Values[1]), x.End(0, obs, true)))
			drain(t, l)
		}
		if l.Steps() != c.first {
			t.Errorf("%s first updates at step %d, want %d", c.name, l.Steps(), c.first)
		}
	}
}
