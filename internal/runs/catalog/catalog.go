// Package catalog lists the registered learners by name, with their presets.
// Package experiment fills it, and the commands and the studies read it.
package catalog

import (
	"math"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/settings/suggest"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// Algo describes one learner.
type Algo struct {
	Name, Summary string
	// Default returns a pointer to a new config.
	Default func() any
	// Fits reports why the learner cannot act in a space.
	Fits func(action envs.Space) error
	// Presets is YAML, as [Algo.Sections] reads it.
	Presets string
	// Search is what tune tries by default, as KEY=VALUES pairs.
	Search []string
	// TakesClones means that a cloned policy fits its network, and Squashes that the clone must end in tanh.
	TakesClones, Squashes bool
	// Inherits reports whether a warm start takes a setting, of the learner or of the run, from its origin.
	Inherits func(key string) bool
	// Offline means that it learns from demonstrations alone.
	Offline bool
	// BuiltIn means that the gymbridge command has it.
	BuiltIn bool
	// Definition is the experiment.Algo that was registered.
	Definition any
}

// All has every learner, in the order of registration.
var All []Algo

// Cloning is the learner of imitate. It is not among All, since it needs more than an env.
var Cloning Algo

// Find returns the learner called name, in any case.
func Find(name string) (Algo, error) {
	var names []string
	for _, a := range All {
		if strings.EqualFold(a.Name, strings.TrimSpace(name)) {
			return a, nil
		}
		names = append(names, a.Name)
	}
	if Cloning.Name != "" && strings.EqualFold(Cloning.Name, strings.TrimSpace(name)) {
		return Cloning, nil
	}
	return Algo{}, usage.Errorf("unknown learner %q; the nearest is %s, and there are: %s\nIf it is a Go program's own learner, use that program",
		name, suggest.Nearest(name, names), strings.Join(names, ", "))
}

// Actions says in words which action spaces fit.
func (a Algo) Actions() string {
	bounded := envs.Box([]float64{-1}, []float64{1})
	var words []string
	for _, kind := range []struct {
		word   string
		sample envs.Space
	}{
		{"Discrete", envs.Discrete(2)},
		{"MultiDiscrete", envs.MultiDiscrete(2, 2)},
		{"MultiBinary", envs.MultiBinary(2)},
		{"Box", envs.Box([]float64{math.Inf(-1)}, []float64{math.Inf(1)})},
		{"bounded Box", bounded},
		{"mixed Tuple or Dict", envs.Tuple(envs.Discrete(2), bounded)},
	} {
		if a.Fits(kind.sample) == nil && !slices.Contains(words, strings.TrimPrefix(kind.word, "bounded ")) {
			words = append(words, kind.word)
		}
	}
	return strings.Join(words, ", ")
}

// Fitting names the learners that can train on an env with an action space.
func Fitting(action envs.Space) []string {
	names := []string{}
	for _, a := range All {
		if a.Fits(action) == nil && !a.Offline {
			names = append(names, a.Name)
		}
	}
	return names
}
