package demos

import (
	"bufio"
	"fmt"
	"io"
	"math"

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

	marks []mark // one for each step
	// unordered, if not empty, says why the rows cannot be taken for whole episodes.
	unordered string
	// gap, if not empty, says why some steps may not lead where the data has them lead.
	gap    string
	strays map[int]error // the first reading far outside the space, by its index in an observation
}

// Steps counts the rows.
func (d *Data) Steps() int { return len(d.marks) }

// Observation puts what the agent saw before a row's action into dst, whose memory it reuses.
func (d *Data) Observation(dst *envs.Observation, row int) {
	_ = d.observation(dst, row) // Read has checked every row
}

func (d *Data) observation(dst *envs.Observation, row int) error {
	dst.Mask = dst.Mask[:0]
	if d.masks != nil {
		size := len(d.masks.data) / d.masks.width / d.masks.rows()
		for i := range size {
			dst.Mask = append(dst.Mask, d.masks.at(row*size+i) != 0)
		}
	}
	return d.seen.decode(dst, row)
}

// Last puts the observation that followed an episode into dst. The episode must have one.
func (d *Data) Last(dst *envs.Observation, e Span) {
	_ = d.lastObservation(dst, e) // Read has checked it
}

func (d *Data) lastObservation(dst *envs.Observation, e Span) error {
	if dst.Mask = nil; d.next.arrays != nil {
		return d.next.decode(dst, e.First+e.Steps-1)
	}
	return d.last.decode(dst, e.index)
}

// Action returns a row's action as the env takes it: within the bounds of a Box. It reuses dst.
func (d *Data) Action(dst []float64, row int) []float64 {
	dst = d.loggedAction(dst, row)
	for i := range d.actions.leaves {
		l := &d.actions.leaves[i]
		for j := range l.Size() {
			if x := &dst[l.Offset+j]; isOutside(l, j, *x) {
				*x = min(max(*x, l.Low.At(j)), l.High.At(j))
			}
		}
	}
	return dst
}

// isOutside leaves a little room for rounding.
func isOutside(l *envs.Leaf, i int, x float64) bool {
	return max(l.Low.At(i)-x, x-l.High.At(i)) > 1e-3*math.Abs(x)
}

func (d *Data) loggedAction(dst []float64, row int) []float64 {
	action := envs.Observation{Values: dst}
	_ = d.actions.decode(&action, row) // only pixels can fail
	return action.Values
}

// Reward returns a row's reward. The data must have rewards.
func (d *Data) Reward(row int) float64 { return d.rewards.at(row) }

// PrintActions writes the actions of some rows as text, for a checksum. Checkpoints depend on the format.
func (d *Data) PrintActions(w *bufio.Writer, first, end int) {
	var action []float64
	for row := first; row < end; row++ {
		separator := " "
		if action = d.Action(action, row); row == first {
			separator = "["
		}
		_, _ = io.WriteString(w, separator)
		fmt.Fprint(w, action)
	}
	_ = w.WriteByte(']')
}

func (c columns) decode(dst *envs.Observation, row int) error {
	dst.Values, dst.Pixels = dst.Values[:0], dst.Pixels[:0]
	for i := range c.leaves {
		a, size, image := c.arrays[i], c.leaves[i].Size(), c.leaves[i].IsImage()
		if image && a.kind == 'u' && a.width == 1 {
			dst.Pixels = append(dst.Pixels, a.data[row*size:][:size]...)
			continue
		}
		for j := range size {
			switch x := a.at(row*size + j); {
			case !image:
				dst.Values = append(dst.Values, x)
			case x != float64(uint8(x)):
				return fmt.Errorf("%s has %v, but the env's pixels are whole numbers from 0 to 255", a.name, x)
			default:
				dst.Pixels = append(dst.Pixels, uint8(x))
			}
		}
	}
	return nil
}
