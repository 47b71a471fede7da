package vulkan

import (
	"cmp"
	"slices"
	"strings"
	"unsafe"
)

// Device is a card with one queue. It belongs to one goroutine at a time.
type Device struct {
	Name string

	vk                                 *api
	handle, queue, pool, layout, fence uintptr
	memory                             physicalDeviceMemoryProperties
	limits                             limits
	pipelines                          []Pipeline
	allocations                        map[*Memory]bool
	submitted                          []uintptr
}

// ArgumentWords is the most arguments of a kernel, in 32-bit words, that every card takes.
const ArgumentWords = 32

// Open opens the card that wanted names, or else the best one.
func Open(wanted string) (*Device, error) {
	vk, err := load()
	if err != nil {
		return nil, err
	}
	c, err := choose(vk.cards(), strings.TrimSpace(wanted))
	if err != nil {
		return nil, err
	}
	d := &Device{Name: c.name, vk: vk, limits: c.limits, allocations: map[*Memory]bool{}}
	vk.call("vkGetPhysicalDeviceMemoryProperties", c.handle, uintptr(unsafe.Pointer(&d.memory)))
	var families [32]queueFamilyProperties
	count := uint32(len(families))
	vk.call("vkGetPhysicalDeviceQueueFamilyProperties", c.handle, uintptr(unsafe.Pointer(&count)), uintptr(unsafe.Pointer(&families)))
	family := slices.IndexFunc(families[:count], func(f queueFamilyProperties) bool { return f.flags&queueCompute != 0 })
	if family < 0 {
		return nil, Errorf("the GPU %s runs no compute kernels; use --device cpu", c.name)
	}
	addresses := physicalDeviceBufferDeviceAddressFeatures{header: header{kind: kindBufferAddressFeatures}, bufferDeviceAddress: 1}
	info := deviceCreateInfo{
		header: header{kindDevice, unsafe.Pointer(&addresses)}, queueCount: 1,
		queues: &deviceQueueCreateInfo{header: header{kind: kindQueue}, family: uint32(family), count: 1, priorities: new(float32(1))},
	}
	if err := check("open", vk.call("vkCreateDevice", c.handle, uintptr(unsafe.Pointer(&info)), 0, uintptr(unsafe.Pointer(&d.handle)))); err != nil {
		return nil, err
	}
	vk.call("vkGetDeviceQueue", d.handle, uintptr(family), 0, uintptr(unsafe.Pointer(&d.queue)))
	pool := commandPoolCreateInfo{header{kind: kindCommandPool}, poolResets, uint32(family)}
	layout := pipelineLayoutCreateInfo{header: header{kind: kindPipelineLayout}, rangeCount: 1, ranges: &pushConstantRange{shaderCompute, 0, 4 * ArgumentWords}}
	fence := fenceCreateInfo{header: header{kind: kindFence}}
	if err := cmp.Or(
		d.create("vkCreateCommandPool", unsafe.Pointer(&pool), &d.pool),
		d.create("vkCreatePipelineLayout", unsafe.Pointer(&layout), &d.layout),
		d.create("vkCreateFence", unsafe.Pointer(&fence), &d.fence),
	); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

func (d *Device) create(name string, info unsafe.Pointer, handle *uintptr) error {
	return check("set up", d.vk.call(name, d.handle, uintptr(info), 0, uintptr(unsafe.Pointer(handle))))
}

// Close frees all that was made on the device.
func (d *Device) Close() {
	for m := range d.allocations {
		d.Free(m)
	}
	for _, p := range d.pipelines {
		d.vk.call("vkDestroyPipeline", d.handle, uintptr(p), 0)
	}
	d.vk.call("vkDestroyFence", d.handle, d.fence, 0)
	d.vk.call("vkDestroyPipelineLayout", d.handle, d.layout, 0)
	d.vk.call("vkDestroyCommandPool", d.handle, d.pool, 0)
	d.vk.call("vkDestroyDevice", d.handle, 0)
}

// Pipeline is a compiled kernel.
type Pipeline uintptr

// Compile makes a pipeline of a SPIR-V module.
func (d *Device) Compile(spirv []byte) (p Pipeline, err error) {
	var module uintptr
	code := shaderModuleCreateInfo{header: header{kind: kindShaderModule}, size: uint64(len(spirv)), code: &spirv[0]}
	if err := d.create("vkCreateShaderModule", unsafe.Pointer(&code), &module); err != nil {
		return 0, err
	}
	defer d.vk.call("vkDestroyShaderModule", d.handle, module, 0)
	info := computePipelineCreateInfo{
		header: header{kind: kindComputePipeline}, layout: d.layout,
		stage: pipelineShaderStageCreateInfo{header: header{kind: kindShaderStage}, stage: shaderCompute, module: module, name: unsafe.StringData("main\x00")},
	}
	err = check("compile a kernel", d.vk.call("vkCreateComputePipelines", d.handle, 0, 1, uintptr(unsafe.Pointer(&info)), 0, uintptr(unsafe.Pointer(&p))))
	d.pipelines = append(d.pipelines, p)
	return p, err
}
