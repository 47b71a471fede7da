package experiment_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
)

func expectSameRun(t *testing.T, got, want string) {
	t.Helper()
	for _, name := range []string{"policy.safetensors", "best.safetensors"} {
		if !bytes.Equal(readFile(t, got, name), readFile(t, want, name)) {
			t.Errorf("%s differs from that of the unbroken run", name)
		}
	}
	if got, want := rows(t, got), rows(t, want); !reflect.DeepEqual(got, want) {
		t.Errorf("the metrics are\n%v\nand not\n%v", got, want)
	}
}

// A copy of the folder, taken during a step, is what a kill would leave.
func TestStoppedRunsEndAsAnUnbrokenOne(t *testing.T) {
	for algo := range tiny {
		t.Run(algo, func(t *testing.T) {
			config, countdown, action := tinyConfig(t, algo), 0, func() error { return nil }
			hook(config, &countdown, func() error { return action() })
			envSteps := 0 // in training and in evaluation, but not in the random play that follows the result
			count := func(experiment.Progress) { envSteps = -countdown }
			unbroken := must(experiment.Train(t.Context(), config, experiment.Options{Dir: t.TempDir(), Progress: count}))(t)

			for _, nth := range []int{3, 215, envSteps / 2, envSteps - 1} {
				interrupted, killed := t.TempDir(), t.TempDir()
				ctx, cancel := context.WithCancel(t.Context())
				countdown, action = nth, func() error {
					cancel()
					return os.CopyFS(killed, os.DirFS(interrupted))
				}
				_, err := experiment.Train(ctx, config, experiment.Options{Dir: interrupted})
				if !errors.Is(err, context.Canceled) {
					t.Fatalf("stopping at step %d gave %v", nth, err)
				}
				for _, dir := range []string{interrupted, killed} {
					result, log, err := resume(t.Context(), dir)
					if err != nil || strings.Contains(log, "fresh episodes") {
						t.Fatal(err, log)
					}
					if *result.EvalReturnMean != *unbroken.EvalReturnMean || *result.TrainReturn != *unbroken.TrainReturn {
						t.Errorf("stopping at step %d changed the result", nth)
					}
					expectSameRun(t, dir, unbroken.Run)
				}
			}
		})
	}
}

func TestExtendingEqualsOneLongRunOnTheShortSchedule(t *testing.T) {
	long, _ := train(t, tinyConfig(t, "sac", "steps=1000", "schedule_steps=600"))
	short, _ := train(t, tinyConfig(t, "sac"))

	again, log, err := resume(t.Context(), short.Run)
	if err != nil || !reflect.DeepEqual(again, short) || !strings.Contains(log, "has finished") {
		t.Errorf("resuming a finished run gave %+v, %v and the log %q", again, err, log)
	}
	_, log, err = resume(t.Context(), short.Run, "steps=1e3")
	if err != nil || !strings.Contains(log, "end at step 600. From there, the learning rate") {
		t.Errorf("extending gave %v and the log %q", err, log)
	}
	expectSameRun(t, short.Run, long.Run)
}

func TestAFailingEnvLeavesARunToResume(t *testing.T) {
	config, countdown, dir := tinyConfig(t, "dqn", "eval_every=0"), 333, t.TempDir()
	hook(config, &countdown, func() error { return errors.New("the motor burnt out") })
	_, err := experiment.Train(t.Context(), config, experiment.Options{Dir: dir})
	expectError(t, err, false, "the motor burnt out\nThe run is saved at step 332")
	must(agent.Load(filepath.Join(dir, "policy.safetensors")))(t)

	result, log, err := resume(t.Context(), dir)
	if err != nil || result.Steps != 600 || !strings.Contains(log, "at step 332 with fresh episodes") {
		t.Errorf("got %+v, %v and the log %q", result, err, log)
	}
}

func TestDivergenceKeepsTheLastGoodCheckpoint(t *testing.T) {
	result, _ := train(t, tinyConfig(t, "sac", "lr_schedule=constant"))
	before := readFile(t, result.Run, "checkpoint.safetensors")
	_, _, err := resume(t.Context(), result.Run, "steps=700", "learning_rate=1e30")
	expectError(t, err, false, "The checkpoint from step 600 stays")
	if !errors.Is(err, algos.ErrNotFinite) || !bytes.Equal(readFile(t, result.Run, "checkpoint.safetensors"), before) {
		t.Errorf("the checkpoint changed, or %v is the wrong error", err)
	}
	if _, _, err := resume(t.Context(), result.Run, "learning_rate=1e-3"); err != nil {
		t.Error(err)
	}
}

func TestResumeRefusesAndLosesNothing(t *testing.T) {
	original, _ := train(t, tinyConfig(t, "dqn"))
	replace := func(old, with string) func([]byte) []byte {
		return func(data []byte) []byte { return bytes.Replace(data, []byte(old), []byte(with), 1) }
	}
	for _, c := range []struct {
		file          string
		damage        func([]byte) []byte
		change, words string
	}{
		{"checkpoint.safetensors", func(b []byte) []byte { return b[:len(b)-1] }, "", "checkpoint.safetensors is truncated"},
		{"checkpoint.safetensors", func(b []byte) []byte { b[len(b)-9]++; return b }, "", "checkpoint.safetensors is damaged"},
		{"checkpoint.safetensors", func(b []byte) []byte { b[bytes.Index(b, []byte(`_version":"`))+11] = '9'; return b }, "", "has format version 9"},
		{"config.yaml", replace("buffer_size: 200", "buffer_size: 20"), "", "buffer_size cannot change"},
		{"config.yaml", replace("CartPole-v1", "Acrobot-v1"), "", "Acrobot-v1 has changed"},
		{"metrics.csv", replace("\n100,", "\n1OO,"), "steps=700", `line 3: step is "1OO"`},
		{"", nil, "net_arch=9", "net_arch cannot change"},
		{"", nil, "env=CartPole-v0", "env cannot change"},
		{"", nil, "steps=300", "has taken 600 steps already"},
	} {
		dir := t.TempDir()
		must(0, os.CopyFS(dir, os.DirFS(original.Run)))(t)
		if c.damage != nil {
			must(0, os.WriteFile(filepath.Join(dir, c.file), c.damage(readFile(t, dir, c.file)), 0o644))(t)
		}
		_, _, err := resume(t.Context(), dir, strings.Fields(c.change)...)
		expectError(t, err, true, c.words)
		for _, entry := range must(os.ReadDir(original.Run))(t) {
			if name := entry.Name(); name != c.file && !bytes.Equal(readFile(t, dir, name), readFile(t, original.Run, name)) {
				t.Errorf("refusing with %q changed %s", c.words, name)
			}
		}
	}
}

func TestALostCheckpointDoesNotCostThePolicy(t *testing.T) {
	result, _ := train(t, tinyConfig(t, "ppo"))
	for _, name := range []string{"checkpoint.safetensors", "result.json"} {
		must(0, os.Remove(filepath.Join(result.Run, name)))(t)
	}
	_, _, err := resume(t.Context(), result.Run)
	expectError(t, err, true, "checkpoint.safetensors is gone")
}

func TestResavedMetricsLoseNoRow(t *testing.T) {
	long, _ := train(t, tinyConfig(t, "sac", "steps=1000", "schedule_steps=600"))
	for _, resave := range []func(string) string{
		strings.TrimSpace,
		func(text string) string { return "\ufeff" + strings.ReplaceAll(text+",,,\n,,\n", "\n", "\r\n") },
		func(text string) string { return text + "65" }, // torn by a kill
	} {
		config, countdown, dir := tinyConfig(t, "sac", "eval_every=200"), 1100, t.TempDir()
		replace := func(change func(string) string) error {
			must(0, os.WriteFile(filepath.Join(dir, "new"), []byte(change(string(readFile(t, dir, "metrics.csv")))), 0o644))(t)
			return os.Rename(filepath.Join(dir, "new"), filepath.Join(dir, "metrics.csv"))
		}
		hook(config, &countdown, func() error { return replace(strings.Clone) }) // as an editor does, in mid-run
		must(experiment.Train(t.Context(), config, experiment.Options{Dir: dir}))(t)
		must(0, replace(resave))(t)
		if _, _, err := resume(t.Context(), dir, "steps=1000"); err != nil || !reflect.DeepEqual(rows(t, dir), rows(t, long.Run)) {
			t.Errorf("got %v and the rows %v", err, rows(t, dir))
		}
	}
}

func TestOnlyOneWriterARun(t *testing.T) {
	config, countdown, dir := tinyConfig(t, "ppo"), 100, t.TempDir()
	hook(config, &countdown, func() error {
		_, _, err := resume(t.Context(), dir)
		expectError(t, err, true, "another process is writing")
		return nil
	})
	must(experiment.Train(t.Context(), config, experiment.Options{Dir: dir}))(t)
	_, err := experiment.Train(t.Context(), config, experiment.Options{Dir: dir})
	expectError(t, err, true, "already holds a run")
}

// These runs are older than the first release, and most lack its newest settings.
// They are never made again. Package internal/compat has the runs of each release.
func TestStoredRunsResume(t *testing.T) {
	stored := must(filepath.Glob("testdata/runs/*/*"))(t)
	if len(stored) < 9 {
		t.Fatalf("found only %v", stored)
	}
	for _, source := range stored {
		dir := t.TempDir()
		must(0, os.CopyFS(dir, os.DirFS(source)))(t)
		if _, _, err := resume(t.Context(), dir); err != nil {
			t.Fatal(err)
		}
		policy := func(dir string) []byte {
			file := must(policyfile.ReadFile(filepath.Join(dir, "policy.safetensors")))(t)
			file.Evaluation = nil // These runs did not record it yet.
			var out bytes.Buffer
			must(0, file.Write(&out))(t)
			return out.Bytes()
		}
		if !bytes.Equal(policy(dir), policy(source)) {
			t.Errorf("%s: the checkpoint does not hold the stored policy", source)
		}
		result, log, err := resume(t.Context(), dir, "steps=400")
		if err != nil || result.Steps < 400 || strings.Contains(log, "fresh episodes") {
			t.Fatalf("%s: %+v, %v, %s", source, result, err, log)
		}
		if old := rows(t, source); !reflect.DeepEqual(rows(t, dir)[:len(old)], old) {
			t.Errorf("%s: the stored metrics changed", source)
		}
	}
}
