// Package parallel splits short bursts of arithmetic across cores.
package parallel

// Task is work that can be done in any number of independent parts.
type Task interface{ Run(part, parts int) }

// Pool runs tasks. A nil *Pool runs them on the calling goroutine.
type Pool struct{ threads int }

// New returns a pool of that many threads, the caller's included.
func New(threads int) *Pool { return &Pool{max(threads, 1)} }

// Threads returns the most parts that run at once.
func (p *Pool) Threads() int {
	if p == nil {
		return 1
	}
	return p.threads
}

// Run calls t.Run(i, parts) for each i < parts ≤ maxParts and waits.
func (p *Pool) Run(t Task, maxParts int) { t.Run(0, 1) }

// Both calls f and g and waits.
func (p *Pool) Both(f, g func()) { f(); g() }

// Close stops the pool's threads.
func (p *Pool) Close() {}
