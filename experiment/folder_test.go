package experiment_test

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/experiment"
)

// contents returns every file of a folder.
func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	for _, entry := range must(os.ReadDir(dir))(t) {
		data, _ := os.ReadFile(filepath.Join(dir, entry.Name())) // a link may lead nowhere
		files[entry.Name()] = string(data)
	}
	return files
}

func remove(t *testing.T, dir string, names ...string) {
	t.Helper()
	for _, name := range names {
		must(0, os.RemoveAll(filepath.Join(dir, name)))(t)
	}
}

func TestARunStopsWhenItsFolderIsAnothers(t *testing.T) {
	for _, nth := range []int{3, 215, 599} { // before the first row, in an evaluation, and just before the end
		config, dir := tinyConfig(t, "dqn"), filepath.Join(t.TempDir(), "run")
		var theirs map[string]string
		hook(config, &nth, func() error {
			must(0, os.RemoveAll(dir))(t)
			must(experiment.Train(t.Context(), tinyConfig(t, "ppo"), experiment.Options{Dir: dir}))(t)
			theirs = contents(t, dir)
			return nil
		})
		_, err := experiment.Train(t.Context(), config, experiment.Options{Dir: dir})
		expectError(t, err, false, "is no longer this run's folder")
		if !maps.Equal(contents(t, dir), theirs) {
			t.Error("the first run wrote to the second's folder")
		}
	}
}

// A link that leads nowhere stands in for a lock that cannot be had.
func TestARunThatCannotLockStillHasOneWriter(t *testing.T) {
	config, countdown, dir := tinyConfig(t, "ppo", "eval_every=0"), 400, t.TempDir()
	must(0, os.Symlink(filepath.Join(dir, "no", "such"), filepath.Join(dir, ".lock")))(t)
	hook(config, &countdown, func() error {
		if _, log, err := resume(t.Context(), dir); err != nil || !strings.Contains(log, "is not locked") {
			t.Errorf("taking the run over gave %v and the log %q", err, log)
		}
		return nil
	})
	_, err := experiment.Train(t.Context(), config, experiment.Options{Dir: dir})
	expectError(t, err, false, "another run has taken it over")
	unbroken, _ := train(t, config)
	expectSameRun(t, dir, unbroken.Run)
}

func TestResumeDestroysNoLog(t *testing.T) {
	result, _ := train(t, tinyConfig(t, "ppo"))
	remove(t, result.Run, "metrics.csv")
	before := contents(t, result.Run)
	if again, _, err := resume(t.Context(), result.Run); err != nil || !reflect.DeepEqual(again, result) || !maps.Equal(contents(t, result.Run), before) {
		t.Fatalf("resuming a finished run gave %+v, %v, or changed a file", again, err)
	}

	_, _, err := resume(t.Context(), result.Run, "steps=800")
	after := contents(t, result.Run)
	if err != nil || after["curve-to-step-600.png"] != before["curve.png"] {
		t.Errorf("extending gave %v, or lost the old curve", err)
	}
	for name, data := range before {
		if strings.Contains(name, "tfevents") && after[name] != data {
			t.Errorf("extending changed %s", name)
		}
	}
}

func TestRowsThatCannotBeWrittenAreAddedLater(t *testing.T) {
	config, countdown, dir := tinyConfig(t, "ppo", "eval_every=0"), 200, t.TempDir()
	path := filepath.Join(dir, "metrics.csv")
	hook(config, &countdown, func() error { return errors.Join(os.Rename(path, path+".aside"), os.Mkdir(path, 0o755)) })
	var log bytes.Buffer
	must(experiment.Train(t.Context(), config, experiment.Options{Dir: dir, Log: &log}))(t)
	if strings.Count(log.String(), "the rows are kept") != 1 || !strings.Contains(log.String(), "metrics.csv lacks its last") {
		t.Errorf("the log is %q", &log)
	}
	must(0, errors.Join(os.Remove(path), os.Rename(path+".aside", path)))(t)
	must(experiment.Resume(t.Context(), experiment.Options{Dir: dir}))(t)
	unbroken, _ := train(t, config)
	expectSameRun(t, dir, unbroken.Run)
}

func mlp(activation string) nn.Builder {
	return nn.Architecture{Hidden: []int{8}, Activation: activation, Init: "uniform"}.Build
}

// opaque hides what a network is, as one of a user's own would.
func opaque(build nn.Builder) nn.Builder {
	return func(inputs, outputs int) (nn.Network, error) {
		network, err := build(inputs, outputs)
		return struct{ nn.Network }{network}, err
	}
}

// All these networks have as many parameters as the built-in one, whose activation is tanh.
func TestARunKeepsItsNetwork(t *testing.T) {
	otherCritic := func(inputs, outputs int) (nn.Network, error) {
		if outputs == 1 {
			return mlp("tanh")(inputs, outputs)
		}
		return mlp("relu")(inputs, outputs)
	}
	for name, c := range map[string]struct {
		network nn.Builder
		lost    []string
		others  []nn.Builder
	}{
		"built-in":             {nil, nil, []nn.Builder{mlp("relu"), opaque(mlp("relu"))}},
		"given":                {mlp("relu"), nil, []nn.Builder{mlp("tanh"), otherCritic}},
		"opaque":               {opaque(mlp("relu")), nil, []nn.Builder{nil, opaque(mlp("tanh"))}},
		"with no checkpoint":   {mlp("relu"), []string{"checkpoint.safetensors", "policy.safetensors", "result.json"}, []nn.Builder{mlp("tanh")}},
		"older, given":         {mlp("relu"), []string{"network.json"}, []nn.Builder{nil, mlp("tanh")}},
		"older, opaque":        {opaque(mlp("relu")), []string{"network.json"}, []nn.Builder{nil}},
		"older, and no policy": {opaque(mlp("relu")), []string{"network.json", "policy.safetensors"}, []nn.Builder{nil}},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			must(experiment.Train(t.Context(), tinyConfig(t, "ppo", "steps=80", "net_arch=[64,64]"), experiment.Options{Dir: dir, Network: c.network}))(t)
			remove(t, dir, c.lost...)
			before := contents(t, dir)
			for _, other := range c.others {
				_, err := experiment.Resume(t.Context(), experiment.Options{Dir: dir, Network: other}, "steps=160")
				if expectError(t, err, true, "Options.Network"); !maps.Equal(contents(t, dir), before) {
					t.Fatal("a refusal changed the folder")
				}
			}
			must(experiment.Resume(t.Context(), experiment.Options{Dir: dir, Network: c.network}, "steps=160"))(t)
		})
	}
}

func TestStoppingDoesNotWaitForTheInitialWeights(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	returned, dir := make(chan struct{}), t.TempDir()
	slow := func(inputs, outputs int) (nn.Network, error) {
		cancel()
		<-returned
		return mlp("tanh")(inputs, outputs)
	}
	_, err := experiment.Train(ctx, tinyConfig(t, "ppo"), experiment.Options{Dir: dir, Network: slow})
	if close(returned); !errors.Is(err, context.Canceled) || len(contents(t, dir)) > 0 {
		t.Errorf("got %v, and %d files", err, len(contents(t, dir)))
	}
}

func TestAGoEnvThatThisProgramLacksIsNamed(t *testing.T) {
	result, _ := train(t, tinyConfig(t, "ppo", "steps=40", "python=no-such-python"))
	config := bytes.Replace(readFile(t, result.Run, "config.yaml"), []byte("CartPole-v0"), []byte("Theirs-v0"), 1)
	must(0, os.WriteFile(filepath.Join(result.Run, "config.yaml"), config, 0o644))(t)
	_, _, err := resume(t.Context(), result.Run)
	expectError(t, err, true, "Theirs-v0 is a Go env of the program that trained")
}
