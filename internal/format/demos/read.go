package demos

import (
	"archive/zip"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/sysmem"
)

// otherNames are those under which D4RL, imitation and Stable-Baselines keep the same arrays.
var otherNames = map[string]string{
	"obs": "observations", "next_obs": "next_observations", "acts": "actions", "rews": "rewards",
	"terminals": "terminations", "terminated": "terminations", "timeouts": "truncations", "truncated": "truncations",
}

// Read returns the episodes of a file, if they fit an env. Its errors follow the file's name.
func Read(path string, spec envs.Spec) ([]Episode, error) {
	archive, err := zip.OpenReader(path)
	if err != nil {
		return nil, fmt.Errorf("cannot be read as an .npz (%w); write one with numpy.savez, or with eval --record", err)
	}
	defer archive.Close()
	r := &reader{spec: spec, files: map[string]*zip.File{}, check: envs.NewChecker(spec)}
	for _, file := range archive.File {
		name := strings.TrimSuffix(file.Name, ".npy")
		root, _, _ := strings.Cut(name, "/")
		name = cmp.Or(otherNames[root], root) + name[len(root):]
		if other := r.files[name]; other != nil {
			return nil, fmt.Errorf("has both %s and %s; keep one", other.Name, file.Name)
		}
		r.files[name] = file
	}
	if r.load(); r.err != nil {
		return nil, r.err
	}
	return r.episodes()
}

// reader keeps its first error, and reads nothing after it.
type reader struct {
	spec  envs.Spec
	check *envs.Checker
	files map[string]*zip.File
	err   error
	bytes float64
	steps int

	seen, next, last, actions                                columns
	rewards, terminations, truncations, dones, starts, masks *array
}

func (r *reader) failf(format string, args ...any) {
	r.err = cmp.Or(r.err, fmt.Errorf(format, args...))
}

func (r *reader) load() {
	r.actions = r.columns("actions", r.spec.Action, true)
	r.seen = r.columns("observations", r.spec.Observation, true)
	r.next, r.last = r.columns("next_observations", r.spec.Observation, false), r.columns("final_observations", r.spec.Observation, false)
	r.rewards, r.terminations, r.truncations = r.array("rewards", nil), r.array("terminations", nil), r.array("truncations", nil)
	r.dones, r.starts, r.masks = r.array("dones", nil), r.array("episode_starts", nil), r.array("action_masks", []int{maskSize(r.spec)})
}

func (r *reader) columns(name string, space envs.Space, needed bool) columns {
	c := columns{leaves: layout(name, space)}
	for i, suffix := range suffixes(space) {
		a := r.array(name+suffix, c.leaves[i].Shape)
		if a == nil && (needed || i > 0) {
			r.failf("has no array %s, which the env's %v needs; it has: %.300s", name+suffix, space, strings.Join(slices.Sorted(maps.Keys(r.files)), ", "))
		}
		if a == nil {
			return columns{}
		}
		c.arrays = append(c.arrays, a)
	}
	return c
}

// array returns one whose rows have that shape, but for axes of length 1, or nil if there is none.
func (r *reader) array(name string, shape []int) *array {
	file := r.files[name]
	if file == nil || r.err != nil {
		return nil
	}
	r.bytes += 3 * float64(file.UncompressedSize64) // for the file's numbers, and their float64s
	if r.err = sysmem.Fit(r.bytes, "the data", "keep fewer episodes"); r.err != nil {
		r.err = fmt.Errorf("is too large: %w", r.err)
		return nil
	}
	var a *array
	content, err := file.Open()
	if err == nil {
		defer content.Close()
		a, err = readArray(name, content, int64(file.UncompressedSize64))
	}
	squeezed := func(shape []int) []int {
		return slices.DeleteFunc(slices.Clone(shape), func(n int) bool { return n == 1 })
	}
	switch {
	case err != nil:
		r.failf("has an array %s that cannot be read: %w", name, err)
	case a.rows() == 0:
		r.failf("has no steps in %s", name)
	case !slices.Equal(squeezed(a.shape[1:]), squeezed(shape)):
		r.failf("does not fit the env from episode 0, step 0 on: %s has the shape %s, where the env needs %s for each step; "+
			"give the env the arguments, wrappers and frame stack that the data was made with", name, tuple(a.shape), tuple(shape))
	case r.steps > 0 && a.rows() != r.steps && !strings.HasPrefix(name, "final_"):
		r.failf("has %d rows in %s, but %d actions; give each a row for every step, and put the episodes' last observations in final_observations", a.rows(), name, r.steps)
	default:
		r.steps = cmp.Or(r.steps, a.rows())
		return a
	}
	return nil
}

func isSet(a *array, row int) bool { return a != nil && row < a.rows() && a.at(row) != 0 }

func (r *reader) episodes() ([]Episode, error) {
	var all []Episode
	var e Episode
	for row := range r.steps {
		step, err := len(e.Actions), r.addStep(&e, row)
		done := isSet(r.dones, row) || isSet(r.starts, row+1)
		ends := done || isSet(r.terminations, row) || isSet(r.truncations, row) || row == r.steps-1
		if err == nil && !ends && r.next.arrays != nil {
			ends, err = r.breaksOff(row)
		}
		if err == nil && ends {
			// Dones do not tell a time limit from the task's own end.
			e.Terminated = isSet(r.terminations, row) || done && r.terminations == nil && !isSet(r.truncations, row) && step+1 != r.spec.MaxSteps
			e.Unmarked = cmp.Or(r.terminations, r.truncations, r.dones, r.starts) == nil
			err = r.addLast(&e, row, len(all))
		}
		if err != nil {
			return nil, fmt.Errorf("does not fit the env in episode %d, step %d: %w", len(all), step, err)
		}
		if ends {
			all, e = append(all, e), Episode{}
		}
	}
	for _, a := range r.last.arrays {
		if a.rows() != len(all) && r.next.arrays == nil {
			return nil, fmt.Errorf("has %d rows in %s, but %d episodes", a.rows(), a.name, len(all))
		}
	}
	return all, nil
}

// breaksOff reports whether a row leads elsewhere than to the next, as in a shuffled replay.
func (r *reader) breaksOff(row int) (bool, error) {
	next, err := r.observation(r.next, row)
	following, _ := r.seen.row(row + 1) // checked in its turn
	return !slices.Equal(next.Values, following.Values) || !slices.Equal(next.Pixels, following.Pixels), err
}

func (r *reader) addStep(e *Episode, row int) error {
	obs, err := r.observation(r.seen, row)
	if err != nil {
		return err
	}
	for i, size := 0, maskSize(r.spec); r.masks != nil && i < size; i++ {
		obs.Mask = append(obs.Mask, r.masks.at(row*size+i) != 0)
	}
	action, _ := r.actions.row(row)
	if err := checkAction(r.actions, action.Values, obs.Mask); err != nil {
		return err
	}
	e.Observations, e.Actions = append(e.Observations, obs), append(e.Actions, action.Values)
	if r.rewards == nil {
		return nil
	}
	reward := r.rewards.at(row)
	if !(math.Abs(reward) <= math.MaxFloat32) {
		return fmt.Errorf("the reward is %v", reward)
	}
	e.Rewards = append(e.Rewards, reward)
	return nil
}

// addLast adds the observation that followed an episode's last row, if the file has it.
func (r *reader) addLast(e *Episode, row, episode int) error {
	from := r.next
	if from.arrays == nil {
		from, row = r.last, episode
	}
	if from.arrays == nil || slices.ContainsFunc(from.arrays, func(a *array) bool { return row >= a.rows() }) {
		return nil
	}
	obs, err := r.observation(from, row)
	e.Observations = append(e.Observations, obs)
	return err
}

func (r *reader) observation(c columns, row int) (envs.Observation, error) {
	obs, err := c.row(row)
	if err != nil {
		return obs, err
	}
	return obs, r.check.Observation(obs)
}

func (c columns) row(row int) (obs envs.Observation, err error) {
	for i, l := range c.leaves {
		a, size := c.arrays[i], l.Size()
		if l.IsImage() && a.kind == 'u' && a.width == 1 {
			obs.Pixels = append(obs.Pixels, a.data[row*size:][:size]...)
			continue
		}
		for j, image := 0, l.IsImage(); j < size; j++ {
			switch x := a.at(row*size + j); {
			case !image:
				obs.Values = append(obs.Values, x)
			case x != float64(uint8(x)):
				return obs, fmt.Errorf("%s has %v, but the env's pixels are whole numbers from 0 to 255", a.name, x)
			default:
				obs.Pixels = append(obs.Pixels, uint8(x))
			}
		}
	}
	return obs, nil
}

// checkAction refuses what the env would not take. A Box gets a little room, for rounding.
func checkAction(c columns, action []float64, mask []bool) error {
	for i, l := range c.leaves {
		for j, x := range action[l.Offset:][:l.Size()] {
			low, high := l.Low.At(j), l.High.At(j)
			slack := 0.0
			if l.Kind == envs.KindBox {
				slack = 1e-3 * math.Abs(x)
			}
			if !(low-slack <= x && x <= high+slack && math.Abs(x) <= math.MaxFloat32) || l.Kind != envs.KindBox && x != math.Floor(x) {
				return fmt.Errorf("%s has %v, which is outside %v; store what the env was given, after any clipping", c.arrays[i].name, x, l.Space)
			}
			if l.Kind == envs.KindBox || mask == nil {
				continue
			}
			if !mask[int(x-low)] {
				return errors.New("action_masks forbids the action")
			}
			mask = mask[l.Choices(j):]
		}
	}
	return nil
}
