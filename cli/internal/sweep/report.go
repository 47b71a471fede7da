package sweep

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/runs/program"
	"github.com/gymbridge/gymbridge/internal/runs/runfolder"
)

// Status is what became of a run.
type Status string

// A run is Skipped if it had finished before, and Unfinished if the sweep was stopped.
const (
	Finished   Status = "finished"
	Skipped    Status = "skipped"
	Unfinished Status = "unfinished"
	Failed     Status = "failed"
)

// Run is one run of a sweep.
type Run struct {
	Dir  string `json:"run"`
	Algo string `json:"algo"`
	Env  string `json:"env"`
	Seed uint64 `json:"seed"`
	// Settings is the run's point of the grid.
	Settings map[string]string  `json:"settings"`
	Status   Status             `json:"status"`
	Result   *experiment.Result `json:"result,omitempty"`
	Error    string             `json:"error,omitempty"`
	// Log is empty unless this sweep started the run's process.
	Log string `json:"log,omitempty"`

	config      experiment.Config
	bufferBytes float64 // of its replay, rollout and batches when full; 0 if unknown
	unchecked   bool    // as in its variant
	until       int     // as in its order
}

func (r *Run) fail(err error) { r.Status, r.Error = Failed, err.Error() }

// Report is the outcome of a sweep.
type Report struct {
	Out  string `json:"out"`
	Runs []*Run `json:"runs"`
}

// Count returns the number of runs that have a status.
func (rep *Report) Count(status Status) (n int) {
	for _, r := range rep.Runs {
		if r.Status == status {
			n++
		}
	}
	return n
}

// Print sums the sweep up for a person.
func (rep *Report) Print(w io.Writer) error {
	done := rep.Count(Finished) + rep.Count(Skipped)
	text := fmt.Sprintf("Finished: %d of %s, in %s\n", done, count(len(rep.Runs), "run"), rep.Out)
	if done > 0 {
		text += fmt.Sprintf("Compare them with: %s compare %s\n", program.Name(), runfolder.Quote(rep.Out))
	}
	_, err := io.WriteString(w, text)
	return err
}

// Err gives the cause of each failure, or nil if there was none.
func (rep *Report) Err() error {
	if n := rep.Count(Failed); n > 0 {
		return fmt.Errorf("%d of %s failed:%s", n, count(len(rep.Runs), "run"), rep.causes())
	}
	return nil
}

// causes gives each distinct cause once, and beneath it the logs or folders that it befell.
func (rep *Report) causes() string {
	const shown = 5
	var causes []string
	places := map[string][]string{}
	for _, r := range rep.Runs {
		if r.Status != Failed {
			continue
		}
		cause := r.Error
		if places[cause] == nil {
			causes = append(causes, cause)
		}
		places[cause] = append(places[cause], cmp.Or(r.Log, r.Dir))
	}
	var text strings.Builder
	for _, cause := range causes {
		fmt.Fprintf(&text, "\n  %s (%s)", strings.ReplaceAll(cause, "\n", "\n    "), count(len(places[cause]), "run"))
		for i, place := range places[cause] {
			if i == shown {
				fmt.Fprintf(&text, "\n    and %d more, which --json lists", len(places[cause])-shown)
				break
			}
			if exists(place) {
				fmt.Fprintf(&text, "\n    see %s", place)
			}
		}
	}
	return text.String()
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
