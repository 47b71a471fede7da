package cheader_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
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
	"github.com/gymbridge/gymbridge/agent/cheader"
	"github.com/gymbridge/gymbridge/envs"
)

var strict = strings.Fields("-Wall -Wextra -pedantic -Wshadow -Wconversion -Wdouble-promotion -Werror")

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// run runs a program in a folder, and returns its standard output.
func run(t *testing.T, dir string, input []byte, args ...string) []byte {
	t.Helper()
	if _, err := exec.LookPath(args[0]); err != nil {
		t.Skipf("needs %s", args[0])
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Dir, cmd.Stdin, cmd.Stderr = dir, bytes.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%.5000s", args[0], err, &stderr)
	}
	return out
}

func write(dir, name, text string) {
	check(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
}

// The statuses of a header.
const ok, badObservation, tooManyEntities, badMask, notFinite = 0, 1, 2, 3, 4

// step is an observation, and the status that it must give if Go refuses it.
type step struct {
	obs     envs.Observation
	refusal float64
}

// subject is a policy whose header is held to Go. Its name is its prefix.
type subject struct {
	name   string
	policy *agent.Policy
	steps  []step
	// extra is "probabilities" or "values", if the policy has either.
	extra, header string
}

const episode, draws = 13, 2000

// newSubject exports a policy. It is to act on those observations, or else on drawn ones, and then on some bad ones.
func newSubject(name string, policy *agent.Policy, observations ...envs.Observation) subject {
	s, rng, env := subject{name: "p_" + strings.ToLower(name), policy: policy}, rand.New(rand.NewPCG(7, 8)), policy.Design().Env
	header, err := cheader.Marshal(policy, cheader.Options{Prefix: s.name, Probabilities: true})
	if s.extra = "probabilities"; err != nil {
		header, err = cheader.Marshal(policy, cheader.Options{Prefix: s.name, Values: true})
		s.extra = "values"
	}
	if err != nil {
		header, s.extra = must(cheader.Marshal(policy, cheader.Options{Prefix: s.name})), ""
	}
	s.header = string(header)
	for i := 0; len(observations) < 40; i++ {
		observations = append(observations, observe(env, s.takes("mask") && (policy.UsesMask() || i%2 == 0), rng))
	}
	for _, obs := range observations {
		s.steps = append(s.steps, step{obs: obs})
	}
	spoil := func(status float64, change func(obs *envs.Observation)) {
		var obs envs.Observation
		obs.CopyFrom(observations[len(s.steps)%len(observations)])
		change(&obs)
		s.steps = slices.Insert(s.steps, 1+rng.IntN(len(s.steps)), step{obs, status})
	}
	for _, leaf := range env.Observation.Leaves() {
		set := func(status, x float64) {
			spoil(status, func(obs *envs.Observation) { obs.Values[leaf.Offset+leaf.Size()-1] = x })
		}
		switch {
		case leaf.Size() == 0 || leaf.IsImage():
		case leaf.Kind != envs.KindBox:
			set(badObservation, leaf.Low.At(leaf.Size()-1)-1)
			set(map[bool]float64{false: badObservation, true: tooManyEntities}[leaf.Set != nil], leaf.High.At(leaf.Size()-1)+1)
		case strings.HasPrefix(leaf.DType, "float"):
			set(badObservation, math.NaN())
			set(badObservation, math.Inf(-1))
		}
	}
	if leaf, err := env.MaskLeaf(); err == nil {
		spoil(badMask, func(obs *envs.Observation) { clear(obs.Values[leaf.Offset:][:leaf.Size()]) })
	} else if options := env.Action.Options(); s.takes("mask") {
		spoil(badMask, func(obs *envs.Observation) { obs.Mask = nil })
		spoil(badMask, func(obs *envs.Observation) {
			obs.Mask = observe(env, true, rng).Mask
			clear(obs.Mask[len(obs.Mask)-options[len(options)-1]:])
		})
	}
	return s
}

func observe(env envs.Spec, masked bool, rng *rand.Rand) (obs envs.Observation) {
	for _, leaf := range env.Observation.Leaves() {
		filled := leaf.Size()
		if leaf.Entities {
			filled = leaf.Shape[1] * rng.IntN(leaf.Shape[0]+1)
		}
		for i := range leaf.Size() {
			switch x := float32(0.5 + rng.NormFloat64()); {
			case leaf.IsImage():
				obs.Pixels = append(obs.Pixels, uint8(rng.IntN(256)))
			case i >= filled:
				obs.Values = append(obs.Values, 0)
			case !strings.HasPrefix(leaf.DType, "float"):
				obs.Values = append(obs.Values, leaf.Low.At(i)+float64(rng.IntN(leaf.Choices(i))))
			case rng.IntN(30) == 0: // far enough out for a normaliser to clip
				obs.Values = append(obs.Values, float64(20*x))
			default:
				obs.Values = append(obs.Values, float64(x))
			}
		}
	}
	for _, n := range env.Action.Options() {
		for i, sure := 0, rng.IntN(n); masked && i < n; i++ {
			obs.Mask = append(obs.Mask, i == sure || rng.IntN(2) == 0)
		}
	}
	return obs
}

// takes reports whether the header's function for acting has a parameter.
func (s subject) takes(parameter string) bool {
	return regexp.MustCompile(s.name + `_act\(.*\*` + parameter + `,`).MatchString(s.header)
}

// driver returns a C function that reads the steps and prints the results, all as doubles. It knows only what the header declares.
func (s subject) driver() string {
	var read, show string
	for _, m := range regexp.MustCompile(`(?m)^    (\w+) (\w+)[][0-9]*; /\* (obs|action)`).FindAllStringSubmatch(s.header, -1) {
		each := fmt.Sprintf("for (size_t i = 0; i < sizeof %s.%s / sizeof(%s); i++) ", m[3], m[2], m[1])
		if element := fmt.Sprintf("((%s *)&%s.%s)[i]", m[1], m[3], m[2]); m[3] == "obs" {
			read += fmt.Sprintf("%s%s = (%s)get();\n", each, element, m[1])
		} else {
			show += fmt.Sprintf("%sput((double)%s);\n", each, element)
		}
	}
	only := func(wanted bool, code string) string { return map[bool]string{true: code}[wanted] }
	state, mask, reset := only(s.takes("state"), ", &state"), only(s.takes("mask"), ", masked ? mask : NULL"), only(s.takes("state"), "$_reset(&state);")
	return strings.NewReplacer("$", s.name, "@", strings.ToUpper(s.name)).Replace(`
#include "$.h"
static void drive_$(void) {
    static $_workspace work;
    static $_observation obs;
    static $_action action;
    ` + only(state != "", "static $_state state;") + only(mask != "", "bool mask[@_CHOICES], masked;") + `
    uint64_t rng = 0;
    put($_self_test(&work` + state + `));
    for (int n = (int)get(), step = 0; step < n; step++) {
        if (step % ` + fmt.Sprint(episode) + ` == 0) {` + reset + `}
        ` + read + only(mask != "", "masked = get() > 0; for (int i = 0; masked && i < @_CHOICES; i++) mask[i] = get() > 0;") + `
        memset(&work, 0xff, sizeof work); /* NaN */
        for (int n_draws = step == 0 ? ` + fmt.Sprint(draws) + ` : 0; n_draws > 0; n_draws--) {
            put($_sample(&work` + state + `, &obs` + mask + `, &rng, &action));
            ` + reset + show + `
        }
        ` + only(s.extra != "", `float extra[@_CHOICES];
        if ($_`+s.extra+`(&work`+state+`, &obs`+only(s.extra != "values", mask)+`, extra)) memset(extra, 0, sizeof extra);
        for (int i = 0; i < @_CHOICES; i++) put((double)extra[i]);`) + `
        put($_act(&work` + state + `, &obs` + mask + `, &action));
        ` + show + `
    }
}`)
}

// writeProgram writes the headers, policies.c with all their implementations, and main.c, which includes them too.
func writeProgram(dir string, subjects []subject) {
	var policies, calls string
	main := `#include <stdio.h>
#include <string.h>
static double get(void) { double x; return fread(&x, sizeof x, 1, stdin) ? x : 0; }
static void put(double x) { fwrite(&x, sizeof x, 1, stdout); }`
	for _, s := range subjects {
		write(dir, s.name+".h", s.header)
		policies += fmt.Sprintf("#include \"%s.h\"\n#define %s_IMPLEMENTATION\n#include \"%[1]s.h\"\n#include \"%[1]s.h\"\n", s.name, strings.ToUpper(s.name))
		main, calls = main+s.driver(), calls+"drive_"+s.name+"();\n"
	}
	write(dir, "policies.c", policies)
	write(dir, "main.c", main+"\nint main(void) {\n"+calls+"return 0;\n}\n")
}

// compare compiles the headers with one command, links them to a program in C, and holds their results to Go's.
func compare(t *testing.T, subjects []subject, command string) {
	t.Helper()
	dir, compiler := t.TempDir(), strings.Fields(command)
	writeProgram(dir, subjects)
	run(t, dir, nil, slices.Concat(compiler, strict, []string{"-c", "policies.c"})...)
	link := []string{"gcc", "-std=c99", "-o", "main", "main.c", "policies.o"}
	run(t, dir, nil, append(link, slices.DeleteFunc(compiler, func(flag string) bool { return !strings.Contains(flag, "sanitize") })...)...)
	var input []float64
	for _, s := range subjects {
		input = append(input, s.input()...)
	}
	output := run(t, dir, must(binary.Append(nil, binary.NativeEndian, input)), filepath.Join(dir, "main"))
	results := make([]float64, len(output)/8)
	must(binary.Decode(output, binary.NativeEndian, results))
	for _, s := range subjects {
		s.verify(t, func(n int) (next []float64) {
			next, results = results[:n], results[n:]
			return next
		})
	}
}

func (s subject) input() []float64 {
	input := []float64{float64(len(s.steps))}
	for _, step := range s.steps {
		for _, leaf := range s.policy.Design().Env.Observation.Leaves() {
			for i := leaf.Offset; i < leaf.Offset+leaf.Size(); i++ {
				if leaf.IsImage() {
					input = append(input, float64(step.obs.Pixels[i]))
				} else {
					input = append(input, step.obs.Values[i])
				}
			}
		}
		if s.takes("mask") {
			for _, flag := range append([]bool{step.obs.Mask != nil}, step.obs.Mask...) {
				input = append(input, map[bool]float64{true: 1}[flag])
			}
		}
	}
	return input
}

// near compares numbers to 1e-4. Whole ones below 1e4 must thus be equal, and so must any choice.
func near(a, b float64) bool { return math.Abs(a-b) <= 1e-4*max(1, math.Abs(b)) }

func (s subject) verify(t *testing.T, next func(n int) []float64) {
	t.Helper()
	if status := next(1)[0]; status != ok {
		t.Errorf("%s: the self-test gives %v", s.name, status)
	}
	actor, space, choices := s.policy.Actor(0), s.policy.Design().Env.Action, 0
	for _, n := range space.Options() {
		choices += n
	}
	var last []float64
	for i, step := range s.steps {
		if i%episode == 0 {
			actor.Reset()
		}
		if i == 0 {
			last = s.verifyDraws(t, next)
		}
		if s.extra != "" {
			want, err := map[string]func(...envs.Observation) ([]float64, error){"probabilities": actor.Probabilities, "values": actor.Values}[s.extra](step.obs)
			if got := next(choices); err == nil && !slices.EqualFunc(got, want, near) {
				t.Errorf("%s, step %d: the %s are %v, and in Go %v", s.name, i, s.extra, got, want)
			}
		}
		status, got := next(1)[0], next(space.Size())
		want, err := actor.Act(step.obs)
		if err != nil && strings.Contains(err.Error(), "allows only the padding") {
			step.refusal = badMask
		}
		if err != nil && (status == ok || status != step.refusal || !slices.Equal(got, last)) {
			t.Errorf("%s, step %d: the status is %v and the action went from %v to %v, but Go says: %v", s.name, i, status, last, got, err)
		} else if err == nil && (status != ok || !sameAction(space, got, want)) {
			t.Errorf("%s, step %d: the status is %v and the action %v, but Go gives %v", s.name, i, status, got, want)
		}
		last = got
	}
}

// sameAction asks for the very choices, and for numbers within 1e-4 of their range, or of their size if they have no bounds.
func sameAction(space envs.Space, got, want []float64) bool {
	for _, leaf := range space.Leaves() {
		for i := range leaf.Size() {
			same := got[0] == want[0]
			if width := leaf.High.At(i) - leaf.Low.At(i); leaf.Kind == envs.KindBox && width < 1e30 {
				same = math.Abs(got[0]-want[0]) <= 1e-4*width/2
			} else if leaf.Kind == envs.KindBox {
				same = near(got[0], want[0])
			}
			if got, want = got[1:], want[1:]; !same {
				return false
			}
		}
	}
	return true
}

// verifyDraws holds each element of the drawn actions to Go's, by the Kolmogorov-Smirnov test. It returns the last draw.
func (s subject) verifyDraws(t *testing.T, next func(n int) []float64) (last []float64) {
	t.Helper()
	actor, space := s.policy.Actor(1), s.policy.Design().Env.Action
	got, want, failures := make([][]float64, space.Size()), make([][]float64, space.Size()), 0.0
	for range draws {
		failures += next(1)[0]
		last = next(space.Size())
		action, err := actor.Sample(s.steps[0].obs)
		actor.Reset()
		for j := 0; j < len(last) && err == nil; j++ {
			got[j], want[j] = append(got[j], last[j]), append(want[j], action[j])
		}
	}
	if (failures > 0) != (got[0] == nil) {
		t.Errorf("%s: only one of C and Go refuses to draw", s.name)
	}
	for j := 0; j < len(got) && got[j] != nil; j++ {
		slices.Sort(got[j])
		slices.Sort(want[j])
		// Two samples of one distribution are a tenth of their length apart with a chance of 4e-9.
		for i, shift := 0, draws/10; i+shift < draws; i++ {
			rounding := 1e-4 * max(1, math.Abs(want[j][i]-want[j][0]), min(math.Abs(want[j][i]), 1e3))
			if got[j][i] > want[j][i+shift]+rounding || want[j][i] > got[j][i+shift]+rounding {
				t.Errorf("%s: element %d of the draws has the quantile %v, and in Go %v", s.name, j, got[j][i], want[j][i])
				break
			}
		}
	}
	return last
}
