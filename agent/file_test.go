package agent_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// sample returns a small file that has every kind of tensor.
func sample(t testing.TB) []byte { return must(varied(t, everyHead()[1], 4).MarshalBinary()) }

func split(file []byte) (header string, data []byte) {
	end := 8 + binary.LittleEndian.Uint64(file)
	return string(file[8:end]), file[end:]
}

// forge joins a header and data under a right checksum, as a faulty writer would.
func forge(header string, data []byte) []byte {
	var parsed struct {
		Meta map[string]string `json:"__metadata__"`
	}
	if json.Unmarshal([]byte(header), &parsed) == nil {
		crc := crc32.ChecksumIEEE(append([]byte(parsed.Meta["manifest"]), data...))
		header = strings.Replace(header, `"crc32":"`+parsed.Meta["crc32"], `"crc32":"`+strconv.FormatUint(uint64(crc), 10), 1)
	}
	return slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), []byte(header), data)
}

func TestSaveAndLoadChangeNothing(t *testing.T) {
	for _, d := range everyHead() {
		for _, hidden := range [][]int{nil, {9, 5}} {
			policy, path := varied(t, d, hidden...), filepath.Join(t.TempDir(), "policy.safetensors")
			if err := policy.Save(path); err != nil {
				t.Fatal(err)
			}
			loaded := must(agent.Load(path))
			if !bytes.Equal(must(loaded.MarshalBinary()), must(os.ReadFile(path))) {
				t.Errorf("%s: the loaded policy saves other bytes", d.Head)
			}
			if !slices.Equal(play(t, loaded, 1), play(t, policy, 1)) {
				t.Errorf("%s: the loaded policy acts differently", d.Head)
			}
			if got := loaded.Design(); !reflect.DeepEqual(got, d) {
				t.Errorf("got the design %+v, want %+v", got, d)
			}
		}
	}
}

func TestFileRecordsThatMasksWereUsed(t *testing.T) {
	a := newAgent(t, design(agent.QValues, unit(1), envs.Discrete(2)))
	for i, mask := range [][]bool{nil, {true, false}} {
		a.Encode(make([]float32, 1), envs.Observation{Values: []float64{0}, Mask: mask})
		header, _ := split(must(must(agent.Parse(must(a.Policy().MarshalBinary()))).MarshalBinary()))
		if want := []string{"unseen", "used"}[i]; !strings.Contains(header, `\"mask\":\"`+want) {
			t.Errorf("want the mask %s in %s", want, header)
		}
		if uses := must(agent.Parse(must(a.Policy().MarshalBinary()))).UsesMask(); uses != (mask != nil) {
			t.Errorf("UsesMask is %t after the mask %v", uses, mask)
		}
	}
}

func TestADivergedPolicyDoesNotReplaceAGoodOne(t *testing.T) {
	a, path := newAgent(t, everyHead()[0]), filepath.Join(t.TempDir(), "policy.safetensors")
	if err := a.Policy().Save(path); err != nil {
		t.Fatal(err)
	}
	a.Params()[0] = float32(math.NaN())
	wantError(t, a.Policy().Save(path), "network.dense.0.weight is not finite")
	must(agent.Load(path))
}

func TestLoadNamesTheFile(t *testing.T) {
	dir, file := t.TempDir(), sample(t)
	path := filepath.Join(dir, "policy.safetensors")
	if _, err := agent.Load(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file: %v", err)
	}
	_, err := agent.Load(dir)
	wantError(t, err, dir+" cannot be read")
	for want, content := range map[string][]byte{
		"is truncated":                     file[:len(file)-1],
		"is damaged":                       append(slices.Clone(file), 0),
		"is not a gymbridge policy file":   []byte("PK\x03\x04 a model from elsewhere"),
		"has format version 4, but this g": bytes.Replace(file, []byte(`"format_version":"3"`), []byte(`"format_version":"4"`), 1),
	} {
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := agent.Load(path)
		wantError(t, err, path+" "+want)
	}
}

func TestEveryTruncationIsRefused(t *testing.T) {
	file := sample(t)
	for n := range file {
		_, err := agent.Parse(file[:n])
		if wantError(t, err, "is truncated"); t.Failed() {
			t.Fatalf("at %d of %d bytes", n, len(file))
		}
	}
}

func TestEveryFlippedBitIsRefused(t *testing.T) {
	file := sample(t)
	for i := range file {
		for bit := range 8 {
			if testing.Short() && bit != i%8 {
				continue
			}
			file[i] ^= 1 << bit
			if _, err := agent.Parse(file); err == nil {
				t.Errorf("bit %d of byte %d passes, in %q", bit, i, file[max(0, i-20):min(len(file), i+20)])
			}
			file[i] ^= 1 << bit
		}
	}
}

func TestLiesAreRefusedInLittleMemory(t *testing.T) {
	header, data := split(sample(t))
	must(agent.Parse(forge(header, data)))
	lie := func(old, replacement string) []byte {
		if !strings.Contains(header, old) {
			t.Fatalf("no %s in %s", old, header)
		}
		return forge(strings.Replace(header, old, replacement, 1), data)
	}
	manifestLie := func(old, replacement string) []byte {
		return lie(strings.ReplaceAll(old, `"`, `\"`), strings.ReplaceAll(replacement, `"`, `\"`))
	}
	oldLie := func(old, replacement string) []byte {
		header, data := split(must(os.ReadFile(versionOne)))
		return forge(strings.Replace(header, strings.ReplaceAll(old, `"`, `\"`), strings.ReplaceAll(replacement, `"`, `\"`), 1), data)
	}
	end := strconv.Itoa(len(data))
	for name, file := range map[string][]byte{
		"a long header":                 append(binary.LittleEndian.AppendUint64(nil, 99_000_000), header...),
		"a header past int64":           append(binary.LittleEndian.AppendUint64(nil, math.MaxUint64), header...),
		"a long tensor":                 lie(`[5],"data_offsets":[`+strconv.Itoa(len(data)-20)+","+end, `[500000005],"data_offsets":[`+strconv.Itoa(len(data)-20)+","+strconv.Itoa(len(data)+2e9)),
		"a shape that overflows":        lie(`"shape":[5,4]`, `"shape":[4611686018427387909,4]`),
		"a transposed tensor":           lie(`"shape":[5,4]`, `"shape":[4,5]`),
		"a missing tensor":              lie(`"log_std"`, `"log_sigma"`),
		"a wide layer":                  manifestLie(`"rows":5,"cols":4`, `"rows":5,"cols":30000000`),
		"no layers":                     manifestLie(`"widths":[5,2]`, `"widths":[]`),
		"a wide layer of format 1":      oldLie(`"widths":[5,`, `"widths":[5,30000000,`),
		"no layers in format 1":         oldLie(`"widths":[5,`, `"widths":[],"x":[`),
		"an activation of format 1":     oldLie(`"tanh"`, `"gelu"`),
		"an unknown step":               manifestLie(`"op":"gaussian"`, `"op":"laplace"`),
		"a leaf of another kind":        manifestLie(`"op":"one_hot"`, `"op":"pixels"`),
		"a leaf that is not there":      manifestLie(`{"leaf":1}`, `{"leaf":2}`),
		"a vector that is not there":    manifestLie(`"name":"obs_mean"`, `"name":"obs_mode"`),
		"an action that is not decoded": manifestLie(`"outputs":{"action":[`, `"outputs":{"action":[0],"x":[`),
		"too few centres":               manifestLie(`"center":[11,-1]`, `"center":[]`),
		"a wide observation":            manifestLie(`"high":["2"]`, `"high":["16000000"]`),
		"a wide action":                 manifestLie(`"shape":[2],"low":["10","-3"],"high":["12","1"]`, `"shape":[16000000],"low":["0"],"high":["1"]`),
		"a head of other width":         manifestLie(`"head":"gaussian"`, `"head":"squashed"`),
		"an unknown activation":         manifestLie(`"tanh"`, `"gelu"`),
		"a NaN":                         forge(header, append([]byte{0, 0, 0xc0, 0x7f}, data[4:]...)),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := agent.Parse(file)
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; err == nil || used > 1<<20 {
			t.Errorf("%s: got %v, using %d bytes", name, err, used)
		}
	}
}

// FuzzParse mends the checksum, so that changes reach the checks behind it.
func FuzzParse(f *testing.F) {
	for _, d := range everyHead() {
		header, data := split(must(varied(f, d, 2).MarshalBinary()))
		f.Add(header, data)
		header, data = split(must(layered(f, d).MarshalBinary()))
		f.Add(header, data)
	}
	f.Fuzz(func(t *testing.T, header string, data []byte) {
		_, _ = agent.Parse(data)
		checkAccepted(t, forge(header, data))
	})
}

// checkAccepted checks that a file, unless it is refused, acts and is saved again.
func checkAccepted(t *testing.T, file []byte) {
	policy, err := agent.Parse(file)
	if err != nil {
		return
	}
	var obs envs.Observation
	for _, leaf := range policy.Design().Env.Observation.Leaves() {
		for i := range leaf.Size() {
			if leaf.IsImage() {
				obs.Pixels = append(obs.Pixels, 0)
			} else {
				obs.Values = append(obs.Values, min(max(0, leaf.Low.At(i)), leaf.High.At(i)))
			}
		}
	}
	actor := policy.Actor(0)
	_, _ = actor.Act(obs) // huge weights may overflow, which is an error and no panic
	_, _ = actor.Sample(obs)
	_, _ = actor.Probabilities(obs)
	_, _ = actor.Values(obs)
	actor.Reset()
	_, _ = actor.SampleBatch([]envs.Observation{obs, obs})
	saved := must(policy.MarshalBinary())
	if again := must(must(agent.Parse(saved)).MarshalBinary()); !bytes.Equal(again, saved) {
		t.Error("an accepted policy changes when it is saved and loaded")
	}
}

// known is an observation and what testdata/act.py makes of it.
type known struct {
	Observation, Action []float64
}

const versionOne = "testdata/v1.safetensors"

func checkActions(t *testing.T, path string, text []byte) {
	var cases []known
	if err := json.Unmarshal(text, &cases); err != nil || len(cases) == 0 {
		t.Fatalf("%v in %s", err, text)
	}
	actor := must(agent.Load(path)).Actor(0)
	for _, c := range cases {
		got := must(actor.Act(values(c.Observation...)))
		if !slices.EqualFunc(got, c.Action, func(a, b float64) bool { return math.Abs(a-b) < 1e-5 }) {
			t.Errorf("for %v: got %v, want %v", c.Observation, got, c.Action)
		}
	}
}

func TestVersionOneStillLoads(t *testing.T) {
	checkActions(t, versionOne, must(os.ReadFile("testdata/v1.json")))
}

func TestTheSafetensorsPackageReadsAPolicy(t *testing.T) {
	python, path := testenv.Python(t), filepath.Join(t.TempDir(), "policy.safetensors")
	if err := varied(t, everyHead()[1], 7, 6).Save(path); err != nil {
		t.Fatal(err)
	}
	out, err := exec.CommandContext(t.Context(), python, "testdata/act.py", path).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	checkActions(t, path, out)
}
