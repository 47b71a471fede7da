// Package conformance tries an env with random valid actions, and reports
// where it breaks the contract of package envs or may be hard to learn from.
package conformance

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/gymbridge/gymbridge/envs"
)

// budget ends a play at whichever limit comes first, but not before one step.
type budget struct {
	steps int
	time  time.Duration
}

var (
	surveyBudget = budget{20000, 3 * time.Second}
	// A prime, so that a replay seldom stops just where an episode does.
	replayBudget = budget{1999, 500 * time.Millisecond}
)

// Check opens an env up to three times, never two at once, and steps it for
// about five seconds, or up to twenty if it is slow or suspect. What the env does wrong is in the Report. The
// error is that of the first open, or of ctx.
func Check(ctx context.Context, open func() (envs.Vector, error)) (Report, error) {
	v, err := open()
	if err != nil {
		return Report{}, err
	}
	c := &checker{open: open, vector: v, report: newReport(v.Spec())}
	for _, err := range []error{c.run(ctx), c.close()} {
		if err != nil {
			c.report.Violations = append(c.report.Violations, err.Error())
		}
	}
	if ctx.Err() != nil {
		return Report{}, ctx.Err()
	}
	return c.report, nil
}

type checker struct {
	open   func() (envs.Vector, error)
	vector envs.Vector
	report Report
}

// run stops at the first error, after which a Vector is of no use.
func (c *checker) run(ctx context.Context) (err error) {
	defer catchPanic(&err)
	seen := newSurvey(c.vector)
	// A slow env gets three times as long, if it needs that to end two episodes.
	end := time.Now().Add(surveyBudget.time)
	enough := func(step int, _ mark) bool {
		return (len(seen.ended) >= 2 || step >= replayBudget.steps) && !time.Now().Before(end)
	}
	original, err := (&player{vector: c.vector, survey: seen, stop: enough}).playFrom(ctx, 0, budget{surveyBudget.steps, 3 * surveyBudget.time})
	seen.addTo(&c.report)
	if err != nil {
		return err
	}
	if err := c.checkSeeding(ctx, original); err != nil {
		return err
	}
	if !*c.report.Deterministic {
		return nil // Two plays would differ anyway, so the remaining checks could tell nothing.
	}
	if err := (&comparison{c.vector, original, seen, &c.report}).checkActions(ctx); err != nil {
		return err
	}
	p := &player{vector: c.vector}
	other, err := p.playFrom(ctx, 1, replayBudget)
	if err != nil {
		return err
	}
	if c.report.SeedsMatter = new(firstDifference(original, other) >= 0); !*c.report.SeedsMatter && !c.report.Spec.IsGame() {
		c.report.note("another seed gives the same episodes; if they should vary, let reset use the seed that it is given, and not a constant one")
	}
	return c.checkSnapshot(ctx, p)
}

func catchPanic(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("the env panicked: %v\n%s", cause, debug.Stack())
	}
}

// checkSeeding replays the original seed on the used env, which shows state
// that outlives a reset, and on a new one, which shows unseeded randomness.
func (c *checker) checkSeeding(ctx context.Context, original trace) error {
	used, err := (&player{vector: c.vector}).playFrom(ctx, 0, replayBudget)
	if err != nil {
		return err
	}
	if err := c.reopen(); err != nil {
		return err
	}
	fresh, err := (&player{vector: c.vector}).playFrom(ctx, 0, replayBudget)
	if err != nil {
		return err
	}
	const unseeded = "%s gave other results after %d of the same actions, so runs will not repeat; " +
		"draw all randomness from the seeded generator, and let a reset clear all state"
	usedAt, freshAt := firstDifference(original, used), firstDifference(original, fresh)
	switch c.report.Deterministic = new(usedAt < 0 && freshAt < 0); {
	case usedAt >= 0 && freshAt < 0 && len(fresh) > usedAt:
		c.report.warn("reset does not clear all of the env's state: the same env, seeded again, gave other results after %d of the same actions, "+
			"while a new env repeated them; let reset set everything that step changes", usedAt)
	case usedAt >= 0:
		c.report.warn(unseeded, "the same env, seeded again,", usedAt)
	case freshAt >= 0:
		c.report.warn(unseeded, "a new env with the same seed", freshAt)
	}
	return nil
}

// checkSnapshot moves p's env to a new one, as resuming a run does.
func (c *checker) checkSnapshot(ctx context.Context, p *player) error {
	source, ok := c.vector.(envs.Snapshotter)
	if !ok {
		return nil
	}
	snapshot, err := source.Snapshot()
	if err != nil {
		return err
	}
	twin := p.clone()
	want, err := p.play(ctx, replayBudget)
	if err != nil {
		return err
	}
	if err := c.reopen(); err != nil {
		return err
	}
	if err := c.vector.(envs.Snapshotter).Restore(snapshot); err != nil {
		return err
	}
	twin.vector = c.vector
	got, err := twin.play(ctx, replayBudget)
	if err != nil {
		return fmt.Errorf("after restoring a snapshot: %w", err)
	}
	step := firstDifference(want, got)
	if c.report.SnapshotExact = new(step < 0); step >= 0 {
		return fmt.Errorf("an env restored from a snapshot left the original's course at step %d; "+
			"a snapshot must hold the whole state, random stream included", step+1)
	}
	return nil
}

func (c *checker) reopen() error {
	if err := c.close(); err != nil {
		return err
	}
	v, err := c.open()
	if err != nil {
		return fmt.Errorf("opening the env again: %w", err)
	}
	c.vector = v
	return nil
}

func (c *checker) close() error {
	v := c.vector
	if c.vector = nil; v == nil {
		return nil
	}
	if err := v.Close(); err != nil {
		return fmt.Errorf("closing the env: %w", err)
	}
	return nil
}
