package study

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/redact"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
	"github.com/gymbridge/gymbridge/study/internal/report"
	"github.com/gymbridge/gymbridge/study/internal/runner"
	"github.com/gymbridge/gymbridge/study/internal/seq"
	"github.com/gymbridge/gymbridge/study/internal/values"
)

// grid is the part of a sweep's changes and grid that one learner has keys for.
type grid struct {
	algo    string
	changes []string
	axes    map[string][]string
}

// variant is the runs of a sweep that differ only in their seed.
type variant struct {
	*runner.Setup
	// shown is the point with its private values redacted.
	point, shown values.Point
	stem         string
}

func (v variant) String() string {
	return strings.TrimSpace(fmt.Sprintf("%s on %s %s", v.Config.Algo, v.Config.Env, v.shown))
}

// plan checks a sweep and returns its runs. It writes nothing.
func (c SweepConfig) plan(ctx context.Context, p *runner.Planner) (runs []*Run, err error) {
	algos, envIDs, err := p.Subjects(c.Algos, c.Envs, usage.Errorf("name learners and envs, as in: %s sweep --algos ppo,dqn --env-ids CartPole-v1 --out runs/sweep", usage.Program()))
	if err != nil {
		return nil, err
	}
	grids, err := c.grids(p, algos)
	if err != nil {
		return nil, err
	}
	seeds, count := seedsOr(c.Seeds, 1, 2, 3, 4, 5), 0.0 // A float cannot wrap around.
	for _, g := range grids {
		count += g.size() * float64(len(envIDs)*len(seeds))
	}
	if count > maxRuns {
		return nil, usage.Errorf("that is %.0f runs, over the limit of %d for a sweep; give fewer values or seeds", count, maxRuns)
	}
	variants, err := planVariants(ctx, p, grids, envIDs)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(variants, func(v variant) bool { return v.OlderPreset }) {
		p.Log.Printf("%s keeps the presets that it was begun with; for this release's, choose another --out", p.Out)
	}
	for _, key := range seq.Distinct(seq.Map(slices.Collect(maps.Keys(c.Grid)), settings.Canonical)) {
		if slices.ContainsFunc(variants, func(v variant) bool { return strings.Contains(v.shown[key], redact.Mark) }) {
			p.Log.Printf("note: %s may be private, so it appears as %s; each run's %s has its value", key, redact.Mark, store.ConfigFile)
		}
	}
	for _, seed := range seeds { // The seeds are outermost, so that a sweep cut short has some runs of every variant.
		for _, v := range variants {
			r := v.Run(v.stem, seed)
			runs = append(runs, &Run{Dir: r.Folder.Dir, Algo: v.Config.Algo, Env: v.Config.Env, Seed: seed, Settings: maps.Clone(v.shown), Status: Unfinished, run: r})
		}
	}
	return runs, nil
}

// seedsOr returns the distinct seeds in order, or the defaults if there are none.
func seedsOr(seeds []uint64, defaults ...uint64) []uint64 {
	if len(seeds) == 0 {
		return defaults
	}
	return seq.Distinct(seeds)
}

func planVariants(ctx context.Context, p *runner.Planner, grids []*grid, envIDs []string) (variants []variant, err error) {
	taken := map[string]variant{} // Its keys are in lower case, for file systems that ignore case.
	for _, env := range envIDs {
		for _, g := range grids {
			for _, point := range g.points() {
				v := variant{point: point, shown: values.Point{}}
				for key, value := range point {
					v.shown[key] = values.Shown(g.algo, key, value)
				}
				if v.Setup, err = p.Plan(ctx, g.algo, env, slices.Concat(g.changes, point.Changes())); err != nil {
					return nil, fmt.Errorf("%s%w", report.If(len(point) > 0 && ctx.Err() == nil, "with "+v.shown.String()+": "), err)
				}
				// All the runs meet the same episodes, unless the folder was begun before there was such a setting.
				if _, known := p.Loader.Presets.Has(g.algo, "eval_seed"); known && v.Config.EvalSeed == nil && v.Config.Env != "" {
					v.Config.EvalSeed = new(0)
				}
				v.stem = p.Stem(g.algo, v.Config.Env, point)
				if other, ok := taken[strings.ToLower(v.stem)]; !ok {
					taken[strings.ToLower(v.stem)], variants = v, append(variants, v)
				} else if other.Config.Env != v.Config.Env || !maps.Equal(other.point, v.point) {
					return nil, usage.Errorf("%s and %s would share their folders; sweep them into two", other, v)
				}
			}
		}
	}
	if !slices.ContainsFunc(variants, func(v variant) bool { return v.Obstacle == nil }) {
		return nil, variants[0].Obstacle
	}
	return variants, nil
}

// grids hands each change and each axis of the grid to the learners that have its key.
func (c SweepConfig) grids(p *runner.Planner, algos []string) ([]*grid, error) {
	grids := seq.Map(algos, func(algo string) *grid { return &grid{algo: algo, axes: map[string][]string{}} })
	for _, change := range c.Changes {
		owners, err := ownersOf(p, grids, values.Key(change))
		if err != nil {
			return nil, err
		}
		for _, g := range owners {
			g.changes = append(g.changes, change)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Grid)) {
		var texts []string // The YAML library panics at a function or a channel.
		if err := runner.Recover(io.Discard, func() error { texts = seq.Map(c.Grid[name], textOf); return nil }); err != nil {
			return nil, usage.Errorf("the grid's %s has a value that a config cannot store; give numbers, strings, slices or maps", name)
		}
		key := settings.Canonical(name)
		if key == "" || len(texts) == 0 {
			return nil, usage.Errorf("--grid %q lacks a key or values; write KEY=A,B, as in learning_rate=1e-3,3e-4", name)
		} else if i := slices.IndexFunc(c.Changes, func(change string) bool { return overrides(key, values.Key(change)) }); i >= 0 {
			return nil, usage.Errorf("%s is in the grid, and also set as %s; give one", key, values.Key(c.Changes[i]))
		}
		owners, err := ownersOf(p, grids, key)
		if err != nil {
			return nil, err
		}
		for _, g := range owners {
			if g.axes[key], err = values.Choices(g.algo, key, append(g.axes[key], texts...)); err != nil {
				return nil, usage.Errorf("--grid for %s: %w", g.algo, err)
			}
			g.axes[key] = p.Stored(g.algo, key, g.axes[key])
		}
	}
	return grids, nil
}

// textOf returns a value of the grid as it would be typed.
func textOf(value any) string {
	if text, ok := value.(string); ok {
		return text
	}
	return settings.Text(value)
}

// overrides reports whether an axis would undo a change to a key. The entries of maps add up.
func overrides(axis, key string) bool {
	return !slices.Contains([]string{"env_args", "eval_env_args", "reset_options"}, axis) && (key == axis || strings.HasPrefix(key, axis+"."))
}

// ownersOf returns the grids of the learners that have a key.
func ownersOf(p *runner.Planner, grids []*grid, key string) (owners []*grid, err error) {
	if flag, ok := map[string]string{"algo": "--algos", "env": "--env-ids", "seed": "--seeds"}[key]; ok {
		return nil, usage.Errorf("a sweep takes each run's %s from %s; give it there", key, flag)
	}
	var all settings.Fields
	for _, g := range grids {
		if _, err := values.Blank(g.algo).Find(key); err == nil {
			owners = append(owners, g)
		}
		all = append(all, values.Blank(g.algo)...)
	}
	if _, err := all.Find(key); err != nil {
		return nil, usage.Errorf("for %s: %w", strings.Join(seq.Map(grids, func(g *grid) string { return g.algo }), ", "), err)
	}
	// If the key went to some learners when the folder was begun, those that have gained it since stay without it.
	if slices.ContainsFunc(owners, func(g *grid) bool { _, had := p.Loader.Presets.Has(g.algo, key); return had }) {
		owners = slices.DeleteFunc(owners, func(g *grid) bool { recorded, had := p.Loader.Presets.Has(g.algo, key); return recorded && !had })
	}
	return owners, nil
}

func (g *grid) size() float64 {
	n := 1.0
	for _, choices := range g.axes {
		n *= float64(len(choices))
	}
	return n
}

// points returns every way to take one value from each axis.
func (g *grid) points() []values.Point {
	points := []values.Point{{}}
	for _, key := range slices.Sorted(maps.Keys(g.axes)) {
		var longer []values.Point
		for _, point := range points {
			for _, value := range g.axes[key] {
				point[key] = value
				longer = append(longer, maps.Clone(point))
			}
		}
		points = longer
	}
	return points
}
