package vulkan

import (
	"errors"
	"fmt"
)

// Err matches every error of a GPU.
var Err = errors.New("the GPU has failed")

type failure string

func (f failure) Error() string      { return string(f) }
func (failure) Is(target error) bool { return target == Err }

// Errorf returns an error that matches [Err].
func Errorf(format string, args ...any) error { return failure(fmt.Sprintf(format, args...)) }

// The values of VkResult that have advice of their own.
const (
	outOfHostMemory    = -1
	outOfDeviceMemory  = -2
	deviceLost         = -4
	incompatibleDriver = -9
)

// LessMemory is the advice for a GPU that is full.
const LessMemory = "stop other programs on it, lower buffer_size, batch_size or n_steps, or use --device cpu"

// check turns the VkResult of a call into an error.
func check(action string, result uintptr) error {
	switch code := int32(result); {
	case code >= 0:
		return nil
	case code == outOfDeviceMemory:
		return Errorf("the GPU has too little memory to %s; %s", action, LessMemory)
	case code == outOfHostMemory:
		return Errorf("the GPU's driver has too little of the machine's memory to %s; stop other programs, or use --device cpu", action)
	case code == deviceLost:
		return Errorf("the GPU was lost, as after a reset or a fault of its driver; look at the kernel's log, or use --device cpu")
	default:
		return Errorf("the GPU's driver could not %s (VkResult %d); update the driver, or use --device cpu", action, code)
	}
}
