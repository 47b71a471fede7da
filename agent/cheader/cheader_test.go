package cheader_test

import (
	"bytes"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/cheader"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

func box(shape ...int) envs.Space {
	return envs.Space{Kind: envs.KindBox, DType: "float32", Shape: shape, Low: envs.Bounds{math.Inf(-1)}, High: envs.Bounds{math.Inf(1)}}
}

// random returns a policy with random weights, and with statistics if it normalises.
func random(design agent.Design, build nn.Builder) *agent.Policy {
	rng := rand.New(rand.NewPCG(1, 2))
	a := must(agent.New(design, build, rng))
	for i, x := range a.Params() {
		a.Params()[i] = 1.5*x + float32(0.05*rng.NormFloat64())
	}
	features := make([]float32, a.Width())
	for range 20 {
		a.Encode(features, observe(design.Env, false, rng))
		a.Observe(features)
	}
	return a.Policy()
}

func small(obs, action envs.Space, head agent.Head, hidden ...int) *agent.Policy {
	design := agent.Design{Env: envs.Spec{Observation: obs, Action: action}, Head: head, Normalize: true, Robust: true}
	return random(design, nn.Architecture{Hidden: hidden, Activation: "tanh"}.Build)
}

// everyKind returns the policies of policycases, and those that only the header needs.
func everyKind(t *testing.T) (subjects []subject) {
	dir := t.TempDir()
	run(t, ".", nil, "go", "run", "../../internal/testing/policycases", dir)
	for _, path := range must(filepath.Glob(filepath.Join(dir, "*.json"))) {
		path = strings.TrimSuffix(path, ".json")
		subjects = append(subjects, newSubject(filepath.Base(path), must(agent.Load(path+".safetensors"))))
	}
	if len(subjects) < 50 {
		t.Fatalf("policycases gave %d policies", len(subjects))
	}
	return slices.Concat(subjects, sets(), []subject{oddText(), overflowing()})
}

func sets() (subjects []subject) {
	table := box(5, 3)
	table.Entities = true
	job := envs.Dict(map[string]envs.Space{"at": box(2), "kind": envs.Discrete(3), "flags": envs.MultiBinary(2), "ports": envs.MultiDiscrete(2, 4)})
	mixed := envs.Dict(map[string]envs.Space{"clock": box(2), "jobs": envs.Sequence(job, 4), "units": table})
	for _, c := range []struct {
		name    string
		env     envs.Spec
		head    agent.Head
		encoder nn.SetEncoder
	}{
		{"sequence", envs.Spec{Observation: envs.Sequence(box(3), 6), Action: box(2)}, agent.Gaussian, nn.SetEncoder{}},
		{"one_slot", envs.Spec{Observation: envs.Sequence(job, 1), Action: box(2)}, agent.Gaussian, nn.SetEncoder{}},
		{"two_sets", envs.Spec{Observation: mixed, Action: envs.Discrete(8), ActionOver: "jobs"}, agent.Categorical, nn.SetEncoder{Attention: true, Actions: 8}},
		{"chosen_row", envs.Spec{Observation: mixed, Action: envs.Discrete(5), ActionOver: "units"}, agent.QValues, nn.SetEncoder{Actions: 5, Chosen: 1}},
	} {
		c.encoder.Sets, c.encoder.Hidden = agent.Sets(c.env.Observation), []int{16}
		network := nn.Architecture{Entities: c.encoder, Hidden: []int{12}, Activation: "tanh"}
		policy := random(agent.Design{Env: c.env, Head: c.head, Normalize: true, Robust: true}, network.Build)
		if c.name == "sequence" {
			policy = must(policy.Resize(9))
		}
		subjects = append(subjects, newSubject(c.name, policy))
	}
	return subjects
}

// oddText has names that would break a header which took them for code.
func oddText() subject {
	parts := map[string]envs.Space{}
	for _, key := range []string{"*/ x", "/*", "??/", "a\nb\\", "a b", "A-B", "a_b_2", "int", "class", "int32_t", "errno", "linux", "NULL", "9", "", "速度", "$act", "@OK", "#1", "{{kernels}}", "%s", "c"} {
		parts[key] = box(1)
	}
	env := envs.Spec{ID: "*/\n#error ??/\n\\", Observation: envs.Dict(parts), Action: envs.Dict(map[string]envs.Space{"this": envs.Discrete(3), "*/": envs.Discrete(2)})}
	return newSubject("odd_text", random(agent.Design{Algo: "/* $ @", Env: env, Head: agent.Categorical}, nn.Architecture{Activation: "relu"}.Build))
}

// overflowing gives a network an observation that is finite but too large for it.
func overflowing() subject {
	design := agent.Design{Env: envs.Spec{Observation: box(2), Action: envs.Discrete(3)}, Head: agent.QValues}
	s := newSubject("overflowing", random(design, nn.Define(func(l *nn.Layers, x ad.Value, outputs int) ad.Value {
		return l.Dense(ad.Square(x), outputs)
	})))
	s.steps = append(s.steps, step{envs.Observation{Values: []float64{1e30, 1}}, notFinite})
	return s
}

func TestEveryKindOfPolicyActsAsInGo(t *testing.T) {
	testenv.Long(t)
	compare(t, everyKind(t), "gcc -std=c99 -O0")
}

// program builds a header with a main function, and returns the command that runs it.
func program(t *testing.T, header, main string, flags ...string) *exec.Cmd {
	t.Helper()
	dir := t.TempDir()
	write(dir, "policy.h", header)
	write(dir, "main.c", "#define POLICY_IMPLEMENTATION\n#include \"policy.h\"\n"+main)
	run(t, dir, nil, append([]string{"gcc", "-std=c99", "-o", "main", "main.c"}, flags...)...)
	return exec.CommandContext(t.Context(), filepath.Join(dir, "main"))
}

func TestTheSelfTestNoticesFaults(t *testing.T) {
	header := string(must(cheader.Marshal(small(box(3), envs.Discrete(4), agent.Categorical, 8), cheader.Options{})))
	for _, c := range []struct{ name, old, fault string }{
		{"none", "", ""},
		{"tanh a little off", "(2.0f + e)", "(2.01f + e)"},
		{"the wrong choice", "(float)policy_arg_max(", "(float)!policy_arg_max("},
	} {
		main := "int main(void) { static policy_workspace work; return policy_self_test(&work); }"
		if err := program(t, strings.Replace(header, c.old, c.fault, 1), main).Run(); (err != nil) != (c.fault != "") {
			t.Errorf("with the fault %q, the self-test gives %v", c.name, err)
		}
	}
}

func TestTheMathsMatchesTheCLibrary(t *testing.T) {
	kernels := strings.NewReplacer("$", "own_", "@NOINLINE", "", "@UNROLL", "", "WIDTH", "1").Replace(string(must(os.ReadFile("source/kernels.h"))))
	// Each function gets every 40,009th float, and the special ones. Its error counts relative to a result above the floor.
	main := `#include <math.h>
#include <stdio.h>
static double elu(double x) { return x < 0 ? expm1(x) : x; }
static double sigmoid(double x) { return 1 / (1 + exp(-x)); }
static int test(const char *name, float own(float), double right(double), double floor, float limit) {
    const float special[] = {0.0f, -0.0f, 1.0f, INFINITY, -INFINITY, NAN};
    for (int64_t i = -6; i < 1ll << 32; i += i < 0 ? 1 : 40009) {
        const float x = i < 0 ? special[-i - 1] : own_from_bits((uint32_t)i), got = own(x), want = (float)right(x);
        if (fabsf(x) > limit || got == want || (isnan(got) && isnan(want))) continue;
        if (!(fabs((double)got - want) <= 5e-7 * fmax(fabs(want), floor))) return printf("%s(%.9g) is %.9g, not %.9g\n", name, x, got, want);
    }
    return 0;
}
#define TEST(f, floor, limit) test(#f, own_##f, f, floor, limit)
int main(void) {
    TEST(exp, 1e-31, INFINITY), TEST(log, 0, INFINITY), TEST(sqrt, 0, INFINITY), TEST(tanh, 0, INFINITY), TEST(elu, 0, INFINITY);
    TEST(sigmoid, 1e-31, INFINITY), TEST(erf, 1e-31, INFINITY), TEST(floor, 0, INFINITY), TEST(sin, 1, 1e8f), TEST(cos, 1, 1e8f);
    for (double x = -9; x < 9; x += 0.25) if (own_round(x) != rint(x)) printf("round(%g) is %g\n", x, own_round(x));
}`
	if out, err := program(t, "#include <stdbool.h>\n#include <stddef.h>\n#include <stdint.h>\n"+kernels, main, "-O1", "-lm").Output(); err != nil || len(out) > 0 {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestA6464PolicyIsSmall(t *testing.T) {
	dir := t.TempDir()
	// These are the spaces of HalfCheetah.
	header := string(must(cheader.Marshal(small(box(17), envs.Box([]float64{-1}, []float64{1}, 6), agent.Gaussian, 64, 64), cheader.Options{})))
	write(dir, "policy.c", header)
	run(t, dir, nil, "gcc", "-O2", "-DPOLICY_IMPLEMENTATION", "-c", "policy.c")
	if size := must(os.Stat(filepath.Join(dir, "policy.o"))).Size(); size >= 40_000 {
		t.Errorf("the object file has %d bytes", size)
	}
	if !strings.Contains(header, "computes in these 580 bytes") || strings.Contains(header, "softmax") {
		t.Error("the header has more than an input and two layers in its workspace, or a primitive that it does not use")
	}
}

func TestTheGuideCompiles(t *testing.T) {
	var main string
	for _, block := range regexp.MustCompile("(?s)```c\n(.*?)```").FindAllStringSubmatch(string(must(os.ReadFile("../../docs/export-c.md"))), -1) {
		main += block[1]
	}
	jobs := envs.Dict(map[string]envs.Space{"clock": box(1), "jobs": envs.Sequence(envs.Dict(map[string]envs.Space{"size": box(2)}), 8)})
	design := agent.Design{Env: envs.Spec{Observation: jobs, Action: envs.Discrete(3)}, Head: agent.Categorical, Memory: nn.Memory{Cell: "gru", Hidden: 4}}
	dispatch, dir := random(design, nn.Architecture{Activation: "tanh", Memory: design.Memory}.Build), t.TempDir()
	write(dir, "dispatch.h", string(must(cheader.Marshal(dispatch, cheader.Options{Prefix: "dispatch"}))))
	header := string(must(cheader.Marshal(small(box(4), envs.Discrete(2), agent.Categorical, 8), cheader.Options{})))
	if out, err := program(t, header, main, "-DDISPATCH_IMPLEMENTATION", "-I"+dir, "-Wall", "-Wextra", "-Werror").Output(); err != nil || !bytes.HasPrefix(out, []byte("push")) {
		t.Errorf("the guide's program prints %q, with %v", out, err)
	}
}

func TestFiles(t *testing.T) {
	dir := t.TempDir()
	red, blue := small(box(2), envs.Discrete(2), agent.QValues), small(box(3), box(1), agent.Gaussian)
	game, path := filepath.Join(dir, "game.safetensors"), func(name string) string { return filepath.Join(dir, name) }
	roster := []agent.Assignment{{Agent: "red_*", Policy: "red"}, {Agent: "blue", Policy: "blue"}}
	check(must(agent.Join(map[string]*agent.Policy{"red": red, "blue": blue}, roster)).Save(game))

	for name, prefix := range map[string]string{"Red Team.v2.hpp": "red_team_v2", "2048.h": "policy_2048", "速度.h": "policy"} {
		for range 2 { // An export may replace another.
			check(cheader.ExportWith(game, path(name), cheader.Options{Agent: "red_0"}))
		}
		if !bytes.Equal(must(os.ReadFile(path(name))), must(cheader.Marshal(red, cheader.Options{Prefix: prefix}))) {
			t.Errorf("%s is not the agent's policy with the prefix %s", name, prefix)
		}
	}

	write(dir, "mine.h", "int mine;\n")
	for _, c := range []struct {
		target string
		opts   cheader.Options
		want   string
	}{
		{"mine.h", cheader.Options{Agent: "blue"}, "is no header that gymbridge wrote"},
		{"game.safetensors", cheader.Options{Agent: "blue"}, "is no header that gymbridge wrote"},
		{"absent/policy.h", cheader.Options{Agent: "blue"}, "there is no folder"},
		{"2048.h", cheader.Options{}, "--agent"},
		{"2048.h", cheader.Options{Agent: "blue", Values: true}, "values"},
		{"2048.h", cheader.Options{Agent: "blue", MaxEntities: 3}, "no set of entities"},
		{"2048.h", cheader.Options{Agent: "blue", Prefix: "my-policy"}, "is no C name"},
		{"x.h", cheader.Options{Agent: "blue"}, "X_OK, which unistd.h defines"},
		{"2048.h", cheader.Options{Agent: "blue", Prefix: "\u212a"}, "is no C name"},
	} {
		before, _ := os.ReadFile(path(c.target))
		if err := cheader.ExportWith(game, path(c.target), c.opts); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v, want %q", c.opts, err, c.want)
		}
		if after, _ := os.ReadFile(path(c.target)); !bytes.Equal(before, after) {
			t.Errorf("a refusal changed %s", c.target)
		}
	}

	// An include guard alone would give the second name the first policy.
	check(cheader.ExportWith(game, path("blue.h"), cheader.Options{Agent: "blue", Prefix: "policy_2048"}))
	write(dir, "both.c", "#include \"2048.h\"\n#include \"blue.h\"\n")
	run(t, dir, nil, "gcc", "-fsyntax-only", "blue.h")
	if out, err := exec.CommandContext(t.Context(), "gcc", "-fsyntax-only", path("both.c")).CombinedOutput(); !strings.Contains(string(out), "has the same prefix") {
		t.Errorf("two policies of one prefix compile with %v\n%s", err, out)
	}
}
