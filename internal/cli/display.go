package cli

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/gymbridge/gymbridge/experiment"
)

// lineInterval spaces the progress lines where there is no terminal.
const lineInterval = 5 * time.Second

// display shows a run's progress and its log on one stream: a live bar beneath
// the log on a terminal, and plain lines elsewhere.
type display struct {
	mu       sync.Mutex
	w        io.Writer
	terminal bool
	bar      *progressbar.ProgressBar
	midLine  bool // an env has printed part of a line
	lastLine time.Time
	unshown  string
}

func newDisplay(w io.Writer) *display {
	file, ok := w.(*os.File)
	return &display{w: w, terminal: ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb", lastLine: time.Now()}
}

// Write adds to the log. The bar comes back with the next progress.
func (d *display) Write(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.bar != nil && !d.midLine {
		_ = d.bar.Clear()
	}
	if len(p) > 0 {
		d.midLine = p[len(p)-1] != '\n'
	}
	return d.w.Write(p)
}

func (d *display) show(p experiment.Progress) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.terminal {
		d.unshown = fmt.Sprintf("step %d of %d: %s\n", p.Steps, p.Total, describe(p))
		if time.Since(d.lastLine) >= lineInterval {
			d.printLine()
		}
		return
	}
	d.endLine()
	if d.bar == nil {
		d.bar = progressbar.NewOptions(p.Total, progressbar.OptionSetWriter(d.w), progressbar.OptionSetWidth(16),
			progressbar.OptionShowDescriptionAtLineEnd(), progressbar.OptionSetPredictTime(false),
			progressbar.OptionSetElapsedTime(false), progressbar.OptionClearOnFinish())
	}
	_ = d.bar.Set(min(p.Steps, p.Total))
	d.bar.Describe(describe(p))
}

func (d *display) printLine() {
	d.endLine()
	fmt.Fprint(d.w, d.unshown)
	d.unshown, d.lastLine = "", time.Now()
}

func (d *display) endLine() {
	if d.midLine {
		fmt.Fprintln(d.w)
		d.midLine = false
	}
}

func (d *display) finish() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.printLine(); d.bar != nil {
		_ = d.bar.Clear()
	}
}

func describe(p experiment.Progress) string {
	text := "no episode has ended"
	if p.TrainReturn != nil {
		text = fmt.Sprintf("return %.1f", *p.TrainReturn)
	}
	text += fmt.Sprintf(", %.0f steps/s", p.StepsPerSecond)
	const year = 365 * 24 * 3600
	if left := float64(p.Total-p.Steps) / p.StepsPerSecond; left > 0 && left < year {
		text += fmt.Sprintf(", %v left", time.Duration(left+1)*time.Second)
	}
	return text
}
