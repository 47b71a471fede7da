package sweep

import (
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// choice is one value of an axis.
type choice struct {
	key string
	// value has one spelling, however it was typed. change is for [experiment.NewConfig].
	value, change string
}

// learner is an algorithm, with those of the changes and axes that it has keys for.
type learner struct {
	catalog.Algo
	changes []string
	axes    [][]choice
}

// ownFlags are the keys that a sweep sets itself.
var ownFlags = map[string]string{"algo": "--algos", "env": "--env-ids", "seed": "--seeds"}

func fieldsOf(config *experiment.Config) settings.Fields { return settings.Of(config, config.Learner) }

func blankFields(algo catalog.Algo) settings.Fields {
	return fieldsOf(&experiment.Config{Learner: algo.Default()})
}

// newLearners hands each change and each axis to the learners that have its key.
func newLearners(names, changes []string, grid []axis, presets *catalog.Record) ([]learner, error) {
	var learners []learner
	for _, name := range names {
		algo, err := catalog.Find(name)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(learners, func(l learner) bool { return l.Name == algo.Name }) {
			learners = append(learners, learner{Algo: algo})
		}
	}
	for _, change := range changes {
		key, _, _ := strings.Cut(change, "=")
		key = settings.Canonical(key)
		if i := slices.IndexFunc(grid, func(a axis) bool { return a.overrides(key) }); i >= 0 {
			return nil, usage.Errorf("%s is in the grid, and also set as %s; give one", grid[i].key, change)
		}
		owners, err := having(learners, key, presets)
		if err != nil {
			return nil, err
		}
		for _, l := range owners {
			l.changes = append(l.changes, change)
		}
	}
	for _, a := range grid {
		owners, err := having(learners, a.key, presets)
		if err != nil {
			return nil, err
		}
		for _, l := range owners {
			choices, err := a.choices(l.Algo)
			if err != nil {
				return nil, usage.Errorf("--grid for %s: %w", l.Name, err)
			}
			l.axes = append(l.axes, choices)
		}
	}
	return learners, nil
}

func having(learners []learner, key string, presets *catalog.Record) (owners []*learner, err error) {
	if flag, ok := ownFlags[key]; ok {
		return nil, usage.Errorf("a sweep takes each run's %s from %s; give it there", key, flag)
	}
	var all settings.Fields
	var names []string
	for i, l := range learners {
		fields := blankFields(l.Algo)
		if _, err := fields.Find(key); err == nil {
			owners = append(owners, &learners[i])
		}
		all, names = append(all, fields...), append(names, l.Name)
	}
	if _, err := all.Find(key); err != nil {
		return nil, usage.Errorf("for %s: %w", strings.Join(names, ", "), err)
	}
	// If the key went to some learners when the folder was begun, those that have gained it since stay without.
	if slices.ContainsFunc(owners, func(l *learner) bool { _, had := presets.Has(l.Name, key); return had }) {
		owners = slices.DeleteFunc(owners, func(l *learner) bool { recorded, had := presets.Has(l.Name, key); return recorded && !had })
	}
	return owners, nil
}

// overrides reports whether the axis would undo a change to key. The entries of maps add up.
func (a axis) overrides(key string) bool {
	return !slices.Contains([]string{"env_args", "eval_env_args", "reset_options"}, a.key) && (key == a.key || strings.HasPrefix(key, a.key+"."))
}

// choices returns the distinct values of the axis.
func (a axis) choices(algo catalog.Algo) (choices []choice, err error) {
	seen := map[string]bool{}
	for _, text := range a.values {
		c, err := a.choose(algo, text)
		if err != nil {
			return nil, err
		}
		if !seen[c.value] {
			seen[c.value], choices = true, append(choices, c)
		}
	}
	return choices, nil
}

func (a axis) choose(algo catalog.Algo, text string) (choice, error) {
	field, err := blankFields(algo).Find(a.key)
	if err != nil {
		return choice{}, err
	}
	value, err := field.Spell(text)
	return choice{a.key, value, a.key + "=" + text}, err
}

// size counts the points of the learner's grid, in a type that cannot wrap around.
func (l learner) size() float64 {
	n := 1.0
	for _, choices := range l.axes {
		n *= float64(len(choices))
	}
	return n
}

// points returns every way to take one choice from each axis.
func (l learner) points() [][]choice {
	points := [][]choice{nil}
	for _, choices := range l.axes {
		var longer [][]choice
		for _, point := range points {
			for _, c := range choices {
				longer = append(longer, append(slices.Clip(point), c))
			}
		}
		points = longer
	}
	return points
}
