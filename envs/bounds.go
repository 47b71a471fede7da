package envs

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
)

// Bounds holds a limit for each element of a space, or one limit for them all.
// In JSON it is a list of decimal strings, since limits may be infinite.
type Bounds []float64

// At returns the limit of element i.
func (b Bounds) At(i int) float64 {
	if len(b) == 1 {
		return b[0]
	}
	return b[i]
}

func (b Bounds) all(value float64) bool {
	return !slices.ContainsFunc(b, func(x float64) bool { return x != value })
}

// compact gives equal limits one spelling, however they were declared.
func (b Bounds) compact() Bounds {
	if len(b) > 1 && b.all(b[0]) {
		return b[:1]
	}
	return b
}

func toFloat32(values []float64) Bounds {
	rounded := make(Bounds, len(values))
	for i, x := range values {
		rounded[i] = float64(float32(x))
	}
	return rounded
}

// String shows the first few limits.
func (b Bounds) String() string {
	const shown = 6
	switch b = b.compact(); {
	case len(b) == 1:
		return fmt.Sprintf("%.7g", b[0])
	case len(b) > shown:
		return fmt.Sprintf("%.7g…", []float64(b[:shown]))
	}
	return fmt.Sprintf("%.7g", []float64(b))
}

// MarshalJSON implements [json.Marshaler].
func (b Bounds) MarshalJSON() ([]byte, error) {
	b = b.compact()
	texts := make([]string, len(b))
	for i, x := range b {
		texts[i] = strconv.FormatFloat(x, 'g', -1, 64)
	}
	return json.Marshal(texts)
}

// UnmarshalJSON implements [json.Unmarshaler].
func (b *Bounds) UnmarshalJSON(data []byte) error {
	var texts []string
	err := json.Unmarshal(data, &texts)
	*b = make(Bounds, len(texts))
	for i := 0; err == nil && i < len(texts); i++ {
		(*b)[i], err = strconv.ParseFloat(texts[i], 64)
	}
	return err
}
