package experiment

import "time"

// WithClock returns options whose time budget reads that clock.
func WithClock(opts Options, clock func() time.Time) Options {
	opts.clock = clock
	return opts
}

// LoaderWithClock returns a loader that times an env by that clock.
func LoaderWithClock(clock func() time.Time) *Loader { return &Loader{clock: clock} }
