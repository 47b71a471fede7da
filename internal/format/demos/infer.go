package demos

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/spacesfile"
)

// MaxChoices is the most values that a Discrete can have if it is worked out from the data.
const MaxChoices = 10_000

// Floats are choices too, if all are whole and they span less than this.
const fewChoices = 100

// findSpec takes the spaces that the file states, or else works them out from its arrays.
func (r *reader) findSpec(sets envs.Sets) {
	var err error
	if stated := r.open("spaces"); stated != nil && stated.kind == 'U' {
		r.spec, err = spacesfile.Parse([]byte(stated.text()))
	} else {
		r.spec = envs.Spec{Observation: r.inferSpace("observations", observationSpace), Action: r.inferSpace("actions", r.actionSpace)}
		err = r.spec.Validate()
		r.inferStepLimit()
	}
	if err == nil && r.err == nil {
		r.spec, err = sets.Apply(r.spec)
	}
	if err != nil {
		r.failf("does not give usable spaces: %w; give them with --spaces", err)
	}
}

// inferSpace returns the space of the array with that name, or the Dict or Tuple of the arrays below it.
func (r *reader) inferSpace(name string, leaf func(*array) envs.Space) envs.Space {
	if a := r.open(name); a != nil && a.kind != 'U' && len(a.data) > 0 && a.rows() > 0 {
		return leaf(a)
	} else if a != nil {
		r.failf("has no rows of numbers in %s", name)
	}
	parts := map[string]envs.Space{}
	for _, file := range slices.Sorted(maps.Keys(r.files)) {
		rest, below := strings.CutPrefix(file, name+"/")
		if key, _, _ := strings.Cut(rest, "/"); below && parts[key].Kind == "" && r.err == nil {
			parts[key] = r.inferSpace(name+"/"+key, leaf)
		}
	}
	if len(parts) == 0 {
		r.failf("has no array %s; it has: %.300s", name, strings.Join(slices.Sorted(maps.Keys(r.files)), ", "))
	}
	tuple := envs.Tuple()
	for i := range len(parts) {
		part, numbered := parts[strconv.Itoa(i)]
		if tuple.Parts = append(tuple.Parts, part); !numbered {
			return envs.Dict(parts)
		}
	}
	return tuple
}

func observationSpace(a *array) envs.Space {
	shape := a.shape[1:]
	if a.kind == 'u' && a.width == 1 && len(shape) >= 2 {
		return envs.Image(shape...)
	} else if a.kind != 'f' && len(shape) == 0 {
		if low, high := a.extremes(); low[0] >= 0 && high[0] < MaxChoices {
			return envs.Discrete(int(high[0]) + 1)
		}
	}
	return Unbounded(shape...)
}

// Unbounded returns a Box without limits. Without a shape, it has one element.
func Unbounded(shape ...int) envs.Space {
	return envs.Box([]float64{math.Inf(-1)}, []float64{math.Inf(1)}, shape...)
}

func (r *reader) actionSpace(a *array) envs.Space {
	low, high := a.extremes()
	if a.kind == 'f' && !(len(a.shape) <= 2 && slices.Max(high)-slices.Min(low) < fewChoices && a.isWhole()) {
		return ActionBox(low, high, a.shape[1:]...)
	}
	if masks := r.open("action_masks"); masks != nil && len(masks.shape) == 2 && len(low) == 1 && a.name == "actions" {
		return envs.Discrete(masks.shape[1])
	}
	if slices.Max(high)-slices.Min(low) >= MaxChoices {
		r.failf("has whole numbers from %v to %v in %s, too many for discrete actions; store them as floats, or give --spaces", slices.Min(low), slices.Max(high), a.name)
	}
	return Choices(low, high)
}

// Choices returns the space of whole numbers in those ranges: a Discrete if there is one.
func Choices(low, high []float64) envs.Space {
	space := envs.Space{Kind: envs.KindDiscrete, DType: "int64", Low: low, High: high}
	if len(low) > 1 {
		space.Kind, space.Shape = envs.KindMultiDiscrete, []int{len(low)}
	}
	return space
}

// ActionBox returns the Box of actions that were seen in those ranges, so that no policy leaves them.
// Ranges that nearly reach ±1 stand for ±1, the bounds of most envs.
func ActionBox(low, high []float64, shape ...int) envs.Space {
	const near = 0.9
	if lowest, highest := slices.Min(low), slices.Max(high); -1 <= lowest && lowest <= -near && near <= highest && highest <= 1 {
		low, high = slices.Repeat([]float64{-1}, len(low)), slices.Repeat([]float64{1}, len(high))
	}
	return envs.Box(low, high, shape...)
}

func (a *array) isWhole() bool {
	for i := range len(a.data) / a.width {
		if x := a.at(i); x != math.Trunc(x) || math.IsInf(x, 0) {
			return false
		}
	}
	return true
}

// extremes returns the range of each element of a row, leaving out what is not finite.
func (a *array) extremes() (low, high []float64) {
	return Extremes(len(a.data)/a.width/a.rows(), len(a.data)/a.width, a.at)
}

// Extremes returns the range of each element of rows that lie end to end. It leaves out what is not finite.
func Extremes(width, count int, at func(i int) float64) (low, high []float64) {
	low, high = slices.Repeat([]float64{math.Inf(1)}, width), slices.Repeat([]float64{math.Inf(-1)}, width)
	for first := 0; first < count; first += width {
		for j := range width {
			if x := at(first + j); (x <= low[j] || x >= high[j]) && math.Abs(x) <= math.MaxFloat32 {
				low[j], high[j] = min(low[j], x), max(high[j], x)
			}
		}
	}
	return low, high
}

// inferStepLimit finds the limit in a file whose flags do not tell a timeout from the task's own end.
func (r *reader) inferStepLimit() {
	dones, starts := r.open("dones"), r.open("episode_starts")
	flags := dones
	if flags == nil {
		flags = starts
	}
	if flags == nil || flags.kind == 'U' || len(flags.data) != flags.rows()*flags.width || r.files["terminations"] != nil || r.files["truncations"] != nil {
		return
	}
	var lengths []int
	for row, first := 0, 0; row < flags.rows(); row++ {
		if isSet(dones, row) || dones == nil && isSet(starts, row+1) {
			lengths, first = append(lengths, row+1-first), row+1
		}
	}
	if limit, note := StepLimit(lengths); limit > 0 {
		r.spec.MaxSteps, r.Notes = limit, append(r.Notes, note)
	}
}

// StepLimit returns the limit that the lengths of episodes suggest, or 0, and a note that says so. Short
// episodes of one length more likely belong to a task of that many steps, whose last reward must not be lost.
func StepLimit(lengths []int) (limit int, note string) {
	const shortest, fewest = 100, 3
	lengths = slices.Sorted(slices.Values(lengths))
	if n := len(lengths); n < fewest || lengths[n-1] < shortest || lengths[n-fewest] != lengths[n-1] {
		return 0, ""
	}
	limit = lengths[len(lengths)-1]
	return limit, "The longest episodes all have " + strconv.Itoa(limit) + " steps, so their ends count as timeouts; if they are not, mark the ends as terminations"
}
