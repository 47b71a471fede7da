package vulkan

// What the kernels need of a card.
const (
	// GroupSize is the most invocations in a workgroup, all along its first axis.
	GroupSize = 256
	// sharedBytes is the most shared memory of a workgroup, that of the matrix product.
	sharedBytes = 2 * 16 * 17 * 16
	// longestAxis is the most workgroups along either axis of a call.
	longestAxis = 65535
)

// limits are those of a card.
type limits struct {
	physicalDeviceLimits
	maxMemoryAllocationSize uint64
}

// check returns an error if the card cannot run the kernels.
func (c card) check() error {
	if !c.addresses {
		return Errorf("the GPU %s lacks Vulkan 1.2 with buffer device addresses; update its driver, or use --device cpu", c.name)
	}
	for _, limit := range []struct {
		what       string
		has, needs uint32
	}{
		{"invocations in a workgroup", min(c.maxComputeWorkGroupInvocations, c.maxComputeWorkGroupSize[0]), GroupSize},
		{"bytes of shared memory in a workgroup", c.maxComputeSharedMemorySize, sharedBytes},
		{"workgroups along an axis", min(c.maxComputeWorkGroupCount[0], c.maxComputeWorkGroupCount[1]), longestAxis},
		{"bytes of push constants", c.maxPushConstantsSize, 4 * ArgumentWords},
	} {
		if limit.has < limit.needs {
			return Errorf("the GPU %s allows %d %s, but the kernels need %d; use another GPU, or --device cpu", c.name, limit.has, limit.what, limit.needs)
		}
	}
	return nil
}

// checkAllocation returns an error if the card cannot add an allocation of that size to those that it holds.
func (l limits) checkAllocation(size, held int) error {
	switch {
	case uint64(size) > l.maxMemoryAllocationSize:
		return Errorf("the run needs %d MB of GPU memory in one piece, but the GPU allows %d MB; use smaller batches or rollouts, or --device cpu", size/1e6, l.maxMemoryAllocationSize/1e6)
	case uint64(held) >= uint64(l.maxMemoryAllocationCount):
		return Errorf("the run needs more than the %d allocations that the GPU allows; lower buffer_size, or use --device cpu", l.maxMemoryAllocationCount)
	}
	return nil
}
