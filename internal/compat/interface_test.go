package compat_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

func TestNoFlagSettingOrJSONFieldHasGone(t *testing.T) {
	testenv.Python(t)
	today := sync.OnceValue(newShell(t).surface)
	eachRelease(t, func(t *testing.T, release string) {
		for line := range strings.Lines(string(must(os.ReadFile(filepath.Join(release, "interface.txt"))))) {
			if line = strings.TrimSpace(line); !slices.Contains(today(), line) {
				t.Errorf("programs may rely on this, and it has gone: %s", line)
			}
		}
	})
}

// surface lists what a program can rely on in the command, one item a line.
func (s shell) surface() []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.flags(), s.settings(), s.jsonFields()))))
}

var (
	commandInHelp = regexp.MustCompile(`(?m)^  ([a-z]+)  +[A-Z]`)
	flagInHelp    = regexp.MustCompile(`(?m)^  (?:-\w, | {4})(--[\w-]+)( \S)?`)
)

func (s shell) flags() (items []string) {
	help, _ := s.run(0, "--help")
	for _, command := range commandInHelp.FindAllStringSubmatch(string(help), -1) {
		help, _ := s.run(0, command[1]+" --help")
		for _, flag := range flagInHelp.FindAllStringSubmatch(string(help), -1) {
			item := "flag " + command[1] + " " + flag[1]
			if flag[2] != "" {
				item += " VALUE"
			}
			items = append(items, item)
		}
	}
	return items
}

func (s shell) settings() (items []string) {
	var list struct {
		Learners []struct {
			Name     string
			Settings []struct{ Key, Allowed string }
		}
	}
	s.runJSON("list", &list)
	for _, learner := range list.Learners {
		for _, setting := range learner.Settings {
			item := "setting " + learner.Name + " " + setting.Key
			items = append(items, item)
			if words, ok := strings.CutPrefix(setting.Allowed, "one of "); ok {
				for word := range strings.SplitSeq(words, ", ") {
					items = append(items, item+"="+word)
				}
			}
		}
	}
	return items
}

// jsonFields has calls that between them print every field.
func (s shell) jsonFields() (items []string) {
	const short = " --steps 64 --envs 1 --eval-episodes 1 --set n_steps=64 --set net_arch=4"
	check(os.WriteFile(s.path("faulty.py"), []byte(faultyEnv), 0o666))
	check(os.MkdirAll(s.path("json", "other"), 0o777))
	check(os.WriteFile(s.path("json", "other", "metrics.csv"), nil, 0o666))
	for _, call := range []struct {
		status int
		args   string
	}{
		{0, "version"},
		{0, "list"},
		{0, "train ppo CartPole-v1 --out json/run --seed 1 --set gamma=0.9" + short}, // the sweep repeats it, which gets a note
		{0, "resume json/run"},
		{0, "eval json/run"},
		{0, "export json/run --onnx json/model.onnx"},
		{1, "sweep --algos ppo,sac --env-ids CartPole-v1 --seeds 1-2 --grid gamma=0.9,0.99 --out json/sweep" + short},
		{0, "compare json --out report"},
		{0, "check Pendulum-v1 --env-arg g=9.0"},
		{1, "check faulty.py:Faulty"},
	} {
		stdout, _ := s.run(call.status, call.args+" --json")
		var value any
		check(json.Unmarshal(stdout, &value))
		items = append(items, fields("json "+strings.Fields(call.args)[0]+" ", value)...)
	}
	return items
}

const faultyEnv = `
from stored_envs import Camera

class Faulty(Camera):
    def observe(self):
        return {"camera": self.picture(), "noise": self.noise + (5 if self.steps < 200 else float("nan"))}

    def info(self):
        return {"goal": self.goal}
`

// fields lists the path and the type of each value that is not null.
func fields(path string, value any) (items []string) {
	switch value := value.(type) {
	case nil:
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			items = append(append(items, path+"."+key), fields(path+"."+key, value[key])...)
		}
	case []any:
		for _, item := range value {
			items = append(items, fields(path+"[]", item)...)
		}
	default:
		items = append(items, fmt.Sprintf("%s %T", path, value))
	}
	return items
}
