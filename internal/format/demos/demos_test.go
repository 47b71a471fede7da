package demos

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

func numpy(t *testing.T, dir, program string) {
	t.Helper()
	python := exec.Command(testenv.Python(t), "-c", "import numpy as np\n"+program)
	python.Dir = dir
	if output, err := python.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

// readAll decodes a whole file.
func readAll(path string, spec envs.Spec) (all []Episode, err error) {
	d, err := Read(path, spec)
	if err != nil {
		return nil, err
	}
	for span := range d.Episodes() {
		e := Episode{Terminated: span.Terminated, Observations: make([]envs.Observation, span.Steps)}
		for step := range span.Steps {
			d.Observation(&e.Observations[step], span.First+step)
			if e.Actions = append(e.Actions, d.Action(nil, span.First+step)); d.rewards != nil {
				e.Rewards = append(e.Rewards, d.Reward(span.First+step))
			}
		}
		if span.HasLast {
			e.Observations = append(e.Observations, envs.Observation{})
			d.Last(&e.Observations[span.Steps], span)
		}
		all = append(all, e)
	}
	return all, nil
}

func TestNumPyAndWeReadWhatWeWrite(t *testing.T) {
	spec := envs.Spec{
		ID:          "/home/me/arm.py:Arm",
		Observation: envs.Dict(map[string]envs.Space{"eye": envs.Image(1, 2), "arm": envs.Tuple(envs.Discrete(3), envs.Box([]float64{-9}, []float64{9}, 2))}),
		Action:      envs.Tuple(envs.Box([]float64{-1}, []float64{1}), envs.Discrete(2)),
	}
	see := func(x float64, mask ...bool) envs.Observation {
		return envs.Observation{Values: []float64{2, x, -x}, Pixels: []uint8{uint8(x), 255}, Mask: mask}
	}
	want := []Episode{
		{Observations: []envs.Observation{see(1, true, false), see(2, true, true), see(3)}, Actions: [][]float64{{0.5, 0}, {-1, 1}}, Rewards: []float64{0.1, -2}, Terminated: true},
		{Observations: []envs.Observation{see(4, false, true), see(5)}, Actions: [][]float64{{0.25, 1}}, Rewards: []float64{3}, Terminated: false},
	}
	var file bytes.Buffer
	path := filepath.Join(t.TempDir(), "a.npz")
	if err := NewBuilder(spec).Add(want...).Write(&file); err != nil || os.WriteFile(path, file.Bytes(), 0o644) != nil {
		t.Fatal(err)
	}
	if got, err := readAll(path, spec); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("read back %v, %v", got, err)
	}
	numpy(t, filepath.Dir(path), `
d = np.load("a.npz")
assert d["observations/eye"].dtype == np.uint8 and d["observations/eye"].tolist() == [[[1, 255]], [[2, 255]], [[4, 255]]]
assert d["final_observations/arm/1"].tolist() == [[3, -3], [5, -5]] and d["actions/1"].tolist() == [0, 1, 1]
assert d["env_id"] == "Arm"
assert d["terminations"].tolist() == [False, True, False] and d["truncations"].tolist() == [False, False, True]`)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	spec := envs.Spec{Observation: envs.Box([]float64{-9}, []float64{9}, 2), Action: envs.Discrete(3), MaxSteps: 2}
	see := func(x float64) envs.Observation { return envs.Observation{Values: []float64{x, -1.5}} }
	want := []Episode{
		{Observations: []envs.Observation{see(0)}, Actions: [][]float64{{2}}, Terminated: true},
		{Observations: []envs.Observation{see(1), see(2)}, Actions: [][]float64{{0}, {1}}},
	}
	cases := [][2]string{
		{"observations=o, actions=a, terminations=[1, 0, 0]", ""},
		{"obs=np.asfortranarray(o), acts=a[:, None].astype('f4'), terminals=[True, False, False], timeouts=[0, 0, 1], notes=[{}]", ""},
		{"observations=o.astype('f2'), actions=a.astype('>i2'), dones=[1, 0, 1]", ""},
		{"observations=o, actions=a, episode_starts=[1, 1, 0]", ""},
		{"observations=o, actions=a, next_obs=o * np.nan", "row 0: "},
		{"observations=o, action=a", "no array actions, which the env's Discrete(3) needs; it has: action, observations"},
		{"observations=o, obs=o, actions=a", "has both"},
		{"observations=o[:, :1], actions=a", "has the shape (3, 1), where the env needs (2,)"},
		{"observations=o, actions=a, episode_ids=[0, 1]", "2 rows in episode_ids"},
		{"observations=o, actions=a[:2]", "3 rows in observations, but 2 actions"},
		{"observations=o, actions=[0, 1, 3], episode_starts=[1, 1, 0]", "episode 1, step 1: actions has 3"},
		{"observations=o, actions=[0, 0.5, 1]", "row 1: actions has 0.5"},
		{"observations=o * [[1], [1], [np.nan]], actions=a, dones=[0, 1, 0]", "episode 1, step 0: "},
		{"observations=o, actions=a, rewards=[np.inf, 0, 0]", "row 0: the reward is +Inf"},
		{"observations=o, actions=a, action_masks=np.eye(3)", "row 0: action_masks forbids"},
		{"observations=o, actions=a, final_observations=o", "3 rows in final_observations, but 2 episodes"},
		{"obs=np.tile(o, (2, 1)), acts=a, indices=[1], terminal=[1, 0]", "needs 5 rows in obs"},
		{"obs=np.tile(o, (2, 1))[:5], acts=a, indices=[3], terminal=[1, 0]", "indices that do not rise"},
		{"observations=np.array([o, o[:1]], object), actions=a", "holds objects"},
		{"observations=o[:0], actions=a[:0]", "no steps"},
	}
	dir, program := t.TempDir(), "o, a = np.array([[0, -1.5], [1, -1.5], [2, -1.5]]), np.array([2, 0, 1])\n"
	for i, c := range cases {
		program += "np.savez" + []string{"", "_compressed"}[i%2] + "('" + string(rune('a'+i)) + "', " + c[0] + ")\n"
	}
	numpy(t, dir, program)
	for i, c := range cases {
		got, err := readAll(filepath.Join(dir, string(rune('a'+i))+".npz"), spec)
		if c[1] == "" && !reflect.DeepEqual(got, want) || c[1] != "" && (err == nil || !strings.Contains(err.Error(), c[1])) {
			t.Errorf("%s gave %v, %v", c[0], got, err)
		}
	}
}

func TestEpisodesEndWhereTheEnvEndedThem(t *testing.T) {
	spec := envs.Spec{Observation: envs.Discrete(99), Action: envs.Discrete(2), MaxSteps: 3}
	// An episode is its observations, and then T if it terminated.
	cases := []struct{ arrays, episodes, meanReturn, gap string }{
		{"obs=o, terminals=0*o", "1 2 3|4 5 6|7", "3", ""},
		{"obs=o, terminals=o==1, timeouts=0*o", "1 T|2 3 4|5 6 7", "2.33", ""},
		{"obs=o, dones=o==5", "1 2 3|4 5 T|6 7", "2.5", ""},
		{"obs=o, terminals=0*o, next_obs=o+1", "1 2 3|4 5 6|7 8", "3", ""},
		{"obs=o, terminals=0*o, next_obs=np.where(o%3, o+1, 50)", "1 2 3 50|4 5 6 50|7 8", "3", ""},
		{"obs=o, terminals=0*o, final_observations=[20, 30, 40]", "1 2 3 20|4 5 6 30|7 40", "3", ""},
		{"obs=o, terminals=o==7, final_observations=[20]", "1 2 3 4 5 6 7 20 T", "7", ""},
		{"obs=o[::-1], terminals=o==2, timeouts=o==7, next_obs=o[::-1]+1", "7 8|6 7 T|5 6|4 5|3 4|2 3|1 2", "none", ""},
		{"obs=o, terminals=0*o, timeouts=o>5", "1 2 3 4 5 6|7", "none", "an episode of 6 steps"},
		{"obs=o, episode_ids=[9, 9, 4, 4, 4, 5, 5]", "1 2 T|3 4 5|6 7 T", "2.33", ""},
		{"obs=o, terminals=o==4, episode_ids=['a', 'a', 'bc', 'bc', 'bd', 'bc', 'bc']", "1 2|3 4 T|5|6 7", "1.75", ""},
		{"obs=o, terminals=o>5, episode_ids=o%2", "1|2|3|4|5|6 T|7 T", "none", "interleaves its episode_ids from row 2"},
		{"obs=o, terminals=o>5, episode_ids=o%2, next_obs=o+2", "1 3|2 4|3 5|4 6|5 7|6 8 T|7 9 T", "none", ""},
		{"obs=o", "1 2 3|4 5 6|7", "none", "does not mark"},
		{"obs=np.arange(10), indices=[2, 5], terminal=[True, True, False], infos=[{}]", "0 1 2 T|3 4 5 6|7 8 9", "2.33", ""},
		{"obs=np.arange(8), indices=np.zeros(0), terminal=[True]", "0 1 2 3 4 5 6 7 T", "7", ""},
	}
	dir, program := t.TempDir(), "o = np.arange(1, 8)\n"
	for i, c := range cases {
		program += fmt.Sprintf("np.savez('%d', acts=0*o, rews=0*o+1, %s)\n", i, c.arrays)
	}
	numpy(t, dir, program)
	for i, c := range cases {
		path := filepath.Join(dir, fmt.Sprint(i, ".npz"))
		episodes, err := readAll(path, spec)
		if err != nil {
			t.Errorf("%s: %v", c.arrays, err)
			continue
		}
		var texts []string
		for _, e := range episodes {
			var words []string
			for _, obs := range e.Observations {
				words = append(words, fmt.Sprint(obs.Values[0]))
			}
			if e.Terminated {
				words = append(words, "T")
			}
			texts = append(texts, strings.Join(words, " "))
		}
		data, _ := Read(path, spec)
		meanReturn, gap := "none", data.CheckTransitions()
		if mean := data.MeanReturn(); mean != nil {
			meanReturn = fmt.Sprintf("%.3g", *mean)
		}
		size := fmt.Sprintf("7 steps (episodes: %d)", len(texts))
		if c.meanReturn == "none" {
			size = "7 steps"
		}
		if data.Size() != size {
			t.Errorf("%s has %s, not %s", c.arrays, data.Size(), size)
		}
		if got := strings.Join(texts, "|"); got != c.episodes || meanReturn != c.meanReturn || (gap == nil) != (c.gap == "") || !strings.Contains(fmt.Sprint(gap), c.gap) {
			t.Errorf("%s gave %s, the return %s and %v", c.arrays, got, meanReturn, gap)
		}
	}
}

// constant is one env that always shows the same number.
type constant struct {
	envs.Vector
	obs envs.Observation
}

func (constant) Len() int { return 1 }

func (constant) Reset(context.Context, []uint64) ([]envs.Observation, error) {
	return []envs.Observation{{Values: []float64{0}}}, nil
}

func (c constant) Step(context.Context, []float64) ([]envs.Result, error) {
	return []envs.Result{{Step: envs.Step{Observation: c.obs}}}, nil
}

func TestValuesOutsideTheirSpace(t *testing.T) {
	box := envs.Box([]float64{-2}, []float64{2})
	dir, spec := t.TempDir(), envs.Spec{Observation: box, Action: box}
	numpy(t, dir, "np.savez('near', obs=[0, 2.5, 0], acts=[-7, 1, 90]); np.savez('far', obs=[0, 50], acts=[0, 0]); np.savez('degrees', obs=[0, 0], acts=[90, -60])")
	episodes, err := readAll(filepath.Join(dir, "near.npz"), spec)
	if err != nil || !reflect.DeepEqual(episodes[0].Actions, [][]float64{{-2}, {1}, {2}}) {
		t.Errorf("unclipped actions gave %v, %v", episodes, err)
	}
	if _, err := Read(filepath.Join(dir, "degrees.npz"), spec); err == nil || !strings.Contains(err.Error(), "own units") {
		t.Errorf("actions in other units gave %v", err)
	}
	for _, c := range []struct {
		file    string
		shown   float64
		refused bool
	}{{"near", 0, false}, {"far", 0, true}, {"far", 30, false}} {
		data, err := Read(filepath.Join(dir, c.file+".npz"), spec)
		if err != nil {
			t.Fatal(err)
		}
		if err := data.CheckEnv(t.Context(), constant{obs: envs.Observation{Values: []float64{c.shown}}}); (err != nil) != c.refused {
			t.Errorf("%s observations, on an env that shows %v, gave %v", c.file, c.shown, err)
		}
	}
}

func TestDataOfAnotherRegisteredEnvIsRefused(t *testing.T) {
	dir := t.TempDir()
	numpy(t, dir, "np.savez('a', obs=[0], acts=[0], env_id='ALE/Pong-v5')")
	for id, refused := range map[string]bool{"ale_py:ALE/Pong-v5": false, "PongNoFrameskip-v4": false, "game.py:Mine": false, "ALE/Boxing-v5": true} {
		data, err := Read(filepath.Join(dir, "a.npz"), envs.Spec{ID: id, Observation: envs.Discrete(2), Action: envs.Discrete(2)})
		if err != nil {
			t.Fatal(err)
		}
		if err := data.CheckEnv(t.Context(), constant{}); (err != nil) != refused {
			t.Errorf("%s gave %v", id, err)
		}
	}
}

func TestReadingAllocatesLittleMoreThanTheArrays(t *testing.T) {
	const steps, arrays = 200_000, 200_000 * (12 + 4 + 4 + 1)
	dir, spec := t.TempDir(), envs.Spec{Observation: envs.Box([]float64{-1}, []float64{1}, 3), Action: envs.Box([]float64{-1}, []float64{1})}
	numpy(t, dir, fmt.Sprintf("z = np.zeros(%d, 'f4'); np.savez_compressed('a', obs=np.stack([z] * 3, 1), acts=z, rews=z, dones=z == 0)", steps))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	data, err := Read(filepath.Join(dir, "a.npz"), spec)
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; err != nil || data.Steps() != steps || allocated > 1.5*arrays {
		t.Errorf("reading %d bytes of arrays allocated %d; %v", arrays, allocated, err)
	}
}

func TestDataBeyondTheMemoryIsRefusedUnread(t *testing.T) {
	var file bytes.Buffer
	archive, path := zip.NewWriter(&file), filepath.Join(t.TempDir(), "a.npz")
	_, err := archive.CreateRaw(&zip.FileHeader{Name: "obs.npy", Method: zip.Deflate, UncompressedSize64: 1 << 50})
	if err = errors.Join(err, archive.Close(), os.WriteFile(path, file.Bytes(), 0o644)); err != nil {
		t.Fatal(err)
	}
	if _, err := Read(path, envs.Spec{Observation: envs.Discrete(2), Action: envs.Discrete(2)}); err == nil || !strings.Contains(err.Error(), "too large") {
		t.Errorf("got %v", err)
	}
}

// Stored clones know their data by a checksum of this text.
func TestActionsPrintAsASliceOfThemDoes(t *testing.T) {
	dir, box := t.TempDir(), envs.Box([]float64{-1}, []float64{1}, 2)
	numpy(t, dir, "a = [[0.5, 1e-9], [-1.0005, 0]]; np.savez('a', obs=a, acts=a)")
	data, err := Read(filepath.Join(dir, "a.npz"), envs.Spec{Observation: box, Action: box})
	if err != nil {
		t.Fatal(err)
	}
	want := crc32.ChecksumIEEE(fmt.Append(nil, [][]float64{{0.5, 1e-9}, {-1.0005, 0}}))
	if _, got := data.ShuffledRows(rand.New(rand.NewPCG(1, 2))); got != want {
		t.Errorf("got %d, want %d", got, want)
	}
}

// Stored clones hold out the same rows again when they resume.
func TestEpisodesAreShuffledAsPermOrdersThem(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lengths, seed := rapid.SliceOfN(rapid.IntRange(1, 4), 1, 20).Draw(t, "lengths"), rapid.Uint64().Draw(t, "seed")
		data := &Data{}
		var episodes [][]int32
		for _, length := range lengths {
			var rows []int32
			for range length {
				rows, data.marks = append(rows, int32(len(data.marks))), append(data.marks, whole)
			}
			episodes, data.marks[len(data.marks)-1] = append(episodes, rows), stated
		}
		var want []int32
		for _, i := range rand.New(rand.NewPCG(seed, 0)).Perm(len(episodes)) {
			want = append(want, episodes[i]...)
		}
		if got, _ := data.ShuffledRows(rand.New(rand.NewPCG(seed, 0))); !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestImagesOfAnotherTypeBecomePixels(t *testing.T) {
	dir, spec := t.TempDir(), envs.Spec{Observation: envs.Image(1, 2), Action: envs.Discrete(2)}
	numpy(t, dir, "o = np.array([[[0, 255]], [[7, 9]]]); np.savez('whole', obs=o.astype('f4'), acts=[0, 1]); np.savez('scaled', obs=o / 255, acts=[0, 1])")
	if got, err := readAll(filepath.Join(dir, "whole.npz"), spec); err != nil || fmt.Sprintf("%d %d", got[0].Observations[0].Pixels, got[0].Observations[1].Pixels) != "[0 255] [7 9]" {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := Read(filepath.Join(dir, "scaled.npz"), spec); err == nil || !strings.Contains(err.Error(), "row 1: observations has 0.027") {
		t.Errorf("pixels from 0 to 1 gave %v", err)
	}
}

func TestNoDamageMakesAReaderPanic(t *testing.T) {
	a := newArray("a", "float32", []int{2})
	a.addRow(1, 2)
	var file bytes.Buffer
	if err := a.write(&file); err != nil {
		t.Fatal(err)
	}
	for cut := range file.Len() {
		if _, err := readArray("a", bytes.NewReader(file.Bytes()[:cut]), int64(cut)); err == nil {
			t.Errorf("took the first %d bytes for an array", cut)
		}
		damaged := bytes.Clone(file.Bytes())
		damaged[cut] = '9'
		if got, err := readArray("a", bytes.NewReader(damaged), int64(len(damaged))); err == nil && len(got.data) != 8 {
			t.Errorf("with byte %d changed, read %v", cut, got)
		}
	}
}

func TestFortranOrderOfThreeAxes(t *testing.T) {
	a := &array{shape: []int{2, 2, 3}, kind: 'u', width: 1, data: []byte{0, 6, 3, 9, 1, 7, 4, 10, 2, 8, 5, 11}}
	if a.toRowMajor(); !slices.IsSorted(a.data) || len(a.data) != 12 {
		t.Errorf("got %v", a.data)
	}
}
