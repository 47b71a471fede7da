package compat_test

import (
	"encoding/binary"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/gymbridge/gymbridge/internal/store"
)

// expectSameUpdates compares the few updates that the run has just made with those that its own release made
// from the same checkpoint. They depend on every weight, Adam moment and target network, so they differ if one was misread.
func (r storedRun) expectSameUpdates() {
	r.t.Helper()
	const tolerance = 0.01 // of the distance that a tensor moved; it allows for another kernel's rounding
	path := r.path("run", "checkpoint.safetensors")
	stored, theirs, ours := must(store.OpenCheckpoint(filepath.Join(r.source, "checkpoint.safetensors"))), must(store.OpenCheckpoint(r.path("run", continued))), must(store.OpenCheckpoint(path))
	defer stored.Close()
	defer theirs.Close()
	defer ours.Close()
	moved := 0
	for _, name := range floatTensors(path) {
		if !stored.Has(name) || strings.Contains(name, ".replay.") {
			continue
		}
		var before, want, got []float32
		check(stored.Get(name, &before))
		check(theirs.Get(name, &want))
		check(ours.Get(name, &got))
		if len(before) != len(want) { // such as a rollout under way
			continue
		}
		step, rounding := distance(before, want), 1e-5*distance(want, make([]float32, len(want)))
		if step > 0 {
			moved++
		}
		if off := distance(got, want); !(off <= tolerance*step+rounding) {
			r.t.Errorf("%s is %.3g away from the release's, which moved by %.3g", name, off, step)
		}
	}
	if moved < 3 {
		r.t.Errorf("only %d tensors moved, but an update moves the weights and two moments", moved)
	}
}

// floatTensors lists those of a safetensors file.
func floatTensors(path string) (names []string) {
	data := must(os.ReadFile(path))
	var header map[string]struct{ DType string }
	check(json.Unmarshal(data[8:][:binary.LittleEndian.Uint64(data)], &header))
	for name, tensor := range header {
		if tensor.DType == "F32" {
			names = append(names, name)
		}
	}
	return names
}

func distance(a, b []float32) float64 {
	if len(a) != len(b) {
		return math.Inf(1)
	}
	sum := 0.0
	for i := range a {
		sum += math.Pow(float64(a[i]-b[i]), 2)
	}
	return math.Sqrt(sum)
}
