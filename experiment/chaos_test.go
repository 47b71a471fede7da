//go:build unix

package experiment_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

const cueLength = 10

// cue pays 1 for naming the sign of its observation, so chance is 5 an episode.
// Like a Python env it has no snapshots. Its own seeded generator says when it
// fails, so a run that replays a seed meets the same failure.
type cue struct {
	failureRate float64
	beforeStep  func()

	random envs.Rand
	value  float64
	t      int
}

func (c *cue) Spec() envs.Spec {
	return envs.Spec{Observation: envs.Box([]float64{-1}, []float64{1}), Action: envs.Discrete(2)}
}

func (c *cue) Seed(seed uint64) { c.random.Seed(seed) }

func (c *cue) observe() envs.Observation {
	c.value = float64(c.random.Uint64()>>63)*2 - 1
	return envs.Observation{Values: []float64{c.value}}
}

func (c *cue) Reset() (envs.Observation, error) {
	if c.t = 0; c.random.Uniform(0, 1) < cueLength*c.failureRate {
		return envs.Observation{}, errors.New("hiccup in a reset")
	}
	return c.observe(), nil
}

func (c *cue) Step(action []float64) (step envs.Step, err error) {
	if c.beforeStep(); c.random.Uniform(0, 1) < c.failureRate {
		return step, errors.New("hiccup in a step")
	}
	if (action[0] == 1) == (c.value > 0) {
		step.Reward = 1
	}
	c.t++
	step.Observation, step.Terminated = c.observe(), c.t == cueLength
	return step, nil
}

// saboteur breaks a run from outside, at random steps of its envs.
type saboteur struct {
	t       *testing.T
	dir     string
	rng     *rand.Rand
	ctx     context.Context
	repairs []func() error
}

func (s *saboteur) beforeStep() {
	switch s.rng.IntN(1000) {
	case 0, 1:
		if s.ctx.Err() == nil {
			must(0, syscall.Kill(os.Getpid(), syscall.SIGTERM))(s.t)
			<-s.ctx.Done()
		}
	case 2:
		s.block(".checkpoint.safetensors.partial")
	case 3:
		s.block(".policy.safetensors.partial")
	case 4:
		s.block(".best.safetensors.partial")
		s.block("curve.png")
	case 5, 6:
		s.block("metrics.csv")
	case 7, 8:
		s.repair()
	}
}

// block puts a folder in a file's place, which stops even root from writing it.
func (s *saboteur) block(name string) {
	path, aside := filepath.Join(s.dir, name), filepath.Join(s.dir, name+".aside")
	info, err := os.Stat(path)
	if err == nil && info.IsDir() {
		return
	}
	s.repairs = append(s.repairs, func() error { return os.RemoveAll(path) })
	if err == nil {
		must(0, os.Rename(path, aside))(s.t)
		s.repairs = append(s.repairs, func() error { return os.Rename(aside, path) })
	}
	must(0, os.MkdirAll(filepath.Join(path, "not empty"), 0o755))(s.t)
}

func (s *saboteur) repair() {
	for _, repair := range s.repairs {
		must(0, repair())(s.t)
	}
	s.repairs = nil
}

// finish trains and resumes until the run ends, and returns all that it said.
func (s *saboteur) finish(config *experiment.Config) string {
	var log bytes.Buffer
	opts := experiment.Options{Dir: s.dir, Log: &log}
	start := func() (*experiment.Result, error) { return experiment.Train(s.ctx, config, opts) }
	for range 200 {
		var stop func()
		s.ctx, stop = signal.NotifyContext(s.t.Context(), syscall.SIGTERM)
		_, err := start()
		stop()
		start = func() (*experiment.Result, error) { return experiment.Resume(s.ctx, opts) }
		if err == nil {
			s.repair()
			must(experiment.Resume(s.t.Context(), opts))(s.t) // adds any rows that metrics.csv could not take
			return log.String()
		}
		fmt.Fprintln(&log, "stopped:", err)
		if !strings.Contains(err.Error(), "experiment.Resume") || strings.Contains(err.Error(), "evaluation episode") {
			s.t.Fatalf("the run stopped with %q", err)
		}
		if strings.Contains(err.Error(), "metrics.csv") || strings.Contains(err.Error(), "best.") || strings.Contains(err.Error(), "curve.") {
			s.t.Fatalf("a side output stopped the run: %v", err)
		}
		if strings.Contains(err.Error(), "Once that file can be written") {
			s.repair()
		}
	}
	s.t.Fatalf("following the advice never ends the run:\n%s", &log)
	return ""
}

func column(rows []map[string]string, name string) (cells []string) {
	for _, row := range rows {
		cells = append(cells, row[name])
	}
	return cells
}

func sum(rows []map[string]string, name string) (total int) {
	for _, cell := range column(rows, name) {
		n, _ := strconv.Atoi(cell) // an empty cell is 0
		total += n
	}
	return total
}

func TestRunsBrokenAtRandomLoseNothing(t *testing.T) {
	const steps, copies = 3072, 2
	// With log_every=1, each update has a row. Few of PPO's rollouts survive whole.
	const common = "preset=reference steps=3072 envs=2 threads=1 net_arch=8 gamma=0.5 learning_rate=0.02 lr_schedule=linear " +
		"log_every=1 eval_every=512 eval_episodes=20 checkpoint_every=300 "
	for algo, c := range map[string]struct{ settings, loss string }{
		"ppo": {"n_steps=128 n_epochs=4 normalize_reward=true", "losses/policy_loss"},
		"dqn": {"learning_starts=0 train_freq=64 gradient_steps=4 batch_size=16 n_steps=2 target_update_interval=64", "losses/td_loss"},
	} {
		t.Run(algo, func(t *testing.T) {
			configure := func(seed int, env cue) *experiment.Config {
				envs.Register("Cue", func(envs.Args) (envs.Env, error) { return new(env), nil })
				return must(experiment.NewConfig(algo, "Cue", strings.Fields(fmt.Sprint(common, c.settings, " seed=", seed))...))(t)
			}
			unbroken, _ := train(t, configure(0, cue{beforeStep: func() {}}))
			want := rows(t, unbroken.Run)

			var said string
			args := []string{"testdata/steps.py"}
			for seed := range 3 {
				s := &saboteur{t: t, dir: t.TempDir(), rng: rand.New(rand.NewPCG(uint64(seed), 0))}
				said += s.finish(configure(seed, cue{failureRate: 1.0 / 300, beforeStep: s.beforeStep}))
				args = append(args, s.dir)

				got := rows(t, s.dir)
				for _, name := range []string{"step", "charts/learning_rate"} {
					if !slices.Equal(column(got, name), column(want, name)) {
						t.Errorf("seed %d: %s is %v, and %v in an unbroken run", seed, name, column(got, name), column(want, name))
					}
				}
				if slices.Contains(column(got, c.loss), "") {
					t.Errorf("seed %d: some steps had no update", seed)
				}
				logged := cueLength*sum(got, "charts/episodes") + sum(got, "charts/cut_off_steps")
				if underWay := steps - logged; underWay < 0 || underWay > copies*(cueLength-1) {
					t.Errorf("seed %d: the metrics account for %d of %d steps", seed, logged, steps)
				}
				if last := got[len(got)-1]; (last["eval/episodic_return"] == "10") == (last["eval/failed_episodes"] != "") {
					t.Errorf("seed %d: the last row is %v, want a return of 10 or else a count of failures", seed, last)
				}
				sound := configure(seed, cue{beforeStep: func() {}})
				if final := evaluate(t, sound, filepath.Join(s.dir, "policy.safetensors"), experiment.EvalOptions{Episodes: 20, Seed: uint64(seed)}); final.Mean != 10 {
					t.Errorf("seed %d: the final policy returns %v, want 10", seed, final.Mean)
				}
			}

			wantEvents := strings.Repeat(strings.Join(column(want, "step"), " ")+"\n", len(args)-1)
			if events := must(exec.CommandContext(t.Context(), testenv.Python(t), args...).Output())(t); string(events) != wantEvents {
				t.Errorf("the events have the steps\n%s\nwant\n%s", events, wantEvents)
			}
			for _, fault := range []string{
				"hiccup in a step\nThe run is saved", "hiccup in a reset\nThe run is saved", "episodes failed",
				"terminated signal received\nThe run is saved", "checkpoint.safetensors.partial", "policy.safetensors.partial", "the rows are kept",
			} {
				if !strings.Contains(said, fault) {
					t.Errorf("no run met the fault %q", fault)
				}
			}
		})
	}
}
