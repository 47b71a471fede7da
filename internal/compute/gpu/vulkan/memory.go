package vulkan

import (
	"fmt"
	"slices"
	"unsafe"
)

// Memory is one allocation. Kernels reach it by its address.
type Memory struct {
	Address uint64
	Size    int
	// Mapped is the same bytes for the CPU, if they are shared.
	Mapped []byte

	buffer, handle uintptr
	shared         bool
}

// memoryType returns the first of the allowed types that has all the flags, or -1.
func (d *Device) memoryType(allowed, flags uint32) int {
	for i, t := range d.memory.types[:d.memory.typeCount] {
		if allowed>>i&1 != 0 && t.flags&flags == flags {
			return i
		}
	}
	return -1
}

// Capacity returns the bytes of the card's own memory, and how many of them this device holds.
func (d *Device) Capacity() (total, held int) {
	for m := range d.allocations {
		if !m.shared {
			held += m.Size
		}
	}
	return int(d.memory.heaps[d.memory.types[d.memoryType(^uint32(0), deviceLocal)].heap].size), held
}

// Allocate returns memory of the card's own, or else the machine's, which both can reach.
func (d *Device) Allocate(size int, shared bool) (*Memory, error) {
	m := &Memory{Size: size, shared: shared}
	if err := d.limits.checkAllocation(size, len(d.allocations)); err != nil {
		return m, err
	}
	d.allocations[m] = true
	err := d.allocate(m)
	if err != nil {
		d.Free(m)
	}
	return m, err
}

func (d *Device) allocate(m *Memory) error {
	total, held := d.Capacity()
	action := fmt.Sprintf("hold %d MB of this run (it has %d MB in all)", held/1e6, total/1e6)
	if held > total { // some drivers would go on in the machine's memory, many times slower
		code := int32(outOfDeviceMemory)
		return check(action, uintptr(code))
	}
	info := bufferCreateInfo{header: header{kind: kindBuffer}, size: uint64(m.Size), usage: usageStorage | usageAddress}
	if err := d.create("vkCreateBuffer", unsafe.Pointer(&info), &m.buffer); err != nil {
		return err
	}
	var needs memoryRequirements
	d.vk.call("vkGetBufferMemoryRequirements", d.handle, m.buffer, uintptr(unsafe.Pointer(&needs)))
	choices := []uint32{deviceLocal, 0}
	if m.shared { // the CPU reads memory that it does not cache very slowly
		choices = []uint32{hostVisible | hostCoherent | hostCached, hostVisible | hostCoherent}
	}
	// Vulkan promises a type with the last of the choices.
	flags := choices[slices.IndexFunc(choices, func(flags uint32) bool { return d.memoryType(needs.types, flags) >= 0 })]
	addressed := memoryAllocateFlagsInfo{header: header{kind: kindMemoryFlags}, flags: allocateAddress}
	request := memoryAllocateInfo{header{kindMemory, unsafe.Pointer(&addressed)}, needs.size, uint32(d.memoryType(needs.types, flags))}
	if err := check(action, d.vk.call("vkAllocateMemory", d.handle, uintptr(unsafe.Pointer(&request)), 0, uintptr(unsafe.Pointer(&m.handle)))); err != nil {
		m.handle = 0
		return err
	}
	if err := check(action, d.vk.call("vkBindBufferMemory", d.handle, m.buffer, m.handle, 0)); err != nil {
		return err
	}
	address := bufferDeviceAddressInfo{header{kind: kindBufferAddress}, m.buffer}
	if m.Address = uint64(d.vk.call("vkGetBufferDeviceAddress", d.handle, uintptr(unsafe.Pointer(&address)))); !m.shared {
		return nil
	}
	var first *byte
	if err := check(action, d.vk.call("vkMapMemory", d.handle, m.handle, 0, uintptr(m.Size), 0, uintptr(unsafe.Pointer(&first)))); err != nil {
		return err
	}
	m.Mapped = unsafe.Slice(first, m.Size)
	return nil
}

// Free gives memory back.
func (d *Device) Free(m *Memory) {
	d.vk.call("vkDestroyBuffer", d.handle, m.buffer, 0)
	d.vk.call("vkFreeMemory", d.handle, m.handle, 0)
	delete(d.allocations, m)
}
