package demos

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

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

func TestNumPyAndWeReadWhatWeWrite(t *testing.T) {
	spec := envs.Spec{
		Observation: envs.Dict(map[string]envs.Space{"eye": envs.Image(1, 2), "arm": envs.Tuple(envs.Discrete(3), envs.Box([]float64{-9}, []float64{9}, 2))}),
		Action:      envs.Tuple(envs.Box([]float64{-1}, []float64{1}), envs.Discrete(2)),
	}
	see := func(x float64, mask ...bool) envs.Observation {
		return envs.Observation{Values: []float64{2, x, -x}, Pixels: []uint8{uint8(x), 255}, Mask: mask}
	}
	want := []Episode{
		{[]envs.Observation{see(1, true, false), see(2, true, true), see(3)}, [][]float64{{0.5, 0}, {-1, 1}}, []float64{0.1, -2}, true, false},
		{[]envs.Observation{see(4, false, true), see(5)}, [][]float64{{0.25, 1}}, []float64{3}, false, false},
	}
	var file bytes.Buffer
	path := filepath.Join(t.TempDir(), "a.npz")
	if err := Write(&file, spec, want); err != nil || os.WriteFile(path, file.Bytes(), 0o644) != nil {
		t.Fatal(err)
	}
	if got, err := Read(path, spec); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("read back %v, %v", got, err)
	}
	numpy(t, filepath.Dir(path), `
d = np.load("a.npz")
assert d["observations/eye"].dtype == np.uint8 and d["observations/eye"].tolist() == [[[1, 255]], [[2, 255]], [[4, 255]]]
assert d["final_observations/arm/1"].tolist() == [[3, -3], [5, -5]] and d["actions/1"].tolist() == [0, 1, 1]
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
		{"observations=o, actions=a, next_obs=o * np.nan", "episode 0, step 0: "},
		{"observations=o, action=a", "no array actions, which the env's Discrete(3) needs; it has: action, observations"},
		{"observations=o, obs=o, actions=a", "has both"},
		{"observations=o[:, :1], actions=a", "has the shape (3, 1), where the env needs (2,)"},
		{"observations=o, actions=a[:2]", "3 rows in observations, but 2 actions"},
		{"observations=o, actions=[0, 1, 3], episode_starts=[1, 1, 0]", "episode 1, step 1: actions has 3"},
		{"observations=o, actions=[0, 0.5, 1]", "episode 0, step 1: actions has 0.5"},
		{"observations=o * [[1], [1], [np.nan]], actions=a, dones=[0, 1, 0]", "episode 1, step 0: "},
		{"observations=o, actions=a, rewards=[np.inf, 0, 0]", "episode 0, step 0: the reward is +Inf"},
		{"observations=o, actions=a, action_masks=np.eye(3)", "episode 0, step 0: action_masks forbids"},
		{"observations=o, actions=a, final_observations=o", "3 rows in final_observations, but 1 episodes"},
		{"observations=np.array([o, o[:1]], object), actions=a", "holds objects"},
		{"observations=o[:0], actions=a[:0]", "no steps"},
	}
	dir, program := t.TempDir(), "o, a = np.array([[0, -1.5], [1, -1.5], [2, -1.5]]), np.array([2, 0, 1])\n"
	for i, c := range cases {
		program += "np.savez" + []string{"", "_compressed"}[i%2] + "('" + string(rune('a'+i)) + "', " + c[0] + ")\n"
	}
	numpy(t, dir, program)
	for i, c := range cases {
		got, err := Read(filepath.Join(dir, string(rune('a'+i))+".npz"), spec)
		if c[1] == "" && !reflect.DeepEqual(got, want) || c[1] != "" && (err == nil || !strings.Contains(err.Error(), c[1])) {
			t.Errorf("%s gave %v, %v", c[0], got, err)
		}
	}
}

func TestRowsOutOfOrderKeepTheirOwnNextObservations(t *testing.T) {
	dir, spec := t.TempDir(), envs.Spec{Observation: envs.Discrete(9), Action: envs.Discrete(2)}
	numpy(t, dir, "np.savez('a', obs=[5, 1, 2], next_obs=[6, 2, 3], acts=[0, 0, 0], rews=[1, 1, 1])")
	episodes, err := Read(filepath.Join(dir, "a.npz"), spec)
	if err != nil || len(episodes) != 2 || episodes[0].Observations[1].Values[0] != 6 || len(episodes[1].Actions) != 2 || episodes[0].Terminated {
		t.Errorf("read %v, %v", episodes, err)
	}
	if MeanReturn(episodes) != nil {
		t.Error("data that marks no end has a return")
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
