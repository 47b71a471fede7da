package vulkan

import "unsafe"

// These mirror the structs of vulkan_core.h that have the same names, on a 64-bit system.

// header begins most of them. Kind is their VkStructureType.
type header struct {
	kind uint32
	next unsafe.Pointer
}

type applicationInfo struct {
	header
	_          *byte
	_          uint32
	_          *byte
	_          uint32
	apiVersion uint32
}

type instanceCreateInfo struct {
	header
	_           uint32
	application *applicationInfo
	_           [4]uint64 // layers and extensions
}

type physicalDeviceProperties struct {
	apiVersion, driverVersion, vendorID, deviceID, deviceType uint32

	name   [256]byte
	_      [16]byte // the pipeline cache's id
	limits physicalDeviceLimits
	_      [5]uint32 // sparse properties
}

type physicalDeviceLimits struct {
	_                                              [8]uint32
	maxPushConstantsSize, maxMemoryAllocationCount uint32
	_                                              [22]uint64
	maxComputeSharedMemorySize                     uint32
	maxComputeWorkGroupCount                       [3]uint32
	maxComputeWorkGroupInvocations                 uint32
	maxComputeWorkGroupSize                        [3]uint32
	_                                              [32]uint64
}

type physicalDeviceProperties2 struct {
	header
	_ physicalDeviceProperties
}

type physicalDeviceMaintenance3Properties struct {
	header
	_                       uint32
	maxMemoryAllocationSize uint64
}

type physicalDeviceMemoryProperties struct {
	typeCount uint32
	types     [32]struct{ flags, heap uint32 }
	_         uint32
	heaps     [16]struct{ size, _ uint64 }
}

type physicalDeviceFeatures2 struct {
	header
	_ [55]uint32
}

type physicalDeviceBufferDeviceAddressFeatures struct {
	header
	bufferDeviceAddress, _, _ uint32
}

type queueFamilyProperties struct {
	flags uint32
	_     [5]uint32
}

type deviceQueueCreateInfo struct {
	header
	_, family, count uint32
	priorities       *float32
}

type deviceCreateInfo struct {
	header
	_, queueCount uint32
	queues        *deviceQueueCreateInfo
	_             [5]uint64 // layers, extensions and features
}

type bufferCreateInfo struct {
	header
	_     uint32
	size  uint64
	usage uint32
	_     [2]uint64 // sharing
}

type memoryRequirements struct {
	size, _ uint64
	types   uint32
}

type memoryAllocateFlagsInfo struct {
	header
	flags, _ uint32
}

type memoryAllocateInfo struct {
	header
	size       uint64
	memoryType uint32
}

type bufferDeviceAddressInfo struct {
	header
	buffer uintptr
}

type shaderModuleCreateInfo struct {
	header
	_    uint32
	size uint64
	code *byte
}

type pushConstantRange struct{ stages, offset, size uint32 }

type pipelineLayoutCreateInfo struct {
	header
	_          [2]uint64 // descriptor sets
	rangeCount uint32
	ranges     *pushConstantRange
}

type pipelineShaderStageCreateInfo struct {
	header
	_, stage uint32
	module   uintptr
	name     *byte
	_        uintptr
}

type computePipelineCreateInfo struct {
	header
	_      uint32
	stage  pipelineShaderStageCreateInfo
	layout uintptr
	_      [2]uint64 // a pipeline to derive from
}

type commandPoolCreateInfo struct {
	header
	flags, family uint32
}

type commandBufferAllocateInfo struct {
	header
	pool     uintptr
	_, count uint32
}

type commandBufferBeginInfo struct {
	header
	_ [2]uint64
}

type memoryBarrier struct {
	header
	from, to uint32
}

type fenceCreateInfo struct {
	header
	_ uint32
}

type submitInfo struct {
	header
	_        [3]uint64 // semaphores to wait for
	count    uint32
	commands *uintptr
	_        [2]uint64 // and to signal
}

// The values of VkStructureType.
const (
	kindApplication           = 0
	kindInstance              = 1
	kindQueue                 = 2
	kindDevice                = 3
	kindSubmit                = 4
	kindMemory                = 5
	kindFence                 = 8
	kindBuffer                = 12
	kindShaderModule          = 16
	kindShaderStage           = 18
	kindComputePipeline       = 29
	kindPipelineLayout        = 30
	kindCommandPool           = 39
	kindCommandBuffer         = 40
	kindBegin                 = 42
	kindMemoryBarrier         = 46
	kindFeatures2             = 1000059000
	kindProperties2           = 1000059001
	kindMemoryFlags           = 1000060000
	kindMaintenance3          = 1000168000
	kindBufferAddress         = 1000244001
	kindBufferAddressFeatures = 1000257000
)

// Other enums and flags.
const (
	version12 = 1<<22 | 2<<12

	typeIntegrated, typeDiscrete, typeVirtual, typeCPU = 1, 2, 3, 4

	queueCompute = 0x2

	deviceLocal, hostVisible, hostCoherent, hostCached = 0x1, 0x2, 0x4, 0x8

	usageStorage, usageAddress = 0x20, 0x20000
	allocateAddress            = 0x2

	shaderCompute    = 0x20
	bindPointCompute = 1
	poolResets       = 0x2

	stageCompute, stageHost                 = 0x800, 0x4000
	accessRead, accessWrite, accessHostRead = 0x20, 0x40, 0x2000
)
