package examples_test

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
	"sync"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

const solved = 475 // CartPole-v1's threshold; random actions get about 22

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// programs is a folder of the compiled examples, in which they also run.
type programs string

var (
	folder string
	built  = sync.OnceValues(func() ([]byte, error) {
		return exec.Command("go", "build", "-ldflags=-s -w", "-o", folder, "./...").CombinedOutput()
	})
)

func TestMain(m *testing.M) {
	folder = must(os.MkdirTemp("", "examples"))
	defer os.RemoveAll(folder)
	m.Run()
}

func build(t *testing.T) programs {
	if testing.Short() {
		t.Skip("the examples train for some seconds")
	}
	if out, err := built(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	return programs(folder)
}

func (p programs) command(t *testing.T, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), filepath.Join(string(p), name), args...)
	cmd.Dir, cmd.Stderr = string(p), t.Output()
	return cmd
}

// run returns the words that an example prints.
func (p programs) run(t *testing.T, name string, args ...string) []string {
	out, err := p.command(t, name, args...).Output()
	if err != nil || len(out) == 0 {
		t.Fatalf("%s: %v\n%s", name, err, out)
	}
	return strings.Fields(string(out))
}

// serve starts an example that lasts until the test ends, and returns its URL.
func (p programs) serve(t *testing.T, name string, args ...string) string {
	cmd := p.command(t, name, args...)
	stdout := must(cmd.StdoutPipe())
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	url := regexp.MustCompile(`\w+://\S+`).FindString(line)
	if url == "" {
		t.Fatalf("%s printed %q", name, line)
	}
	return url
}

func (p programs) wantSolves(t *testing.T, file string) {
	policy, env := must(agent.Load(filepath.Join(string(p), file))), must(envs.MakeVector("CartPole-v1", nil, 1))
	if mean := must(experiment.Evaluate(t.Context(), policy, env, experiment.EvalOptions{})).Mean; mean < solved {
		t.Errorf("%s has a return of %v", file, mean)
	}
}

func wantReturn(t *testing.T, words []string, least float64) {
	if got := must(strconv.ParseFloat(words[len(words)-1], 64)); got < least {
		t.Errorf("the return is %v, want at least %v", got, least)
	}
}

func TestExamples(t *testing.T) {
	p := build(t)
	// Reading the sources also makes a change to one miss the test cache.
	readme := string(must(os.ReadFile("README.md")))
	for _, source := range append(must(filepath.Glob("*/*.go")), must(filepath.Glob("python/*.py"))...) {
		must(os.ReadFile(source))
		if filepath.Ext(source) == ".go" {
			source = filepath.Dir(source)
		}
		if !strings.Contains(readme, "("+filepath.ToSlash(source)+")") {
			t.Errorf("README.md does not link to %s", source)
		}
	}

	t.Run("train and service", func(t *testing.T) {
		policy := p.run(t, "train")[0]
		p.wantSolves(t, policy)
		playOverHTTP(t, p.serve(t, "service", "-listen", "127.0.0.1:0", policy))
	})
	t.Run("ownenv", func(t *testing.T) {
		var result experiment.Result
		words := p.run(t, "ownenv", "train", "ppo", "Catch-v0", "--steps", "40k", "--eval-episodes", "100", "--json")
		if err := json.Unmarshal([]byte(strings.Join(words, " ")), &result); err != nil || *result.EvalReturnMean < 0.9 {
			t.Errorf("the result is %s: %v", words, err)
		}
	})
	t.Run("ownenv from Python", func(t *testing.T) {
		cmd := exec.CommandContext(t.Context(), testenv.Python(t), "-c", catchFromPython, p.serve(t, "ownenv", "serve", "Catch-v0", "--listen", "127.0.0.1:0"))
		cmd.Dir, cmd.Stderr = filepath.Join(testenv.Root(), "py"), t.Output()
		out, err := cmd.Output()
		if err != nil {
			t.Fatal(err)
		}
		wantReturn(t, strings.Fields(string(out)), 1)
	})
	t.Run("loop", func(t *testing.T) {
		wantReturn(t, p.run(t, "loop"), solved)
		p.wantSolves(t, "cartpole.safetensors")
	})
	t.Run("network", func(t *testing.T) { wantReturn(t, p.run(t, "network"), solved) })
	t.Run("algorithm", func(t *testing.T) {
		p.run(t, "algorithm", "train", "a2c", "CartPole-v1", "--out", "a2c")
		p.wantSolves(t, "a2c/policy.safetensors")
	})
}

const catchFromPython = `
import sys, gymbridge
with gymbridge.make("Catch-v0", url=sys.argv[1]) as env:
    (ball, _, paddle), _ = env.reset(seed=1)
    done = False
    while not done:
        (ball, _, paddle), reward, done, _, _ = env.step(1 + int(ball > paddle) - int(ball < paddle))
    print(reward)
`

func playOverHTTP(t *testing.T, url string) {
	post := func(values []float64) (status int, body []byte) {
		response := must(http.Post(url, "application/json", bytes.NewReader(must(json.Marshal(map[string]any{"values": values})))))
		defer response.Body.Close()
		return response.StatusCode, must(io.ReadAll(response.Body))
	}
	if status, body := post([]float64{1}); status != http.StatusBadRequest || !bytes.Contains(body, []byte("its space has 4")) {
		t.Errorf("a short observation gets %d %s", status, body)
	}
	env := must(envs.Make("CartPole-v1", nil))
	step := envs.Step{Observation: must(env.Reset())}
	for i := range 200 {
		var answer struct{ Action []float64 }
		if _, body := post(step.Observation.Values); json.Unmarshal(body, &answer) != nil {
			t.Fatalf("the service answers %s", body)
		}
		if step = must(env.Step(answer.Action)); step.Terminated {
			t.Fatalf("the pole fell at step %d", i)
		}
	}
}
