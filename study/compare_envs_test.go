package study

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
	"github.com/gymbridge/gymbridge/study/internal/seq"
)

// expectTables holds the current folder to a list of "ENV: GROUP×RUNS…".
func expectTables(t *testing.T, want string, texts ...string) {
	t.Helper()
	got := seq.Map(expect(t, texts...).Envs, func(e *Env) string {
		return e.ID + ": " + strings.Join(seq.Map(e.Groups, func(g *Group) string { return fmt.Sprint(g.Label, "×", len(g.Runs)) }), " ")
	})
	if strings.Join(got, "; ") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOtherArgsMakeAnotherEnv(t *testing.T) {
	t.Chdir(t.TempDir())
	fakeRun{"a", "algo: ppo\nseed: 1\nenv_args: {g: 15, m: 1}", 100, false}.save(t)
	fakeRun{"b", "algo: ppo\nseed: 2\nenv_args: {m: 1, g: 15.0}", 110, false}.save(t)
	save(t, "sb3/monitor.csv", cleanMonitor)
	expectTables(t, "CartPole-v1: ppo×2 sb3×1", "took them to have g=15 m=1 too")

	fakeRun{"c", "algo: trpo\nenv_args: {g: 2, m: 1}", 400, false}.save(t)
	expectTables(t, "CartPole-v1 g=15 m=1: ppo×2; CartPole-v1 g=2 m=1: trpo×1; CartPole-v1: sb3×1")
	must(0, os.RemoveAll("sb3"))
	expectTables(t, "CartPole-v1 g=15: ppo×2; CartPole-v1 g=2: trpo×1")

	long := strings.Repeat("1, ", 500)
	fakeRun{"d", "algo: trpo\nenv_args: {map: [" + long + "2]}", 400, false}.save(t)
	fakeRun{"e", "algo: trpo\nenv_args: {map: [" + long + "3]}", 400, false}.save(t)
	if envs := expect(t).Envs; len(envs) != 4 || envs[2].ID == envs[3].ID || len(envs[3].ID) > 80 {
		t.Errorf("long args give the envs %q", seq.Map(envs, func(e *Env) string { return e.ID }))
	}
}

func TestOneFileAtTwoPathsIsOneEnv(t *testing.T) {
	t.Chdir(t.TempDir())
	run := func(env string, seed int, final float64) {
		fakeRun{fmt.Sprint("runs/", final), fmt.Sprintf("algo: ppo\nseed: %d\nenv: %s", seed, env), final, false}.save(t)
	}
	save(t, "a/maze.py", "class Maze: ...")
	save(t, "b/copy.py", "class Maze: ...")
	run("a/maze.py:Maze", 1, 100)
	run("b/copy.py:Maze", 2, 101)
	run(`C:\moved\maze.py:Maze`, 3, 102)
	expectTables(t, "maze.py:Maze: ppo×3", "the files are the same", "the file is gone")

	run("b/copy.py:Other", 4, 103)
	run("gone/maze.py:Maze", 1, 104)
	expectTables(t, "a/maze.py:Maze: ppo×3; copy.py:Other: ppo×1; gone/maze.py:Maze: ppo×1")

	save(t, "gone/maze.py", "class Maze: size = 9")
	expectTables(t, "a/maze.py:Maze: ppo×2; copy.py:Other: ppo×1; gone/maze.py:Maze: ppo×1; moved/maze.py:Maze: ppo×1")
}

func TestAnOldRunAndItsEqualNewOneAreOneGroup(t *testing.T) {
	t.Chdir(t.TempDir())
	old := filepath.Join(testenv.Root(), "experiment/testdata/runs/v1/ppo/config.yaml")
	fakeRun{"old", string(must(os.ReadFile(old))), 100, false}.save(t)
	config := must(experiment.LoadConfig(old, "seed=1", "threads=1"))
	fakeRun{"new", string(settings.Of(config, config.Learner).YAML()), 110, false}.save(t)
	expectTables(t, "CartPole-v0: ppo×2")

	config = must(experiment.LoadConfig(old, "cnn=small"))
	fakeRun{"other", string(settings.Of(config, config.Learner).YAML()), 90, false}.save(t)
	expectTables(t, "CartPole-v0: ppo cnn=none×2 ppo cnn=small×1")
}

func TestAutoIsAsBeforeWhereThereAreNoImages(t *testing.T) {
	for name, groups := range map[string]int{"ppo": 1, "trpo": 1, "vpg-dict-linear": 1, "ppo-dict-images": 2} {
		t.Chdir(t.TempDir())
		must(0, os.CopyFS("old", os.DirFS(filepath.Join(testenv.Root(), "internal/compat/testdata/v1/runs", name))))
		config := must(experiment.RunConfig("old", "seed=99", "cnn=auto"))
		fields := settings.Of(config, config.Learner)
		if name != "trpo" {
			must(0, fields.Change([]string{"share_features_extractor=auto"}))
		}
		fakeRun{"new", string(fields.YAML()), 110, false}.save(t)
		if envs := expect(t).Envs; len(envs) != 1 || len(envs[0].Groups) != groups {
			t.Errorf("%s and its like with auto give %d envs, and %d groups in the first", name, len(envs), len(envs[0].Groups))
		}
	}
}

func TestAnOldRunOnARAMIdIsOneOnPixels(t *testing.T) {
	t.Chdir(t.TempDir())
	const run = "algo: ppo\nenv: ALE/Pong-ram-v5\n"
	fakeRun{"old", run + "seed: 1", 100, false}.save(t)
	fakeRun{"pixels", run + "seed: 2\nformat_version: 2\nenv_args: {preprocess: true}", 110, false}.save(t)
	fakeRun{"ram", run + "seed: 3\nformat_version: 2", 120, false}.save(t)
	expectTables(t, "ALE/Pong-ram-v5 preprocess=true: ppo×2; ALE/Pong-ram-v5: ppo×1")
}
