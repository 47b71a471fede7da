package algotest

import (
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/settings"
)

// Maker builds one kind of learner from its reference preset, changed by
// settings such as "gamma=0.5 net_arch=[8,8]".
type Maker func(env envs.Vector, changes string, opts algos.Options) (algos.Learner, error)

// MakerOf returns the Maker for a package's Default and New.
func MakerOf[Config any](preset func() Config, build func(envs.Vector, Config, algos.Options) (algos.Learner, error)) Maker {
	return func(env envs.Vector, changes string, opts algos.Options) (algos.Learner, error) {
		cfg := preset()
		for _, change := range strings.Fields(changes) {
			key, value, _ := strings.Cut(change, "=")
			field, err := settings.Of(&cfg).Find(key)
			if err != nil {
				return nil, err
			}
			if err := field.Set(value); err != nil {
				return nil, err
			}
		}
		return build(env, cfg, opts)
	}
}

// New returns a learner that is closed with the test.
func (m Maker) New(t testing.TB, env envs.Vector, changes string, opts algos.Options) algos.Learner {
	t.Helper()
	l, err := m(env, changes, opts)
	Must(t, err)
	t.Cleanup(l.Close)
	return l
}

// Log is what a learner reported.
type Log struct {
	Metrics         map[string][]float64
	Returns         []float64
	Notes, Warnings []string
}

// Add takes in a report.
func (log *Log) Add(report *algos.Report) {
	if log.Metrics == nil {
		log.Metrics = map[string][]float64{}
	}
	for _, m := range report.Metrics {
		log.Metrics[m.Name] = append(log.Metrics[m.Name], m.Value)
	}
	for _, episode := range report.Episodes {
		log.Returns = append(log.Returns, episode.Return)
	}
	log.Notes, log.Warnings = append(log.Notes, report.Notes...), append(log.Warnings, report.Warnings...)
}

// Train iterates until the learner has taken steps steps in all.
func Train(t testing.TB, l algos.Learner, steps int) (log Log) {
	t.Helper()
	for ctx := t.Context(); l.Steps() < steps; {
		report, err := l.Iterate(ctx)
		if err != nil {
			t.Fatalf("step %d: %v", l.Steps(), err)
		}
		log.Add(report)
	}
	return log
}
