package datafile

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/decisionlog"
	"github.com/gymbridge/gymbridge/internal/format/demos"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

func TestOnlyWholeEpisodesOfAnOnlineLogCountInItsReturn(t *testing.T) {
	dir, spec := t.TempDir(), envs.Spec{Observation: demos.Unbounded(), Action: envs.Discrete(2)}
	decided := func(id, episode uint64) decisionlog.Record {
		obs := envs.Observation{Values: []float64{float64(id)}}
		return decisionlog.Record{Kind: decisionlog.Decided, ID: id, Episode: episode, Step: id - episode, Observation: obs, Action: []float64{1}}
	}
	var records []byte
	for _, r := range []decisionlog.Record{
		decided(1, 1), decided(2, 1), decided(3, 1), decided(4, 4), {Kind: decisionlog.Terminated, ID: 3, Episode: 1}, {Kind: decisionlog.Terminated, ID: 4, Episode: 4},
		{Kind: decisionlog.Rewarded, ID: 4, Reward: 40}, {Kind: decisionlog.Rewarded, ID: 3, Reward: 30}, {Kind: decisionlog.Rewarded, ID: 1, Reward: 10},
	} {
		records = decisionlog.NewCodec(spec).Append(records, &r)
	}
	w, err := decisionlog.NewWriter(dir, spec, 1<<20)
	if err != nil || w.Write(records) != nil || w.Close() != nil {
		t.Fatal("cannot write the log", err)
	}
	data, err := Open(t.Context(), dir, demos.Options{})
	if err != nil {
		t.Fatal(err)
	}
	if got, want := describe(data), "Number Discrete(2) return 40 | [1][1]10@1[2] | [3][1]30@1T | [4][1]40@1T"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	spec.Action = envs.Discrete(3)
	if _, err := Open(t.Context(), dir, demos.Options{Spec: &spec}); err == nil || !strings.Contains(err.Error(), "must fit") {
		t.Errorf("other spaces give %v", err)
	}
}

func TestSpacesComeFromTheArraysOfAnNpz(t *testing.T) {
	const script = `
import numpy as np
rest = dict(rewards=[1, 2], terminals=[1, 1])
np.savez("box", obs=[3, 0], acts=[[-0.95, 0.1], [0.2, 0.99]], **rest)
np.savez("whole", obs=[0.5, 1], acts=[[0.0], [2.0]], **rest)
np.savez("masked", obs=[0.5, 1], acts=[1, 1], action_masks=np.ones((2, 3)), probabilities=np.ones((2, 3)), **rest)
np.savez("nested", **{"obs/eye": np.zeros((2, 1, 2), "uint8"), "obs/arm/0": [0.5, 1]}, acts=[[0, 1], [1, 3]], spaces=[None], **rest)
`
	write := exec.CommandContext(t.Context(), testenv.Python(t), "-c", script)
	write.Dir = t.TempDir()
	if output, err := write.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	for name, want := range map[string]string{
		"box":    "Discrete(4) Box(-1, 1, shape=[2], float32) return",
		"whole":  "Number Discrete(3) return",
		"masked": "Number Discrete(3) return 1.5 | [0.5][1]1T",
		"nested": "Dict(arm: Tuple(Number), eye: Box(0, 255, shape=[1 2], uint8)) MultiDiscrete([2 3], shape=[2], start=[0 1])",
	} {
		data, err := Open(t.Context(), filepath.Join(write.Dir, name+".npz"), demos.Options{})
		if err != nil {
			t.Errorf("%s %v", name, err)
		} else if got := describe(data); !strings.HasPrefix(got, want) {
			t.Errorf("%s gives %s, want %s", name, got, want)
		}
	}
}
