package demos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/features"
)

const (
	// An action that was logged before clipping is rarely this many half-widths of its Box outside it.
	farAction = 20
	// probeSteps is how long an env is watched for observations outside its own space.
	probeSteps = 2000
)

var (
	versioned = regexp.MustCompile(`-v\d+$`)
	// variant matches the end of an id that names no other task.
	variant = regexp.MustCompile(`(NoFrameskip|Deterministic)?-v\d+$`)
)

// envName returns an env's id without its file, module or namespace.
func envName(id string) string { return id[strings.LastIndexAny(id, `:/\`)+1:] }

// CheckID refuses the data of another registered env. The name of a class or a function
// does not tell which env it makes.
func (d *Data) CheckID() error {
	theirs, ours := envName(d.envID), envName(d.spec.ID)
	switch {
	case theirs == ours || theirs == "":
	case versioned.MatchString(theirs) && versioned.MatchString(ours) && !strings.EqualFold(variant.ReplaceAllString(theirs, ""), variant.ReplaceAllString(ours, "")):
		return fmt.Errorf("was recorded on %s, not on %s; name that env, or to use it across tasks, save its arrays in an .npz without env_id", d.envID, ours)
	default:
		d.notef("The demonstrations were recorded on %s", d.envID)
	}
	return nil
}

// validator goes through the rows once.
type validator struct {
	*Data
	check                   *envs.Checker
	maskOf                  func(envs.Observation) []bool
	obs                     envs.Observation
	action                  []float64
	episodeIndex, step, row int

	clipped, far int // counts of steps, by their actions
	firstFar     error
}

func (d *Data) validate() error {
	episodes := d.countEpisodes()
	for _, a := range d.last.arrays {
		if a.rows() != episodes && d.next.arrays == nil {
			return fmt.Errorf("has %d rows in %s, but %d episodes", a.rows(), a.name, episodes)
		}
	}
	d.strays = map[int]error{}
	v := &validator{Data: d, check: envs.NewChecker(d.spec), maskOf: features.MaskOf(d.spec)}
	for e := range d.Episodes() {
		if err := v.episode(e); err != nil {
			return v.placed(err)
		}
	}
	if 2*v.far > d.Steps() {
		return v.firstFar
	}
	if v.clipped > 0 {
		d.notef("%d of the %d demonstrated actions lie outside the env's bounds, and are clipped to them", v.clipped, d.Steps())
	}
	d.checkProbabilities()
	return nil
}

// checkProbabilities drops them all if one is unusable. Only estimates need them, so that is no reason to refuse the data.
func (d *Data) checkProbabilities() {
	for row := 0; d.probabilities != nil && row < d.Steps(); row++ {
		if p := d.Probability(row); !IsProbability(p, d.spec.Action) {
			d.notef("The logged probabilities are left out, since row %d has %v", row, p)
			d.probabilities = nil
		}
	}
}

// IsProbability reports whether an action that was taken can have had the probability p. That of a Box is a density.
func IsProbability(p float64, action envs.Space) bool {
	const rounding = 1e-6
	return p > 0 && (p <= 1+rounding || p <= math.MaxFloat64 && len(action.Options()) < action.Size())
}

func (v *validator) placed(err error) error {
	if v.lines != nil {
		return fmt.Errorf("does not fit the spaces in %s %d: %w", v.unit, v.lines[v.row], err)
	} else if v.unordered != "" {
		return fmt.Errorf("does not fit the env in row %d: %w", v.row, err)
	}
	return fmt.Errorf("does not fit the env in episode %d, step %d: %w", v.episodeIndex, v.step, err)
}

func (v *validator) episode(e Span) error {
	for step := range e.Steps {
		row := e.First + step
		v.episodeIndex, v.step, v.row = e.index, step, row
		v.Observation(&v.obs, row)
		if err := v.checkObservation(); err != nil {
			return err
		}
		if err := v.checkAction(row); err != nil {
			return err
		}
		if v.rewards != nil && !(math.Abs(v.Reward(row)) <= math.MaxFloat32) {
			return fmt.Errorf("the reward is %v", v.Reward(row))
		}
	}
	if !e.HasLast {
		return nil
	}
	v.Last(&v.obs, e)
	return v.checkObservation()
}

func (v *validator) checkObservation() error {
	if err := v.check.Observation(v.obs); err != nil {
		return err
	}
	v.eachOutside(v.obs, func(l *leaf, i int, x float64) {
		if excess(l, i, x) > 1 && v.strays[l.Offset+i] == nil {
			v.strays[l.Offset+i] = v.placed(fmt.Errorf("observation%s has %.7g at index %d, far outside %v; "+
				"store observations in the env's own units and order, or widen its space", l.Path, x, i, l.Space))
		}
	})
	return nil
}

func (d *Data) eachOutside(obs envs.Observation, found func(l *leaf, i int, x float64)) {
	for index := range d.seen.leaves {
		if l := &d.seen.leaves[index]; !l.isImage && l.isBounded {
			for i, x := range obs.Values[l.Offset:][:l.size] {
				if isOutside(l, i, x) && (x != 0 || !l.Padded && !l.Entities) { // Padding is zero, whatever the bounds.
					found(l, i, x)
				}
			}
		}
	}
}

// excess returns how far x lies outside its bounds, in halves of their distance. Where
// they have none to go by, the unit is the size of the bound that x passes, and at least 1.
func excess(l *leaf, i int, x float64) float64 {
	low, high := l.Low.At(i), l.High.At(i)
	bound, unit := min(max(x, low), high), (high-low)/2
	if unit == 0 || unit > 1e30 {
		unit = max(math.Abs(bound), 1)
	}
	return math.Abs(x-bound) / unit
}

// checkAction refuses what the env would not take, and counts what it would clip.
func (v *validator) checkAction(row int) error {
	v.action = v.loggedAction(v.action, row)
	mask, clipped, far := v.maskOf(v.obs), 0, 0
	for index := range v.actions.leaves {
		l, name := &v.actions.leaves[index], v.actions.arrays[index].name
		for i, x := range v.action[l.Offset:][:l.size] {
			switch box := l.Kind == envs.KindBox; {
			case !(math.Abs(x) <= math.MaxFloat32) || !box && (x != math.Floor(x) || x < l.Low.At(i) || x > l.High.At(i)):
				return fmt.Errorf("%s has %v, which is outside %v; store what the env was given", name, x, l.Space)
			case box && isOutside(l, i, x):
				if clipped = 1; excess(l, i, x) > farAction {
					far = 1
				}
				if far > 0 && v.firstFar == nil {
					v.firstFar = v.placed(fmt.Errorf("%s has %.7g, and most are as far outside %v; store actions in the env's own units", name, x, l.Space))
				}
			case !box && mask != nil:
				if allowed := mask[int(x-l.Low.At(i))]; !allowed && v.spec.ActionOver != "" {
					return fmt.Errorf("action_masks forbids the action, or it chooses the padding of %s", v.spec.ActionOver)
				} else if !allowed {
					return errors.New("action_masks forbids the action")
				}
				mask = mask[l.Choices(i):]
			}
		}
	}
	v.clipped, v.far = v.clipped+clipped, v.far+far
	return nil
}

// CheckEnv refuses data that env cannot have made: that of another env, or with observations far
// outside bounds that env keeps to. To find that out it may reset and step env. If env is nil, the bounds
// of the spaces count as kept. Its error follows the file's name.
func (d *Data) CheckEnv(ctx context.Context, env envs.Vector) error {
	if env == nil {
		return d.firstStray()
	}
	if err := d.CheckID(); err != nil || len(d.strays) == 0 {
		return err
	}
	excuse := func(l *leaf, i int, _ float64) { delete(d.strays, l.Offset+i) }
	first, err := env.Reset(ctx, envs.Seeds(0, "demonstrations", env.Len()))
	for _, obs := range first {
		d.eachOutside(obs, excuse)
	}
	// A demonstrated action may be forbidden in another state.
	masked := len(first) > 0 && first[0].Mask != nil
	for step := 0; step < probeSteps/env.Len() && len(d.strays) > 0 && err == nil && !masked; step++ {
		var results []envs.Result
		results, err = env.Step(ctx, slices.Repeat(d.Action(nil, step%d.Steps()), env.Len()))
		for _, result := range results {
			d.eachOutside(result.Observation, excuse)
		}
	}
	return errors.Join(d.firstStray(), err)
}

func (d *Data) firstStray() error {
	if len(d.strays) == 0 {
		return nil
	}
	return d.strays[slices.Min(slices.Collect(maps.Keys(d.strays)))]
}
