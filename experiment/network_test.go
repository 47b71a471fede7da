package experiment_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

func TestTheStockBinaryResumesAnotherProgramsNetwork(t *testing.T) {
	stock, own := testenv.Binary(t), filepath.Join(t.TempDir(), "ownnetwork")
	command := func(t *testing.T, program, args string, paths ...string) (string, error) {
		words := strings.Fields(args)
		for i, word := range words {
			if word == "PATH" {
				words[i], paths = paths[0], paths[1:]
			}
		}
		out, err := exec.CommandContext(t.Context(), program, words...).CombinedOutput()
		return string(out), err
	}
	run := func(t *testing.T, program, args string, paths ...string) {
		t.Helper()
		if out, err := command(t, program, args, paths...); err != nil {
			t.Fatalf("%s: %v\n%s", args, err, out)
		}
	}
	refused := func(t *testing.T, dir, want string) {
		t.Helper()
		if out, err := command(t, stock, "resume PATH --steps 256", dir); err == nil || !strings.Contains(out, want) {
			t.Errorf("got %v, want an error with %q in\n%s", err, want, out)
		}
	}
	const (
		ppo = " PATH train ppo steps=128 envs=1 eval_episodes=1 n_steps=64 n_epochs=2"
		sac = " PATH train sac steps=128 envs=1 eval_episodes=1 learning_starts=64 batch_size=16"
	)
	run(t, "go", "build -o PATH ./testdata/ownnetwork", own)

	for name, train := range map[string]string{"ppo": ppo, "shared features": ppo + " share_features_extractor=true", "sac": sac} {
		t.Run(name, func(t *testing.T) {
			theirs, ours := t.TempDir(), filepath.Join(t.TempDir(), "copy")
			run(t, own, "data"+train, theirs)
			must(0, os.CopyFS(ours, os.DirFS(theirs)))(t)
			before := readFile(t, ours, "policy.safetensors")
			run(t, own, "data PATH resume steps=256", theirs)
			run(t, stock, "resume PATH --steps 256", ours)
			if bytes.Equal(readFile(t, ours, "policy.safetensors"), before) {
				t.Error("the policy has not learned on")
			}
			for _, file := range []string{"policy.safetensors", "network.json"} {
				if !bytes.Equal(readFile(t, ours, file), readFile(t, theirs, file)) {
					t.Errorf("the two programs write different bytes to %s", file)
				}
			}
		})
	}
	t.Run("without a checkpoint", func(t *testing.T) {
		plain, custom := t.TempDir(), t.TempDir()
		run(t, own, "plain"+sac, plain)
		run(t, own, "data"+sac, custom)
		want := readFile(t, plain, "policy.safetensors")
		for _, dir := range []string{plain, custom} {
			remove(t, dir, "checkpoint.safetensors", "policy.safetensors", "result.json")
		}
		if run(t, stock, "resume PATH", plain); !bytes.Equal(readFile(t, plain, "policy.safetensors"), want) {
			t.Error("the stored initialisers start another run")
		}
		refused(t, custom, "only its own program can draw its first weights")
	})
	t.Run("refusals", func(t *testing.T) {
		code, damaged := t.TempDir(), t.TempDir()
		run(t, own, "code"+ppo, code)
		refused(t, code, "resume it from that program")
		run(t, own, "code PATH resume steps=256", code)

		run(t, own, "plain"+ppo, damaged)
		text := bytes.ReplaceAll(readFile(t, damaged, "network.json"), []byte(`"elu"`), []byte(`"gelu"`))
		must(0, os.WriteFile(filepath.Join(damaged, "network.json"), text, 0o644))(t)
		refused(t, damaged, "network.json is damaged")
	})
}
