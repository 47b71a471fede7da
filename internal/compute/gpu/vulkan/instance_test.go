package vulkan

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

// usableCard has limits that just suffice.
func usableCard(name string, kind uint32) card {
	return card{name: name, kind: kind, addresses: true, limits: limits{physicalDeviceLimits{
		maxPushConstantsSize: 256, maxMemoryAllocationCount: 4096, maxComputeSharedMemorySize: 16384, maxComputeWorkGroupInvocations: 256,
		maxComputeWorkGroupCount: [3]uint32{65535, 65535, 65535}, maxComputeWorkGroupSize: [3]uint32{256, 256, 64},
	}, 1 << 30}}
}

func TestACardIsHeldToEachLimit(t *testing.T) {
	for want, lower := range map[string]func(*card){
		"allows 128 invocations in a workgroup, but the kernels need 256": func(c *card) { c.maxComputeWorkGroupInvocations = 128 },
		"allows 64 invocations":              func(c *card) { c.maxComputeWorkGroupSize[0] = 64 },
		"allows 8192 bytes of shared memory": func(c *card) { c.maxComputeSharedMemorySize = 8192 },
		"allows 1 workgroups":                func(c *card) { c.maxComputeWorkGroupCount[1] = 1 },
		"allows 64 bytes of push constants":  func(c *card) { c.maxPushConstantsSize = 64 },
	} {
		small := usableCard("Mali", typeDiscrete)
		lower(&small)
		if _, err := choose([]card{small}, ""); !errors.Is(err, Err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if chosen, _ := choose([]card{small, usableCard("Iris Xe", typeIntegrated)}, ""); chosen.name != "Iris Xe" {
			t.Errorf("beside a card that %s, it chooses %q", want, chosen.name)
		}
	}
	if c := usableCard("", 0); c.checkAllocation(1<<30, 4095) != nil || c.checkAllocation(1<<30+1, 0) == nil || c.checkAllocation(1, 4096) == nil {
		t.Error("allocations are not held to the limits")
	}
}

func TestChoosingACard(t *testing.T) {
	software, builtIn := usableCard("llvmpipe", typeCPU), usableCard("Iris Xe", typeIntegrated)
	old, big := card{name: "GTX 460", kind: typeDiscrete}, usableCard("RTX 4090", typeDiscrete)
	for _, c := range []struct {
		cards        []card
		wanted, want string
	}{
		{[]card{software, builtIn, big}, "", "RTX 4090"},
		{[]card{old, builtIn}, "", "Iris Xe"},
		{[]card{software, builtIn, big}, "1", "Iris Xe"},
		{[]card{builtIn, big}, "4090", "RTX 4090"},
		{[]card{big, software}, "LLVM", "llvmpipe"},
		{[]card{software, big}, "2", "GYMBRIDGE_GPU=2 names no GPU; give a number or a part of a name: 0 is llvmpipe, 1 is RTX 4090"},
		{[]card{software, old}, "", "the GPU GTX 460 lacks Vulkan 1.2"},
		{[]card{software}, "", noDriver + ". Vulkan lists only llvmpipe"},
		{nil, "0", noDriver},
	} {
		chosen, err := choose(c.cards, c.wanted)
		if got := fmt.Sprint(chosen.name, err); !strings.HasPrefix(got, c.want) {
			t.Errorf("%q among %v: got %s, want %s", c.wanted, c.cards, got, c.want)
		}
	}
}
