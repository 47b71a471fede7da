package experiment

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gymbridge/gymbridge/experiment/internal/metrics"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
)

// Event is a row of metrics.csv, just before it is written. Every evaluation makes one.
type Event struct {
	// Run is the run folder.
	Run  string `json:"run"`
	Step int    `json:"step"`
	// Metrics has the row's other cells that are not empty, under their columns' names.
	Metrics map[string]float64 `json:"metrics"`
	// Evaluation is the one made at this step, if any. It is nil if an episode failed,
	// and Metrics then has eval/failed_episodes.
	Evaluation *Evaluation `json:"evaluation"`

	call *hookCall
}

// ErrStop is what [Options.Hook] returns to end a run early, without an error.
var ErrStop = errors.New("the hook stopped the run")

// Set changes settings from the next iteration on. It takes the KEY=VALUE pairs that [Resume] takes,
// and writes them to the run's config. After an error, nothing has changed.
func (e Event) Set(changes ...string) error {
	return e.call.do(func(c *hookCall) error { return c.change(changes) })
}

// Log adds a value to this row of metrics.csv and of TensorBoard's events.
func (e Event) Log(name string, value float64) error {
	return e.call.do(func(c *hookCall) error { return c.log(name, value) })
}

// hookCall is what an event can reach while its hook runs.
type hookCall struct {
	mu     sync.Mutex
	run    *run // It is nil once the hook has returned.
	change func(pairs []string) error
	row    *store.Row
	own    int // The row has this many metrics of the run's own.
}

func (c *hookCall) do(f func(*hookCall) error) error {
	if c != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
	}
	if c == nil || c.run == nil {
		return usage.Errorf("an event can set and log only until its hook returns")
	}
	return f(c)
}

// callHook gives the hook a row, to which it may add.
func (r *run) callHook(ctx context.Context, row *store.Row) error {
	if r.opts.Hook == nil {
		return nil
	}
	call := &hookCall{run: r, row: row, own: len(row.Metrics), change: func(pairs []string) error { return r.change(ctx, pairs) }}
	event := Event{Run: r.folder.Dir, Step: row.Step, Metrics: map[string]float64{store.SecondsColumn: row.Seconds}, call: call}
	if e := r.evaluation(); e != nil { // The hook gets a copy, since the run's own goes into its checkpoint.
		own := *e
		own.Returns, own.Lengths = slices.Clone(e.Returns), slices.Clone(e.Lengths)
		own.Info, own.InfoMean = maps.Clone(e.Info), maps.Clone(e.InfoMean)
		event.Evaluation = &own
	}
	for _, m := range row.Metrics {
		if floats.Finite(m.Value) {
			event.Metrics[m.Name] = m.Value
		}
	}
	start := time.Now()
	err := r.opts.Hook(event)
	_ = call.do(func(c *hookCall) error { c.run = nil; return nil })
	r.clock = r.clock.Add(time.Since(start)) // The wait does not count as training time.
	if errors.Is(err, ErrStop) && r.done() {
		return nil
	}
	return usage.As(errHook, err)
}

// maxLoggedNames stops a hook that makes up names from widening the table for ever.
const maxLoggedNames = 100

// A metric's name has no character with which a spreadsheet begins a formula or a cell.
var metricName = regexp.MustCompile(`^[\pL\pN_]([\pL\pN_./ ()%:@+-]{0,98}[\pL\pN_)%])?$`)

// ownGroups begin the names of the run's metrics, some of which first appear in a later row.
var ownGroups = strings.Fields("charts eval time losses info info_mean")

func (c *hookCall) log(name string, value float64) error {
	r := c.run
	same := func(other string) bool { return strings.EqualFold(name, other) }
	group, _, grouped := strings.Cut(strings.ToLower(name), "/")
	known := slices.Contains(r.state.LoggedNames, name)
	switch {
	case !metricName.MatchString(name):
		return usage.Errorf("%.40q cannot name a metric; use up to 100 letters, digits and _, with any of . / - + : @ %% ( ) and spaces between them", name)
	case grouped && (slices.Contains(ownGroups, group) || group == r.config.Algo):
		return usage.Errorf("the names that begin with %s/ are the run's own; use another, such as custom%s", group, name[strings.Index(name, "/"):])
	case same(store.StepColumn) || slices.ContainsFunc(c.row.Metrics[:c.own], func(m store.Metric) bool { return same(m.Name) }) ||
		slices.ContainsFunc(r.state.Window.Means, func(m metrics.Mean) bool { return same(m.Name) }):
		return usage.Errorf("the run logs %s itself; use another name, such as custom/%[1]s", name)
	case !floats.Finite(value):
		return usage.Errorf("%s is %v; a metric must be finite", name, value)
	case !known && len(r.state.LoggedNames) == maxLoggedNames:
		return usage.Errorf("a run takes %d names of your own, and %s is one more; use the same names in each row", maxLoggedNames, name)
	case !known:
		r.state.LoggedNames = append(r.state.LoggedNames, name)
	}
	c.row.Metrics = append(slices.DeleteFunc(c.row.Metrics, func(m store.Metric) bool { return m.Name == name }), store.Metric{Name: name, Value: value})
	return nil
}
