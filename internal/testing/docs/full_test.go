//go:build full

package docs

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

// python returns a command for the interpreter that has the packages which the source imports.
// The command runs in a new folder, with this checkout's Python package and binary.
func python(t *testing.T, binary, source string, args ...string) *exec.Cmd {
	interpreter := testenv.Python(t)
	if regexp.MustCompile(`(import|from) (torch|stable_baselines3|sb3_contrib)`).MatchString(source) {
		interpreter = testenv.FullPython(t)
	}
	cmd := exec.CommandContext(t.Context(), interpreter, append([]string{"-B"}, args...)...)
	cmd.Dir = t.TempDir()
	cmd.Env = append(os.Environ(), "PYTHONPATH="+filepath.Join(testenv.Root(), "py"), "GYMBRIDGE_BIN="+binary, "GYMBRIDGE_PYTHON="+interpreter)
	return cmd
}

func TestFullPythonSnippetsRun(t *testing.T) {
	binary, runner := testenv.Binary(t), filepath.Join(testenv.Root(), "internal/testing/docs/testdata/run_page.py")
	run := func(t *testing.T, p page) ([]byte, error) {
		source, err := json.Marshal(p)
		if err != nil {
			t.Fatal(err)
		}
		cmd := python(t, binary, string(source), runner)
		cmd.Stdin = bytes.NewReader(source)
		return cmd.CombinedOutput()
	}
	for _, p := range append(pages(t, ".", "python"), pages(t, release, "python")...) {
		t.Run(p.name(), func(t *testing.T) {
			t.Parallel()
			if out, err := run(t, p); err != nil {
				t.Errorf("%v\n%s", err, out[max(len(out)-3000, 0):])
			}
		})
	}
	t.Run("mistakes are found", func(t *testing.T) {
		out, err := run(t, page{"x.md", []snippet{{Line: 7, Code: "a = 1\ngymbridge.trian(a)\n"}}})
		if err == nil || !strings.Contains(string(out), `"x.md", line 8`) {
			t.Errorf("%v\n%s", err, out)
		}
	})
}

func TestFullPythonTutorial(t *testing.T) {
	interpreter, binary := testenv.Python(t), testenv.Binary(t)
	path := strings.Join([]string{filepath.Dir(binary), filepath.Dir(interpreter), os.Getenv("PATH")}, string(os.PathListSeparator))
	followTutorial(t, "python", "PATH="+path, "PYTHONPATH="+filepath.Join(testenv.Root(), "py"), "GYMBRIDGE_PYTHON="+interpreter)
}

func TestFullReleaseExamplesRun(t *testing.T) {
	examples, programs, binary := filepath.Join(testenv.Root(), release, "examples"), t.TempDir(), testenv.Binary(t)
	output := func(t *testing.T, cmd *exec.Cmd) string {
		t.Helper()
		var stderr bytes.Buffer
		cmd.Stderr = &stderr
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("%v: %v\n%s%s", cmd.Args, err, out, &stderr)
		}
		return string(out)
	}
	output(t, exec.CommandContext(t.Context(), "go", "build", "-o", programs, "./testdata/v2/examples/..."))
	output(t, exec.CommandContext(t.Context(), "go", "test", "./testdata/v2/examples/ownenv"))
	example := func(t *testing.T, line string) *exec.Cmd {
		words := strings.Fields(line)
		cmd := exec.CommandContext(t.Context(), filepath.Join(programs, words[0]), words[1:]...)
		cmd.Dir = programs
		return cmd
	}
	script := func(t *testing.T, name string) *exec.Cmd {
		path := filepath.Join(examples, "python", name)
		source, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return python(t, binary, string(source), path)
	}
	ownPythonEnv := func(t *testing.T, name string) *exec.Cmd {
		env := filepath.Join(examples, "python", name) + ":GridWorld"
		return exec.CommandContext(t.Context(), binary, "train", "ppo", env, "--steps", "30_000", "--env-arg", "size=5",
			"--json", "--python", testenv.Python(t), "--out", t.TempDir())
	}

	const printed, inJSON = `a return of (\S+)`, `"eval_return_mean": *([^,}\s]+)`
	for _, c := range []struct {
		command func(*testing.T, string) *exec.Cmd
		line    string
		score   string // the last match of this pattern must reach least
		least   float64
	}{
		{example, "train", printed, 475},
		{example, "loop", printed, 475},
		{example, "network", printed, 475},
		{example, "algorithm train a2c CartPole-v1 --json", inJSON, 475},
		{example, "ownenv train ppo Catch-v0 --steps 40k --eval-episodes 100 --json", inJSON, 0.9},
		{ownPythonEnv, "own_env.py", inJSON, 0.85},
		{script, "notebook.py", `inside (\S+)`, 20},
		{script, "optuna_study.py", `best return (\S+)`, 100},
		{script, "sb3_on_go_env.py", `mean return (\S+)`, 150},
	} {
		t.Run(strings.Fields(c.line)[0], func(t *testing.T) {
			out := output(t, c.command(t, c.line))
			matches := regexp.MustCompile(c.score).FindAllStringSubmatch(out, -1)
			if len(matches) == 0 {
				t.Fatalf("the example printed no score:\n%s", out)
			}
			if score, _ := strconv.ParseFloat(matches[len(matches)-1][1], 64); score < c.least {
				t.Errorf("the score is %v, want at least %v", score, c.least)
			}
		})
	}

	t.Run("service", func(t *testing.T) {
		policy := strings.Fields(output(t, example(t, "train")))[0]
		service := example(t, "service -listen 127.0.0.1:0 "+policy)
		stdout, _ := service.StdoutPipe()
		if err := service.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = service.Wait() })
		line, _ := bufio.NewReader(stdout).ReadString('\n')
		response, err := http.Post(regexp.MustCompile(`http://\S+`).FindString(line), "application/json", strings.NewReader(`{"values": [0, 0, 0.1, 1]}`))
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		// The pole is falling to the right, so the cart must follow it.
		if body, _ := io.ReadAll(response.Body); strings.TrimSpace(string(body)) != `{"action":[1]}` {
			t.Errorf("the service answers %s", body)
		}
	})
}
