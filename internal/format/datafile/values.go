package datafile

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/demos"
	"github.com/gymbridge/gymbridge/internal/format/table"
)

// numberLike matches amounts with units, dates and the like, which must not pass for categories unasked.
var numberLike = regexp.MustCompile(`^[-+−('=\[]*\s*(\p{Sc}\s*-?)?[.,]?\d`)

// isCategory reports whether the user has named a column as one of categories, or it holds only words.
func (t *logTable) isCategory(c *table.Column) bool {
	return slices.Contains(t.roles["categories"], c) ||
		!c.HasNumbers && !slices.ContainsFunc(c.Texts, numberLike.MatchString) && slices.ContainsFunc(c.Texts, func(s string) bool { return !table.IsMissing(s) })
}

// categories returns the Discrete whose names are the sorted labels of the columns.
func (t *logTable) categories(columns ...*table.Column) (envs.Space, error) {
	labels, spellings := map[string]bool{}, map[string]string{}
	var names []string
	for _, c := range columns {
		for row := range t.Lines {
			label := c.Label(row)
			if labels[label] || label == "" {
				continue
			}
			switch other := spellings[letters(label)]; {
			case strings.ContainsRune(label, '\uFFFD'):
				return envs.Space{}, t.Errorf(c, row, ", which is not UTF-8; save the file as UTF-8")
			case other != "" && !slices.Contains(t.roles["categories"], columns[0]):
				return envs.Space{}, t.Errorf(c, row, ", and %q elsewhere; spell it one way, or if they differ, add --column categories=%s", other, columns[0].Name)
			case len(names) == demos.MaxChoices:
				return envs.Space{}, fmt.Errorf("has over %d categories in the column %s; leave it out, or group them", demos.MaxChoices, c.Name)
			}
			labels[label], spellings[letters(label)], names = true, label, append(names, label)
		}
	}
	if space, ok := t.ownValues(columns, len(names)); ok {
		return space, nil
	}
	space := envs.Discrete(max(len(names), 1))
	space.Names = slices.SortedFunc(slices.Values(names), func(a, b string) int {
		x, _ := strconv.ParseFloat(a, 64) // Words count as 0.
		y, _ := strconv.ParseFloat(b, 64)
		return cmp.Or(cmp.Compare(x, y), cmp.Compare(a, b))
	})
	numbered := make([]string, len(names))
	for i, name := range space.Names {
		numbered[i] = fmt.Sprintf("%d=%q", i, name)
	}
	t.notef("The policy has the categories of %s as: %.300s", columns[0].Name, strings.Join(numbered, " "))
	return space, nil
}

// ownValues returns the Discrete in which categories that are whole numbers stand for themselves, so that no
// caller takes a place for a value. An observation may leave some values unused, but an action may not.
func (t *logTable) ownValues(columns []*table.Column, distinct int) (_ envs.Space, ok bool) {
	low, high := math.Inf(1), math.Inf(-1)
	for _, c := range columns {
		for row := range t.Lines {
			if cell := c.Cell(row); len(cell) == 1 && cell[0] == math.Trunc(cell[0]) && math.Abs(cell[0]) < 1<<24 {
				low, high = min(low, cell[0]), max(high, cell[0])
			} else if c.Label(row) != "" {
				return envs.Space{}, false
			}
		}
	}
	room := distinct
	if slices.Contains(t.roles["observation"], columns[0]) {
		room = max(2*distinct, 100)
	}
	return demos.Choices([]float64{low}, []float64{high}), low <= high && high-low < float64(room)
}

// letters returns what two spellings of one label have in common.
func letters(label string) string {
	kept := strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.Letter, unicode.Mark, unicode.Number) {
			return unicode.ToLower(r)
		}
		return -1
	}, norm.NFKC.String(label))
	return cmp.Or(kept, label)
}

func width(columns []*table.Column) (n int) {
	for _, c := range columns {
		n += c.Width
	}
	return n
}

// named gives the elements of a space the names of their columns, so that another table may have those in another order.
func named(space envs.Space, columns []*table.Column) envs.Space {
	if len(columns) > 1 && len(columns) == width(columns) {
		space.Names = namesOf(columns)
	}
	return space
}

// observationSpace is one Box of all the columns. If some are categories, it is a Dict with a key for each column.
func (t *logTable) observationSpace() (envs.Space, error) {
	columns, next := t.roles["observation"], t.roles["next_observation"]
	if !slices.ContainsFunc(columns, t.isCategory) {
		return named(demos.Unbounded(width(columns)), columns), nil
	}
	dict := envs.Space{Kind: envs.KindDict, Keys: namesOf(columns)}
	for i, c := range columns {
		part, err := demos.Unbounded(c.Width), error(nil)
		if t.isCategory(c) && len(next) == len(columns) {
			part, err = t.categories(c, next[i])
		} else if t.isCategory(c) {
			part, err = t.categories(c)
		}
		if dict.Parts = append(dict.Parts, part); err != nil {
			return dict, err
		}
	}
	return dict, nil
}

// actionSpace is a Dict with a key for each column, if there are several and some are categories.
func (t *logTable) actionSpace() (space envs.Space, err error) {
	columns := t.roles["action"]
	switch hasCategories := slices.ContainsFunc(columns, t.isCategory); {
	case !hasCategories:
		space, err = t.numericActions(columns...)
		return named(space, columns), err
	case t.roles["mask"] != nil:
		return space, errors.New("has masks and actions that are text; give --spaces, with the actions' names in the order of the masks")
	case len(columns) == 1:
		return t.categories(columns[0])
	}
	space = envs.Space{Kind: envs.KindDict, Keys: namesOf(columns), Parts: make([]envs.Space, len(columns))}
	for i := 0; i < len(columns) && err == nil; i++ {
		if t.isCategory(columns[i]) {
			space.Parts[i], err = t.categories(columns[i])
		} else {
			space.Parts[i], err = t.numericActions(columns[i])
		}
	}
	return space, err
}

// numericActions takes whole numbers for choices, if they leave few gaps, and any others for a Box.
func (t *logTable) numericActions(columns ...*table.Column) (envs.Space, error) {
	var low, high []float64
	whole, sparse := true, ""
	for _, c := range columns {
		if len(c.Texts) > 0 { // Reading its cells gives the error.
			return demos.Unbounded(width(columns)), nil
		}
		from, to := demos.Extremes(c.Width, len(c.Numbers), func(i int) float64 { return c.Numbers[i] })
		low, high = append(low, from...), append(high, to...)
		if whole = whole && !slices.ContainsFunc(c.Numbers, func(x float64) bool { return x != math.Trunc(x) }); whole {
			distinct, span := len(slices.Compact(slices.Sorted(slices.Values(c.Numbers)))), slices.Max(to)-slices.Min(from)+1
			if span > 2*float64(distinct) || span > 100 {
				sparse = fmt.Sprintf("whole numbers from %v to %v in the column %s, which may be choices or amounts; for choices add --column categories=%[3]s", slices.Min(from), slices.Max(to), c.Name)
			}
		}
	}
	switch masks := width(t.roles["mask"]); {
	case !whole:
		return demos.ActionBox(low, high), nil
	case masks > 0 && len(low) == 1:
		first := max(high[0]-float64(masks-1), min(low[0], 0))
		return demos.Choices([]float64{first}, []float64{first + float64(masks-1)}), nil
	case sparse != "":
		return envs.Space{}, fmt.Errorf("has %s, and for amounts give --spaces with a Box", sparse)
	}
	return demos.Choices(low, high), nil
}

// A field is a column that fills some elements of a space.
type field struct {
	*table.Column
	// leaves has the leaf of each of those elements, and indices the element's place in it.
	leaves  []*envs.Leaf
	indices []int
	codes   map[string]float64 // of a Discrete's names
}

// bind lays columns over the elements of a space, in order. If the keys name
// a Dict's parts or the elements of a list, the columns take that order.
func bind(role string, columns []*table.Column, keys []string, space envs.Space) ([]field, error) {
	if width(columns) != space.Size() {
		return nil, fmt.Errorf("has %d values for the %s, in %.200s, but %v needs %d", width(columns), role, strings.Join(namesOf(columns), ", "), space, space.Size())
	}
	var byKey []*table.Column
	names := space.Keys
	if len(space.Shape) == 1 && space.Names != nil {
		names = space.Names
	}
	for _, key := range names {
		if i := slices.IndexFunc(keys, func(name string) bool { return fold(name) == fold(key) }); i >= 0 && len(keys) == len(columns) && !slices.Contains(byKey, columns[i]) {
			byKey = append(byKey, columns[i])
		}
	}
	if len(byKey) == len(columns) {
		columns = byKey
	}
	var all field
	for _, leaf := range space.Leaves() {
		if leaf.IsImage() && role != "action" {
			return nil, errors.New("is a table, which cannot hold images; use an .npz")
		}
		for i := range leaf.Size() {
			all.leaves, all.indices = append(all.leaves, &leaf), append(all.indices, i)
		}
	}
	var fields []field
	for _, c := range columns {
		f := field{Column: c, leaves: all.leaves[:c.Width], indices: all.indices[:c.Width], codes: map[string]float64{}}
		for i, name := range f.leaves[0].Names {
			if l := f.leaves[0]; l.Kind == envs.KindDiscrete {
				f.codes[name] = l.Low[0] + float64(i)
			}
		}
		fields, all.leaves, all.indices = append(fields, f), all.leaves[c.Width:], all.indices[c.Width:]
	}
	return fields, nil
}

// values appends a row's value of a space.
func (t *logTable) values(values []float64, fields []field, row int) ([]float64, error) {
	for i := range fields {
		f := &fields[i]
		if len(f.codes) > 0 && f.Width == 1 {
			code, ok := f.codes[f.Label(row)]
			if values = append(values, code); !ok {
				return nil, t.Errorf(f.Column, row, ", which needs one of: %.300s", strings.Join(f.leaves[0].Names, ", "))
			}
			continue
		}
		cell := f.Cell(row)
		if cell == nil {
			return nil, t.noNumber(f.Column, row)
		}
		for i, x := range cell {
			l, j := f.leaves[i], f.indices[i]
			if values = append(values, x); !strings.HasPrefix(l.DType, "float") && (x != math.Trunc(x) || x < l.Low.At(j) || x > l.High.At(j)) || math.Abs(x) > math.MaxFloat32 {
				return nil, t.Errorf(f.Column, row, ", which is outside %v", l.Space)
			}
		}
	}
	return values, nil
}

func (t *logTable) noNumber(c *table.Column, row int) error {
	switch {
	case table.IsMissing(c.Label(row)):
		return t.Errorf(c, row, "; fill in the number, or remove the row's whole episode")
	case !slices.Contains(t.roles["observation"], c) && !slices.Contains(t.roles["action"], c):
		return t.Errorf(c, row, ", which needs a plain number")
	case t.hasSpaces:
		return t.Errorf(c, row, ", which needs a plain number, since its space has no names")
	}
	return t.Errorf(c, row, ", which needs a plain number; if the column has categories, add --column categories=%s", c.Name)
}

// number returns the one number in a cell.
func (t *logTable) number(c *table.Column, row int) (float64, error) {
	if c.Width != 1 {
		return 0, fmt.Errorf("has lists in the column %s, which needs one number in each row", c.Name)
	} else if c.Cell(row) == nil {
		return 0, t.noNumber(c, row)
	}
	return c.Numbers[row], nil
}

var flagWords = map[string]bool{"yes": true, "y": true, "t": true, "no": false, "n": false, "f": false, "": false}

// flags appends the truth values of a row's cells.
func (t *logTable) flags(dst []bool, columns []*table.Column, row int) ([]bool, error) {
	for _, c := range columns {
		cell := c.Cell(row)
		if cell == nil && c.Width == 1 {
			if flag, known := flagWords[strings.ToLower(c.Label(row))]; known {
				dst = append(dst, flag)
				continue
			}
		}
		if cell == nil || slices.ContainsFunc(cell, func(x float64) bool { return x != 0 && x != 1 }) {
			return nil, t.Errorf(c, row, ", which needs true or false, or 1 or 0")
		}
		for _, x := range cell {
			dst = append(dst, x == 1)
		}
	}
	return dst, nil
}

// findSpec works the spaces out from the columns.
func (t *logTable) findSpec(sets envs.Sets) (spec envs.Spec, err error) {
	var actionErr error
	spec.Observation, err = t.observationSpace()
	spec.Action, actionErr = t.actionSpace()
	if err := cmp.Or(err, actionErr); err != nil {
		return spec, err
	}
	if err = spec.Validate(); err == nil {
		spec, err = sets.Apply(spec)
	}
	if err != nil {
		return spec, fmt.Errorf("does not give usable spaces: %w; give them with --spaces", err)
	}
	return spec, nil
}
