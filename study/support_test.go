package study_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gymbridge/gymbridge/cli"
	"github.com/gymbridge/gymbridge/internal/store"
	"github.com/gymbridge/gymbridge/study"
)

// TestMain makes the test binary the command too, for sweeps and their jobs.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && slices.Contains([]string{"sweep", "tune", "train", "eval", "compare"}, os.Args[1]) {
		os.Exit(cli.Main(os.Args[1:]))
	}
	if len(os.Args) == 2 && os.Args[1] == "worker" {
		ExampleWork()
		return
	}
	os.Exit(m.Run())
}

const tiny = " --set net_arch=8 --set n_steps=32 --envs 2 --eval-episodes 1 "

// oneProcess spares a Python env the processes that would try whether its copies can share one.
const oneProcess = " --workers 1 --set isolate=never "

// call is the command, run in dir. Its arguments are split at spaces.
type call struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr bytes.Buffer
}

func command(t *testing.T, dir, args string) *call {
	t.Helper()
	self, err := os.Executable()
	check(t, err)
	c := &call{Cmd: exec.CommandContext(t.Context(), self, strings.Fields(args)...), t: t}
	c.Dir, c.Stdout, c.Stderr = dir, &c.stdout, &c.stderr
	c.Env = append(c.Environ(), "GORACE=atexit_sleep_ms=0") // or each process would linger for a second
	return c
}

func (c *call) start() *call {
	c.t.Helper()
	check(c.t, c.Start())
	return c
}

// ends waits for an exit status, and for each text on stderr.
func (c *call) ends(status int, texts ...string) *call {
	c.t.Helper()
	if c.Process == nil {
		c.start()
	}
	if _ = c.Wait(); c.ProcessState.ExitCode() != status {
		c.t.Fatalf("%v: %v, want status %d\n%s", c.Args[1:], c.ProcessState, status, &c.stderr)
	}
	for _, text := range texts {
		if !strings.Contains(c.stderr.String(), text) {
			c.t.Errorf("%v: stderr lacks %q:\n%s", c.Args[1:], text, &c.stderr)
		}
	}
	return c
}

// reports checks the status of each run in the JSON output.
func (c *call) reports(want ...study.Status) []*study.Run {
	c.t.Helper()
	var report study.SweepResult
	check(c.t, json.Unmarshal(c.stdout.Bytes(), &report))
	if !slices.EqualFunc(report.Runs, want, func(r *study.Run, s study.Status) bool { return r.Status == s }) {
		c.t.Fatalf("want %v, got %s\n%s", want, &c.stdout, &c.stderr)
	}
	return report.Runs
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	return string(data)
}

// await waits until n files match.
func await(t *testing.T, n int, pattern ...string) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		if found, _ := filepath.Glob(filepath.Join(pattern...)); len(found) >= n {
			return
		}
	}
	t.Fatalf("%d files never matched %v", n, pattern)
}

// samePolicies holds each run below one folder to its namesake below the other.
func samePolicies(t *testing.T, n int, got, want string) {
	t.Helper()
	policies, _ := filepath.Glob(filepath.Join(want, "*", store.PolicyFile))
	if len(policies) != n {
		t.Fatalf("%s has %d policies, want %d", want, len(policies), n)
	}
	for _, path := range policies {
		if name := filepath.Base(filepath.Dir(path)); read(t, got, name, store.PolicyFile) != read(t, path) {
			t.Errorf("the policy of %s differs", name)
		}
	}
}
