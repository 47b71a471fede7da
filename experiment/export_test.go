package experiment

import "time"

// WithClock returns options whose time budget reads that clock.
func WithClock(opts Options, clock func() time.Time) Options {
	opts.clock = clock
	return opts
}
