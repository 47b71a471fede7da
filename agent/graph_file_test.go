package agent_test

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
)

// layered returns a policy with a network from nn.Define.
func layered(t testing.TB, d agent.Design) *agent.Policy {
	a, err := agent.New(d, nn.Define(func(l *nn.Layers, x ad.Value, outputs int) ad.Value {
		image := ad.AsImage(l.Dense(x, 4), ad.Image{Planes: 1, Height: 2, Width: 2, Depth: 1})
		h := ad.Tanh(l.Conv(ad.Pad(image, 1), nn.Conv{Filters: 4, Height: 3, Width: 3, Stride: 1}))
		h = ad.Concat(ad.Reshape(ad.Softmax(ad.Reshape(l.LayerNorm(h), 8)), 16), ad.Min(ad.Columns(x, 1, 3), ad.RowSum(x)))
		return l.Dense(h, outputs)
	}), rand.New(rand.NewPCG(1, 2)))
	if err != nil {
		t.Fatal(err)
	}
	return a.Policy()
}

func TestAGraphOpensWithoutItsDefinition(t *testing.T) {
	for _, d := range everyHead() {
		policy := layered(t, d)
		file := must(policy.MarshalBinary())
		loaded := must(agent.Parse(file))
		if !bytes.Equal(must(loaded.MarshalBinary()), file) || !slices.Equal(play(t, loaded, 1), play(t, policy, 1)) {
			t.Errorf("%s: the loaded policy acts differently, or saves other bytes", d.Head)
		}
	}
}

func TestVersionTwoStillLoads(t *testing.T) {
	checkActions(t, "testdata/v2.safetensors", must(os.ReadFile("testdata/v2.json")))
}

// withNodes returns a file whose graph has more nodes, which NumPy's tests add too.
func withNodes(t testing.TB, nodes string) []byte {
	header, data := split(must(os.ReadFile("testdata/v2.safetensors")))
	const end = `],\"outputs\"`
	if strings.Count(header, end) != 1 {
		t.Fatalf("no graph in %s", header)
	}
	return forge(strings.Replace(header, end, ","+strings.ReplaceAll(nodes, `"`, `\"`)+end, 1), data)
}

func TestBadGraphsAreRefusedInLittleMemory(t *testing.T) {
	var cases []struct {
		Nodes   json.RawMessage
		Repeat  int
		Message string
	}
	if err := json.Unmarshal(must(os.ReadFile("testdata/bad_graphs.json")), &cases); err != nil || len(cases) == 0 {
		t.Fatal(err)
	}
	must(agent.Parse(withNodes(t, `{"op":"exp","in":[0]}`)))
	for _, c := range cases {
		nodes := strings.Trim(string(must(json.Marshal(c.Nodes))), "[]")
		file := withNodes(t, nodes+strings.Repeat(","+nodes, c.Repeat))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := agent.Parse(file)
		runtime.ReadMemStats(&after)
		if wantError(t, err, c.Message); after.TotalAlloc-before.TotalAlloc > 8<<20 {
			t.Errorf("%s takes %d bytes", nodes, after.TotalAlloc-before.TotalAlloc)
		}
	}
}

func TestANetworkTooLargeToStoreIsRefusedBeforeTraining(t *testing.T) {
	_, err := agent.New(everyHead()[1], nn.Define(func(l *nn.Layers, x ad.Value, outputs int) ad.Value {
		for range 5000 {
			x = ad.Tanh(x)
		}
		return l.Dense(x, outputs)
	}), rand.New(rand.NewPCG(1, 2)))
	wantError(t, err, "a policy file allows 4096 operations")
}

// FuzzGraph changes only the nodes, which FuzzParse seldom leaves well-formed.
func FuzzGraph(f *testing.F) {
	header, data := split(must(os.ReadFile("testdata/v2.safetensors")))
	start, end := strings.Index(header, `{\"nodes\"`), strings.Index(header, `},\"normalize\"`)
	f.Add(strings.ReplaceAll(header[start:end], `\"`, `"`), uint16(0), int32(0))
	numbers := regexp.MustCompile(`-?\d+`)
	f.Fuzz(func(t *testing.T, graph string, which uint16, number int32) {
		if places := numbers.FindAllStringIndex(graph, -1); which > 0 && len(places) > 0 {
			at := places[int(which)%len(places)]
			graph = graph[:at[0]] + strconv.Itoa(int(number)) + graph[at[1]:]
		}
		checkAccepted(t, forge(header[:start]+strings.ReplaceAll(graph, `"`, `\"`)+header[end:], data))
	})
}

// The built-in networks of earlier releases had no limits.
func TestDeepNetworksAndLargeImagesFitTheLimits(t *testing.T) {
	const side = 1664
	convs := []nn.Conv{{Filters: 16, Height: 3, Width: 3, Stride: 1}}
	for range 8 {
		convs = append(convs, nn.Conv{Filters: 32, Height: 3, Width: 3, Stride: 2})
	}
	for inputs, a := range map[int]nn.Architecture{
		4:           {Hidden: slices.Repeat([]int{2}, 1400), Activation: "tanh"},
		side * side: {Towers: []nn.Tower{{Planes: 1, Height: side, Width: side, Depth: 1, Convs: convs}}, Activation: "relu"},
	} {
		if err := must(nn.Builder(a.Build).Build(inputs, 2)).CheckCost(); err != nil {
			t.Error(err)
		}
	}
}
