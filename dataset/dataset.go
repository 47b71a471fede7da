// Package dataset writes logged steps to an .npz file that includes their spaces. The gymbridge
// commands train iql, imitate and estimate read it. docs/offline.md describes the file.
package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/atomicfile"
	"github.com/gymbridge/gymbridge/internal/format/demos"
)

// Step is one decision and its reward, in the application's own units.
type Step struct {
	// Observation is what the action was chosen on, with any mask.
	Observation envs.Observation
	// Action has the elements of one action: for a Discrete, the choice itself.
	Action []float64
	Reward float64
	// Probability is the chance that the action had, or its density for a Box. It is 0 if that is not known.
	Probability float64
}

// Writer gathers episodes in memory, and writes them when it is closed. The steps of
// different streams may come in any order, and from any goroutine.
type Writer struct {
	path    string
	spec    envs.Spec
	actions []envs.Leaf

	mu      sync.Mutex
	check   *envs.Checker
	builder *demos.Builder // It is nil once the file is written.
	open    map[string]*demos.Episode
}

var errClosed = errors.New("the dataset is closed")

// Create returns a writer of the file at path, which must not exist. The spec needs only its spaces.
func Create(path string, spec envs.Spec) (*Writer, error) {
	if _, err := os.Lstat(path); err == nil {
		return nil, fmt.Errorf("%s: %w; remove it, or choose another name", path, fs.ErrExist)
	} else if !strings.HasSuffix(strings.ToLower(path), ".npz") {
		return nil, fmt.Errorf("a dataset is an .npz; give %s that ending", path)
	}
	if err := cmp.Or(spec.Validate(), atomicfile.Check(path)); err != nil {
		return nil, err
	}
	return &Writer{path: path, spec: spec, actions: spec.Action.Leaves(), check: envs.NewChecker(spec), builder: demos.NewBuilder(spec), open: map[string]*demos.Episode{}}, nil
}

// Add copies a step into a stream's episode, which it begins if there is none. A step that it refuses changes nothing.
func (w *Writer) Add(stream string, step Step) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.builder == nil {
		return errClosed
	} else if err := w.checkStep(step); err != nil {
		return fmt.Errorf("stream %q: %w", stream, err)
	}
	e := w.open[stream]
	if e == nil {
		e = &demos.Episode{}
		w.open[stream] = e
	}
	var obs envs.Observation
	obs.CopyFrom(step.Observation)
	e.Observations, e.Actions = append(e.Observations, obs), append(e.Actions, slices.Clone(step.Action))
	e.Rewards, e.Probabilities = append(e.Rewards, step.Reward), append(e.Probabilities, cmp.Or(step.Probability, math.NaN()))
	return nil
}

func (w *Writer) checkStep(step Step) error {
	space := w.spec.Action
	switch err := w.check.Observation(step.Observation); {
	case err != nil:
		return err
	case len(step.Action) != space.Size():
		return fmt.Errorf("the action has %d elements, but %v has %d", len(step.Action), space, space.Size())
	case !(math.Abs(step.Reward) <= math.MaxFloat32):
		return fmt.Errorf("the reward is %v; give a finite one", step.Reward)
	case step.Probability != 0 && !demos.IsProbability(step.Probability, space):
		return fmt.Errorf("the probability is %v; give one above 0 and at most 1, or 0 if it is not known", step.Probability)
	}
	action, mask := step.Action, step.Observation.Mask
	for _, leaf := range w.actions {
		for i, x := range action[:leaf.Size()] {
			box, low := leaf.Kind == envs.KindBox, leaf.Low.At(i)
			if !(math.Abs(x) <= math.MaxFloat32) || !box && (x != math.Trunc(x) || x < low || x > leaf.High.At(i)) {
				return fmt.Errorf("the action has %v, which is outside %v", x, leaf.Space)
			} else if box || mask == nil {
				continue
			} else if !mask[int(x-low)] {
				return fmt.Errorf("the mask forbids the action %v", x)
			}
			mask = mask[leaf.Choices(i):]
		}
		action = action[leaf.Size():]
	}
	return nil
}

// End ends a stream's episode. Terminated means that the task ended, and not that it was cut off. Last is
// the observation after its last step, or nil if that is not known: a step that was cut off is then not learned from.
func (w *Writer) End(stream string, last *envs.Observation, terminated bool) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	e := w.open[stream]
	if w.builder == nil {
		return errClosed
	} else if e == nil {
		return fmt.Errorf("stream %q has no episode to end; add a step first", stream)
	}
	if last != nil {
		last = &envs.Observation{Values: last.Values, Pixels: last.Pixels} // No action follows, so its mask may forbid all.
		if err := w.check.Observation(*last); err != nil {
			return fmt.Errorf("stream %q: %w", stream, err)
		}
	}
	e.Terminated = terminated
	w.end(stream, last)
	return nil
}

func (w *Writer) end(stream string, last *envs.Observation) {
	e := w.open[stream]
	if delete(w.open, stream); last == nil {
		last, e.Gaps = &e.Observations[len(e.Actions)-1], e.Gaps|demos.LacksLastObservation
	}
	e.Observations = append(e.Observations, *last)
	w.builder.Add(*e)
}

// Close writes the file, whole or not at all. Episodes that have not ended are kept, but do not
// count in the data's return. If it fails, the writer keeps its steps, and Close may be called again.
func (w *Writer) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.builder == nil {
		return nil
	}
	for _, stream := range slices.Sorted(maps.Keys(w.open)) {
		w.open[stream].Gaps = demos.LacksEnd
		w.end(stream, nil)
	}
	if w.builder.Steps() == 0 {
		return fmt.Errorf("%s is not written, since it has no steps", w.path)
	}
	if err := atomicfile.Create(w.path, w.builder.Write); err != nil {
		return err
	}
	w.builder = nil
	return nil
}
