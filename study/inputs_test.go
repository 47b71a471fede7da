package study_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

// Logged-v0 ignores its arguments, but adds a line to the file that "log" names.
func init() {
	envs.Register("Logged-v0", func(args envs.Args) (envs.Env, error) {
		if path, ok := args["log"].(string); ok {
			text, _ := os.ReadFile(path)
			_ = os.WriteFile(path, fmt.Appendln(text, os.Getpid()), 0o666)
		}
		return envs.Make("CartPole-v1", nil)
	})
}

func TestAFolderRefusesInputsThatHaveChanged(t *testing.T) {
	dir := t.TempDir()
	write := func(name, text string) { check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666)) }
	makeInputs := func(seed string) {
		check(t, os.RemoveAll(filepath.Join(dir, "base")))
		check(t, os.RemoveAll(filepath.Join(dir, "demos.npz")))
		command(t, dir, "train ppo CartPole-v1 --steps 64 --out base --seed "+seed+tiny).ends(0)
		command(t, dir, "eval base --episodes 1 --record demos.npz").ends(0)
		write("prices.csv", seed)
	}
	calls := map[string]string{
		"policy.safetensors": "tune ppo CartPole-v1 --init-from base --steps 64 --finalists 0 --out study" + tiny + "--trials ",
		"demos.npz":          "sweep --algos dqn --env-ids CartPole-v1 --demos demos.npz --steps 64 --out filled" + tiny + "--seeds ",
		"prices.csv":         "sweep --algos ppo --env-ids Logged-v0 --env-arg data=prices.csv --env-arg log=log.txt --steps 64 --out named" + tiny + "--seeds ",
	}
	makeInputs("1")
	for _, args := range calls {
		command(t, dir, args+"1").ends(0)
	}
	makeInputs("2")
	for file, args := range calls {
		command(t, dir, args+"2").ends(2, file, "has changed since")
	}
	write("prices.csv", "1")
	command(t, dir, calls["prices.csv"]+"2").ends(0)

	// A folder from before the record goes on.
	check(t, os.Remove(filepath.Join(dir, "filled", ".inputs.json")))
	command(t, dir, calls["demos.npz"]+"2").ends(0)
}

func TestNamesAndReportsWithholdPrivateValues(t *testing.T) {
	dir := t.TempDir()
	const args = " --steps 64 --json" + tiny
	sweep := command(t, dir, "sweep --algos ppo --env-ids Logged-v0 --seeds 1 --grid env_args.api_key=hunter1,hunter2 --out s"+args).ends(0)
	sweep.reports(finished, finished)
	const tune = "tune ppo Logged-v0 --search-only --search gamma=0.5,0.9 --trials 3 --finalists 0 --out t" + args + "--search env_args.api_key="
	tuned, refused := command(t, dir, tune+"hunter1,hunter2").ends(0), command(t, dir, tune+"hunter3").ends(2, "holds a study with")
	texts := []string{read(t, dir, "t", "report.md"), read(t, dir, "t", "trials.csv")}
	for _, c := range []*call{sweep, tuned, refused} {
		texts = append(texts, c.stdout.String(), c.stderr.String())
	}
	for _, text := range texts {
		if strings.Contains(text, "hunter") {
			t.Errorf("the key is in\n%s", text)
		}
	}
	if log := sweep.stderr.String(); !strings.Contains(log, "each run's config.yaml has its value") {
		t.Errorf("the sweep does not say where the key is:\n%s", log)
	}
	places := regexp.MustCompile(`REDACTED-(\d) is the value of env_args.api_key in \S*(trial-\d-seed\d)`).FindAllStringSubmatch(tuned.stdout.String(), -1)
	if len(places) == 0 {
		t.Errorf("the study does not say where the key is:\n%s", tuned.stdout.String())
	}
	for _, place := range places {
		if !strings.Contains(read(t, dir, "t", "trials", place[2], "config.yaml"), "hunter"+place[1]) {
			t.Errorf("it is not true that %s", place[0])
		}
	}
}

func TestAnEnvFileMayChangeOnlyUntilARunHasTrained(t *testing.T) {
	dir := t.TempDir()
	args := "sweep --algos ppo --env-ids own.py:Env --steps 64 --out s --python " + testenv.Python(t) + tiny + oneProcess + "--seeds "
	const source = "from gymnasium.envs.classic_control import CartPoleEnv\nclass Env(CartPoleEnv):\n    "
	write := func(body string) { check(t, os.WriteFile(filepath.Join(dir, "own.py"), []byte(source+body), 0o666)) }
	write("def step(self, action): raise KeyError")
	if out := command(t, dir, args+"1").ends(1, "KeyError").stderr.String(); strings.Contains(out, " resume ") {
		t.Errorf("a sweep advises resuming one run:\n%s", out)
	}
	write("pass")
	command(t, dir, args+"1").ends(0)
	write("gravity = 1")
	command(t, dir, args+"2").ends(2, "own.py (the env's code) has changed")
}
