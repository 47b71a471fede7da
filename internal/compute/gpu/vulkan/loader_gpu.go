//go:build gpu && linux

package vulkan

import (
	"sync"

	"github.com/ebitengine/purego"
)

// entryPoint returns vkGetInstanceProcAddr, which gives all the other functions.
var entryPoint = sync.OnceValues(func() (function, error) {
	var address uintptr
	library, err := purego.Dlopen("libvulkan.so.1", purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err == nil {
		address, err = purego.Dlsym(library, "vkGetInstanceProcAddr")
	}
	if err != nil {
		return 0, Errorf("the GPU needs Vulkan, which did not load (%v); install its loader (libvulkan1 on Debian and Ubuntu) and the card's driver, or use --device cpu", err)
	}
	return function(address), nil
})

//go:uintptrescapes
func (f function) call(args ...uintptr) uintptr {
	result, _, _ := purego.SyscallN(uintptr(f), args...)
	return result
}
