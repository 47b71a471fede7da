package tune

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gymbridge/gymbridge/cli/internal/sweep"
	"github.com/gymbridge/gymbridge/internal/settings"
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

// dimension is the values to try for one setting. The sampler knows each by its place from 0 to 1.
type dimension struct {
	key string
	// A range has a kind, which names its scale.
	kind      string
	low, high float64
	whole     bool
	// choices are in their one spelling. They are ordered if they are all numbers.
	choices []string
	ordered bool
}

var call = regexp.MustCompile(`^(\w+)\s*\((.*)\)$`)

// parseDimension reads what follows KEY= in --search. Each value is tried on a
// blank field, since the entries of a map would add up.
func parseDimension(blank func() settings.Field, text string) (d dimension, err error) {
	d.key = blank().Key
	parts := call.FindStringSubmatch(strings.TrimSpace(text))
	switch {
	case parts == nil:
		err = d.setChoices(blank, text)
	case parts[1] == "choice":
		err = d.setChoices(blank, parts[2])
	default:
		d.kind = parts[1]
		err = d.setRange(blank(), parts[2])
	}
	return d, err
}

func (d *dimension) setChoices(blank func() settings.Field, list string) error {
	for _, text := range sweep.Split(list) {
		field := blank()
		value, err := field.Spell(text)
		if err != nil {
			return err
		}
		if field.Allowed() == "text" { // which a change takes without YAML's quotes
			value = sweep.Typed(field)
		}
		if !slices.Contains(d.choices, value) {
			d.choices = append(d.choices, value)
		}
	}
	if len(d.choices) == 0 {
		return errors.New("it has no values; write a range such as log(1e-5,1e-2), or choices such as 64,128")
	}
	if d.ordered = !slices.ContainsFunc(d.choices, func(c string) bool { return math.IsNaN(number(c)) }); d.ordered {
		slices.SortFunc(d.choices, func(a, b string) int { return cmp.Compare(number(a), number(b)) })
	}
	return nil
}

func (d *dimension) setRange(field settings.Field, ends string) error {
	s, known := scales[d.kind]
	low, high, _ := strings.Cut(ends, ",")
	d.low, d.high = number(low), number(high)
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

// number returns NaN for what is not a finite number.
func number(text string) float64 {
	x, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if count, countErr := settings.ParseCount(strings.TrimSpace(text)); err != nil && countErr == nil {
		return float64(count)
	} else if err != nil || math.IsInf(x, 0) {
		return math.NaN()
	}
	return x
}

// String spells the dimension as --search takes it.
func (d dimension) String() string {
	if d.kind == "" {
		return strings.Join(d.choices, ",")
	}
	return fmt.Sprintf("%s(%v,%v)", d.kind, d.low, d.high)
}

// ends returns those of a range, on its scale. Each whole number gets a whole stretch.
func (d dimension) ends() (from, to float64) {
	half := 0.0
	if d.whole {
		half = 0.5
	}
	return scales[d.kind].forward(d.low - half), scales[d.kind].forward(d.high + half)
}

func (d dimension) at(place float64) float64 {
	from, to := d.ends()
	return scales[d.kind].back(from + place*(to-from))
}

// value returns the value at a place, with no more digits than tell it from its neighbours.
func (d dimension) value(place float64) string { return d.rounded(place, 0.005) }

// rounded keeps the digits that tell a place from one a grain further.
func (d dimension) rounded(place, grain float64) string {
	if d.kind == "" {
		return d.choices[min(int(place*float64(len(d.choices))), len(d.choices)-1)]
	}
	x := d.at(place)
	if d.whole {
		return strconv.Itoa(int(min(max(math.Round(x), d.low), d.high)))
	}
	if step := d.at(place+grain) - x; step > 0 && step <= math.MaxFloat64 {
		x = number(strconv.FormatFloat(x, 'f', max(0, -int(math.Floor(math.Log10(step)))), 64))
	}
	return settings.Text(min(max(x, d.low), d.high))
}

// place is the inverse of value. It lies beyond 0 or 1 for a number outside the
// range, and is NaN for a value that has no place.
func (d dimension) place(value string) float64 {
	if d.kind != "" {
		from, to := d.ends()
		return (scales[d.kind].forward(number(value)) - from) / (to - from)
	}
	if i := slices.Index(d.choices, value); i >= 0 {
		return (float64(i) + 0.5) / float64(len(d.choices))
	}
	return math.NaN()
}

// categories counts the choices, if they have no order.
func (d dimension) categories() int {
	if d.ordered {
		return 0
	}
	return len(d.choices)
}
