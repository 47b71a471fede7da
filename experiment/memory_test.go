package experiment_test

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/algos/ppo"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/experiment"
)

var ppoVariants = []string{
	"recurrent=lstm lstm_hidden_size=5", "recurrent=gru lstm_hidden_size=5 sequence_length=4",
	"use_sde=true sde_sample_freq=3",
}

// A copy of the folder, taken during a step, is what a kill would leave.
func TestAKilledVariantOfPPOEndsAsAnUnbrokenOne(t *testing.T) {
	for _, variant := range ppoVariants {
		changes := strings.Fields("env=Pendulum-v1 " + variant)
		config, countdown, dir, killed := tinyConfig(t, "ppo", changes...), 850, t.TempDir(), t.TempDir()
		hook(config, &countdown, func() error { return os.CopyFS(killed, os.DirFS(dir)) })
		must(experiment.Train(t.Context(), config, experiment.Options{Dir: dir}))(t)
		if _, log, err := resume(t.Context(), killed); err != nil || strings.Contains(log, "has finished") {
			t.Fatal(variant, err, log)
		}
		expectSameRun(t, killed, dir)

		unevaluated, _ := train(t, tinyConfig(t, "ppo", append(changes, "eval_every=0", "env="+config.Env)...))
		if !bytes.Equal(readFile(t, unevaluated.Run, "policy.safetensors"), readFile(t, dir, "policy.safetensors")) {
			t.Errorf("%s: evaluations change the policy", variant)
		}
	}
}

func TestAVariantOfPPOOutlivesItsEnvsAndResumesExactly(t *testing.T) {
	for _, variant := range ppoVariants {
		config := quizConfig(t, "ppo", "steps=1024 envs=4 env_args.continuous=true env_args.failure=0.02 env_restarts=1000 log_every=256 "+variant)
		if settings := config.Learner.(*ppo.Config); settings.Recurrent != "none" && settings.SequenceLength == 0 {
			settings.SequenceLength = 16
		}
		whole, _ := train(t, config)
		opts := experiment.Options{Dir: t.TempDir(), Hook: func(experiment.Event) error { return experiment.ErrStop }}
		if stopped := must(experiment.Train(t.Context(), config, opts))(t); stopped.Steps >= whole.Steps || whole.EnvRestarts < 5 {
			t.Fatalf("%s stopped at step %d, and had %d restarts", variant, stopped.Steps, whole.EnvRestarts)
		}
		if _, _, err := resume(t.Context(), opts.Dir); err != nil || !bytes.Equal(readFile(t, opts.Dir, "policy.safetensors"), readFile(t, whole.Run, "policy.safetensors")) {
			t.Errorf("%s resumed to other bytes: %v", variant, err)
		}
	}
}

// An evaluation plays its episodes in rounds. None may remember the one before.
func TestAnEvaluationBeginsEachEpisodeWithoutMemory(t *testing.T) {
	config := quizConfig(t, "ppo", "env_args.late=true env_args.continuous=true recurrent=lstm lstm_hidden_size=8 sequence_length=8 steps=512")
	result, _ := train(t, config)
	var means []float64
	for _, copies := range []int{1, 6} {
		env := must(config.Open(t.Context(), copies, experiment.OpenOptions{}))(t)
		defer env.Close()
		means = append(means, must(experiment.Evaluate(t.Context(), must(agent.Load(result.PolicyPath()))(t), env, experiment.EvalOptions{Episodes: 6}))(t).Mean)
	}
	if means[0] != means[1] {
		t.Errorf("the mean returns on 1 and on 6 envs are %v", means)
	}
}
