//go:build full || soak

package bridge_test

import (
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/bridge"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

// trainEach has PPO train on each game, which is an id with any flags after it.
func trainEach(t *testing.T, games ...string) {
	python, binary := testenv.EnvsPython(t), testenv.Binary(t)
	for _, game := range games {
		t.Run(game, func(t *testing.T) {
			flags := "train ppo " + game + " --steps 3000 --backend python --json"
			train, log := exec.CommandContext(t.Context(), binary, append(strings.Fields(flags), "--python", python)...), &output{}
			train.Dir, train.Stderr = t.TempDir(), log
			text, err := train.Output()
			var results struct{ Steps int }
			if err != nil || json.Unmarshal(text, &results) != nil || results.Steps < 3000 {
				t.Errorf("got %v and %s after\n%s", err, text, log)
			}
		})
	}
}

func TestFullSomeStockGamesTrain(t *testing.T) {
	const few = " --envs 4 --workers 1 --eval-episodes 2"
	trainEach(t,
		"classic/hanabi"+few, // Its seeds must fit in 31 bits.
		"pettingzoo.butterfly.knights_archers_zombies_v11:env"+few,
		"mpe2.simple_speaker_listener_v4:parallel_env --wrapper supersuit:pad_observations_v0 --wrapper supersuit:frame_stack_v2"+few,
	)
}

func TestSoakEveryStockGameTrains(t *testing.T) {
	const list = `import mpe2, pettingzoo; print(*(id for id in pettingzoo.aec_registry if not id.startswith("atari/")))`
	ids, err := exec.Command(testenv.EnvsPython(t), "-c", list).Output()
	if must(t, err); len(strings.Fields(string(ids))) < 26 {
		t.Fatalf("there are only these games: %s", ids)
	}
	trainEach(t, strings.Fields(string(ids))...)
}

// The worker sheds PettingZoo's checks and conversions, but not from inside a wrapper.
func TestFullSheddingWrappersChangesNoResult(t *testing.T) {
	for id, wrapper := range map[string]string{
		"mpe/simple_tag":                    "BaseParallelWrapper",
		"butterfly/knights_archers_zombies": "BaseParallelWrapper",
		"classic/leduc_holdem":              "BaseWrapper",
	} {
		opts := bridge.Options{Env: id, Python: testenv.EnvsPython(t), Seeds: []uint64{1}}
		shed := randomPlay(t, openGame(t, opts), 300)
		opts.Wrappers = []envs.Wrapper{{Name: "pettingzoo.utils.wrappers:" + wrapper}}
		if whole := randomPlay(t, openGame(t, opts), 300); shed != whole || !strings.Contains(shed, "OVER") {
			t.Errorf("%s plays\n%.1000s\nnot\n%.1000s", id, shed, whole)
		}
	}
}
