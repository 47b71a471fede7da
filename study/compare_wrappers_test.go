package study

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

func saveConfigs(t *testing.T, configs ...string) {
	for i, config := range configs {
		fakeRun{fmt.Sprint("run", i), fmt.Sprintf("algo: ppo\nseed: %d\n%s", i, config), 100, false}.save(t)
	}
}

func TestAWrappersFileMayLieAnywhere(t *testing.T) {
	t.Chdir(t.TempDir())
	save(t, "a/w.py", "one")
	save(t, "b/w.py", "one")
	saveConfigs(t, "wrappers: [a/w.py:W]", "wrappers: [b/w.py:W]", "wrappers: [gone/w.py:W]", "wrappers: [{a/w.py:W: {size: 2.0}}]", "wrappers: []", "")
	expect(t, "ppo wrappers=[w.py:W] 3 ", "ppo wrappers=[w.py:W(size=2)] 1 ", "ppo wrappers=[] 2 ", "different wrappers")
	save(t, "gone/w.py", "another")
	expect(t, "ppo wrappers=[a/w.py:W] 2 ", "ppo wrappers=[gone/w.py:W] 1 ")
}

func TestVariantsAreOtherEnvs(t *testing.T) {
	t.Chdir(t.TempDir())
	saveConfigs(t, "", "eval_env_args: {}\nfirst_index: 9\nworkers: 3\nenv_restarts: 2", "eval_env_args: {wind: 5}", "reset_options: {level: 2}")
	found := expect(t, "CartPole-v1: final", "ppo 2 ", "CartPole-v1 eval_env_args.wind=5:", "CartPole-v1 reset_options.level=2:").Envs
	if got := fmt.Sprint(found[0].Args, found[0].EvalArgs, found[1].ResetOptions); got != "map[] map[wind:5] map[level:2]" {
		t.Errorf("the variants are %s", got)
	}
}

func TestLookingForMasksInVainIsAsBefore(t *testing.T) {
	t.Chdir(t.TempDir())
	must(0, os.CopyFS("old", os.DirFS(filepath.Join(testenv.Root(), "internal/compat/testdata/v1/runs/ppo"))))
	config := must(experiment.RunConfig("old", "seed=99", "mask_source=auto", "multi_masks=true", "find_images=auto"))
	fakeRun{"new", string(settings.Of(config, config.Learner).YAML()), 110, false}.save(t)
	if groups := expect(t).Envs[0].Groups; len(groups) != 1 {
		t.Errorf("%s is apart from %s", groups[0].Label, groups[1].Label)
	}
}
