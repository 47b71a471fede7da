// Package sysmem refuses allocations that the machine or the process cannot
// hold, since Go cannot recover from one that fails.
package sysmem

import (
	"fmt"
	"math"
	"math/bits"
	"runtime"
	"runtime/debug"
	"sync/atomic"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/pbnjay/memory"
)

// reserve is kept clear below a limit on the process: half for garbage, and half
// because Go maps its heap in pieces of 64 MiB.
const reserve = 256 << 20

// accepted sums the bytes that [Fit] has allowed.
var accepted atomic.Int64

// Total returns the bytes of memory of the machine or container, which all its
// processes share. It is +Inf if they are unknown.
func Total() float64 {
	total := math.Inf(1)
	if machine := memory.TotalMemory(); machine > 0 {
		total = float64(machine)
	}
	if container, err := memlimit.FromCgroup(); err == nil && container > 0 {
		total = min(total, float64(container))
	}
	if bits.UintSize == 32 { // no slice can be longer
		total = min(total, math.MaxInt32)
	}
	return total
}

// Fit returns an error if bytes exceed [Total], or what a limit on this process
// leaves. It names what needs them, and the fix.
func Fit(bytes float64, what, fix string) error {
	if total := Total(); bytes > total {
		return fmt.Errorf("%s needs %.1f GB, but there are %.1f GB of memory; %s", what, bytes/1e9, total/1e9, fix)
	}
	if room, limit := heapRoom(); bytes > room {
		return fmt.Errorf("%s needs %.1f GB, but %s leaves %.1f GB; raise that limit, or %s", what, bytes/1e9, limit, room/1e9, fix)
	}
	accepted.Add(int64(bytes))
	return nil
}

// Measure returns the bytes that build asks [Fit] for, and is allowed. What
// other goroutines ask for meanwhile counts too.
func Measure(build func()) float64 {
	before := accepted.Load()
	build()
	return float64(accepted.Load() - before)
}

// LimitHeap makes the garbage collector keep within the memory that there is.
// By itself it lets garbage grow as large as the live data, such as a replay.
// Call it when a program starts. A lower $GOMEMLIMIT stays in force.
func LimitHeap() {
	room, _ := heapRoom()
	if limit := min(room+reserve/2, Total()); limit < float64(debug.SetMemoryLimit(-1)) {
		debug.SetMemoryLimit(int64(limit))
	}
}

// processLimit is a limit on this process alone.
type processLimit struct {
	name string
	left float64 // bytes
}

// heapRoom returns the bytes by which the live heap can grow, and the name of
// the limit that decides that. Without a limit they are +Inf.
func heapRoom() (bytes float64, name string) {
	bytes = math.Inf(1)
	for _, limit := range processLimits() {
		if limit.left < bytes {
			bytes, name = limit.left, limit.name
		}
	}
	if name == "" {
		return bytes, ""
	}
	// Freed heap stays mapped, so it counts against a limit although Go reuses it.
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return max(bytes+float64(stats.HeapIdle)-reserve, 0), name
}
