package wire

import (
	"flag"
	"maps"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/envs"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	// Seeded unless the command line says otherwise.
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

func drawSpace(t *rapid.T, depth int) envs.Space {
	shape := rapid.SliceOfN(rapid.IntRange(1, 3), 1, 3).Draw(t, "shape")
	switch rapid.IntRange(0, 4+2*min(depth, 1)).Draw(t, "kind") {
	case 0:
		s, start := envs.Discrete(shape[0]), float64(rapid.IntRange(-3, 3).Draw(t, "start"))
		s.Low, s.High = envs.Bounds{start}, envs.Bounds{start + s.High[0]}
		return s
	case 1:
		return envs.MultiDiscrete(shape...)
	case 2:
		return envs.MultiBinary(shape...)
	case 3:
		return envs.Image(append(shape, 2)...)
	case 4:
		s := envs.Space{Kind: envs.KindBox, Low: envs.Bounds{math.Inf(-1)}, High: envs.Bounds{math.Inf(1)}}
		s.DType = rapid.SampledFrom(slices.Sorted(maps.Keys(dtypes))).Draw(t, "dtype")
		s.Shape = append(s.Shape, shape[1:]...)
		return s
	case 5:
		var parts []envs.Space
		for range shape {
			parts = append(parts, drawSpace(t, depth-1))
		}
		return envs.Tuple(parts...)
	}
	parts := map[string]envs.Space{}
	for range shape {
		parts[rapid.String().Draw(t, "key")] = drawSpace(t, depth-1)
	}
	return envs.Dict(parts)
}

// drawElements returns values that the dtype of a leaf holds exactly.
func drawElements(t *rapid.T, l envs.Leaf) (values []float64) {
	for i := range l.Size() {
		if l.Kind != envs.KindBox {
			values = append(values, l.Low.At(i)+float64(rapid.IntRange(0, l.Choices(i)-1).Draw(t, "choice")))
			continue
		}
		x := new(dtypes[l.DType]).appendValues(nil, le.AppendUint64(nil, rapid.Uint64().Draw(t, "bits")), 1)[0]
		if math.IsNaN(x) || math.IsInf(x, 0) {
			x = 0
		}
		values = append(values, x)
	}
	return values
}

func drawObservation(t *rapid.T, space envs.Space) (obs envs.Observation) {
	for _, l := range space.Leaves() {
		if l.IsImage() {
			obs.Pixels = append(obs.Pixels, rapid.SliceOfN(rapid.Byte(), l.Size(), l.Size()).Draw(t, "pixels")...)
		} else {
			obs.Values = append(obs.Values, drawElements(t, l)...)
		}
	}
	if rapid.Bool().Draw(t, "masked") {
		obs.Mask = rapid.SliceOfN(rapid.Bool(), 3, 3).Draw(t, "mask")
	}
	return obs
}

func drawSpec(t *rapid.T) envs.Spec {
	return envs.Spec{ID: rapid.String().Draw(t, "id"), Observation: drawSpace(t, 3), Action: drawSpace(t, 3)}
}

func TestSpecsSurvive(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		spec := drawSpec(t)
		frame, err := NewEncoder().Message(TypeOpen, Describe(spec, nil))
		must(t, err)
		var opened Opened
		must(t, begin(t, frame).Body(&opened))
		got, err := opened.Spec()
		must(t, err)
		same(t, got, spec)
	})
}

func TestActionsSurvive(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		spec, n := drawSpec(t), rapid.IntRange(1, 3).Draw(t, "envs")
		var actions []float64
		for _, l := range slices.Repeat(spec.Action.Leaves(), n) {
			actions = append(actions, drawElements(t, l)...)
		}
		c := NewCodec(spec)
		must(t, c.CheckActions(actions, n))
		frame, err := NewEncoder().Actions(c, actions)
		must(t, err)
		got, err := begin(t, frame).Actions(c, nil, n)
		must(t, err)
		same(t, got, actions)
	})
}

// The destination is reused, so nothing of one step may show in the next.
func TestResultsSurvive(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		spec, n := drawSpec(t), rapid.IntRange(1, 3).Draw(t, "envs")
		c, e := NewCodec(spec), NewEncoder()
		got, first := make([]envs.Result, n), make([]envs.Observation, n)
		for range 3 {
			results := make([]envs.Result, n)
			for i := range results {
				r := &results[i]
				r.Observation, r.Reward = drawObservation(t, spec.Observation), rapid.Float64().Draw(t, "reward")
				r.Terminated, r.Truncated = rapid.Bool().Draw(t, "terminated"), rapid.Bool().Draw(t, "truncated")
				r.Info = rapid.MapOfN(rapid.String(), rapid.Float64(), 1, 3).Draw(t, "info")
				if r.Next = r.Observation; r.Done() {
					r.Next = drawObservation(t, spec.Observation)
				}
			}
			frame, err := e.Results(c, results)
			must(t, err)
			must(t, begin(t, frame).Results(c, got, first))
			same(t, got, results)

			d := NewDecoder()
			_, _ = d.Begin(frame[HeaderSize:rapid.IntRange(HeaderSize, len(frame)-1).Draw(t, "cut")])
			if d.Results(c, make([]envs.Result, n), make([]envs.Observation, n)) == nil {
				t.Fatal("a message that was cut short was accepted")
			}
		}
	})
}

func TestActionsRoundToTheirDType(t *testing.T) {
	for _, c := range []struct {
		dtype   string
		x, want float64
	}{
		{"int8", -2.6, -3}, {"int8", 2.5, 2}, {"int8", 1e9, 127}, {"uint8", -1, 0}, {"bool", 0.7, 1}, {"bool", 7, 1},
		{"int64", -1e30, math.MinInt64}, {"int64", 1e30, math.MaxInt64}, {"uint64", 1e30, math.MaxUint64},
		{"float16", 65519, 65504}, {"float16", 65520, math.Inf(1)}, {"float16", -1e9, math.Inf(-1)},
	} {
		d := dtypes[c.dtype]
		if got := d.appendValues(nil, d.appendBytes(nil, []float64{c.x}), 1)[0]; got != c.want {
			t.Errorf("%v as %s is %v, want %v", c.x, c.dtype, got, c.want)
		}
	}
}

func TestEveryHalf(t *testing.T) {
	const largest = halfInfinity - 1
	for bits := range uint16(largest) {
		x, next := fromHalf(bits), fromHalf(bits+1)
		if x >= next || toHalf(x) != bits || toHalf(-x) != bits|halfSign || fromHalf(bits|halfSign) != -x {
			t.Fatalf("%#x is %v", bits, x)
		}
		if got := toHalf((x + next) / 2); got != bits+bits%2 {
			t.Fatalf("the tie above %#x rounds to %#x", bits, got)
		}
	}
	if !math.IsNaN(fromHalf(toHalf(math.NaN()))) {
		t.Error("NaN was lost")
	}
}
