package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/format/digits"
)

// lineInterval spaces the progress lines where there is no terminal.
const lineInterval = 5 * time.Second

const barWidth = 16

// display shows progress and a log on one stream: a live bar beneath
// the log on a terminal, and plain lines elsewhere.
type display struct {
	mu       sync.Mutex
	w        io.Writer
	cancel   context.CancelCauseFunc
	bar      *progressbar.ProgressBar
	midLine  bool // an env has printed part of a line
	lastLine time.Time
	unshown  string
}

// newDisplay ends the command's context if the reader of its stderr goes away,
// so that the work is saved and does not go on unwatched.
func newDisplay(cmd *cobra.Command) *display {
	ctx, cancel := context.WithCancelCause(cmd.Context())
	cmd.SetContext(ctx)
	return &display{w: cmd.ErrOrStderr(), cancel: cancel, lastLine: time.Now()}
}

func (d *display) print(text []byte) (int, error) {
	n, err := d.w.Write(text)
	if errors.Is(err, syscall.EPIPE) {
		d.cancel(errInterrupted)
	}
	return n, err
}

// room returns the columns left for a status beside the bar, if a terminal has any.
func (d *display) room() int {
	file, ok := d.w.(interface{ Fd() uintptr })
	if !ok || os.Getenv("TERM") == "dumb" || !term.IsTerminal(int(file.Fd())) {
		return 0
	}
	columns, _, _ := term.GetSize(int(file.Fd()))
	return cmp.Or(columns, 80) - barWidth - 12 // a line that wraps cannot be redrawn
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
	return d.print(p)
}

func (d *display) showRun(p experiment.Progress) {
	status := "no episode has ended"
	if p.TrainReturn != nil {
		status = "return " + digits.Return(*p.TrainReturn)
	} else if p.HeldOutLoss != nil {
		status = fmt.Sprintf("held-out loss %.4g", *p.HeldOutLoss)
	} else if p.Offline {
		status = "learning from the data"
	} else if p.RewardPerStep != nil {
		status += fmt.Sprintf(", reward per step %.4g", *p.RewardPerStep)
	}
	d.show(p.Steps, p.Total, p.StepsPerSecond, status)
}

func (d *display) show(steps, total int, speed float64, status string) {
	const year = 365 * 24 * 3600
	status += fmt.Sprintf(", %.0f steps/s", speed)
	if left := float64(total-steps) / speed; left > 0 && left < year {
		status += fmt.Sprintf(", %v left", time.Duration(left+1)*time.Second)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	room := d.room()
	if room <= 0 || total == 0 { // A sweep of timed runs has no total.
		if d.unshown = fmt.Sprintf("step %d of %d: %s\n", steps, total, status); total == 0 {
			d.unshown = fmt.Sprintf("step %d: %s\n", steps, status)
		}
		if time.Since(d.lastLine) >= lineInterval {
			d.printLine()
		}
		return
	}
	d.endLine()
	if d.bar == nil || d.bar.IsFinished() && steps < total { // A timed run may outlast its estimate.
		d.bar = progressbar.NewOptions(total, progressbar.OptionSetWriter(d.w), progressbar.OptionSetWidth(barWidth),
			progressbar.OptionShowDescriptionAtLineEnd(), progressbar.OptionSetPredictTime(false),
			progressbar.OptionSetElapsedTime(false), progressbar.OptionClearOnFinish())
	}
	if d.bar.GetMax() != total {
		d.bar.ChangeMax(total)
	}
	_ = d.bar.Set(min(steps, total))
	d.bar.Describe(status[:min(len(status), room)])
}

func (d *display) printLine() {
	d.endLine()
	_, _ = d.print([]byte(d.unshown))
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
