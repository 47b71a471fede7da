package wire

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"math"
	"os"
	"reflect"
	"testing"

	"github.com/gymbridge/gymbridge/envs"
)

type hexBytes []byte

func (h *hexBytes) UnmarshalText(text []byte) (err error) {
	*h, err = hex.AppendDecode(nil, text)
	return err
}

// vectors are the bytes that py/tests/test_wire.py holds Python to as well.
type vectors struct {
	Frames, Malformed map[string]hexBytes
	Deepest           hexBytes
	Arrays            map[string]struct {
		Values []float64
		Bytes  hexBytes
	}
}

func readVectors(t testing.TB) (v vectors) {
	text, err := os.ReadFile("testdata/vectors.json")
	must(t, err)
	must(t, json.Unmarshal(text, &v))
	return v
}

type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func same(t fataler, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %+v\nwant %+v", got, want)
	}
}

// begin returns a Decoder at the body of a frame.
func begin(t fataler, frame []byte) *Decoder {
	t.Helper()
	message, err := ReadFrame(bytes.NewReader(frame), nil)
	must(t, err)
	d := NewDecoder()
	_, err = d.Begin(message)
	must(t, err)
	return d
}

var demo = envs.Spec{
	ID: "Demo-v0", Args: envs.Args{"size": 3, "rate": 3.0, "flag": true},
	Observation: envs.Dict(map[string]envs.Space{
		"eye": envs.Image(1, 2),
		"body": envs.Tuple(
			envs.Box([]float64{0, math.Inf(-1)}, []float64{9}, 2),
			envs.Space{Kind: envs.KindDiscrete, DType: "int64", Low: envs.Bounds{-1}, High: envs.Bounds{1}},
		),
	}),
	Action: envs.Discrete(3), MaxSteps: 200, RewardThreshold: new(0.5),
}

func demoObservation(x, n float64, mask ...bool) envs.Observation {
	return envs.Observation{Values: []float64{x, -1.5, n}, Pixels: []uint8{7, 255}, Mask: mask}
}

func TestVectorsOfPlainMessages(t *testing.T) {
	frames := readVectors(t).Frames
	for name, c := range map[string]struct {
		kind Type
		body any
	}{
		"open request":   {TypeOpen, &Open{Protocol: 2, Env: demo.ID, Args: demo.Args, Envs: 2, Render: true}},
		"open reply":     {TypeOpen, new(Describe(demo, map[string]string{"demo": "1"}))},
		"reset request":  {TypeReset, &[]uint64{0, 1 << 32}},
		"render request": {TypeRender, new(any)},
		"render reply":   {TypeRender, &Picture{Height: 1, Width: 2, RGB: []byte{1, 2, 3, 4, 5, 6}}},
		"close request":  {TypeClose, new(any)},
		"close reply":    {TypeClose, new(any)},
		"error":          {TypeError, &Error{Kind: KindEnv, Env: new(1), During: "step 3", Message: "ValueError: é", Traceback: "Traceback"}},
	} {
		t.Run(name, func(t *testing.T) {
			decoded := reflect.New(reflect.TypeOf(c.body).Elem()).Interface()
			must(t, begin(t, frames[name]).Body(decoded))
			for _, body := range []any{c.body, decoded} {
				frame, err := NewEncoder().Message(c.kind, body)
				must(t, err)
				same(t, hex.EncodeToString(frame), hex.EncodeToString(frames[name]))
			}
		})
	}
	var opened Opened
	must(t, begin(t, frames["open reply"]).Body(&opened))
	spec, err := opened.Spec()
	must(t, err)
	same(t, spec, demo)
}

func TestVectorsOfSteps(t *testing.T) {
	frames, c, e := readVectors(t).Frames, NewCodec(demo), NewEncoder()
	start, middle, info := demoObservation(0, -1, true, false, true), demoObservation(0.25, 0), map[string]float64{"t": 1, "u": 2}
	starts, actions := []envs.Observation{start, start}, []float64{0, 2}
	results := []envs.Result{
		{Step: envs.Step{Observation: middle, Reward: 0.5, Info: info}, Next: middle},
		{Step: envs.Step{Observation: demoObservation(2.25, 1), Reward: 2.5, Terminated: true, Info: info}, Next: start},
	}
	for name, encode := range map[string]func() ([]byte, error){
		"reset reply":  func() ([]byte, error) { return e.Observations(c, starts) },
		"step request": func() ([]byte, error) { return e.Actions(c, actions) },
		"step reply":   func() ([]byte, error) { return e.Results(c, results) },
	} {
		frame, err := encode()
		must(t, err)
		same(t, hex.EncodeToString(frame), hex.EncodeToString(frames[name]))
	}
	gotStarts, gotResults := make([]envs.Observation, 2), make([]envs.Result, 2)
	must(t, begin(t, frames["reset reply"]).Observations(c, gotStarts))
	same(t, gotStarts, starts)
	must(t, begin(t, frames["step reply"]).Results(c, gotResults, make([]envs.Observation, 2)))
	same(t, gotResults, results)
	gotActions, err := begin(t, frames["step request"]).Actions(c, nil, 2)
	must(t, err)
	same(t, gotActions, actions)
}

func TestVectorsOfArrays(t *testing.T) {
	arrays := readVectors(t).Arrays
	for name, dtype := range dtypes {
		l, got := layout{leaves: []leaf{{dtype: dtype, count: 2}}, bytes: 2 * dtype.size}, envs.Observation{}
		same(t, hexBytes(l.encode(nil, arrays[name].Values, nil)), arrays[name].Bytes)
		must(t, l.decode(&got, arrays[name].Bytes, 1, name))
		same(t, got.Values, arrays[name].Values)
	}
}

func decodeAny(message []byte) error {
	d := NewDecoder()
	if _, err := d.Begin(message); err != nil {
		return err
	}
	return d.Body(new(any))
}

func TestVectorsOfMalformedMessages(t *testing.T) {
	v := readVectors(t)
	must(t, decodeAny(v.Deepest))
	for name, message := range v.Malformed {
		t.Run(name, func(t *testing.T) {
			if err := inLittleMemory(t, func() error { return decodeAny(message) }); !errors.Is(err, ErrMalformed) {
				t.Errorf("got %v", err)
			}
		})
	}
}
