package agent_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/onnx"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

var cast = []agent.Assignment{{Agent: "red_*", Policy: "1"}, {Agent: "red_0", Policy: "0"}, {Agent: "b.?", Policy: "4"}, {Agent: `[x]\*`, Policy: "0"}}

// game returns the policies "0", "1" and "4", which have those heads of everyHead, and the policy that holds them all.
func game(t *testing.T) (map[string]*agent.Policy, *agent.Policy) {
	members := map[string]*agent.Policy{}
	for _, i := range []int{0, 1, 4} {
		members[strconv.Itoa(i)] = varied(t, everyHead()[i], 4+i)
	}
	whole, err := agent.Join(members, cast)
	if err != nil {
		t.Fatal(err)
	}
	return members, whole
}

func TestEachAgentActsByItsOwnPolicy(t *testing.T) {
	members, whole := game(t)
	dir := t.TempDir()
	if err := whole.Save(filepath.Join(dir, "game")); err != nil {
		t.Fatal(err)
	}
	loaded, err := agent.Load(filepath.Join(dir, "game"))
	if err != nil || !slices.Equal(loaded.Agents(), cast) {
		t.Fatal(loaded, err)
	}
	for name, want := range map[string]string{"red_0": "0", "red_12": "1", "b.1": "4", `[x]\y`: "0"} {
		own, err := loaded.For(name)
		if err != nil || !slices.Equal(play(t, own, 1), play(t, members[want], 1)) {
			t.Errorf("%s does not act by the policy %s: %v", name, want, err)
		}
		exported, err := onnx.Marshal(loaded, onnx.Options{Agent: name})
		if alone, _ := onnx.Marshal(members[want], onnx.Options{}); err != nil || !bytes.Equal(exported, alone) {
			t.Errorf("the export of %s is not that of the policy %s: %v", name, want, err)
		}
		if err := members[want].Save(filepath.Join(dir, want)); err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range []string{"bx1", "b.12", "red"} {
		_, err = loaded.For(name)
		wantError(t, err, "no policy for the agent")
	}

	const names = "name one of them: red_*, red_0, b.?"
	_, err = loaded.Actor(0).Act(values(0, 0, 0, 1))
	wantError(t, err, names)
	_, err = loaded.ActorFor(loaded.Design().Env, 0)
	wantError(t, err, names)
	_, err = agent.NewTypedActor[[4]float64, [2]int](loaded, 0)
	wantError(t, err, names)
	_, err = loaded.Critic()
	wantError(t, err, names)
	_, err = onnx.Marshal(loaded, onnx.Options{})
	wantError(t, err, names)
	wantError(t, newAgent(t, everyHead()[0], 4).StartFrom(loaded), names)

	python := exec.Command(testenv.Python(t), "-B", "testdata/agents.py", dir)
	python.Env = append(os.Environ(), "PYTHONPATH=../py")
	if output, err := python.CombinedOutput(); err != nil {
		t.Errorf("in Python: %v\n%s", err, output)
	}
}

func TestASharedPolicyNeedsNoName(t *testing.T) {
	policy := varied(t, everyHead()[0], 4)
	shared, err := agent.Join(map[string]*agent.Policy{"all": policy}, []agent.Assignment{{Agent: "a", Policy: "all"}, {Agent: "b", Policy: "all"}})
	if err != nil {
		t.Fatal(err)
	}
	a, _ := shared.For("a")
	if b, _ := shared.For("b"); a != b || !slices.Equal(play(t, shared, 1), play(t, policy, 1)) {
		t.Error("the agents do not share the policy")
	}
	_, err = shared.Actor(0).Act(envs.Observation{})
	wantError(t, err, "observation has 0 values")
}

func TestJoinRefusesWhatDoesNotFit(t *testing.T) {
	members, whole := game(t)
	for want, agents := range map[string][]agent.Assignment{
		"at least one": nil, `no agent has the policy "4"`: cast[:2], "unknown policy": {{Agent: "a", Policy: "2"}}, "a name of its own": slices.Concat(cast, cast),
	} {
		_, err := agent.Join(members, agents)
		wantError(t, err, want)
	}
	_, err := agent.Join(map[string]*agent.Policy{"0": whole}, cast[1:2])
	wantError(t, err, "different policies")
}
