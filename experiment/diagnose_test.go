package experiment_test

import (
	"bytes"
	"context"
	"errors"
	"image/png"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/ppo"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
)

func diagnose(t *testing.T, dir string, noEnv bool) *experiment.Diagnosis {
	t.Helper()
	return must(experiment.Diagnose(t.Context(), dir, experiment.DiagnoseOptions{NoEnv: noEnv, Figure: filepath.Join(t.TempDir(), "quick.pdf")}))(t)
}

func mentions(findings []string, words string) bool {
	return slices.ContainsFunc(findings, func(finding string) bool { return strings.Contains(finding, words) })
}

func TestDiagnoseOnAHealthyRunAndAWreckedOne(t *testing.T) {
	config := func(changes ...string) *experiment.Config {
		return must(experiment.NewConfig("ppo", "CartPole-v1", append([]string{"steps=10000", "threads=1"}, changes...)...))(t)
	}
	result, log := train(t, config())
	d := must(experiment.Diagnose(t.Context(), result.Run, experiment.DiagnoseOptions{}))(t)
	if len(d.Problems) > 0 || d.VersusRandom != "better" || *d.RandomReturn < 18 || *d.RandomReturn > 27 || strings.Contains(log, "no better") {
		t.Errorf("%+v after\n%s", d, log)
	}
	must(png.Decode(bytes.NewReader(readFile(t, result.Run, "diagnosis.png"))))(t)

	result, _ = train(t, config("learning_rate=0.5", "steps=4000"))
	d = diagnose(t, result.Run, true)
	if !mentions(d.Problems, "learning_rate=0.5 is too high") || !mentions(append(d.Problems, d.Notes...), "at step 2048, KL is far over its limit") {
		t.Errorf("%+v", d)
	}
}

func TestEachLearnerBlamesItsOwnSettings(t *testing.T) {
	for algo, setting := range map[string]string{
		"reinforce": "ent_coef=2", "vpg": "gae_lambda=0", "trpo": "target_kl=2", "ppo": "clip_range=0.001",
		"dqn": "exploration_final_eps=0.9", "c51": "n_atoms=2", "sac": "ent_coef=5", "td3": "exploration_noise=0",
		"tqc": "target_entropy=3", "crossq": "gamma=0.5", "td7": "policy_delay=50", "xqc": "n_atoms=2",
	} {
		result, _ := train(t, tinyConfig(t, algo, setting, "steps=400"))
		if d := diagnose(t, result.Run, true); !mentions(d.Problems, setting+" is too") && !mentions(d.Problems, setting+".0 is too") {
			t.Errorf("%s: no %s in %q", algo, setting, d.Problems)
		}
	}
}

// deaf takes the same action whatever it is given.
type deaf struct{ envs.Env }

func (d deaf) Step([]float64) (envs.Step, error) { return d.Env.Step([]float64{0}) }

func TestDiagnoseChecksTheEnv(t *testing.T) {
	envs.Register("Deaf-v0", func(args envs.Args) (envs.Env, error) {
		env, err := envs.Make("CartPole-v1", args)
		return deaf{env}, err
	})
	result, log := train(t, tinyConfig(t, "ppo", "env=Deaf-v0", "eval_episodes=10"))
	if !strings.Contains(log, "does no better than random play") {
		t.Errorf("the run did not say so:\n%s", log)
	}
	remove(t, result.Run, "health.json") // Diagnose then measures random play itself.
	if d := diagnose(t, result.Run, false); !mentions(d.Problems, "the action changes nothing") || d.VersusRandom != "no better" {
		t.Errorf("%+v", d)
	}
}

func TestRandomPlayChangesNoResultAndIsMeasuredOncePerProcess(t *testing.T) {
	late, _ := train(t, tinyConfig(t, "ppo"))
	experiment.MeasureRandomEarly(t)
	var first bytes.Buffer
	opts := experiment.Options{Dir: t.TempDir(), Log: &first, Hook: func(e experiment.Event) error {
		if e.Step >= 300 {
			return experiment.ErrStop
		}
		return nil
	}}
	must(experiment.Train(t.Context(), tinyConfig(t, "ppo"), opts))(t)
	if d := diagnose(t, opts.Dir, true); d.Status != "unfinished" || d.RandomReturn == nil || !strings.Contains(first.String(), "Random play has") {
		t.Errorf("%+v after\n%s", d, &first)
	}
	_, second, err := resume(t.Context(), opts.Dir)
	if err != nil || strings.Count(second, "Random play has") != 1 || diagnose(t, opts.Dir, true).RandomReturn == nil {
		t.Errorf("%v after\n%s", err, second)
	}
	if !bytes.Equal(readFile(t, late.Run, "policy.safetensors"), readFile(t, opts.Dir, "policy.safetensors")) || !reflect.DeepEqual(rows(t, late.Run), rows(t, opts.Dir)) {
		t.Error("the policy or the metrics depend on when random play was measured")
	}
}

func TestRandomPlayIsMeasuredAgainOnAMendedEnv(t *testing.T) {
	reward := 1.0
	result, _ := train(t, scriptedConfig(t, "steps=400 curriculum=false", func(*scripted) (float64, bool, error) { return reward, true, nil }))
	reward = 7
	for _, want := range []struct {
		steps  string
		random float64
	}{{"400", 1}, {"800", 7}} { // The first has nothing left to train.
		_, log, err := resume(t.Context(), result.Run, "steps="+want.steps)
		if d := diagnose(t, result.Run, true); err != nil || d.RandomReturn == nil || *d.RandomReturn != want.random || d.VersusRandom == "better" {
			t.Errorf("at step %s: %+v and %v after\n%s", want.steps, d, err, log)
		}
	}
}

// nagging is a learner that warns in every iteration.
type nagging struct{ algos.Learner }

func (n nagging) Iterate(ctx context.Context) (*algos.Report, error) {
	report, err := n.Learner.Iterate(ctx)
	if err == nil {
		report.Warnings = []string{"something is off"}
	}
	return report, err
}

func TestARunKeepsItsFirstWarningsAndThenLeavesTheFileAlone(t *testing.T) {
	before := slices.Clone(catalog.All)
	t.Cleanup(func() { catalog.All = before })
	must(0, experiment.Register(experiment.Algo[ppo.Config]{
		Name: "nagging", Heads: []agent.Head{agent.Categorical}, Default: ppo.Default,
		Presets: "reference: {steps: 400, n_steps: 8, batch_size: 8, net_arch: [4], eval_episodes: 0, log_every: 8}",
		New: func(env envs.Vector, c ppo.Config, opts algos.Options) (algos.Learner, error) {
			l, err := ppo.New(env, c, opts)
			return nagging{l}, err
		},
	}))(t)
	dir := t.TempDir()
	opts := experiment.Options{Dir: dir, Hook: func(e experiment.Event) error {
		if e.Step == 240 {
			if n := bytes.Count(readFile(t, dir, "health.json"), []byte("something is off")); n != 20 {
				t.Errorf("%d of 30 warnings are kept", n)
			}
			remove(t, dir, "health.json") // A run that read it again would find room for more.
		}
		return nil
	}}
	must(experiment.Train(t.Context(), must(experiment.NewConfig("nagging", "CartPole-v1"))(t), opts))(t)
	if _, err := os.Stat(filepath.Join(dir, "health.json")); err == nil {
		t.Error("later warnings have written the file again")
	}
}

// rig counts what is done to the copies of an env, which it allows only so many of.
type rig struct{ allowed, open, tries, realSteps int }

type rigged struct {
	envs.Env
	rig    *rig
	isReal bool
}

func (e rigged) Step(action []float64) (envs.Step, error) {
	if e.isReal {
		e.rig.realSteps++
	}
	step, err := e.Env.Step(action)
	step.Truncated = true
	return step, err
}

func (e rigged) Close() error { e.rig.open--; return nil }

func (r *rig) train(t *testing.T, changes ...string) (dir, log string) {
	t.Helper()
	envs.Register("Rig-v0", func(args envs.Args) (envs.Env, error) {
		if r.tries++; r.open == r.allowed {
			return nil, errors.New("the device is busy")
		}
		r.open++
		env, err := envs.Make("CartPole-v1", nil)
		return rigged{env, r, args["real"] != nil}, err
	})
	result, log := train(t, tinyConfig(t, "ppo", append(changes, "env=Rig-v0", "envs=1")...))
	return result.Run, log
}

func TestAnEnvForEvaluationGetsNoRandomActions(t *testing.T) {
	for _, early := range []bool{false, true} {
		if early {
			experiment.MeasureRandomEarly(t)
		}
		r := rig{allowed: 3}
		dir, log := r.train(t, "eval_env_args={real: true}")
		d := diagnose(t, dir, false)
		if want := 2 * strings.Count(log, ": evaluation return"); r.realSteps != want || strings.Contains(log, "Random play has") != early || d.RandomReturn == nil {
			t.Errorf("%d steps in place of %d, and %+v after\n%s", r.realSteps, want, d, log)
		}
	}
}

func TestDiagnoseLeavesTheOnlyCopyOfAnEnvClosed(t *testing.T) {
	for change, allowed := range map[string]int{"eval_env=auto": 1, "eval_env=shared": 2, "eval_episodes=0": 2} {
		r := rig{allowed: allowed}
		dir, _ := r.train(t, change)
		tries := r.tries
		if d := diagnose(t, dir, false); r.tries != tries || !mentions(d.Notes, "the env was not checked") {
			t.Errorf("%s: %d more copies, and %+v", change, r.tries-tries, d)
		}
	}
}

func TestACopyForRandomPlayIsTriedOnce(t *testing.T) {
	late, early := rig{allowed: 2}, rig{allowed: 2}
	late.train(t)
	experiment.MeasureRandomEarly(t)
	if dir, _ := early.train(t); early.tries != late.tries+1 || diagnose(t, dir, false).RandomReturn == nil {
		t.Errorf("%d tries beside %d, or diagnose has not measured it", early.tries, late.tries)
	}
}

func TestDiagnoseTellsWhyARunFailed(t *testing.T) {
	config, nth, dir := tinyConfig(t, "dqn"), 20, t.TempDir()
	hook(config, &nth, func() error { return errors.New("the simulator fell over") })
	if _, err := experiment.Train(t.Context(), config, experiment.Options{Dir: dir}); err == nil {
		t.Fatal("the run did not fail")
	}
	if d := diagnose(t, dir, true); d.Status != "failed" || !mentions(d.Problems, "the simulator fell over") || d.Figure != "" {
		t.Errorf("%+v", d)
	}
	_, _, err := resume(t.Context(), dir)
	if d := diagnose(t, dir, true); err != nil || d.Status != "finished" || mentions(d.Problems, "fell over") {
		t.Errorf("%+v after resuming: %v", d, err)
	}
	_, err = experiment.Diagnose(t.Context(), dir, experiment.DiagnoseOptions{Figure: "figure.svg"})
	expectError(t, err, true, "give a .png or a .pdf")
}

func TestDiagnoseOpensTheRunsOfEarlierReleases(t *testing.T) {
	runs := must(filepath.Glob("../internal/compat/testdata/*/runs/*ppo*/metrics.csv"))(t)
	if len(runs) < 2 {
		t.Fatal(runs)
	}
	for _, metrics := range []string{runs[0], runs[len(runs)-1]} {
		figure := filepath.Join(t.TempDir(), "figure.png")
		must(experiment.Diagnose(t.Context(), filepath.Dir(metrics), experiment.DiagnoseOptions{Figure: figure, NoEnv: true}))(t)
		must(os.Stat(figure))(t)
	}
}
