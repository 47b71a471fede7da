package bridge_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gymbridge/gymbridge/bridge"
	"github.com/gymbridge/gymbridge/envs"
	_ "github.com/gymbridge/gymbridge/envs/classic"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
	"go.uber.org/goleak"
)

// TestMain also lets the test binary play a user's program.
func TestMain(m *testing.M) {
	var err error
	switch os.Args[len(os.Args)-1] {
	case "play-stdio":
		fmt.Print("printed before serving")
		err = bridge.ServeStdio(context.Background(), bridge.ServeOptions{})
	case "play-learner":
		err = playLearner(os.Args[1], os.Args[2], os.Args[3])
	default:
		for _, name := range []string{"GYMBRIDGE_TOKEN", "GYMBRIDGE_TOKEN_FILE", "GYMBRIDGE_CA_FILE"} {
			_ = os.Unsetenv(name)
		}
		_ = os.Setenv("PYTHONDONTWRITEBYTECODE", "1") // nothing is left in the checkout
		goleak.VerifyTestMain(m)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "learner:", err)
		os.Exit(1)
	}
}

// playLearner steps until Ctrl-C. Other signals kill it.
func playLearner(python, log, fault string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	v, err := bridge.Open(ctx, bridge.Options{
		Env: zoo("Faulty"), Args: envs.Args{"do": fault, "log": log}, Envs: 4, Workers: 2, Python: python,
	})
	if err != nil {
		return err
	}
	return errors.Join(run(ctx, v, 1<<30), v.Close())
}

func zoo(name string) string {
	return filepath.Join(testenv.Root(), "bridge", "testdata", "zoo.py") + ":" + name
}

func tryOpen(t testing.TB, opts bridge.Options) (bridge.Vector, error) {
	t.Helper()
	if opts.Python == "" && opts.Remotes == nil {
		opts.Python = testenv.Python(t)
	}
	if opts.Stderr == nil {
		opts.Stderr = io.Discard
	}
	v, err := bridge.Open(t.Context(), opts)
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { _ = v.Close() })
	return v.(bridge.Vector), nil
}

func open(t testing.TB, opts bridge.Options) bridge.Vector {
	t.Helper()
	v, err := tryOpen(t, opts)
	must(t, err)
	return v
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// run gives env i the seed i, and takes steps with zero actions.
func run(ctx context.Context, v envs.Vector, steps int) error {
	seeds, actions := make([]uint64, v.Len()), make([]float64, v.Len()*v.Spec().Action.Size())
	for i := range seeds {
		seeds[i] = uint64(i)
	}
	_, err := v.Reset(ctx, seeds)
	for ; err == nil && steps > 0; steps-- {
		_, err = v.Step(ctx, actions)
	}
	return err
}

// trace returns all that v answers to seeded random actions.
func trace(t testing.TB, v envs.Vector, steps int) string {
	t.Helper()
	var out strings.Builder
	first, err := v.Reset(t.Context(), envs.Seeds(1, "test", v.Len()))
	must(t, err)
	fmt.Fprintln(&out, first)
	random := rand.New(rand.NewPCG(1, 2))
	for range steps {
		results, err := v.Step(t.Context(), sample(random, v))
		must(t, err)
		fmt.Fprintln(&out, results)
	}
	return out.String()
}

// sample returns whole-numbered actions, which every dtype holds exactly.
func sample(random *rand.Rand, v envs.Vector) (actions []float64) {
	for range v.Len() {
		for _, leaf := range v.Spec().Action.Leaves() {
			for i := range leaf.Size() {
				actions = append(actions, leaf.Low.At(i)+float64(random.IntN(leaf.Choices(i))))
			}
		}
	}
	return actions
}

func wantText(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%.3000s", part, text)
		}
	}
}

func wantFailure(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil || errors.Is(err, bridge.ErrSetup) {
		t.Fatalf("want a failure, got %v", err)
	}
	wantText(t, err.Error(), parts...)
}

func wantSetup(t testing.TB, err error, parts ...string) {
	t.Helper()
	if !errors.Is(err, bridge.ErrSetup) || strings.Contains(err.Error(), "Traceback") {
		t.Fatalf("want a short ErrSetup, got %v", err)
	}
	wantText(t, err.Error(), parts...)
}

func write(t testing.TB, path, text string) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), 0o755))
	return path
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// diary is the file in which the envs of zoo.py note an event and a process id.
type diary string

func newDiary(t testing.TB) diary { return diary(filepath.Join(t.TempDir(), "diary")) }

func (d diary) pids(event string) (pids []string) {
	text, _ := os.ReadFile(string(d))
	for line := range strings.Lines(string(text)) {
		if pid, ok := strings.CutPrefix(line, event+" "); ok {
			pids = append(pids, strings.TrimSpace(pid))
		}
	}
	return pids
}

func (d diary) await(t testing.TB, event string, n int) {
	t.Helper()
	eventually(t, event, func() bool { return len(d.pids(event)) >= n })
}

// gone reports whether every process in the diary has ended.
func (d diary) gone(t testing.TB) bool {
	t.Helper()
	pids := append(d.pids("open"), d.pids("child")...)
	states, err := exec.Command("ps", "-o", "stat=", "-p", strings.Join(pids, ",")).Output()
	if _, ran := errors.AsType[*exec.ExitError](err); len(pids) == 0 || err != nil && !ran {
		t.Fatalf("cannot look for the processes %v: %v", pids, err)
	}
	for state := range strings.FieldsSeq(string(states)) {
		if state[0] != 'Z' {
			return false
		}
	}
	return true
}

func (d diary) wantEnd(t testing.TB, closes int) {
	t.Helper()
	eventually(t, "the workers to end", func() bool { return d.gone(t) })
	if got := len(d.pids("close")); got != closes {
		t.Errorf("%d envs were closed, want %d", got, closes)
	}
}

type output struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (o *output) Write(text []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.Write(text)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.String()
}

// python returns a command that has the checkout's package on its path.
func python(t testing.TB, args ...string) *exec.Cmd {
	cmd := exec.Command(testenv.Python(t), args...)
	cmd.Env = append(os.Environ(), "PYTHONPATH="+filepath.Join(testenv.Root(), "py"))
	return cmd
}

type pythonServer struct {
	url     string
	process *os.Process
	log     *output
}

func servePython(t testing.TB, args ...string) pythonServer {
	t.Helper()
	log := &output{}
	cmd := python(t, append([]string{"-m", "gymbridge", "serve", "--listen", "127.0.0.1:0"}, args...)...)
	cmd.Stderr = log
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
		if strings.Contains(log.String(), "Traceback") {
			t.Errorf("the server printed:\n%s", log)
		}
	})
	var url string
	eventually(t, "the server", func() (found bool) {
		if strings.Contains(log.String(), "gymbridge: ") {
			t.Fatal(log)
		}
		_, rest, _ := strings.Cut(log.String(), " at ws")
		url, _, found = strings.Cut("ws"+rest, "\n")
		return found
	})
	return pythonServer{url, cmd.Process, log}
}

func serveGo(t testing.TB, opts bridge.ServeOptions) (url string, stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	ready, done := make(chan string, 1), make(chan error, 1)
	opts.Listen, opts.Ready = "127.0.0.1:0", func(url string) { ready <- url }
	go func() { done <- bridge.Serve(ctx, opts) }()
	stop = sync.OnceFunc(func() {
		cancel()
		must(t, <-done)
	})
	select {
	case url = <-ready:
		t.Cleanup(stop)
	case err := <-done:
		t.Fatal(err)
	}
	return url, stop
}
