package compat_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// storedRun is a copy of a run, in the folder "run" of its shell.
type storedRun struct {
	shell
	record
	source string
	// evalFlags and resumeFlags say where an env's file or a clone's data has moved to.
	evalFlags, resumeFlags string
}

func storedRuns(t *testing.T, release string) []string {
	sources := must(filepath.Glob(filepath.Join(release, "runs", "*")))
	if len(sources) == 0 {
		t.Fatal("found no runs")
	}
	return sources
}

func eachRun(t *testing.T, test func(t *testing.T, r storedRun)) {
	eachRelease(t, func(t *testing.T, release string) {
		for _, source := range storedRuns(t, release) {
			t.Run(filepath.Base(source), func(t *testing.T) {
				t.Parallel()
				r := storedRun{shell: newShell(t), source: source}
				check(os.CopyFS(r.path("run"), os.DirFS(source)))
				check(json.Unmarshal(must(os.ReadFile(r.path("run", "record.json"))), &r.record))
				config := must(experiment.RunConfig(source))
				if config.Algo == "bc" {
					r.resumeFlags = " --set demos=" + demos
					check(os.WriteFile(r.path(demos), must(os.ReadFile(filepath.Join(release, demos))), 0o666))
				}
				env := config.Env
				if strings.Contains(env, ":") {
					testenv.Python(t)
				}
				if strings.Contains(env, ".py:") {
					r.evalFlags, r.resumeFlags = " --env "+filepath.Base(env), " --set env="+filepath.Base(env)
				}
				test(t, r)
			})
		}
	})
}

func (s shell) returns(args string) []float64 {
	s.t.Helper()
	var evaluation struct{ Returns []float64 }
	s.runJSON("eval "+args, &evaluation)
	return evaluation.Returns
}

// expectReturns leaves room for rounding, which differs between kernels and releases.
func (r storedRun) expectReturns(args string, want []float64) {
	r.t.Helper()
	if got := r.returns(args + r.evalFlags); !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) < 1e-3 }) {
		r.t.Errorf("eval %s gives %v, and gave %v", args, got, want)
	}
}

func TestStoredPoliciesActAsTheyDid(t *testing.T) {
	eachRun(t, func(_ *testing.T, r storedRun) {
		r.expectReturns("run", r.Returns)
		if r.BestReturns != nil && !slices.Equal(r.BestReturns, r.Returns) {
			r.expectReturns("run --best", r.BestReturns)
		}
	})
}

func TestStoredPoliciesActAsTheyDidInONNXAndPython(t *testing.T) {
	eachRelease(t, func(t *testing.T, release string) {
		s := newShell(t)
		var folders []string
		for _, source := range storedRuns(t, release) {
			name := filepath.Base(source)
			check(os.CopyFS(s.path(name), os.DirFS(source)))
			s.run(0, "export "+name+" --onnx "+name+"/model.onnx")
			folders = append(folders, s.path(name))
		}
		actions(t, "check", folders)
	})
}

// A run that ends at its checkpoint writes its policy from that, with no training.
func TestStoredCheckpointsHoldTheirPolicies(t *testing.T) {
	eachRun(t, func(_ *testing.T, r storedRun) {
		config := regexp.MustCompile(`(?m)^steps: .*`).ReplaceAll(must(os.ReadFile(r.path("run", "config.yaml"))), fmt.Append(nil, "steps: ", r.Steps))
		check(os.WriteFile(r.path("run", "config.yaml"), config, 0o666))
		check(os.RemoveAll(r.path("run", "result.json")))
		check(os.Remove(r.path("run", "policy.safetensors")))
		r.run(0, "resume run"+r.resumeFlags)
		r.expectReturns("run", r.Returns)
	})
}

func TestStoredRunsGoOn(t *testing.T) {
	eachRun(t, func(t *testing.T, r storedRun) {
		args, total := "resume run"+r.resumeFlags, must(experiment.RunConfig(r.source)).Steps
		if r.Steps == r.Total {
			total = r.Total + moreSteps
			args += fmt.Sprint(" --steps ", total)
		}
		var result experiment.Result
		log := r.runJSON(args, &result)
		if result.Steps < total || !strings.Contains(log, "Resuming at step") || r.Values != nil && strings.Contains(log, "fresh episodes") {
			t.Errorf("it ended at step %d of %d:\n%s", result.Steps, total, log)
		}
		old, now := metrics(r.source), metrics(r.path("run"))
		if len(now) <= len(old) || !slices.EqualFunc(old, now[:len(old)], maps.Equal) {
			t.Errorf("the metrics were\n%v\nand are\n%v", old, now)
		}
		// Further training may round and draw otherwise, but a critic that was lost or misread is far off.
		got := values(r.path("run"))
		for name, want := range r.Values {
			near := math.Abs(got[name]-want) < 0.25*math.Abs(want)
			if strings.HasSuffix(name, "_loss") { // which a few rare samples dominate
				near = got[name] > 0 && got[name] < 10*want
			}
			if !near {
				t.Errorf("%s is %v, and was %v", name, got[name], want)
			}
		}
		if exists(r.path("run", continued)) {
			r.expectSameUpdates()
		}
	})
}

// values returns the critic's metrics in the last row that has any.
func values(run string) map[string]float64 {
	last := map[string]float64{}
	for _, row := range metrics(run) {
		for _, name := range []string{"q_values", "td_loss", "qf1_values", "qf2_values", "qf_loss", "explained_variance"} {
			if value, ok := row["losses/"+name]; ok {
				last["losses/"+name] = value
			}
		}
	}
	return last
}

// A Go program of the second release could leave these settings at their zero values, which its config then held.
func TestAStoredRunWithZeroValuesGoesOn(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	check(os.CopyFS(s.path("run"), os.DirFS("testdata/v2/runs/td3")))
	want, config := settingsOf(s.path("run")), must(os.ReadFile(s.path("run", "config.yaml")))
	for key, zero := range map[string]string{"goal_selection_strategy": `""`, "n_sampled_goal": "0", "her": "auto"} {
		config = regexp.MustCompile(`(?m)^`+key+`: .*`).ReplaceAll(config, []byte(key+": "+zero))
	}
	check(os.WriteFile(s.path("run", "config.yaml"), config, 0o666))
	want["her"] = "false"
	if got := settingsOf(s.path("run")); !maps.Equal(got, want) {
		t.Errorf("the settings are\n%v\nand should be\n%v", got, want)
	}
	s.run(0, fmt.Sprint("resume run --steps ", must(experiment.RunConfig(s.path("run"))).Steps+moreSteps))
}

func TestCommandsThatReadAStoredRunLeaveItAsItIs(t *testing.T) {
	eachRelease(t, func(t *testing.T, release string) {
		s, source := newShell(t), filepath.Join(release, "runs", "c51")
		check(os.CopyFS(s.path("run"), os.DirFS(source)))
		for _, args := range []string{
			"eval run", "export run --onnx model.onnx", "compare run", "card run --out card --episodes 1 --video none", "eval card",
			"train --config run/config.yaml --steps 200 --out again", "train c51 CartPole-v1 --init-from run --steps 200 --eval-episodes 0 --out warm",
		} {
			s.run(0, args)
		}
		if !exists(s.path("card", "curve.png")) {
			t.Error("the card has no curve")
		}
		if !maps.Equal(files(s.path("run")), files(source)) {
			t.Error("a file of the run has changed")
		}
	})
}

func files(dir string) map[string]string {
	contents := map[string]string{}
	for _, entry := range must(os.ReadDir(dir)) {
		contents[entry.Name()] = string(must(os.ReadFile(filepath.Join(dir, entry.Name()))))
	}
	return contents
}

func TestAStoredSweepFinishesAndGrows(t *testing.T) {
	eachRelease(t, func(t *testing.T, release string) {
		s, source := newShell(t), filepath.Join(release, "sweep")
		check(os.CopyFS(s.path("sweep"), os.DirFS(source)))
		var report struct {
			Runs []struct{ Run, Algo, Status string }
		}
		s.runJSON(string(must(os.ReadFile(source+".txt")))+" --seeds 3", &report)

		var statuses []string
		first := map[string]map[string]string{}
		for _, run := range report.Runs {
			statuses = append(statuses, run.Status)
			if first[run.Algo] == nil {
				first[run.Algo] = settingsOf(filepath.Join(release, run.Run))
			}
			if got := settingsOf(s.path(run.Run)); !maps.Equal(got, first[run.Algo]) {
				t.Errorf("%s has\n%v\nand the stored run\n%v", run.Run, got, first[run.Algo])
			}
		}
		if got := strings.Join(statuses, " "); got != "skipped skipped finished finished finished finished" {
			t.Fatalf("the runs are %s", got)
		}
		if log := must(os.ReadFile(s.path(report.Runs[2].Run, "train.log"))); !strings.Contains(string(log), "Resuming at step") {
			t.Errorf("the stopped run began again:\n%s", log)
		}

		var comparison struct {
			Envs []struct{ Groups []struct{ N int } }
		}
		s.runJSON("compare sweep", &comparison)
		if got := fmt.Sprint(comparison.Envs); got != "[{[{3} {3}]}]" {
			t.Errorf("the old and new runs fall into the groups %s", got)
		}
	})
}

func TestAStoredStudyFinishes(t *testing.T) {
	eachRelease(t, func(t *testing.T, release string) {
		s, source := newShell(t), filepath.Join(release, "study")
		if !exists(source) {
			t.Skip("this release had no tune command")
		}
		check(os.CopyFS(s.path("study"), os.DirFS(source)))
		var report struct {
			Trials []struct{ Status string }
			Final  []struct{ Label string }
		}
		s.runJSON(string(must(os.ReadFile(source+".txt"))), &report)
		if got := fmt.Sprint(report.Trials); got != "[{finished} {finished} {finished} {finished}]" || len(report.Final) < 2 {
			t.Fatalf("the trials are %s, and the finalists %v", got, report.Final)
		}
		const first = "trials/trial-1-seed1"
		if !slices.EqualFunc(metrics(s.path("study", first)), metrics(filepath.Join(source, first)), maps.Equal) {
			t.Error("a finished trial was trained again")
		}
		if log := must(os.ReadFile(s.path("study/trials/trial-3-seed1/train.log"))); !strings.Contains(string(log), "Resuming at step") {
			t.Errorf("the stopped trial began again:\n%s", log)
		}
		old, added := settingsOf(filepath.Join(source, first)), settingsOf(s.path("study/trials/trial-4-seed1"))
		if added["learning_rate"] = old["learning_rate"]; !maps.Equal(added, old) {
			t.Errorf("the new trial has\n%v\nand a stored one\n%v", added, old)
		}
	})
}

// settingsOf returns those that a sweep's runs of one learner share.
func settingsOf(run string) map[string]string {
	config := must(experiment.RunConfig(run, "seed=0", "threads=0", "workers=0"))
	return settings.Of(config, config.Learner).Texts()
}
