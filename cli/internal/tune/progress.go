package tune

import (
	"sync"
	"time"

	"github.com/gymbridge/gymbridge/cli/internal/sweep"
)

// progress sums up the runs of a study. A pruned run counts as whole from then on.
type progress struct {
	show   func(sweep.Progress)
	length int // of a run
	began  time.Time

	mu    sync.Mutex
	sum   sweep.Progress // whose Runs are trials
	steps map[string]int // by folder
	taken int
}

func (s *study) newProgress(ended int) *progress {
	p := &progress{show: s.Progress, length: s.start.Config.Steps, began: time.Now(), steps: map[string]int{}}
	trials := max(s.Trials, len(s.record.Trials))
	runs := trials*len(s.seeds) + (min(s.Finalists, trials)+len(s.baselines()))*len(s.finalSeeds)
	p.sum = sweep.Progress{Ended: ended, Runs: trials, Steps: ended * len(s.seeds) * p.length, Total: runs * p.length}
	return p
}

func (p *progress) advance(dir string, steps int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if before, seen := p.steps[dir]; seen {
		p.taken += min(steps, p.length) - before
	}
	p.move(dir, min(steps, p.length))
}

func (p *progress) complete(dir string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.move(dir, p.length)
}

func (p *progress) endTrial() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sum.Ended++
	p.show(p.sum)
}

func (p *progress) move(dir string, steps int) {
	p.sum.Steps, p.steps[dir] = p.sum.Steps+steps-p.steps[dir], steps
	p.sum.StepsPerSecond = float64(p.taken) / max(time.Since(p.began).Seconds(), 1e-9)
	p.show(p.sum)
}
