package zoo

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/settings"
)

// translation is an entry on its way to our settings.
type translation struct {
	algo catalog.Algo
	// given has the flags by their keys.
	given map[string]string
	// fields have the flags and the changes so far.
	fields settings.Fields
	run    runSettings
	// line is the entry's, and lines are those of its keys.
	line  int
	lines map[string]int

	changes []string
	faults  []fault
}

// runSettings are those of a run, apart from its learner's, that an entry can set.
type runSettings struct {
	Steps      int            `key:"steps" range:"[1,inf)"`
	Envs       int            `key:"envs" range:"[1,inf)"`
	FrameStack int            `key:"frame_stack" range:"[0,inf)"`
	EnvArgs    envs.Args      `key:"env_args"`
	Wrappers   []envs.Wrapper `key:"wrappers"`
}

type fault struct {
	line int
	text string
}

// translate returns the changes that an entry makes to the reference preset, or all that is wrong with it.
func translate(e entry, algo catalog.Algo, flags []string, given map[string]string) ([]string, error) {
	learner := learners[algo.Name]
	if learner == nil {
		return nil, fmt.Errorf("Stable-Baselines3 has no %s; train one of %s, or write the settings as a config of ours", //nolint:staticcheck // a proper name
			algo.Name, strings.Join(slices.Sorted(maps.Keys(learners)), ", "))
	}
	t := &translation{algo: algo, given: given, line: e.name.Line, lines: map[string]int{}, changes: []string{"preset=reference"}}
	t.fields = settings.Of(&t.run, algo.Default())
	for _, flag := range flags {
		_ = t.fields.Change([]string{flag}) // making the config reports what is wrong with it
	}
	k, err := t.read(e.value)
	if err != nil {
		return nil, err
	}
	counts(k)
	environment(k)
	normalize(k)
	policy := k.dict("policy_kwargs")
	learner(k, policy)
	policy.finish()
	k.only("vec_env_wrapper=None callback=None monitor_kwargs=None")
	k.finish()
	return t.changes, t.err()
}

func (t *translation) read(node *yaml.Node) (*keys, error) {
	k := &keys{translation: t}
	var nodes map[string]yaml.Node
	if err := node.Decode(&k.values); err != nil {
		return nil, err
	}
	if err := node.Decode(&nodes); err != nil {
		return nil, err
	}
	for key, value := range nodes {
		if t.lines[key] = value.Line; value.Tag == "!!null" && value.Value == "" {
			k.refuse(key, "has nothing under it; indent its keys further than it, or remove it")
		}
	}
	return k, nil
}

func (t *translation) err() error {
	slices.SortStableFunc(t.faults, func(a, b fault) int { return a.line - b.line })
	var lines []string
	for _, f := range slices.Compact(t.faults) {
		lines = append(lines, fmt.Sprintf("line %d: %s", f.line, f.text))
	}
	if len(lines) == 0 {
		return nil
	}
	return errors.New(strings.Join(lines, "\n"))
}

// value returns one of our settings as it now stands.
func (t *translation) value(setting string) string { return t.fields.Values(setting)[setting] }

func counts(k *keys) {
	steps := k.take("n_timesteps", nil)
	if _, flagged := k.given["steps"]; steps == nil && !flagged {
		k.refuse("n_timesteps", "is missing; add it, or give --steps")
	} else {
		k.set("n_timesteps", "steps", steps)
	}
	k.set("n_envs", "envs", k.take("n_envs", 1))
}

// scheduled sets a number that may be written as lin_NUMBER, and returns its schedule.
func scheduled(k *keys, key string, otherwise any) string {
	first, linear := strings.CutPrefix(text(k.take(key, otherwise)), "lin_")
	if k.set(key, key, first); linear {
		return "linear"
	}
	return "constant"
}
