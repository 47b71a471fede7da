package vulkan

import (
	"math"
	"unsafe"
)

// Commands is a command buffer: kernel calls that can be submitted many times.
type Commands struct {
	d      *Device
	handle uintptr
	bound  Pipeline
}

// NewCommands returns an empty one.
func (d *Device) NewCommands() (*Commands, error) {
	c := &Commands{d: d}
	info := commandBufferAllocateInfo{header: header{kind: kindCommandBuffer}, pool: d.pool, count: 1}
	return c, check("set up", d.vk.call("vkAllocateCommandBuffers", d.handle, uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&c.handle))))
}

var (
	begin = commandBufferBeginInfo{header: header{kind: kindBegin}}
	// Writes become visible to later kernels, and in the end to the CPU.
	toKernels = memoryBarrier{header{kind: kindMemoryBarrier}, accessWrite, accessRead | accessWrite}
	toHost    = memoryBarrier{header{kind: kindMemoryBarrier}, accessWrite, accessHostRead}
)

// Record replaces the commands with those that f adds.
func (c *Commands) Record(f func()) error {
	if err := check("record a plan", c.d.vk.begin.call(c.handle, uintptr(unsafe.Pointer(&begin)))); err != nil {
		return err
	}
	c.bound = 0
	f()
	return check("record a plan", c.d.vk.end.call(c.handle))
}

// Dispatch adds a call on at least that many workgroups. Calls run at the same
// time, unless a barrier parts them.
func (c *Commands) Dispatch(p Pipeline, groups int, arguments *[ArgumentWords]uint32) {
	vk := c.d.vk
	if p != c.bound {
		c.bound = p
		vk.bind.call(c.handle, bindPointCompute, uintptr(p))
	}
	vk.push.call(c.handle, c.d.layout, shaderCompute, 0, 4*ArgumentWords, uintptr(unsafe.Pointer(arguments)))
	rows := (groups + longestAxis - 1) / longestAxis
	vk.dispatch.call(c.handle, uintptr((groups+rows-1)/rows), uintptr(rows), 1)
}

// Barrier makes later calls wait for the earlier ones.
func (c *Commands) Barrier() {
	c.d.vk.barrier.call(c.handle, stageCompute, stageCompute, 0, 1, uintptr(unsafe.Pointer(&toKernels)), 0, 0, 0, 0)
}

// Publish lets the CPU read what the earlier calls have written to shared memory.
func (c *Commands) Publish() {
	c.d.vk.barrier.call(c.handle, stageCompute, stageHost, 0, 1, uintptr(unsafe.Pointer(&toHost)), 0, 0, 0, 0)
}

// Submit runs the commands as one submission, and waits for them.
func (d *Device) Submit(all []*Commands) error {
	d.submitted = d.submitted[:0]
	for _, c := range all {
		d.submitted = append(d.submitted, c.handle)
	}
	info := submitInfo{header: header{kind: kindSubmit}, count: uint32(len(all)), commands: &d.submitted[0]}
	const action = "run a plan"
	if err := check(action, d.vk.submit.call(d.queue, 1, uintptr(unsafe.Pointer(&info)), d.fence)); err != nil {
		return err
	}
	if err := check(action, d.vk.wait.call(d.handle, 1, uintptr(unsafe.Pointer(&d.fence)), 1, math.MaxUint)); err != nil {
		return err
	}
	return check(action, d.vk.resetFences.call(d.handle, 1, uintptr(unsafe.Pointer(&d.fence))))
}
