// Package kernel holds the float32 arithmetic that training spends its time in,
// in assembly for AVX-512, AVX2 and NEON and in portable Go.
//
// The destination comes first. Nothing starts a thread, and any number of
// goroutines may call at once. Nothing allocates, but for a pool of buffers. Shapes that do not agree panic.
//
// On one path, an output element has the same bits however the call is split by
// rows, columns or slice ranges, so results do not depend on the thread count.
package kernel

//go:generate go run -C gen .

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/cpu"
)

type pathID uint8

const (
	generic pathID = iota
	avx2
	avx512
	neon
)

// path is one version of the routines. Its widths are in floats.
type path struct {
	id    pathID
	name  string
	lanes int // a vector
	panel int // a tile of several rows
	strip int // a tile of one row
	// sparseBelow is the percentage of nonzeros in a below which a multiply skips the zeros.
	sparseBelow int
}

var active, errChoice = choose(os.Getenv("GYMBRIDGE_KERNEL"), available())

// available lists the paths that this CPU can run, fastest first.
func available() []path {
	supported := map[pathID]bool{
		avx512: cpu.X86.HasAVX512F && cpu.X86.HasAVX512DQ && cpu.X86.HasAVX512VL,
		avx2:   cpu.X86.HasAVX2 && cpu.X86.HasFMA,
		neon:   runtime.GOARCH == "arm64",
	}
	paths := slices.DeleteFunc(slices.Clone(assembled), func(p path) bool { return !supported[p.id] })
	return append(paths, path{id: generic, name: "generic", lanes: 1, panel: 64, strip: 64})
}

func choose(wanted string, paths []path) (path, error) {
	name := strings.ToLower(strings.TrimSpace(wanted))
	var names []string
	for _, p := range paths {
		if name == p.name || name == "" {
			return p, nil
		}
		names = append(names, p.name)
	}
	return paths[0], fmt.Errorf("GYMBRIDGE_KERNEL=%q is not a kernel that this CPU can run: unset it, or set it to %s",
		wanted, strings.Join(names, " or "))
}

// Name returns the path in use: "avx512", "avx2", "neon" or "generic".
func Name() string { return active.name }

// Err reports a $GYMBRIDGE_KERNEL that cannot be honoured. The fastest path is
// then in use.
func Err() error { return errChoice }

// Peak measures how many GFLOP/s of multiply-adds one core can do on the path
// in use. It takes the best of many short bursts, over a tenth of a second.
func Peak() (best float64) {
	for start := time.Now(); time.Since(start) < 100*time.Millisecond; {
		best = max(best, burst())
	}
	return best
}

// burst returns the GFLOP/s of one burst, or 0 if the clock did not tick.
func burst() float64 {
	const multiplyAdds = 3 << 21
	start := time.Now()
	spin(multiplyAdds)
	if took := time.Since(start); took > 0 {
		return 2 * multiplyAdds / float64(took.Nanoseconds())
	}
	return 0
}
