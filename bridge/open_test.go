package bridge_test

import (
	"errors"
	"fmt"
	"image/color"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/bridge"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/goalenv"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
	"github.com/gymbridge/gymbridge/internal/vecenv"
)

var _ interface {
	envs.Async
	envs.Renderer
	goalenv.Vector
	vecenv.Bridged
	vecenv.Curriculum
} = bridge.Vector(nil)

func TestCartPole(t *testing.T) {
	v := open(t, bridge.Options{Env: "CartPole", Envs: 2, Workers: 1})
	spec := v.Spec()
	if spec.ID != "CartPole-v1" || spec.MaxSteps != 500 || *spec.RewardThreshold != 475 || spec.Action.String() != "Discrete(2)" {
		t.Errorf("spec is %+v", spec)
	}
	if versions := v.Versions(); !strings.HasPrefix(versions["python"], "3.") || !strings.HasPrefix(versions["gymnasium"], "1.") {
		t.Errorf("versions are %v", versions)
	}
	_, err := v.Step(t.Context(), []float64{0, 0})
	wantFailure(t, err, "call Reset")
	first, err := v.Reset(t.Context(), []uint64{42, 0})
	must(t, err)
	for i, want := range []float64{0.0273956, -0.00611216, 0.03585979, 0.0197368} {
		if math.Abs(first[0].Values[i]-want) > 1e-7 {
			t.Errorf("seed 42 starts at %v", first[0].Values)
		}
	}
	zero := slices.Clone(first[1].Values)
	if first, err = v.Reset(t.Context(), nil); err != nil || slices.Equal(first[1].Values, zero) {
		t.Errorf("a reset without seeds gave %v, %v", first, err)
	}
	if first, err = v.Reset(t.Context(), []uint64{math.MaxUint64, 0}); err != nil || !slices.Equal(first[1].Values, zero) {
		t.Errorf("0 is not a real seed: %v, %v", first, err)
	}
	for _, actions := range [][]float64{{0}, {0, 2}, {0, 0.5}, {math.NaN(), 0}} {
		_, err = v.Step(t.Context(), actions)
		wantFailure(t, err, "action")
	}
	_, err = v.Render(t.Context())
	wantFailure(t, err, "Options.Render")
	must(t, run(t.Context(), v, 1))
	must(t, errors.Join(v.Close(), v.Close()))
	wantFailure(t, run(t.Context(), v, 1), "closed")
}

func TestSameAsGymnasiumItself(t *testing.T) {
	const loop = `
import gymnasium, numpy as np
env = gymnasium.make("Hopper-v5", max_episode_steps=30)
env.reset(seed=3)
for t in range(100):
    obs, reward, terminated, truncated, info = env.step(np.full(3, t % 3 / 3, np.float32))
    following = env.reset()[0] if terminated or truncated else obs
    print("%.17e %.17e %.17e %.17e" % (obs[0], following[0], reward, info["x_position"]), str(bool(terminated)).lower(), str(truncated).lower())
`
	t.Chdir(t.TempDir()) // MuJoCo may write a log
	want, err := python(t, "-c", loop).Output()
	must(t, err)
	v := open(t, bridge.Options{Env: "Hopper-v5", Args: envs.Args{"max_episode_steps": 30}})
	_, err = v.Reset(t.Context(), []uint64{3})
	must(t, err)
	var got strings.Builder
	for step := range 100 {
		results, err := v.Step(t.Context(), slices.Repeat([]float64{float64(step%3) / 3}, 3))
		must(t, err)
		r := results[0]
		fmt.Fprintf(&got, "%.17e %.17e %.17e %.17e %v %v\n", r.Observation.Values[0], r.Next.Values[0], r.Reward, r.Info["x_position"], r.Terminated, r.Truncated)
	}
	if got.String() != string(want) || !strings.Contains(got.String(), "true") || v.Versions()["mujoco"] == "" {
		t.Errorf("with %v, got\n%s\nwant\n%s", v.Versions(), &got, want)
	}
}

func TestWorkersNeverChangeResults(t *testing.T) {
	opts := bridge.Options{Env: "CartPole-v1", Envs: 5, Workers: 1}
	want := trace(t, open(t, opts), 100)
	opts.Workers = 3
	if trace(t, open(t, opts), 100) != want {
		t.Error("three workers differ from one")
	}
	opts.Remotes = []string{servePython(t, opts.Env).url, servePython(t, opts.Env).url}
	if trace(t, open(t, opts), 100) != want {
		t.Error("two servers differ from a local worker")
	}
}

func TestEverySpaceNested(t *testing.T) {
	v := open(t, bridge.Options{Env: zoo("Echo"), Envs: 2, Workers: 1})
	space := v.Spec().Observation
	if want := []string{"bits", "camera", "dtypes", "flags", "grid", "long", "nothing", "scalar", "é"}; !slices.Equal(space.Keys, want) {
		t.Errorf("keys are %v", space.Keys)
	}
	wantText(t, space.String(), "MultiDiscrete([2 3 4 5], shape=[2 2], start=[-1 0 5 -9])", "Dict(7: Discrete(3, start=-1))", "MultiBinary([2 3])")
	must(t, run(t.Context(), v, 0))
	random := rand.New(rand.NewPCG(3, 4))
	for range 20 {
		actions := sample(random, v)
		results, err := v.Step(t.Context(), actions)
		must(t, err)
		var echoed []float64
		for _, r := range results {
			for _, leaf := range space.Leaves() {
				for i := range leaf.Size() {
					if leaf.IsImage() {
						echoed = append(echoed, float64(r.Observation.Pixels[leaf.Offset+i]))
					} else {
						echoed = append(echoed, r.Observation.Values[leaf.Offset+i])
					}
				}
			}
		}
		if !slices.Equal(echoed, actions) {
			t.Fatalf("sent %v\ngot %v", actions, echoed)
		}
	}
}

func TestLargeFramesBothWays(t *testing.T) {
	const size, space = 300_000, "Box(0, 9, (300_000,))"
	v := open(t, bridge.Options{Env: zoo("Scripted"), Args: envs.Args{
		"observation": space, "action": space, "first": "np.zeros(300_000), {}", "steps": []any{"action, 0, False, False, {}"},
	}})
	must(t, run(t.Context(), v, 0))
	actions := sample(rand.New(rand.NewPCG(1, 1)), v)
	results, err := v.Step(t.Context(), actions)
	must(t, err)
	if len(actions) != size || !slices.Equal(results[0].Observation.Values, actions) {
		t.Error("the echo differs")
	}
}

func TestRealMasksAndTuples(t *testing.T) {
	taxi := open(t, bridge.Options{Env: "Taxi"})
	first, err := taxi.Reset(t.Context(), []uint64{1})
	must(t, err)
	if mask := first[0].Mask; len(mask) != 6 || !slices.Contains(mask, true) || !slices.Contains(mask, false) {
		t.Errorf("Taxi's mask is %v", mask)
	}
	blackjack := open(t, bridge.Options{Env: "Blackjack-v1"})
	must(t, run(t.Context(), blackjack, 20))
	wantText(t, blackjack.Spec().Observation.String(), "Tuple(Discrete(32), Discrete(11), Discrete(2))")
}

func TestStepDoesNotAllocate(t *testing.T) {
	v := open(t, bridge.Options{Env: zoo("Walk"), Envs: 4, Workers: 2})
	must(t, run(t.Context(), v, 10))
	ctx, actions := t.Context(), make([]float64, 8)
	if n := testing.AllocsPerRun(200, func() {
		_, err := v.Step(ctx, actions)
		must(t, err)
	}); n != 0 {
		t.Errorf("%v allocations a step", n)
	}
}

func TestWorkersStepTogether(t *testing.T) {
	// Each env waits in its step until the other is in its own.
	d := newDiary(t)
	v := open(t, bridge.Options{Env: zoo("Faulty"), Envs: 2, Workers: 2, Args: envs.Args{
		"log": string(d), "do": "while open(self.log).read().count('fault') < 2: time.sleep(0.01)",
	}})
	_, err := v.Reset(t.Context(), []uint64{2, 2})
	for i := 0; err == nil && i < 3; i++ {
		_, err = v.Step(t.Context(), make([]float64, 4))
	}
	must(t, err)
	d.await(t, "fault", 2)
}

func TestArgumentsKeepTheirTypes(t *testing.T) {
	var printed output
	args := envs.Args{
		"count": 3, "rate": 3.0, "flag": false, "name": nil, "shape": []any{2, -3}, "walls": []any{[]any{1, 2}},
		"goal": []any{4, 5}, "plain": map[string]any{"a": []any{"3", math.Inf(1)}},
	}
	v := open(t, bridge.Options{Env: zoo("Typed"), Args: args, Stderr: &printed})
	must(t, v.Close())
	wantText(t, printed.String(), "(3, 3.0, False, None, (2, -3), [(1, 2)], (4, 5), {'a': ['3', inf]})")
	if !reflect.DeepEqual(v.Spec().Args, args) {
		t.Errorf("the spec has %#v", v.Spec().Args)
	}
}

func TestStepLimits(t *testing.T) {
	for _, c := range []struct {
		env   string
		limit any
		want  int
	}{
		{"Pendulum-v1", -1, 0}, {"Pendulum-v1", 2.1e2, 210}, {zoo("Echo"), nil, 0}, {zoo("Echo"), 3, 3}, {zoo("wrapped"), nil, 4}, {zoo("wrapped"), 7, 7},
	} {
		v := open(t, bridge.Options{Env: c.env, Args: envs.Args{"max_episode_steps": c.limit}})
		must(t, run(t.Context(), v, 0))
		random := rand.New(rand.NewPCG(1, 1))
		for step := 1; step < 220; step++ {
			results, err := v.Step(t.Context(), sample(random, v))
			must(t, err)
			if v.Spec().MaxSteps != c.want || results[0].Truncated != (c.want > 0 && step%c.want == 0) {
				t.Fatalf("%v: limit %d; step %d truncated: %v", c, v.Spec().MaxSteps, step, results[0].Truncated)
			}
		}
	}
}

func TestUsersOwnEnvs(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "my envs: é")
	source, err := os.ReadFile("testdata/zoo.py")
	must(t, err)
	const trap = "raise SystemExit('the wrong module was imported')"
	for name, text := range map[string]string{
		"gymbridge/__init__.py": trap, "msgpack.py": trap, "signal.py": trap, "site/gymbridge.py": trap,
		"site/sitecustomize.py": "print('site says', end='')",
		"own.py":                "import gymnasium\ngymnasium.register('my/Own-v2', 'gymnasium.envs.classic_control:PendulumEnv', max_episode_steps=9)",
		"sub/sibling.py":        string(source),
		"sub/my-env.v2.py":      "\ufeffimport functools, pickle, sibling\r\nclass Own(sibling.Walk): pass\r\npickle.dumps(Own)\r\nmake = functools.partial(Own, length=3)\r\nif __name__ == '__main__': 1 / 0",
		"sub/random.py":         "from sibling import Walk\nmake = lambda: Walk()",
		"pack/__init__.py":      "", "pack/base.py": string(source), "pack/env.py": "from .base import Walk",
	} {
		write(t, filepath.Join(dir, name), text)
	}
	t.Chdir(dir)
	must(t, os.Rename("site", "../site"))
	t.Setenv("PYTHONPATH", filepath.Join(dir, "../site"))
	dir, err = filepath.EvalSymlinks(dir)
	must(t, err)
	for name, want := range map[string]string{
		"own:my/Own":            "own:my/Own-v2",
		"own.py:my/Own-v2":      filepath.Join(dir, "own.py:my/Own-v2"),
		"pack.env:Walk":         "pack.env:Walk",
		"pack/env.py:Walk":      filepath.Join(dir, "pack/env.py:Walk"),
		"sub/my-env.v2.py:make": filepath.Join(dir, "sub/my-env.v2.py:make"),
		"./sub/random.py:make":  filepath.Join(dir, "sub/random.py:make"),
	} {
		var printed output
		v := open(t, bridge.Options{Env: name, Stderr: &printed})
		must(t, errors.Join(run(t.Context(), v, 10), v.Close()))
		wantText(t, printed.String(), "site says")
		if v.Spec().ID != want {
			t.Errorf("%s resolves to %s, want %s", name, v.Spec().ID, want)
		}
	}
	t.Chdir(t.TempDir())
	open(t, bridge.Options{Env: filepath.Join(dir, "sub/my-env.v2.py:make")})
}

func TestWorkerSettings(t *testing.T) {
	t.Setenv("GYMBRIDGE_TOKEN", "secret")
	t.Setenv("GYMBRIDGE_PYTHON", testenv.Python(t))
	for _, name := range []string{"OMP", "OPENBLAS", "MKL", "NUMEXPR"} {
		t.Setenv(name+"_NUM_THREADS", "")
		must(t, os.Unsetenv(name+"_NUM_THREADS"))
	}
	for _, want := range []string{"['1', '1', None] []", "['3', None, None] []"} {
		var printed output
		v, err := bridge.Open(t.Context(), bridge.Options{Env: zoo("settings"), Stderr: &printed})
		must(t, err)
		must(t, v.Close())
		wantText(t, printed.String(), want)
		t.Setenv("OMP_NUM_THREADS", "3")
	}
}

func TestRender(t *testing.T) {
	v := open(t, bridge.Options{Env: zoo("Painter"), Render: true})
	must(t, run(t.Context(), v, 1))
	img, err := v.Render(t.Context())
	must(t, err)
	if img.Bounds().Dx() != 3 || img.Bounds().Dy() != 2 || img.At(1, 0) != (color.RGBA{12, 13, 14, 255}) {
		t.Errorf("got %v", img)
	}
	v = open(t, bridge.Options{Env: zoo("Walk"), Render: true})
	must(t, run(t.Context(), v, 1))
	_, err = v.Render(t.Context())
	wantFailure(t, err, "env 0, render: it drew nothing", "rgb_array")
}

// The Python tests have many more wrong names, arguments and spaces.
func TestWrongCalls(t *testing.T) {
	for want, opts := range map[string]bridge.Options{
		"did you mean CartPole-v1?":                         {Env: "cartpol-v1", Envs: 2, Workers: 2},
		"no env argument 'gravity'; it has: render_mode, g": {Env: "Pendulum-v1", Args: envs.Args{"gravity": 1}},
		`observation["a"][1] is a Text`:                     {Env: zoo("Scripted"), Args: envs.Args{"observation": "Dict(a=Tuple([Discrete(2), Text(5)]))"}},
		"limit of 256 MiB":                                  {Env: zoo("Scripted"), Args: envs.Args{"observation": "MultiBinary(200_000_000)"}},
		"--python or $GYMBRIDGE_PYTHON":                     {Env: "CartPole-v1", Python: "no-such-python"},
		"did not start as Python 3.10 or newer":             {Env: "CartPole-v1", Python: "false"},
		"name an env":                                       {},
		"cannot open -1 envs":                               {Env: "CartPole-v1", Envs: -1},
		"cannot be negative":                                {Env: "CartPole-v1", StepTimeout: -1},
		"cannot encode":                                     {Env: "CartPole-v1", Args: envs.Args{"f": t.Name}},
	} {
		t.Run(want, func(t *testing.T) {
			_, err := tryOpen(t, opts)
			wantSetup(t, err, want)
		})
	}
}

func TestMissingPackages(t *testing.T) {
	bare := filepath.Join(t.TempDir(), "bare")
	must(t, exec.Command(testenv.Python(t), "-m", "venv", "--without-pip", bare).Run())
	_, err := tryOpen(t, bridge.Options{Env: "CartPole-v1", Python: filepath.Join(bare, "bin", "python")})
	wantSetup(t, err, "No module named 'gymnasium'", filepath.Join(bare, "bin", "python")+` -m pip install "gymnasium>=1.0" msgpack`)

	// None in sys.modules makes an import fail as if the package were absent.
	site := write(t, filepath.Join(t.TempDir(), "sitecustomize.py"),
		"import sys\nsys.modules.update(dict.fromkeys(['mujoco', 'Box2D', 'ale_py', 'websockets', 'safetensors']))")
	t.Setenv("PYTHONPATH", filepath.Dir(site))
	for env, fix := range map[string]string{"HalfCheetah-v5": "gymnasium[mujoco]", "LunarLander-v3": "gymnasium[box2d]", "ALE/Pong-v5": "ale-py"} {
		_, err := tryOpen(t, bridge.Options{Env: env})
		wantSetup(t, err, fmt.Sprintf("-m pip install %q", fix))
	}
	open(t, bridge.Options{Env: "CartPole-v1"})
}
