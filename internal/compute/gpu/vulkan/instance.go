// Package vulkan is the part of Vulkan 1.2 that compute kernels need. It loads the
// library at run time, without cgo. Kernels take the addresses of their buffers in
// push constants, so there are no descriptors.
package vulkan

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unsafe"
)

// function is the address of a C function.
type function uintptr

// api is the instance, and the functions that are called more than once.
type api struct {
	instance uintptr
	lookup   function

	begin, end, bind, push, dispatch, barrier, submit, wait, resetFences function
}

func (vk *api) function(name string) function {
	return function(vk.lookup.call(vk.instance, uintptr(unsafe.Pointer(unsafe.StringData(name+"\x00")))))
}

//go:uintptrescapes
func (vk *api) call(name string, args ...uintptr) uintptr { return vk.function(name).call(args...) }

const noDriver = "there is no GPU with a Vulkan driver; install the card's driver, until `vulkaninfo --summary` lists the card, or use --device cpu"

// load makes one instance for the life of the process: not all drivers outlive being unloaded.
var load = sync.OnceValues(func() (vk *api, err error) {
	vk = &api{}
	if vk.lookup, err = entryPoint(); err != nil {
		return nil, err
	}
	info := instanceCreateInfo{header: header{kind: kindInstance}, application: &applicationInfo{header: header{kind: kindApplication}, apiVersion: version12}}
	result := vk.call("vkCreateInstance", uintptr(unsafe.Pointer(&info)), 0, uintptr(unsafe.Pointer(&vk.instance)))
	if int32(result) == incompatibleDriver {
		return nil, Errorf(noDriver)
	} else if err := check("start", result); err != nil {
		return nil, err
	}
	for name, f := range map[string]*function{
		"vkBeginCommandBuffer": &vk.begin, "vkEndCommandBuffer": &vk.end, "vkCmdBindPipeline": &vk.bind, "vkCmdPushConstants": &vk.push,
		"vkCmdDispatch": &vk.dispatch, "vkCmdPipelineBarrier": &vk.barrier, "vkQueueSubmit": &vk.submit, "vkWaitForFences": &vk.wait, "vkResetFences": &vk.resetFences,
	} {
		*f = vk.function(name)
	}
	return vk, nil
})

// card is a physical device.
type card struct {
	handle uintptr
	name   string
	kind   uint32
	// addresses tells whether it has Vulkan 1.2 with buffer device addresses.
	addresses bool
	limits
}

func (vk *api) cards() (cards []card) {
	var handles [64]uintptr
	count := uint32(len(handles))
	// The loader fails here if it has drivers, but none of them has a card.
	if int32(vk.call("vkEnumeratePhysicalDevices", vk.instance, uintptr(unsafe.Pointer(&count)), uintptr(unsafe.Pointer(&handles)))) < 0 {
		return nil
	}
	for _, handle := range handles[:count] {
		var properties physicalDeviceProperties
		vk.call("vkGetPhysicalDeviceProperties", handle, uintptr(unsafe.Pointer(&properties)))
		addresses := physicalDeviceBufferDeviceAddressFeatures{header: header{kind: kindBufferAddressFeatures}}
		memory := physicalDeviceMaintenance3Properties{header: header{kind: kindMaintenance3}}
		if properties.apiVersion >= version12 {
			more := physicalDeviceProperties2{header: header{kindProperties2, unsafe.Pointer(&memory)}}
			vk.call("vkGetPhysicalDeviceProperties2", handle, uintptr(unsafe.Pointer(&more)))
			features := physicalDeviceFeatures2{header: header{kindFeatures2, unsafe.Pointer(&addresses)}}
			vk.call("vkGetPhysicalDeviceFeatures2", handle, uintptr(unsafe.Pointer(&features)))
		}
		name, _, _ := bytes.Cut(properties.name[:], []byte{0})
		cards = append(cards, card{handle, string(name), properties.deviceType, addresses.bufferDeviceAddress != 0, limits{properties.limits, memory.maxMemoryAllocationSize}})
	}
	return cards
}

// Variable is the environment variable that picks a card, by its number or a part of its name.
const Variable = "GYMBRIDGE_GPU"

// choose prefers a card with memory of its own. It takes a driver that
// imitates a GPU on the CPU only if that is wanted.
func choose(cards []card, wanted string) (card, error) {
	var names []string
	for i, c := range cards {
		names = append(names, fmt.Sprintf("%d is %s", i, c.name))
	}
	at, list := -1, strings.Join(names, ", ")
	if number, err := strconv.Atoi(wanted); err == nil && 0 <= number && number < len(cards) {
		at = number
	} else if err != nil && wanted != "" || number >= 100 { // a model, such as 4090
		at = slices.IndexFunc(cards, func(c card) bool { return strings.Contains(strings.ToLower(c.name), strings.ToLower(wanted)) })
	}
	for _, kind := range []uint32{typeDiscrete, typeVirtual, typeIntegrated} {
		if at < 0 && wanted == "" {
			at = slices.IndexFunc(cards, func(c card) bool { return c.kind == kind && c.check() == nil })
		}
	}
	if at < 0 && wanted == "" {
		at = slices.IndexFunc(cards, func(c card) bool { return c.kind != typeCPU })
	}
	switch {
	case len(cards) == 0:
		return card{}, Errorf(noDriver)
	case at < 0 && wanted != "":
		return card{}, Errorf("%s=%s names no GPU; give a number or a part of a name: %s", Variable, wanted, list)
	case at < 0:
		return card{}, Errorf("%s. Vulkan lists only %s, which runs on the CPU; to test on that, set %s=0", noDriver, cards[0].name, Variable)
	}
	if err := cards[at].check(); err != nil {
		return card{}, err
	}
	return cards[at], nil
}
