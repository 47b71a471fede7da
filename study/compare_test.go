package study

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/study/internal/logs"
	"github.com/gymbridge/gymbridge/study/internal/seq"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func save(t *testing.T, path, text string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
		t.Fatal(err)
	}
}

// fakeRun is a run folder whose training return climbs from 20 to final in
// half of its 4,000 steps. It evaluates to final + 1.
type fakeRun struct {
	dir, config string
	final       float64
	unfinished  bool
}

func (r fakeRun) save(t *testing.T) {
	t.Helper()
	metrics := "step,time/train_seconds,losses/x,charts/episodes,eval/episodic_return,charts/episodic_return\n"
	for i := range 40 {
		metrics += fmt.Sprintf("%d,%d,0.5,10,,%v\n", 100*(i+1), i+1, 20+(r.final-20)*min(1, float64(i)/20))
	}
	if !strings.Contains(r.config, "env: ") {
		r.config = "env: CartPole-v1\n" + r.config
	}
	save(t, r.dir+"/config.yaml", r.config)
	if r.unfinished {
		save(t, r.dir+"/metrics.csv", metrics+"4100,41,0.5,10,,-9")
		return
	}
	save(t, r.dir+"/metrics.csv", metrics+fmt.Sprintf("4000,40,,,%v,\n", r.final+1))
	save(t, r.dir+"/result.json", fmt.Sprintf(`{"steps": 4000, "train_return": %v, "eval_return_mean": %v}`, r.final, r.final+1))
}

func saveSeeds(t *testing.T, algo string, finals ...float64) {
	t.Helper()
	for seed, final := range finals {
		fakeRun{fmt.Sprintf("%s/%d", algo, seed), fmt.Sprintf("algo: %s\nseed: %d\nthreads: %d\n", algo, seed, seed), final, false}.save(t)
	}
}

// expect compares the current folder, and looks for texts in what that prints.
func expect(t *testing.T, texts ...string) *CompareResult {
	t.Helper()
	report := must(Compare(t.Context(), CompareConfig{Dirs: []string{"."}}))
	out := report.String()
	must(json.Marshal(report))
	for _, text := range texts {
		if !strings.Contains(strings.Join(strings.Fields(filepath.ToSlash(out)), " "), text) {
			t.Errorf("no %q in\n%s", text, out)
		}
	}
	return report
}

func TestFiguresAndVerdicts(t *testing.T) {
	t.Chdir(t.TempDir())
	saveSeeds(t, "ppo", 499, 479, 489, 469, 459)
	saveSeeds(t, "dqn", 494, 19, 484, 399, 449)
	saveSeeds(t, "vpg", 199, 209, 219, 229)
	saveSeeds(t, "c51", 99, 109)
	e := expect(t, "CartPole-v1: final evaluation return", "ppo 5 4000 480.0 ± 15.8 480.0 (",
		"ppo dqn 0.72 (", ") within the noise", "ppo vpg 1.00 (1.00 to 1.00) better",
		"ppo c51 1.00 too few seeds", "Run dqn/1 never learned").Envs[0]
	if len(e.Notes) != 1 || len(e.Comparisons) != 6 || e.Groups[1].IQM.Value != 445 {
		t.Errorf("got %+v", e)
	}
}

func TestThreeSeedsASideAreTooFew(t *testing.T) {
	t.Chdir(t.TempDir())
	saveSeeds(t, "ppo", 500, 490, 480)
	saveSeeds(t, "vpg", 20, 20, 20)
	expect(t, "too few seeds to say", "vpg/0 never learned", "vpg/2 never learned")
}

func TestLabelsNameWhatDiffers(t *testing.T) {
	t.Chdir(t.TempDir())
	for i, config := range []string{
		"algo: ppo\npreset: tuned\nsteps: 1e6\nschedule_steps: 1000000\nnet_arch: [64, 64]\ngamma: 0.9\nlog_every: 1",
		"algo: PPO\npreset: tuned\nsteps: 1_000_000\nnet_arch: [64, 64]\ngamma: 0.90\nlog_every: 2\nenv_args: {}",
		"algo: ppo\npreset: tuned\nsteps: 1000000\nnet_arch: [32]\ngamma: 0.9",
		"algo: ppo\npreset: reference\nsteps: 5\ngamma: 0.5",
		"algo: dqn",
	} {
		fakeRun{fmt.Sprint(i), config, 500 - 50*float64(i), false}.save(t)
	}
	expect(t, "ppo net_arch=[64,64] preset=tuned 2 ", "ppo net_arch=[32] preset=tuned 1 ", "ppo preset=reference 1 ", "dqn 1 ")
}

func TestSettingsThatCanChangeAResultPartGroups(t *testing.T) {
	for configs, want := range map[[2]string]string{
		{"curriculum: true\nseed: 1", "curriculum: false\nseed: 2"}: "ppo curriculum=false 1 ",
		{"backend: native\nseed: 1", "backend: python\nseed: 1"}:    "ppo backend=python 1 ",
		{"backend: native\nseed: 1", "backend: python\nseed: 2"}:    "ppo 2 ",
		{"seed: 1", "seed: 2\ncurriculum: true\nisolate: auto"}:     "ppo 2 ",
	} {
		t.Chdir(t.TempDir())
		for i, config := range configs {
			fakeRun{fmt.Sprint(i), "algo: ppo\n" + config, 500 - 50*float64(i), false}.save(t)
		}
		expect(t, want)
	}
}

func TestAReportShowsNoPrivateValueOrFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	const config = "algo: ppo\nenv: /home/alice/env_0123456789ab.py:Maze\nenv_args: {api_key: hunter%d}\ninit_from: /home/alice/base%d\n" +
		"wrappers: [{/home/alice/w.py:W: {token: hunter9}}]\nseed: %[2]d"
	for i, key := range []int{1, 1, 2} {
		fakeRun{fmt.Sprint(i), fmt.Sprintf(config, key, i), 100, false}.save(t)
	}
	report := must(Compare(t.Context(), CompareConfig{Dirs: []string{"."}, Out: "out"}))
	text := string(must(json.Marshal(report))) + report.page(true)
	if strings.Contains(text, "hunter") || strings.Contains(text, "alice") || len(report.Envs) != 2 || report.Envs[0].ID != "Maze api_key=REDACTED-1" {
		t.Error(text)
	}
}

func TestAReportShowsEachArgumentOfANetworkUnlessItIsPrivate(t *testing.T) {
	t.Chdir(t.TempDir())
	for i := range 2 {
		config := "algo: ppo\nnetwork: /home/alice/nets.py:f\nnetwork_args: {width: %d, weights: /home/alice/%[1]d.pt}"
		fakeRun{fmt.Sprint(i), fmt.Sprintf(config, 32+i), 100, false}.save(t)
	}
	report := must(Compare(t.Context(), CompareConfig{Dirs: []string{"."}}))
	text := string(must(json.Marshal(report))) + report.page(true)
	if strings.Contains(text, "alice") || !strings.Contains(text, "network_args.weights=REDACTED-2 network_args.width=33") {
		t.Error(text)
	}
}

func TestAReportSaysWhereEachWithheldValueIs(t *testing.T) {
	t.Chdir(t.TempDir())
	for dir, data := range map[string]string{"a": "prices_2020.csv", "b": "/data/b.csv", "data=marmot99": "marmot99"} {
		fakeRun{dir, "algo: ppo\nenv_args: {api_key: same, data: " + data + "}", 100, false}.save(t)
	}
	report := must(Compare(t.Context(), CompareConfig{Dirs: []string{"."}}))
	for _, want := range []string{
		"data=prices_2020.csv:", "REDACTED-2 is the value of data in " + filepath.Join("b", "config.yaml"),
		"REDACTED-3 is the value of data in " + filepath.Join("data=marmot99", "config.yaml"),
	} {
		if text := report.String(); !strings.Contains(text, want) || strings.Contains(text, "REDACTED-1") {
			t.Errorf("want %q, and nothing on the key that all runs share, in\n%s", want, text)
		}
	}
	if text := report.page(true); strings.Count(text, "is the value of data in") != 2 || strings.Contains(text, "marmot") {
		t.Error(text)
	}
}

func TestAFailedEvaluationNeverOutranksAWholeOne(t *testing.T) {
	t.Chdir(t.TempDir())
	saveSeeds(t, "ppo", 499, 499, 499, 499)
	saveSeeds(t, "dqn", 99, 199)
	save(t, "ppo/0/result.json", `{"steps": 4000, "train_return": 499, "eval_return_mean": null, "eval_failed_episodes": 3}`)
	e := expect(t, "final evaluation return", "ppo 4 4000 400.0", "failed in 3 evaluation episodes of ppo/0").Envs[0]
	if e.Groups[0].Label != "dqn" {
		t.Errorf("%s ranks first", e.Groups[0].Label)
	}
	save(t, "paused/metrics.csv", "step,time/train_seconds,eval/episodic_return,eval/failed_episodes\n1,1,500,\n2,2,,4\n3,3,,\n")
	if got := (Measure{By: byReturn}).stage([]*logs.Run{must(logs.Read("paused"))}, true, 3); got.Score != nil || got.FailedEpisodes != 4 {
		t.Errorf("a paused run reads as %+v", got)
	}
}

func TestUnfinishedAndRepeatedRuns(t *testing.T) {
	t.Chdir(t.TempDir())
	saveSeeds(t, "ppo", 400, 500)
	fakeRun{"ppo/live", "algo: ppo\nseed: 7", 100, true}.save(t)
	fakeRun{"ppo/twice", "algo: ppo\nseed: 1", 500, false}.save(t)
	save(t, "new/config.yaml", "algo: c51\nenv: CartPole-v1")
	save(t, "new/metrics.csv", "step,time/tr")
	expect(t, "final evaluation return", "ppo 2 of 4 4000 451.0", "ppo/live is unfinished, at step 4000, and is left out",
		"ppo/twice repeats ppo/1", "c51 0 of 1 0 - -")

	fakeRun{"dqn", "algo: dqn", 300, true}.save(t)
	expect(t, "CartPole-v1: training return", "1 of the 3 runs lack a final evaluation", "ppo 2 of 4 4000 450.0", "dqn 1 unfinished 4000 300.0")
}

func TestNullEvaluationTurnsAllScoresToTraining(t *testing.T) {
	t.Chdir(t.TempDir())
	saveSeeds(t, "ppo", 400, 500)
	save(t, "ppo/1/result.json", `{"steps": 4000, "train_return": 480, "eval_return_mean": null}`)
	expect(t, "All scores are training returns", "ppo 2 4000 440.0")
}

func TestBandInterpolatesAndEndsWithTheShortestRun(t *testing.T) {
	line := iqmLine([]logs.Series{{{}, {Step: 10, Value: 10}}, {{Value: 10}, {Step: 40, Value: 50}}}, logs.Steps, 1, false, true)
	for i, x := range line.X {
		if math.Abs(line.Y[i]-x-5)+math.Abs(line.Low[i]-x)+math.Abs(line.High[i]-x-10) > 1e-9 {
			t.Fatalf("at %v: %v, from %v to %v", x, line.Y[i], line.Low[i], line.High[i])
		}
	}
	if end := line.X[len(line.X)-1]; math.Abs(end-10) > 1e-9 {
		t.Errorf("the curve ends at %v", end)
	}
}

func TestFilesKeepNamesAsText(t *testing.T) {
	t.Chdir(t.TempDir())
	fakeRun{"=1+1", `algo: "@x|<b>*y*\n# z"`, -300, false}.save(t)
	save(t, "sb3/monitor.csv", strings.Replace(cleanMonitor, "CartPole-v1", "../up", 1))
	report := must(Compare(t.Context(), CompareConfig{Dirs: []string{"=1+1", "sb3", "./=1+1/"}, Out: "out/new"}))

	names := seq.Map(must(os.ReadDir("out/new")), fs.DirEntry.Name)
	want := "CartPole-v1-steps.pdf CartPole-v1-steps.png CartPole-v1-time.pdf CartPole-v1-time.png " +
		"_up-steps.pdf _up-steps.png _up-time.pdf _up-time.png groups.csv pairs.csv report.md runs.csv"
	if strings.Join(names, " ") != want || len(report.Files) != len(names) {
		t.Errorf("wrote %v, and reported %v", names, report.Files)
	}
	read := func(name string) string { return string(must(os.ReadFile("out/new/" + name))) }
	rows := must(csv.NewReader(strings.NewReader(read("runs.csv"))).ReadAll())
	if want := []string{"CartPole-v1", "'@x|<b>*y* # z", "'=1+1", "", "4000", "40", "evaluation", "-299", "false", "true"}; len(rows) != 3 || !slices.Equal(rows[2], want) {
		t.Errorf("runs.csv is %q", rows)
	}
	for name, want := range map[string]string{
		"report.md": `| \@x\|\<b\>\*y\* \# z | 1 | 4000 | -299.0 |`, "CartPole-v1-time.pdf": "%PDF", "CartPole-v1-steps.png": "\x89PNG",
	} {
		if !strings.Contains(read(name), want) {
			t.Errorf("no %q in %s", want, name)
		}
	}
}

func TestWrongCallsAreToldFromBadFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	saveSeeds(t, "ppo", 500)
	save(t, "other/metrics.csv", "epoch,loss\n")
	for _, c := range []struct {
		dir, out, text string
		kind           error
	}{
		{"absent", "", "absent", fs.ErrNotExist},
		{"other", "", "no config.yaml beside it", experiment.ErrSetup},
		{"ppo", "other/metrics.csv", "is a file", experiment.ErrSetup},
	} {
		if _, err := Compare(t.Context(), CompareConfig{Dirs: []string{c.dir}, Out: c.out}); !errors.Is(err, c.kind) || !strings.Contains(err.Error(), c.text) {
			t.Errorf("%+v: %v", c, err)
		}
	}
	for _, name := range []string{"metrics.csv", "result.json", "config.yaml"} { // each is read before the last
		save(t, "ppo/0/"+name, "{\n")
		if _, err := Compare(t.Context(), CompareConfig{Dirs: []string{"ppo"}}); err == nil || errors.Is(err, experiment.ErrSetup) || !strings.Contains(err.Error(), name) {
			t.Errorf("damaged %s: %v", name, err)
		}
	}
}

func TestABadRunIsLeftOutWithANote(t *testing.T) {
	t.Chdir(t.TempDir())
	saveSeeds(t, "ppo", 400, 500, 1, 2, 3)
	save(t, "ppo/2/metrics.csv", "step,time/train_seconds\n1,soon\n")
	save(t, "ppo/3/result.json", "{")
	save(t, "ppo/4/config.yaml", "{")
	save(t, "sb3/0.monitor.csv", cleanMonitor)
	save(t, "sb3/1.monitor.csv", cleanMonitor+"nan,5,4\n")
	report := expect(t, "ppo 2 4000 451.0", `Left out ppo/2: ppo/2/metrics.csv, line 2: time/train_seconds is "soon"`,
		"Left out ppo/3: reading ppo/3/result.json", "Left out ppo/4: ppo/4/config.yaml", "Left out sb3: sb3/1.monitor.csv, line 5")
	if groups := report.Envs[0].Groups; len(groups) != 1 {
		t.Errorf("got %d groups", len(groups))
	}
}

func TestAColumnNameMaySpanLines(t *testing.T) {
	t.Chdir(t.TempDir())
	const metrics = "step,time/train_seconds,\"info/a\nb\r\"\",\",charts/episodic_return\n100,1,7,0.96\n"
	save(t, "run/config.yaml", "algo: ppo\nenv: Maze-v0")
	save(t, "run/metrics.csv", metrics)
	expect(t, "ppo 1 unfinished 100 0.96")
	save(t, "run/metrics.csv", metrics+"200,2,7,x\n")
	if _, err := Compare(t.Context(), CompareConfig{Dirs: []string{"run"}}); err == nil || !strings.Contains(err.Error(), "line 5") {
		t.Errorf("got %v", err)
	}
}

func TestSmallReturnsKeepTheirDigitsBesideLargeOnes(t *testing.T) {
	t.Chdir(t.TempDir())
	saveSeeds(t, "ppo", -0.98, -0.96) // each evaluates to 1 more
	saveSeeds(t, "dqn", -2001)
	expect(t, "ppo 2 4000 0.0300 ± 0.0141 0.03 (0.02 to 0.04)", "dqn 1 4000 -2000.0")
}
