package logs

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/store"
	"github.com/gymbridge/gymbridge/study/internal/report"
	"github.com/gymbridge/gymbridge/study/internal/seq"
)

// Task is the runs on one env with the same arguments.
type Task struct {
	// ID includes the arguments, if other runs have the same env with others.
	ID     string
	Groups []Group
	Notes  report.Notes
}

// Group is the runs that differ only in their seed.
type Group struct {
	Label string
	Runs  []*Run
}

// Args returns the task's env_args, eval_env_args and reset_options, under those keys.
func (t *Task) Args() map[string]map[string]string {
	all := map[string]map[string]string{"env_args": {}, "eval_env_args": {}, "reset_options": {}}
	for name, value := range t.Groups[0].Runs[0].args {
		if key, rest, _ := strings.Cut(name, "."); argPrefixes[key] != "" && rest != "" {
			all[key][rest] = value
		} else if name != opponentKey {
			all["env_args"][name] = value
		}
	}
	return all
}

// tasksOf sorts the runs on one env id by their arguments.
func tasksOf(runs []*Run) []*Task {
	byArgs := func(r *Run) string { return fmt.Sprintf("%q", r.args) }
	var notes report.Notes
	own := seq.GroupBy(seq.Filter(runs, func(r *Run) bool { return !r.IsMonitor() }), byArgs)
	if len(own) == 1 && len(own[0][0].args) > 0 && len(own[0]) < len(runs) {
		notes.Add("Monitor files record no env arguments; took them to have %s too.", describeArgs(own[0][0].args))
		for _, r := range runs {
			r.args = own[0][0].args
		}
	}
	parts := seq.GroupBy(runs, byArgs)
	return seq.Map(parts, func(part []*Run) *Task {
		resolveAuto(part)
		t := &Task{ID: part[0].env, Groups: groupsOf(part), Notes: notes}
		// The ID leaves out the arguments that all the tasks share, unless no others remain.
		args, telling := part[0].args, maps.Clone(part[0].args)
		maps.DeleteFunc(telling, func(name, _ string) bool {
			return !differIn(runs, func(r *Run) map[string]string { return r.args }, name)
		})
		if len(telling) > 0 {
			args = telling
		}
		t.ID += report.If(len(parts) > 1 && len(args) > 0, " "+describeArgs(args))
		if differIn(seq.Filter(part, func(r *Run) bool { return !r.IsMonitor() }), settingsOf, "wrappers") {
			t.Notes.Add("The groups have different wrappers. If one of those changes the rewards, their returns are not alike.")
		}
		if slices.ContainsFunc(part, func(r *Run) bool { return r.SelfPlay }) {
			t.Notes.Add("Every return is that of evaluations against %s.", cmp.Or(part[0].args[opponentKey], "random play; eval_opponent sets a stronger opponent"))
		}
		if t.ID == unknownEnv {
			t.Notes.Add(`These monitor files name no env. To compare them with other runs, make their first line #{"t_start": 0, "env_id": "ID"}.`)
		}
		return t
	})
}

func settingsOf(r *Run) map[string]string { return r.settings }

// differIn reports whether some of the runs have another value for a key than the first, or lack it.
func differIn(runs []*Run, table func(*Run) map[string]string, key string) bool {
	return slices.ContainsFunc(runs, func(r *Run) bool {
		first, firstHas := table(runs[0])[key]
		value, has := table(r)[key]
		return value != first || has != firstHas
	})
}

// describeArgs stays short enough for a title and a file name.
func describeArgs(args map[string]string) string {
	const longest = 60
	text := strings.Join(seq.Map(slices.Sorted(maps.Keys(args)), func(name string) string { return name + "=" + cmp.Or(args[name], "None") }), " ")
	if len(text) > longest {
		return fmt.Sprintf("%.*s… %.4x", longest-10, text, sha256.Sum256([]byte(text)))
	}
	return text
}

func (r *Run) groupKey() string { return fmt.Sprintf("%q %q %q", r.algo, r.family, r.settings) }

// groupsOf gathers and labels the runs of one task.
func groupsOf(runs []*Run) []Group {
	for _, group := range seq.GroupBy(runs, (*Run).groupKey) {
		splitSameSeeds(group)
	}
	groups := seq.GroupBy(runs, (*Run).groupKey)
	firsts := seq.Map(groups, func(group []*Run) *Run { return group[0] })
	labels := labelsOf(firsts)
	return seq.Map(groups, func(group []*Run) Group { return Group{labels[group[0]], group} })
}

// splitSameSeeds makes an ignored setting count among the runs of a group, if two runs with one
// seed differ in it and trained differently. Those are not two seeds of the same settings.
func splitSameSeeds(runs []*Run) {
	for _, twins := range seq.GroupBy(runs, func(r *Run) string { return r.Seed }) {
		first := twins[0]
		for _, other := range twins[1:] {
			if other.Seed == "" || other.Unfinished || first.Unfinished || other.Repeats(first) {
				continue
			}
			for key, value := range other.ignored {
				if value != first.ignored[key] && value != "" && first.ignored[key] != "" && key != "first_index" {
					for _, r := range runs {
						r.settings[key] = r.ignored[key]
					}
				}
			}
		}
	}
}

// labelsOf names each run's learner, and the settings that set the run apart from the others. A preset stands
// for all the settings that come with it. Monitor files are labelled with the end of their path.
func labelsOf(runs []*Run) map[*Run]string {
	labels, families := map[*Run]string{}, seq.Map(runs, func(r *Run) string { return r.family })
	for _, sameAlgo := range seq.GroupBy(runs, func(r *Run) string { return r.algo }) {
		for _, samePreset := range seq.GroupBy(sameAlgo, func(r *Run) string { return r.settings["preset"] }) {
			all := map[string]string{"preset": ""}
			for _, r := range samePreset {
				maps.Copy(all, r.settings)
			}
			telling := seq.Filter(slices.Sorted(maps.Keys(all)), func(key string) bool {
				return differIn(samePreset, settingsOf, key) || key == "preset" && len(samePreset) < len(sameAlgo)
			})
			for _, r := range samePreset {
				labels[r] = r.label(telling, families)
			}
		}
	}
	return labels
}

func (r *Run) label(keys, families []string) string {
	if r.IsMonitor() {
		label := shortPath(r.family, families)
		return report.If(!strings.HasPrefix(strings.ToLower(label), "sb3"), "SB3 ") + label
	}
	label := r.algo
	for _, key := range keys {
		label += " " + key + "=" + cmp.Or(r.settings[key], "unset")
	}
	return label
}

// quietDefaults change a run only on rare envs. A run that predates such a setting joins the runs that have its default.
var quietDefaults = map[string]string{"cnn_trim": "true", "curriculum": "true", "isolate": "auto", "eval_env": "auto", "eval_training_step": "auto"}

// resolveAuto replaces each setting that looks at the env by what it comes to, if it finds nothing
// there. Runs that differ only in such a setting are then equal. Only a run's policy describes its env.
func resolveAuto(runs []*Run) {
	var known, images, masks, limited bool
	for _, group := range seq.GroupBy(runs, (*Run).groupKey) {
		for _, r := range group {
			if policy, err := agent.Load(store.At(r.Dir).Path(store.PolicyFile)); err == nil {
				env := policy.Design().Env
				known, images, limited = true, images || r.mayConvolve(env.Observation), env.MaxSteps > 0
				masks = masks || env.MaskSource != "" || policy.UsesMask() && env.Action.Kind != envs.KindDiscrete
				break
			}
		}
	}
	for key, value := range quietDefaults {
		inUse := slices.ContainsFunc(runs, func(r *Run) bool { return r.settings[key] == value })
		for _, r := range runs {
			r.resolve(inUse && slices.Contains(r.predates, key), key, value, r.settings[key])
		}
	}
	for _, r := range runs {
		r.resolve(true, "eval_max_steps", "0", "30000") // The default was once a number.
		r.resolve(limited, "eval_max_steps", "0", r.settings["eval_max_steps"])
		r.resolve(known && !images, "cnn", "none", "auto")
		r.resolve(known && !images, "find_images", "false", "true", "auto")
		r.resolve(known && !images, "scale_images", "false", "true")
		r.resolve(known && !masks, "mask_source", "info", "auto")
		r.resolve(known && !masks, "multi_masks", "false", "true")
		r.resolve(r.settings["cnn"] == "none", "share_features_extractor", "false", "auto")
	}
}

// resolve gives a setting a value under a condition, if it has one of the values from.
func (r *Run) resolve(condition bool, key, value string, from ...string) {
	if condition && !r.IsMonitor() && slices.Contains(from, r.settings[key]) {
		r.settings[key] = value
	}
}

func (r *Run) mayConvolve(observation envs.Space) bool {
	find, cnn := r.settings["find_images"], r.settings["cnn"]
	looks := find == "true" || find == "auto" && cnn != "auto" && cnn != "none"
	return len(agent.Images(observation)) > 0 || looks && slices.ContainsFunc(observation.Leaves(), func(leaf envs.Leaf) bool { return len(leaf.Shape) > 1 })
}
