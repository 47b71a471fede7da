package sweep

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/gymbridge/gymbridge/internal/format/digits"
)

// Progress is how far the runs that a sweep found to do have come.
type Progress struct {
	Ended, Runs    int
	Steps, Total   int
	StepsPerSecond float64
}

// tracker sums up the progress of runs that go on side by side.
type tracker struct {
	opts  Options
	began time.Time

	mu    sync.Mutex
	sum   Progress
	steps map[*Run]int
	taken int // in this sweep, not before
}

func newTracker(runs []*Run, opts Options) *tracker {
	t := &tracker{opts: opts, began: time.Now(), sum: Progress{Runs: len(runs)}, steps: map[*Run]int{}}
	for _, r := range runs {
		t.sum.Total += r.config.Steps
	}
	return t
}

func (t *tracker) advance(r *Run, steps int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if before, seen := t.steps[r]; seen {
		t.taken += min(steps, r.config.Steps) - before
	}
	t.show(r, steps)
}

func (t *tracker) show(r *Run, steps int) {
	steps = min(steps, r.config.Steps)
	t.sum.Steps, t.steps[r] = t.sum.Steps+steps-t.steps[r], steps
	t.sum.StepsPerSecond = float64(t.taken) / max(time.Since(t.began).Seconds(), 1e-9)
	t.opts.Progress(t.sum)
}

func (t *tracker) end(r *Run) {
	if r.Status == Unfinished {
		return
	}
	outcome := r.outcome()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sum.Ended++
	fmt.Fprintf(t.opts.Log, "[%d/%d] %s: %s\n", t.sum.Ended, t.sum.Runs, filepath.Base(r.Dir), outcome)
	t.show(r, r.config.Steps)
}

var warningLine = regexp.MustCompile(`(?m)^warning\b`)

func (r *Run) outcome() string {
	if r.Status == Failed {
		first, _, _ := strings.Cut(r.Error, "\n")
		return "failed: " + first
	}
	text := "finished"
	if n := r.Result.EvalFailedEpisodes; n > 0 {
		text = "the env failed in " + count(n, "evaluation episode")
	} else if mean := r.Result.EvalReturnMean; mean != nil {
		text = "evaluation return " + digits.Return(*mean)
	} else if mean := r.Result.TrainReturn; mean != nil {
		text = "training return " + digits.Return(*mean)
	}
	if rate := r.Result.EvalSuccessRate; rate != nil {
		text += fmt.Sprintf(", success rate %.2f", *rate)
	}
	log, _ := os.ReadFile(r.Log)
	if n := len(warningLine.FindAll(log, -1)); n > 0 {
		text += fmt.Sprintf(" (%s in its %s)", count(n, "warning"), logFile)
	}
	return text
}
