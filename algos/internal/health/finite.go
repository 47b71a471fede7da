package health

import (
	"errors"
	"fmt"
)

// ErrNotFinite is what users know as algos.ErrNotFinite.
var ErrNotFinite = errors.New("training diverged")

// NotFinite returns an [ErrNotFinite] that names its source.
func NotFinite(source string) error {
	return fmt.Errorf("%w: %s is not finite; try a lower learning_rate, and check the size of the env's observations and rewards", ErrNotFinite, source)
}
