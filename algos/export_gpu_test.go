//go:build gpu

package algos

import "github.com/gymbridge/gymbridge/internal/compute/gpu"

// Traffic returns what has passed to and from the collector's GPU.
func (c *Collector) Traffic() gpu.Traffic { return c.gpu.device.Traffic() }
