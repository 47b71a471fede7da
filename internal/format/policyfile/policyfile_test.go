package policyfile

import (
	"fmt"
	"io"
	"strings"
	"testing"
)

func TestWriteLeavesNoParameterOut(t *testing.T) {
	for params, want := range map[int]string{7: "too few values for its network.dense.0.bias", 8: "<nil>", 9: "1 values for which its file has no place"} {
		network, _, err := layers{Network: Network{Kind: "mlp", Widths: []int{3, 2}}, Activation: "tanh"}.asGraph(nil)
		if err != nil {
			t.Fatal(err)
		}
		p := &Policy{Network: network, Params: make([]float32, params)}
		if err := p.Write(io.Discard); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("with %d parameters: got %v, want %s", params, err, want)
		}
	}
}
