//go:build gpu

package algos

import "github.com/gymbridge/gymbridge/internal/compute/gpu"

// Traffic returns what has passed to and from the GPU.
func (m *Models) Traffic() gpu.Traffic { return m.gpu.device.Traffic() }
