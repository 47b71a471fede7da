package compare

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/runs/runfolder"
	"github.com/gymbridge/gymbridge/internal/settings"
)

// quietDefaults differ from their settings' old values only on rare envs. A run that
// predates such a setting joins the runs that have its default.
var quietDefaults = map[string]string{"curriculum": "true", "isolate": "auto", "eval_env": "auto", "eval_training_step": "auto"}

func fieldsOf(algo string) settings.Fields {
	fields := settings.Of(&experiment.Config{})
	if learner, err := catalog.Find(algo); err == nil {
		fields = append(fields, settings.Of(learner.Default())...)
	}
	return fields
}

// ignoredOf returns the settings that should not change learning.
func ignoredOf(algo string, config map[string]any) map[string]string {
	values := map[string]string{}
	for _, field := range fieldsOf(algo).IgnoredByCompare() {
		values[field.Key] = spell(config[field.Key])
	}
	return values
}

// settingsOf returns what in a config can change learning, the env aside. It
// takes any key, since the run may be of a later release or of a user's learner.
func settingsOf(algo string, config map[string]any) map[string]string {
	fields, values := fieldsOf(algo), map[string]string{}
	for _, field := range fields {
		var old any
		if yaml.Unmarshal([]byte(field.Old()), &old) == nil && old != nil {
			values[field.Key] = spell(old)
		}
	}
	for key, value := range config {
		if value != nil {
			values[key] = spell(value)
		}
	}
	for _, key := range []string{settings.VersionKey, "algo", "env", "env_args", "eval_env_args", "reset_options", "wrappers", "seed"} {
		delete(values, key)
	}
	for _, field := range fields.IgnoredByCompare() {
		delete(values, field.Key)
	}
	if horizon := values["schedule_steps"]; horizon == "0" || horizon == values["steps"] {
		delete(values, "schedule_steps")
	}
	return values
}

// resolveAuto spells out what the settings that look at the env come to where
// they find nothing, in the runs on one env. That is what runs from before those
// settings have, so they are equal. It goes by policies, since a config does not describe its env.
func resolveAuto(runs []*Member) {
	var known, images, masks, limited bool
	for _, group := range partition(runs, (*Member).groupKey) {
		for _, r := range group {
			if policy, err := agent.Load(filepath.Join(r.Dir, runfolder.Policy)); err == nil {
				env := policy.Design().Env
				known, images = true, images || r.mayConvolve(env.Observation)
				limited = env.MaxSteps > 0
				masks = masks || env.MaskSource != "" || policy.UsesMask() && env.Action.Kind != envs.KindDiscrete
				break
			}
		}
	}
	for key, value := range quietDefaults {
		inUse := slices.ContainsFunc(runs, func(r *Member) bool { return r.settings[key] == value })
		for _, r := range runs {
			if inUse && slices.Contains(r.predates, key) {
				r.settings[key] = value
			}
		}
	}
	for _, r := range runs {
		if r.resolve("eval_max_steps", "30000", "0"); limited { // the default was once a number
			delete(r.settings, "eval_max_steps")
		}
		if known && !images {
			r.resolve("cnn", "auto", "none")
			r.resolve("find_images", "true", "false")
			r.resolve("find_images", "auto", "false")
			r.resolve("scale_images", "true", "false")
		}
		if known && !masks {
			r.resolve("mask_source", "auto", "info")
			r.resolve("multi_masks", "true", "false")
		}
		if r.settings["cnn"] == "none" {
			r.resolve("share_features_extractor", "auto", "false")
		}
	}
}

func (r *Member) resolve(key, from, to string) {
	if r.settings[key] == from {
		r.settings[key] = to
	}
}

func (r *Member) mayConvolve(observation envs.Space) bool {
	find, cnn := r.settings["find_images"], r.settings["cnn"]
	looks := find == "true" || find == "auto" && cnn != "auto" && cnn != "none"
	return len(agent.Images(observation)) > 0 ||
		looks && slices.ContainsFunc(observation.Leaves(), func(leaf envs.Leaf) bool { return len(leaf.Shape) > 1 })
}

const evalPrefix, resetPrefix = "eval_env_args.", "reset_options."

func argsOf(env string, config map[string]any) map[string]string {
	args, _ := config["env_args"].(map[string]any)
	if config[settings.VersionKey] == nil {
		args = catalog.KeepPixels(env, args)
	}
	spelled := spellMap(args)
	for _, prefix := range []string{evalPrefix, resetPrefix} {
		for name, value := range spellMap(config[strings.TrimSuffix(prefix, ".")]) {
			spelled[prefix+name] = value
		}
	}
	return spelled
}

// splitArgs parts what argsOf has joined.
func splitArgs(args map[string]string) (own, eval, reset map[string]string) {
	own, eval, reset = map[string]string{}, map[string]string{}, map[string]string{}
	for key, value := range args {
		if name, ok := strings.CutPrefix(key, evalPrefix); ok {
			eval[name] = value
		} else if name, ok := strings.CutPrefix(key, resetPrefix); ok {
			reset[name] = value
		} else {
			own[key] = value
		}
	}
	return own, eval, reset
}

func spellMap(value any) map[string]string {
	entries, _ := value.(map[string]any)
	spelled := map[string]string{}
	for name, value := range envs.Args(entries).Plain() {
		spelled[name] = spell(value)
	}
	return spelled
}

// spell gives a value one spelling, so that 1e6 and 1000000 are the same setting.
func spell(value any) string {
	switch value := value.(type) {
	case nil:
		return ""
	case float64:
		if value == math.Trunc(value) && math.Abs(value) < 1e15 {
			return strconv.FormatInt(int64(value), 10)
		}
	case []any:
		return "[" + strings.Join(collect(value, spell), ",") + "]"
	}
	return fmt.Sprint(value)
}
