// Package usage tells a wrong call, which the caller can put right, from a failure.
package usage

import (
	"errors"
	"fmt"
)

// Err matches every wrong call, by [errors.Is].
var Err = errors.New("wrong setup")

type marked struct {
	error
	kind error
}

func (e marked) Unwrap() []error { return []error{e.error, e.kind} }

// As makes err match kind too, and keeps its text. Nil stays nil.
func As(kind, err error) error {
	if err == nil {
		return nil
	}
	return marked{err, kind}
}

// Mark makes err match [Err].
func Mark(err error) error { return As(Err, err) }

// Errorf is [fmt.Errorf] for a wrong call.
func Errorf(format string, args ...any) error { return Mark(fmt.Errorf(format, args...)) }
