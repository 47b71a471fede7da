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
	"terminals": "terminations", "terminal": "terminations", "terminated": "terminations", "done": "dones",
	"timeouts": "truncations", "truncated": "truncations", "episode_id": "episode_ids",
}

// arrayNames are those that Read takes. It passes over any other.
var arrayNames = strings.Fields(`observations next_observations final_observations actions rewards
	terminations truncations dones episode_starts indices action_masks env_id probabilities episode_gaps episode_ids`)

// extras are names that a user's own arrays may have too, so they may hold anything.
var extras = []string{"env_id", "spaces", "probabilities"}

// bytesPerStep is the most that a step needs beside its arrays: its mark, the flags
// that splitTrajectories adds, and its place in [Data.ShuffledRows].
const bytesPerStep = 8

// Options say how to read data. Each field may be zero.
type Options struct {
	// Spec is what the data must fit. If it is nil, the spaces come from the data, and Sets marks their entities.
	Spec *envs.Spec
	Sets envs.Sets
	// Columns names those of a table, by their roles. Python is the interpreter that has Minari.
	Columns envs.Args
	Python  string
}

// Read returns the demonstrations in an .npz, if they fit an env. Its errors follow the file's name.
func Read(path string, spec envs.Spec) (*Data, error) { return ReadWith(path, Options{Spec: &spec}) }

// ReadWith is [Read] with options.
func ReadWith(path string, opts Options) (*Data, error) {
	archive, err := zip.OpenReader(path)
	if err != nil {
		return nil, fmt.Errorf("cannot be read as an .npz (%w); write one with numpy.savez, or with eval --record, or end a table's name in .csv or .parquet", err)
	}
	defer archive.Close()
	r := &reader{Data: &Data{}, files: map[string]*zip.File{}, arrays: map[string]*array{}}
	var total, largest float64
	for _, file := range archive.File {
		name := strings.TrimSuffix(file.Name, ".npy")
		root, _, _ := strings.Cut(name, "/")
		name, root = cmp.Or(otherNames[root], root)+name[len(root):], cmp.Or(otherNames[root], root)
		if other := r.files[name]; other != nil {
			return nil, fmt.Errorf("has both %s and %s; keep one", other.Name, file.Name)
		}
		if r.files[name] = file; slices.Contains(arrayNames, root) {
			total, largest = total+float64(file.UncompressedSize64), max(largest, float64(file.UncompressedSize64))
		}
	}
	r.reserve(total + largest) // an array in Fortran order is copied once
	if opts.Spec != nil {
		r.spec = *opts.Spec
	} else {
		r.findSpec(opts.Sets)
	}
	return r.finish()
}

// finish takes in the arrays, and checks them against the spaces.
func (r *reader) finish() (*Data, error) {
	if r.load(); r.err != nil {
		return nil, r.err
	}
	r.markEnds()
	if err := r.validate(); err != nil {
		return nil, err
	}
	return r.Data, nil
}

// reader keeps its first error, and reads nothing after it.
type reader struct {
	*Data
	files  map[string]*zip.File
	arrays map[string]*array // These have been read from the files, or were never in one.
	err    error
	steps  int

	terminations, truncations, dones, starts, gaps, ids *array
}

func (r *reader) failf(format string, args ...any) {
	r.err = cmp.Or(r.err, fmt.Errorf(format, args...))
}

func (r *reader) reserve(bytes float64) {
	if err := sysmem.Fit(bytes, "the data", "keep fewer episodes"); err != nil {
		r.failf("is too large: %w", err)
	}
}

func (r *reader) load() {
	if r.err != nil {
		return
	}
	if id := r.open("env_id"); id != nil && id.kind == 'U' {
		r.envID = id.text()
	}
	if r.actions = r.columns("actions", r.spec.Action, true); r.err != nil {
		return
	}
	if r.steps = r.actions.arrays[0].rows(); r.steps > math.MaxInt32 {
		r.failf("has %d steps, over the limit of %d; keep fewer episodes", r.steps, math.MaxInt32)
	}
	r.reserve(bytesPerStep * float64(r.steps))
	r.seen = r.columns("observations", r.spec.Observation, true)
	r.next, r.last = r.columns("next_observations", r.spec.Observation, false), r.columns("final_observations", r.spec.Observation, false)
	r.rewards, r.terminations, r.truncations = r.array("rewards", nil), r.array("terminations", nil), r.array("truncations", nil)
	r.dones, r.starts, r.masks = r.array("dones", nil), r.array("episode_starts", nil), r.array("action_masks", []int{maskSize(r.spec)})
	if r.err == nil && r.files["indices"] != nil && r.seen.arrays[0].rows() > r.steps {
		r.splitTrajectories()
	}
	if p := r.open("probabilities"); p != nil && p.kind == 'f' && len(p.data) == r.steps*p.width {
		r.probabilities = p
	} else if p != nil {
		r.notef("The array probabilities is left out, since it does not have one number for each step")
	}
	r.gaps, r.ids = r.array("episode_gaps", nil), r.open("episode_ids")
	others := []*array{r.ids, r.gaps, r.rewards, r.terminations, r.truncations, r.dones, r.starts, r.masks}
	for _, a := range slices.Concat(r.actions.arrays, r.seen.arrays, r.next.arrays, others) {
		if a != nil && a.rows() != r.steps {
			r.failf("has %d rows in %s, but %d actions; give each a row for every step, and put the episodes' last observations in final_observations", a.rows(), a.name, r.steps)
		}
	}
}

// splitTrajectories converts the layout of the imitation library. There, indices has the first
// step of each episode but the first, each episode's observations end with its last one, and
// terminal has a row for each episode.
func (r *reader) splitTrajectories() {
	indices := r.open("indices")
	if indices == nil {
		return
	}
	episodes := indices.rows() + 1
	if len(indices.shape) != 1 || indices.kind == 'U' || r.terminations != nil && r.terminations.rows() != episodes ||
		slices.ContainsFunc(r.seen.arrays, func(a *array) bool { return a.rows() != r.steps+episodes }) {
		r.failf("has indices for %d episodes, so it needs %d rows in obs and %[1]d in terminal, as the imitation library writes them", episodes, r.steps+episodes)
		return
	}
	terminal := r.terminations
	r.terminations, r.truncations, r.last = newArray("terminations", "bool", nil), newArray("truncations", "bool", nil), columns{leaves: r.seen.leaves}
	for _, a := range r.seen.arrays {
		r.last.arrays = append(r.last.arrays, &array{name: a.name, shape: []int{episodes}, kind: a.kind, width: a.width})
	}
	for episode, first := 0, 0; episode < episodes; episode++ {
		end := float64(r.steps)
		if episode < episodes-1 {
			end = indices.at(episode)
		}
		if !(float64(first+1) <= end && end <= float64(r.steps)) {
			r.failf("has indices that do not rise from 1 to below its %d actions; give the first step of each episode but the first", r.steps)
			return
		}
		steps := int(end) - first
		for i, a := range r.seen.arrays {
			size := len(a.data) / a.rows()
			own := a.data[(first+episode)*size:][:(steps+1)*size]
			r.last.arrays[i].data = append(r.last.arrays[i].data, own[steps*size:]...)
			copy(a.data[first*size:], own[:steps*size])
		}
		// The library counts an episode that the time limit ended as terminal too.
		terminated := isSet(terminal, episode) && steps != r.spec.MaxSteps
		for step := range steps {
			r.terminations.addRow(number(step == steps-1 && terminated))
			r.truncations.addRow(number(step == steps-1 && !terminated))
		}
		first += steps
	}
	for _, a := range r.seen.arrays {
		a.shape[0] = r.steps
	}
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
		if c.arrays = append(c.arrays, a); c.leaves[i].isImage {
			r.toPixels(a)
		}
	}
	return c
}

// toPixels converts the array of an image to uint8, in place.
func (r *reader) toPixels(a *array) {
	count := len(a.data) / a.width
	for i := 0; i < count && (a.kind != 'u' || a.width > 1); i++ {
		x := a.at(i)
		if a.data[i] = uint8(x); x != float64(a.data[i]) {
			r.failf("does not fit the env in row %d: %s has %v, but the env's pixels are whole numbers from 0 to 255", i/(count/a.rows()), a.name, x)
			return
		}
	}
	a.kind, a.width, a.data = 'u', 1, a.data[:count]
}

// open returns nil if the file has no array of that name.
func (r *reader) open(name string) (a *array) {
	file := r.files[name]
	if file == nil || r.err != nil || r.arrays[name] != nil {
		return r.arrays[name]
	}
	content, err := file.Open()
	if err == nil {
		defer content.Close()
		a, err = readArray(name, content, int64(file.UncompressedSize64))
	}
	r.arrays[name] = a
	if err != nil && (!slices.Contains(extras, name) || !errors.Is(err, errNotNumbers)) {
		r.failf("has an array %s that cannot be read: %w", name, err)
	}
	return a
}

// array returns one whose rows have that shape, but for axes of length 1, or nil if there is none.
func (r *reader) array(name string, shape []int) *array {
	squeezed := func(shape []int) []int {
		return slices.DeleteFunc(slices.Clone(shape), func(n int) bool { return n == 1 })
	}
	switch a := r.open(name); {
	case a == nil:
	case a.kind == 'U':
		r.failf("has an array %s that cannot be read: %w", name, errNotNumbers)
	case a.rows() == 0:
		r.failf("has no steps in %s", name)
	case !slices.Equal(squeezed(a.shape[1:]), squeezed(shape)):
		r.failf("does not fit the env from episode 0, step 0 on: %s has the shape %s, where the env needs %s for each step; "+
			"give the env the arguments, wrappers and frame stack that the data was made with", name, tuple(a.shape), tuple(shape))
	default:
		return a
	}
	return nil
}
