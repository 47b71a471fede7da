//go:build !gpu || !linux

package vulkan

import "runtime"

// Loading a library would cost the static binary, so the default build loads none.
func entryPoint() (function, error) {
	if runtime.GOOS != "linux" {
		return 0, Errorf("gymbridge uses a GPU only on Linux; use --device cpu")
	}
	return 0, Errorf("this program was built without the GPU; build it again with `-tags gpu`, as docs/gpu.md shows, or use --device cpu")
}

func (function) call(...uintptr) uintptr { return 0 }
