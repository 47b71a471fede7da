package vulkan

import (
	"fmt"
	"strings"
	"testing"
)

func TestChoosingACard(t *testing.T) {
	software, builtIn := card{name: "llvmpipe", kind: typeCPU, usable: true}, card{name: "Iris Xe", kind: typeIntegrated, usable: true}
	old, big := card{name: "GTX 460", kind: typeDiscrete}, card{name: "RTX 4090", kind: typeDiscrete, usable: true}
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
