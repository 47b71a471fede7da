package demos

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
)

// mark says how a step ends its episode. It is 0 for a step that does not.
type mark = uint8

const (
	// stated is an end that the file gives: by a flag, by a next observation that
	// differs from the following row's, or by having no more rows.
	stated mark = 1 << iota
	// whole is the end of a complete episode: by a flag, or at the env's step limit.
	whole
	terminated
	// hasLast means that the file has the observation that the step led to.
	hasLast
	// resumed is the end of rows that do not begin at their episode's start.
	resumed
)

// Gaps says what an episode lacks. The array episode_gaps has it in the episode's last row.
type Gaps uint8

// The gaps.
const (
	LacksStart Gaps = 1 << iota
	LacksEnd
	LacksLastObservation
)

// apply returns the mark of an episode's end, given its gaps.
func (g Gaps) apply(m mark) mark {
	if g&LacksStart != 0 {
		m |= resumed
	}
	if g&(LacksStart|LacksEnd) != 0 {
		m &^= whole
	}
	if g&LacksLastObservation != 0 {
		m &^= hasLast
	}
	return m
}

// Span is the rows of one episode.
type Span struct {
	First, Steps int
	// HasLast means that [Data.Last] has the observation after the episode.
	Terminated, HasLast bool
	// Whole means a complete episode. Resumed means that its first steps are missing.
	Whole, Resumed bool

	index int
}

// Known counts the steps whose outcome is known. It leaves out the last, if its value needs an observation that the data lacks.
func (e Span) Known() int {
	if e.HasLast || e.Terminated {
		return e.Steps
	}
	return e.Steps - 1
}

// Ordered reports whether the rows are episodes end to end. If they are not, a [Span] need not begin with an episode's first step.
func (d *Data) Ordered() bool { return d.unordered == "" }

// Episodes yields the episodes in order.
func (d *Data) Episodes() iter.Seq[Span] {
	return func(yield func(Span) bool) {
		first, index := 0, 0
		for row, m := range d.marks {
			if m == 0 {
				continue
			}
			if !yield(Span{first, row + 1 - first, m&terminated != 0, m&hasLast != 0, m&whole != 0, m&resumed != 0, index}) {
				return
			}
			first, index = row+1, index+1
		}
	}
}

// Size gives the number of steps, and of episodes if the rows show them.
func (d *Data) Size() string {
	if d.unordered != "" {
		return fmt.Sprintf("%d steps", d.Steps())
	}
	return fmt.Sprintf("%d steps (episodes: %d)", d.Steps(), d.countEpisodes())
}

func (d *Data) countEpisodes() (n int) {
	for range d.Episodes() {
		n++
	}
	return n
}

// MeanReturn returns that of the complete episodes, or nil if the data does not show any.
func (d *Data) MeanReturn() *float64 {
	if d.rewards == nil || d.unordered != "" {
		return nil
	}
	sum, episodes := 0.0, 0
	for e := range d.Episodes() {
		if e.Whole {
			episodes++
			for step := range e.Steps {
				sum += d.Reward(e.First + step)
			}
		}
	}
	if episodes == 0 {
		return nil
	}
	return new(sum / float64(episodes))
}

// CheckTransitions reports why a replay cannot take the steps. Its error follows the file's name.
func (d *Data) CheckTransitions() error {
	switch {
	case d.rewards == nil:
		return errors.New("lacks rewards, which a replay or a critic needs; add them, or in a table name their column, or clone the actions with imitate")
	case d.gap != "":
		return fmt.Errorf("%s, so a learner would get steps that never happened; add terminations (all true for a bandit), truncations and next_observations, or clone the actions with imitate", d.gap)
	}
	return nil
}

func isSet(a *array, row int) bool { return a != nil && row < a.rows() && a.at(row) != 0 }

func countSet(a *array) (n int) {
	for row := 0; a != nil && row < a.rows(); row++ {
		if isSet(a, row) {
			n++
		}
	}
	return n
}

// markEnds finds where the episodes end, and what keeps the data from showing that.
func (r *reader) markEnds() {
	r.marks = make([]mark, r.steps)
	limit, hasNext := r.spec.MaxSteps, r.next.arrays != nil
	// Logs often flag only the task's own ends, and leave out those of the time limit.
	lacksTimeouts := countSet(r.truncations) == 0 && r.starts == nil && (r.last.arrays == nil || r.last.arrays[0].rows() > r.flaggedEpisodes())
	var next, following envs.Observation
	steps, cuts, longest := 0, 0, 0
	for row := range r.steps {
		steps++
		m, final := mark(0), row == r.steps-1
		// As in a table, ids alone count as dones. Beside flags, they cut off an episode that has none.
		leaves := r.ids != nil && (final || !bytes.Equal(r.id(row), r.id(row+1)))
		done := isSet(r.dones, row) || isSet(r.starts, row+1) || leaves && !r.hasFlags()
		if done || leaves || isSet(r.terminations, row) || isSet(r.truncations, row) || final && r.starts != nil {
			m = stated | whole
		}
		// Dones do not tell a time limit from the task's own end.
		if isSet(r.terminations, row) || done && r.terminations == nil && !isSet(r.truncations, row) && steps != limit {
			m |= terminated
		}
		if m == 0 && hasNext && !final {
			r.next.decode(&next, row)
			r.seen.decode(&following, row+1)
			if !slices.Equal(next.Values, following.Values) || !slices.Equal(next.Pixels, following.Pixels) {
				if m = stated; steps != limit {
					r.unordered = cmp.Or(r.unordered, fmt.Sprintf("row %d does not lead to the following one", row))
				}
			}
		}
		if final {
			m |= stated
		}
		// At an end that is not stated, a next observation is the one after the reset.
		if m != 0 && hasNext {
			m |= hasLast
		}
		if steps == limit && m&whole == 0 && (lacksTimeouts || m != 0) {
			m, cuts = m|whole, cuts+1
		}
		if m != 0 && !hasNext && r.last.arrays != nil {
			m |= hasLast
		}
		if m != 0 && r.gaps != nil {
			m = Gaps(r.gaps.at(row)).apply(m)
		}
		if m != 0 && !hasNext && r.last.arrays != nil {
			r.ends = append(r.ends, int32(row))
		}
		if r.marks[row], longest = m, max(longest, steps); m != 0 {
			steps = 0
		}
	}
	r.judgeEnds(longest, cuts)
}

func (r *reader) hasFlags() bool {
	return cmp.Or(r.terminations, r.truncations, r.dones, r.starts) != nil
}

// id returns the bytes of a row's episode id, which is a number or a text.
func (r *reader) id(row int) []byte {
	size := len(r.ids.data) / r.steps
	return r.ids.data[row*size:][:size]
}

// interleavedRow returns the first row that goes back to an episode which others have interrupted, or 0.
func (r *reader) interleavedRow() int {
	interrupted := map[string]bool{}
	for row := 1; r.ids != nil && row < r.steps; row++ {
		last := row - 1
		if bytes.Equal(r.id(last), r.id(row)) {
			continue
		} else if interrupted[string(r.id(row))] && !isSet(r.starts, row) {
			return row
		}
		interrupted[string(r.id(last))] = !isSet(r.dones, last) && !isSet(r.terminations, last) && !isSet(r.truncations, last)
	}
	return 0
}

// flaggedEpisodes counts the episodes as the flags of their ends alone would have them.
func (r *reader) flaggedEpisodes() int {
	n := 1
	for row := range r.steps - 1 {
		if isSet(r.dones, row) || isSet(r.terminations, row) {
			n++
		}
	}
	return n
}

func (r *reader) judgeEnds(longest, cuts int) {
	limit, hasNext := r.spec.MaxSteps, r.next.arrays != nil
	switch row := r.interleavedRow(); {
	case row > 0:
		interleaved := fmt.Sprintf("interleaves its episode_ids from row %d on (sort the rows by them)", row)
		if r.unordered = "the data " + interleaved; !hasNext || !r.hasFlags() {
			r.gap = interleaved
		}
	case !r.hasFlags() && r.ids == nil:
		r.gap = "does not mark where its episodes end"
		r.unordered = "the data " + r.gap
	case limit > 0 && longest > limit && r.last.arrays == nil && !hasNext:
		r.gap = fmt.Sprintf("has an episode of %d steps, though the env ends one after %d, as if ends were missing or rows out of order", longest, limit)
		r.unordered = "the data " + r.gap
	case limit == 0 && r.ids == nil && r.truncations == nil && r.starts == nil && r.last.arrays == nil && !hasNext && countSet(r.terminations)+countSet(r.dones) == 0:
		r.gap = "marks no end of an episode, and the env states no step limit"
	}
	if r.unordered != "" && r.rewards != nil {
		r.notef("The demonstrations have no known return, since %s", r.unordered)
	} else if cuts > 0 && r.unordered == "" {
		r.notef("The demonstrations do not mark every timeout, so %d episodes end at the env's limit of %d steps", cuts, limit)
	}
}

func (d *Data) notef(format string, args ...any) {
	d.Notes = append(d.Notes, fmt.Sprintf(format, args...))
}
