package algos_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/dqn"
	"github.com/gymbridge/gymbridge/envs"
)

// qLearner is Q-learning with a target network that follows slowly. The loop gives it
// a replay, n-step returns, reward scaling, hindsight and demonstrations.
type qLearner struct {
	*algos.Models
	loop           *algos.OffPolicy
	online, target *algos.Model
	update         *algos.Update
}

func newQLearner(env envs.Vector, s algos.OffPolicySettings, opts algos.Options) (algos.Learner, error) {
	loop, err := algos.NewOffPolicy(env, agent.Design{Algo: "q", Head: agent.QValues, IgnoreMask: true}, &s, opts)
	if err != nil {
		return nil, err
	}
	l := &qLearner{Models: loop.Models, loop: loop, online: loop.NewActor("Q-network")}
	l.target = l.online.NewTarget()
	l.update, err = l.Trace(func(u *algos.Update) {
		b := u.Transitions(&loop.Batch)
		nextQ := l.target.Of(b.NextObs)
		y := ad.Add(b.Reward, ad.Mul(b.Discount, ad.Pick(nextQ, ad.ArgMax(nextQ))))
		u.Minimize(ad.MSE(ad.Pick(l.online.Train(b.Obs), b.Action), y), &loop.LearningRate, l.online)
		u.Follow(l.target, s.Tau)
	})
	return l.OrClose(l, err)
}

// Explore takes the best action, or a random one in every fifth step.
func (l *qLearner) Explore(t *algos.Transition) {
	l.Agent.Choose(t.Actions, t.Inputs, nil, nil)
	for i := range t.Actions {
		if l.Rand.Float64() < 0.2 {
			t.Actions[i] = float32(l.Rand.IntN(l.Spec.Action.Choices(0)))
		}
	}
}

func (l *qLearner) Learn() error { return l.update.Run() }
func (l *qLearner) Restart()     { l.loop.Restart() }

func (l *qLearner) Iterate(ctx context.Context) (*algos.Report, error) {
	return l.loop.Iterate(ctx, l, l)
}

func (l *qLearner) State() algos.State {
	return l.loop.State().Add("online", l.online.AdamState()).Add("target", l.target.State())
}

// A learner of your own holds the loop that DQN and SAC hold.
func ExampleOffPolicy() {
	env, err := envs.MakeVector("CartPole-v1", nil, 1)
	if err != nil {
		log.Fatal(err)
	}
	defer env.Close()
	const total = 50_000
	settings := dqn.Default().OffPolicySettings
	settings.NetArch, settings.LearningRate, settings.Tau = []int{32, 32}, 2e-3, 0.05
	settings.LearningStarts, settings.TrainFreq, settings.BatchSize, settings.NSteps = 500, 4, 32, 3
	learner, err := newQLearner(env, settings, algos.Options{Steps: total, Seed: 1})
	if err != nil {
		log.Fatal(err)
	}
	defer learner.Close()

	best := 0.0
	for best < 200 && learner.Steps() < total {
		report, err := learner.Iterate(context.Background())
		if err != nil {
			log.Fatal(err)
		}
		for _, episode := range report.Episodes {
			best = max(best, episode.Return)
		}
	}
	fmt.Println("balanced for 200 steps:", best >= 200)
	// Output: balanced for 200 steps: true
}

// DQN learns from a log, with no env. Each request is an episode of one step, in
// which sending it to server 0 or 1 pays if that is the less loaded one.
func ExampleExperience() {
	spec := envs.Spec{Observation: envs.Box([]float64{0}, []float64{1}, 2), Action: envs.Discrete(2)}
	experience, err := algos.NewExperience(spec, 1)
	if err != nil {
		log.Fatal(err)
	}
	cfg := dqn.Default()
	cfg.NetArch, cfg.LearningRate, cfg.LearningStarts, cfg.TrainFreq = []int{16}, 0.01, 100, 4
	learner, err := dqn.New(nil, cfg, algos.Options{Steps: 1000, Experience: experience})
	if err != nil {
		log.Fatal(err)
	}
	defer learner.Close()

	rng := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		loads, server := envs.Observation{Values: []float64{rng.Float64(), rng.Float64()}}, rng.IntN(2)
		id, err := experience.Record(0, loads, []float64{float64(server)})
		if err != nil {
			log.Fatal(err)
		}
		reward := loads.Values[1-server] - loads.Values[server]
		if err := errors.Join(experience.End(0, loads, true), experience.Reward(id, reward)); err != nil {
			log.Fatal(err)
		}
	}
	for err == nil {
		_, err = learner.Iterate(context.Background())
	}
	if !errors.Is(err, algos.ErrNeedsSteps) {
		log.Fatal(err)
	}
	fmt.Println(learner.Policy().Actor(0).Act(envs.Observation{Values: []float64{0.9, 0.2}}))
	// Output: [1] <nil>
}

// A new learner continues from where a saved one stopped.
func ExampleSave() {
	open := func() algos.Learner {
		env, err := envs.MakeVector("CartPole-v1", nil, 1)
		if err != nil {
			log.Fatal(err)
		}
		learner, err := dqn.New(env, dqn.Default(), algos.Options{Steps: 1000})
		if err != nil {
			log.Fatal(err)
		}
		return learner
	}
	first, second := open(), open()
	defer first.Close()
	defer second.Close()
	if _, err := first.Iterate(context.Background()); err != nil {
		log.Fatal(err)
	}

	var file bytes.Buffer
	if err := algos.Save(&file, first); err != nil {
		log.Fatal(err)
	}
	if err := algos.Restore(&file, second); err != nil {
		log.Fatal(err)
	}
	second.Restart() // Its env has not seen the first learner's episode.
	fmt.Println(second.Steps())
	// Output: 10
}
