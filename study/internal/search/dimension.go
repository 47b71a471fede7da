package search

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/study/internal/values"
)

// scale stretches a range, so that the search can draw evenly from it.
type scale struct{ forward, back func(float64) float64 }

func same(x float64) float64 { return x }

var scales = map[string]scale{
	"uniform": {same, same},
	"int":     {same, same},
	"log":     {math.Log, math.Exp},
	// A discount x looks 1/(1-x) steps ahead, and this is the logarithm of that.
	"horizon": {func(x float64) float64 { return -math.Log1p(-x) }, func(y float64) float64 { return -math.Expm1(-y) }},
}

// Dimension is the values to try for one setting. The sampler knows each value by its place from 0 to 1.
type Dimension struct {
	Key string
	// Choices is nil for a range.
	Choices []string
	// ordered means that the choices are all numbers, and are sorted.
	ordered bool
	// kind names the scale of a range.
	kind      string
	low, high float64
	whole     bool
}

var call = regexp.MustCompile(`^(\w+)\s*\((.*)\)$`)

// parseDimension reads a range such as log(1e-5,1e-2), or a list of choices.
func parseDimension(algo string, field settings.Field, text string) (d Dimension, err error) {
	d.Key = field.Key
	if parts := call.FindStringSubmatch(strings.TrimSpace(text)); parts != nil {
		text = parts[2]
		if parts[1] != "choice" {
			d.kind = parts[1]
			err = d.setRange(field, text)
			return d, err
		}
	}
	if d.Choices, err = values.Choices(algo, d.Key, settings.SplitList(text)); len(d.Choices) == 0 {
		return d, cmp.Or(err, errors.New("it has no values; write a range such as log(1e-5,1e-2), or choices such as 64,128"))
	}
	if d.ordered = !slices.ContainsFunc(d.Choices, func(c string) bool { return math.IsNaN(Number(c)) }); d.ordered {
		slices.SortFunc(d.Choices, func(a, b string) int { return cmp.Compare(Number(a), Number(b)) })
	}
	return d, nil
}

// Varies reports whether the dimension has more than one value.
func (d Dimension) Varies() bool { return len(d.Choices) != 1 }

func (d *Dimension) setRange(field settings.Field, ends string) error {
	s, known := scales[d.kind]
	low, high, _ := strings.Cut(ends, ",")
	d.low, d.high = Number(low), Number(high)
	allowed := field.Allowed()
	d.whole = d.kind == "int" || strings.HasPrefix(allowed, "a whole number") || strings.HasPrefix(allowed, "a list of whole numbers")
	switch {
	case !known:
		return fmt.Errorf("%s is no kind of range; write log, uniform, int, horizon or choice", d.kind)
	case !(d.low < d.high):
		return fmt.Errorf("a range takes two numbers, the lower first, as in %s(LOW,HIGH)", d.kind)
	case d.kind == "log" && d.low <= 0:
		return errors.New("a log range must lie above 0; raise its lower end, or use uniform")
	case d.kind == "horizon" && (d.high >= 1 || d.whole):
		return errors.New("a horizon range is for a discount, and must lie below 1, as in horizon(0.9,0.999)")
	case d.whole && (d.low != math.Round(d.low) || d.high != math.Round(d.high) || max(-d.low, d.high) > 1e15):
		return errors.New("its values are whole numbers, so the ends must be too, of at most 15 digits")
	case !(s.forward(d.high)-s.forward(d.low) <= math.MaxFloat64):
		return errors.New("the range is too wide; bring its ends closer")
	}
	return cmp.Or(field.Set(d.value(0)), field.Set(d.value(1)))
}

// Number parses a value, and returns NaN if it is not a finite number.
func Number(text string) float64 {
	x, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if count, countErr := settings.ParseCount(strings.TrimSpace(text)); err != nil && countErr == nil {
		return float64(count)
	} else if err != nil || math.IsInf(x, 0) {
		return math.NaN()
	}
	return x
}

// String spells the dimension as --search takes it.
func (d Dimension) String() string {
	if d.kind == "" {
		return strings.Join(d.Choices, ",")
	}
	return fmt.Sprintf("%s(%v,%v)", d.kind, d.low, d.high)
}

// ends returns those of a range, on its scale. Each whole number gets a whole stretch.
func (d Dimension) ends() (from, to float64) {
	half := 0.0
	if d.whole {
		half = 0.5
	}
	return scales[d.kind].forward(d.low - half), scales[d.kind].forward(d.high + half)
}

func (d Dimension) at(place float64) float64 {
	from, to := d.ends()
	return scales[d.kind].back(from + place*(to-from))
}

// value returns the value at a place, with no more digits than tell it from its neighbours.
func (d Dimension) value(place float64) string { return d.rounded(place, 0.005) }

// rounded keeps the digits that tell a place from one a grain further.
func (d Dimension) rounded(place, grain float64) string {
	if d.kind == "" {
		return d.Choices[min(int(place*float64(len(d.Choices))), len(d.Choices)-1)]
	}
	x := d.at(place)
	if d.whole {
		return strconv.Itoa(int(min(max(math.Round(x), d.low), d.high)))
	}
	if step := d.at(place+grain) - x; step > 0 && step <= math.MaxFloat64 {
		x = Number(strconv.FormatFloat(x, 'f', max(0, -int(math.Floor(math.Log10(step)))), 64))
	}
	return settings.Text(min(max(x, d.low), d.high))
}

// Place is the inverse of value. It lies beyond 0 or 1 for a number outside the
// range, and is NaN for a value that has no place.
func (d Dimension) Place(value string) float64 {
	if d.kind != "" {
		from, to := d.ends()
		return (scales[d.kind].forward(Number(value)) - from) / (to - from)
	}
	if i := slices.Index(d.Choices, value); i >= 0 {
		return (float64(i) + 0.5) / float64(len(d.Choices))
	}
	return math.NaN()
}

// Landmarks returns the values that label an axis: each choice, or a range's ends and two values between.
func (d Dimension) Landmarks() []string {
	const coarse = 0.1
	if d.kind == "" {
		return d.Choices
	}
	return slices.Compact([]string{d.value(0), d.rounded(1.0/3, coarse), d.rounded(2.0/3, coarse), d.value(1)})
}

// categorical reports whether the values are choices without an order.
func (d Dimension) categorical() bool { return d.kind == "" && !d.ordered }
