package bridge_test

import (
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/bridge"
	"github.com/gymbridge/gymbridge/envs"
)

func TestAtariIDsComePreprocessed(t *testing.T) {
	want := envs.Atari{NoopMax: 30, FrameSkip: 4, ScreenSize: 84, FrameStack: 4, FireReset: true, TerminalOnLifeLoss: true}
	for _, id := range []string{"ALE/Pong-v5", "PongNoFrameskip-v4", "ale_py:ALE/Breakout-v5"} {
		v := open(t, bridge.Options{Env: id, Args: envs.Args{"clip_reward": false}})
		must(t, run(t.Context(), v, 3))
		spec := v.Spec()
		if !spec.Observation.IsImage() || !slices.Equal(spec.Observation.Shape, []int{4, 84, 84}) || v.Versions()["ale_py"] == "" {
			t.Errorf("%s gives %v with %v", id, spec.Observation, v.Versions())
		}
		if spec.Atari == nil || *spec.Atari != want {
			t.Errorf("%s has the recipe %+v, want %+v", id, spec.Atari, want)
		}
	}
}
