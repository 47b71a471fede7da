package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/gymbridge/gymbridge/internal/format/decisionlog"
	"github.com/gymbridge/gymbridge/internal/store"
)

// The test binary stands for the example, so that under -race the killed process has the detector too.
func TestMain(m *testing.M) {
	if os.Getenv("BE_THE_BALANCER") != "" {
		main()
		return
	}
	m.Run()
}

// watch runs the balancer, and kills it once enough returns true for a line that it prints.
func watch(t *testing.T, dir string, enough func(latency float64, steps int) bool) (killedAt time.Time) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-out", dir, "-requests", "1000000")
	var stderr strings.Builder
	cmd.Env, cmd.Stderr = append(os.Environ(), "BE_THE_BALANCER=1"), &stderr
	out, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	} else if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	for lines := bufio.NewScanner(out); killedAt.IsZero() && lines.Scan(); {
		var requests, steps int
		var latency float64
		if _, err := fmt.Sscanf(lines.Text(), "%d requests: mean latency %f ms, %d", &requests, &latency, &steps); err != nil {
			t.Fatal(err)
		}
		if t.Log(lines.Text()); enough(latency, steps) {
			killedAt, _ = time.Now(), cmd.Process.Kill()
		}
	}
	if err := cmd.Wait(); killedAt.IsZero() || strings.Contains(stderr.String(), "DATA RACE") || strings.Contains(stderr.String(), "error") {
		t.Fatalf("the balancer ended with %v:\n%s", err, &stderr)
	}
	return killedAt
}

func savedSteps(dir string) int {
	checkpoint, err := store.At(dir).Checkpoint()
	if err != nil {
		return 0
	}
	defer checkpoint.Close()
	return checkpoint.Manifest.Steps
}

func TestItLearnsIsKilledAndGoesOn(t *testing.T) {
	const random, learned = 5.5, 1.7 // Choosing at random takes about 5.9 ms, and the best choices about 1.35.
	dir := t.TempDir()
	var latencies []float64
	killedAt := watch(t, dir, func(latency float64, _ int) bool {
		latencies = append(latencies, latency)
		return savedSteps(dir) > 10_000 // By then, ε has fallen to its last value.
	})
	before := latencies[len(latencies)-1]
	if latencies[0] < 0.8*random || before > learned {
		t.Errorf("the latency went from %.2f to %.2f ms", latencies[0], before)
	}

	log, _ := decisionlog.Find(dir)
	var last int64
	if _, err := decisionlog.Read(log, 0, func(r *decisionlog.Record) error { last = r.Time; return nil }); err != nil {
		t.Fatal(err)
	} else if lost := killedAt.Sub(time.Unix(0, last)); lost > time.Second {
		t.Errorf("the log lacks its last %v", lost)
	}

	watch(t, dir, func(latency float64, steps int) bool {
		if latency > learned || steps < 10_000 {
			t.Errorf("after the kill, the first requests took %.2f ms at step %d; before it, %.2f ms", latency, steps, before)
		}
		return true
	})
}
