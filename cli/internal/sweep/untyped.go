package sweep

import (
	"path/filepath"

	"github.com/gymbridge/gymbridge/internal/runs/catalog"
)

// typedFile marks a folder whose env arguments have type tags. py/gymbridge/_train/factory.py reads it too.
const typedFile = ".typed_args"

// isUntyped reports whether a release without type tags began the folder. The call that began
// it now has tags, which are dropped, so that it names the same runs and added runs are like them.
func isUntyped(out string) bool {
	return !exists(filepath.Join(out, typedFile)) && (exists(filepath.Join(out, presetsFile)) || begunByFirstRelease(out))
}

// untagged returns the value of a learner's setting without type tags.
func untagged(algo catalog.Algo, key, value string) string {
	fields := blankFields(algo)
	field, err := fields.Find(key)
	if err != nil || field.Set(value) != nil {
		return value
	}
	before := field.String()
	if fields.Untag(); field.String() == before {
		return value
	}
	return field.String()
}

func (l learner) untagAxes() {
	for _, choices := range l.axes {
		for i, c := range choices {
			choices[i].value = untagged(l.Algo, c.key, c.value)
		}
	}
}

// Stored returns the value of a setting as the pool's folder spells it.
func (p *Pool) Stored(key, value string) string {
	if p.planner.untyped {
		return untagged(p.learner.Algo, key, value)
	}
	return value
}
