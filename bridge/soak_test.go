//go:build soak && linux

package bridge_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gymbridge/gymbridge/bridge"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
	"go.uber.org/goleak"
)

// holdings counts a process's descriptors and children, zombies included.
func holdings(t *testing.T, pid int) (descriptors, children int) {
	open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	must(t, err)
	statuses, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, status := range statuses {
		if text, _ := os.ReadFile(status); strings.Contains(string(text), fmt.Sprintf("\nPPid:\t%d\n", pid)) {
			children++
		}
	}
	return len(open), children
}

func residentKiB(t *testing.T, pid string) int {
	text, err := os.ReadFile("/proc/" + pid + "/statm")
	must(t, err)
	var mapped, resident int
	_, err = fmt.Sscan(string(text), &mapped, &resident)
	must(t, err)
	return resident * os.Getpagesize() >> 10
}

// cycle is one life of a worker, which must end with the error text want.
type cycle struct {
	opts   bridge.Options
	cancel bool
	want   string
}

func (c cycle) run(ctx context.Context) error {
	v, err := bridge.Open(ctx, c.opts)
	if err == nil {
		if c.cancel {
			var stop func()
			ctx, stop = context.WithTimeout(ctx, 100*time.Millisecond)
			defer stop()
		}
		err = errors.Join(run(ctx, v, 10), v.Close())
	}
	if !strings.Contains(fmt.Sprint(err), c.want) {
		return fmt.Errorf("%v: want %q, got: %w", c.opts.Args, c.want, err)
	}
	return nil
}

func TestSoakCyclesLeaveNothing(t *testing.T) {
	const total, lanes = 200, 3
	d := newDiary(t)
	local := func(during, do string, timeout time.Duration) bridge.Options {
		opts := faulty(d, during, do)
		opts.Workers, opts.StepTimeout, opts.Python, opts.Stderr = 1, timeout, testenv.Python(t), io.Discard
		return opts
	}
	// Only the env with seed 2 is at fault, so two envs run cleanly and three do not.
	server := servePython(t, zoo("Faulty"), "--env-arg", "do=self.sleep_with_child()", "--env-arg", "log="+string(d))
	remote := func(n int) bridge.Options {
		return bridge.Options{Env: zoo("Faulty"), Envs: n, Remotes: []string{server.url}}
	}
	goURL, _ := serveGo(t, bridge.ServeOptions{Envs: []string{"Nested-v0"}, Args: envs.Args{"fault": "panic"}})
	cycles := []cycle{
		{local("step", "pass", 0), false, "<nil>"},
		{local("step", "1 / 0", 0), false, "ZeroDivisionError"},
		{local("open", "1 / 0", 0), false, "ZeroDivisionError"},
		{local("close", "1 / 0", 0), false, "ZeroDivisionError"},
		{local("step", "obs[0] = np.nan", 0), false, "NaN"},
		{local("step", "self.fork_child(); os._exit(3)", 0), false, "exit status 3"},
		{local("reset", "os.kill(os.getpid(), signal.SIGKILL)", 0), false, "killed"},
		{local("step", "self.sleep_with_child()", 200*time.Millisecond), false, "no answer"},
		{local("step", "self.sleep_with_child()", 0), true, "deadline exceeded"},
		{local("step", "self.spin_in_c()", 200*time.Millisecond), false, "no answer"},
		{remote(2), false, "<nil>"},
		{remote(3), true, "deadline exceeded"},
		{bridge.Options{Env: "Nested-v0", Remotes: []string{goURL}}, false, "panicked"},
	}
	census := func() string {
		descriptors, children := holdings(t, os.Getpid())
		serverDescriptors, serverChildren := holdings(t, server.process.Pid)
		threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", server.process.Pid))
		must(t, err)
		return fmt.Sprintf("learner: %d descriptors, %d children; server: %d descriptors, %d children, %d threads",
			descriptors, children, serverDescriptors, serverChildren, len(threads))
	}
	must(t, cycles[len(cycles)-1].run(t.Context())) // the runtime opens its own descriptors on first use
	time.Sleep(time.Second)
	before, goroutines := census(), goleak.IgnoreCurrent()
	var group sync.WaitGroup
	for lane := range lanes {
		group.Go(func() {
			for i := lane; i < total; i += lanes {
				if err := cycles[i%len(cycles)].run(t.Context()); err != nil {
					t.Errorf("cycle %d: %v", i, err)
				}
			}
		})
	}
	group.Wait()
	defer func() { t.Logf("\nbefore: %s\nafter:  %s", before, census()) }()
	eventually(t, "all to be given back", func() bool { return census() == before && d.gone(t) })
	goleak.VerifyNone(t, goroutines)
}

func TestSoakMemoryIsFlat(t *testing.T) {
	const n, warmUp, total = 500, 500_000, 10_000_000
	d := newDiary(t)
	v := open(t, bridge.Options{Env: zoo("Cheap"), Envs: n, Workers: 2, Args: envs.Args{"log": string(d)}})
	sides := map[string]string{"learner": "self"}
	for _, pid := range d.pids("open") {
		sides["worker "+pid] = pid
	}
	must(t, run(t.Context(), v, warmUp/n))
	runtime.GC()
	before := map[string]int{}
	for side, pid := range sides {
		before[side] = residentKiB(t, pid)
	}
	must(t, run(t.Context(), v, total/n))
	for side, pid := range sides {
		after := residentKiB(t, pid)
		t.Logf("%s: %d KiB resident, then %d KiB", side, before[side], after)
		if after > before[side]+2048 { // a leak of one byte a step would be more than twice this
			t.Errorf("the %s grew", side)
		}
	}
}
