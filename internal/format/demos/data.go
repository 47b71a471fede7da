package demos

import (
	"hash/crc32"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/gymbridge/gymbridge/envs"
)

// Data is demonstrations that have been read and checked. It keeps the file's arrays as they
// were stored, and decodes a row on demand, so it needs little more memory than they do.
type Data struct {
	// Notes say what the reader had to change or assume.
	Notes []string

	envID                     string // that the data was recorded on, if it says
	spec                      envs.Spec
	seen, next, last, actions columns
	rewards, masks            *array
	probabilities             *array
	// lines, if not nil, has the line of each row in the table that it came from, and unit is the word for that.
	lines []int32
	unit  string

	marks []mark // one for each step
	// ends has the last row of each episode, if the last observations have a row for each of those.
	ends []int32
	// unordered, if not empty, says why the rows cannot be taken for whole episodes.
	unordered string
	// gap, if not empty, says why some steps may not lead where the data has them lead.
	gap    string
	strays map[int]error // the first reading far outside the space, by its index in an observation
}

// Spec returns the spaces that the data has been checked against.
func (d *Data) Spec() envs.Spec { return d.spec }

// Steps counts the rows.
func (d *Data) Steps() int { return len(d.marks) }

// Observation puts what the agent saw before a row's action into dst, whose memory it reuses.
func (d *Data) Observation(dst *envs.Observation, row int) {
	d.seen.decode(dst, row)
	dst.Mask = dst.Mask[:0]
	if d.masks != nil {
		size := len(d.masks.data) / d.masks.width / d.masks.rows()
		for i := range size {
			dst.Mask = append(dst.Mask, d.masks.at(row*size+i) != 0)
		}
	}
}

// Last puts the observation that followed an episode into dst. The episode must have one.
func (d *Data) Last(dst *envs.Observation, e Span) {
	if dst.Mask = nil; d.next.arrays != nil {
		d.next.decode(dst, e.First+e.Steps-1)
	} else {
		d.last.decode(dst, e.index)
	}
}

// Outcome puts the observation that a row led to into dst, and returns [Data.Terminated]. The row
// must be among the [Span.Known] ones. If it terminated and the data has no last observation, dst gets the row's own.
func (d *Data) Outcome(dst *envs.Observation, row int) (ended bool) {
	switch m := d.marks[row]; {
	case m == 0:
		d.Observation(dst, row+1)
	case m&hasLast == 0:
		d.Observation(dst, row)
	default:
		index, _ := slices.BinarySearch(d.ends, int32(row))
		d.Last(dst, Span{First: row, Steps: 1, index: index})
	}
	return d.Terminated(row)
}

// Terminated reports whether the task ended with a row.
func (d *Data) Terminated(row int) bool { return d.marks[row]&terminated != 0 }

// HasProbabilities reports whether every row has a [Data.Probability].
func (d *Data) HasProbabilities() bool { return d.probabilities != nil }

// Probability returns the chance with which the logging policy took a row's action. For a Box it is a density, in the env's units.
func (d *Data) Probability(row int) float64 { return d.probabilities.at(row) }

// Checksum returns one of the observations, the actions, the rewards and the episodes' ends.
func (d *Data) Checksum() (sum uint32) {
	for _, a := range slices.Concat(d.seen.arrays, d.next.arrays, d.last.arrays, d.actions.arrays, []*array{d.rewards, d.masks}) {
		if a != nil {
			sum = crc32.Update(sum, crc32.IEEETable, a.data)
		}
	}
	return crc32.Update(sum, crc32.IEEETable, d.marks)
}

// Action returns a row's action as the env takes it: within the bounds of a Box. It reuses dst.
func (d *Data) Action(dst []float64, row int) []float64 {
	dst = d.loggedAction(dst, row)
	for i := range d.actions.leaves {
		l := &d.actions.leaves[i]
		for j := range l.size {
			if x := &dst[l.Offset+j]; isOutside(l, j, *x) {
				*x = min(max(*x, l.Low.At(j)), l.High.At(j))
			}
		}
	}
	return dst
}

// isOutside leaves a little room for rounding.
func isOutside(l *leaf, i int, x float64) bool {
	room := 1e-3 * math.Abs(x)
	return l.Low.At(i)-x > room || x-l.High.At(i) > room
}

func (d *Data) loggedAction(dst []float64, row int) []float64 {
	action := envs.Observation{Values: dst}
	d.actions.decode(&action, row)
	return action.Values
}

// Reward returns a row's reward. The data must have rewards.
func (d *Data) Reward(row int) float64 { return d.rewards.at(row) }

// ShuffledRows returns all the rows, with the episodes in random order, and a checksum of their actions.
// Only the ends that the file states part the episodes, so the order does not depend on the env's step limit.
func (d *Data) ShuffledRows(random *rand.Rand) (rows []int32, checksum uint32) {
	// To save memory, the episodes' first rows are shuffled at the end of the result, which fills from its start.
	rows = make([]int32, d.Steps())
	first := len(rows)
	for row := len(rows) - 1; row >= 0; row-- {
		if row == 0 || d.marks[row-1]&stated != 0 {
			first--
			rows[first] = int32(row)
		}
	}
	starts, filled := rows[first:], 0
	random.Shuffle(len(starts), func(i, j int) { starts[i], starts[j] = starts[j], starts[i] })
	var action []float64
	var text []byte
	for _, start := range starts {
		for row, ended := start, false; !ended; row, filled = row+1, filled+1 {
			rows[filled], action, ended = row, d.Action(action, int(row)), d.marks[row]&stated != 0
			// Checkpoints hold the checksum of each episode's actions as fmt prints a [][]float64.
			if text = appendList(append(text[:0], ' '), action); row == start {
				text[0] = '['
			}
			if ended {
				text = append(text, ']')
			}
			checksum = crc32.Update(checksum, crc32.IEEETable, text)
		}
	}
	return rows, checksum
}

func appendList(text []byte, numbers []float64) []byte {
	text = append(text, '[')
	for i, x := range numbers {
		if i > 0 {
			text = append(text, ' ')
		}
		text = strconv.AppendFloat(text, x, 'g', -1, 64)
	}
	return append(text, ']')
}

func (c columns) decode(dst *envs.Observation, row int) {
	dst.Values, dst.Pixels = dst.Values[:0], dst.Pixels[:0]
	for i := range c.leaves {
		a, size := c.arrays[i], c.leaves[i].size
		if c.leaves[i].isImage {
			dst.Pixels = append(dst.Pixels, a.data[row*size:][:size]...)
		} else {
			dst.Values = a.appendRow(dst.Values, row, size)
		}
	}
}
