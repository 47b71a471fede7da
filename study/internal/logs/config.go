package logs

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/redact"
	"github.com/gymbridge/gymbridge/internal/store"
	"github.com/gymbridge/gymbridge/study/internal/seq"
	"github.com/gymbridge/gymbridge/study/internal/values"
)

// identity is what sorts a run into its task and its group.
type identity struct {
	env string
	// args has the env's arguments, with a prefix for those of evaluation and for the reset options.
	args     map[string]string
	wrappers []wrapper
	// algo is empty for monitor files. Their family is the path that a folder shares with its other seeds.
	algo, family string
	// settings holds what can change learning, and ignored holds the other settings.
	settings, ignored map[string]string
	// predates lists the settings that are newer than the run.
	predates []string
}

// wrapper is an item of a config's wrappers. Its args are as a label shows them.
type wrapper struct{ name, args string }

// argPrefixes gives the prefix in [identity.args] for each map of arguments in a config.
var argPrefixes = map[string]string{"env_args": "", "eval_env_args": "eval_env_args.", "reset_options": "reset_options."}

// opponentKey is among a run's args, since returns against different opponents cannot be compared.
const opponentKey = "eval_opponent"

const networkArgsKey = "network_args"

// IsMonitor reports whether the run comes from Stable-Baselines3's monitor files.
func (r *Run) IsMonitor() bool { return r.algo == "" }

// stored is what a run folder holds. It has a run and its config, or else says why the folder is skipped, or cannot be read.
type stored struct {
	run     *Run
	config  map[string]any
	skipped string
	err     error
}

func readStored(folder store.Run) stored {
	file, err := folder.Config()
	if err != nil && folder.Has(store.ConfigFile) {
		return stored{err: err}
	} else if file.Text("demos") != "" && file.Text("env") == "" {
		return stored{skipped: folder.Dir + ": it has no env, and so no returns; judge its policy with estimate, or with eval --env"}
	} else if file.Text("algo") == "" || file.Text("env") == "" {
		return stored{skipped: fmt.Sprintf("%s: no %s beside it names an algo and an env", folder.Path(store.MetricsFile), store.ConfigFile)}
	}
	config, err1 := file.Values()
	run, err2 := read(folder.Dir, file)
	if err := cmp.Or(err1, err2); err != nil {
		return stored{err: err}
	}
	run.algo, run.env, run.Seed = strings.ToLower(file.Text("algo")), file.Text("env"), spell(config["seed"])
	return stored{run: run, config: config}
}

func (c *Collection) addRun(run *Run, config map[string]any) {
	c.readArgs(run, config)
	networkArgs := c.spellArgs(run, networkArgsKey+".", config[networkArgsKey])
	config[networkArgsKey] = map[string]any{} // Each argument counts as a setting of its own.
	c.readSettings(run, config)
	maps.Copy(run.settings, networkArgs)
	if opponent := run.settings[opponentKey]; opponent != "" && opponent != "random" {
		run.args[opponentKey] = opponent
	}
	delete(run.settings, opponentKey)
	c.runs = append(c.runs, run)
}

// fieldsOf returns the blank settings of a learner's run, which it keeps.
func (c *Collection) fieldsOf(algo string) settings.Fields {
	if c.fields[algo] == nil {
		c.fields[algo] = values.Blank(algo)
	}
	return c.fields[algo]
}

// spellArgs returns a map of arguments with a prefix before each name, and an alias for each private value.
func (c *Collection) spellArgs(r *Run, prefix string, value any) map[string]string {
	args, _ := value.(map[string]any)
	plain, spelled := envs.Args(args).Plain(), map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(plain)) {
		spelled[prefix+name] = spell(plain[name])
		if !redact.Allows(name, args[name]) {
			spelled[prefix+name] = c.alias(r, name, args[name])
		}
	}
	return spelled
}

// readArgs reads the arguments of the env and of the wrappers, and takes them out of the config.
func (c *Collection) readArgs(r *Run, config map[string]any) {
	r.args = map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(argPrefixes)) {
		maps.Copy(r.args, c.spellArgs(r, argPrefixes[key], config[key]))
		delete(config, key)
	}
	items, _ := config["wrappers"].([]any)
	for _, item := range items {
		w := wrapper{name: spell(item)}
		withArgs, _ := item.(map[string]any)
		for name, args := range withArgs {
			w = wrapper{name, describeArgs(c.spellArgs(r, "", args))}
		}
		r.wrappers = append(r.wrappers, w)
	}
}

// readSettings takes any key, since the run may come from a later release or from a user's learner.
func (c *Collection) readSettings(r *Run, config map[string]any) {
	r.settings, r.ignored = map[string]string{}, map[string]string{}
	ofRun := func(key string) bool {
		return slices.ContainsFunc(c.fieldsOf(""), func(f settings.Field) bool { return f.Key == key })
	}
	for _, key := range slices.Sorted(maps.Keys(config)) {
		if text, isText := config[key].(string); isText && !ofRun(key) && !redact.Allows(key, text) {
			r.settings[key] = c.alias(r, key, text)
		} else if config[key] != nil {
			r.settings[key] = spell(config[key])
		}
	}
	fields := c.fieldsOf(r.algo)
	for _, field := range fields {
		var old any
		if config[field.Key] == nil && field.Old() != "" && yaml.Unmarshal([]byte(field.Old()), &old) == nil && old != nil {
			r.settings[field.Key], r.predates = spell(old), append(r.predates, field.Key)
		}
	}
	for _, field := range fields.IgnoredByCompare() {
		r.ignored[field.Key] = spell(config[field.Key])
	}
	maps.DeleteFunc(r.settings, func(key, value string) bool {
		_, ignored := r.ignored[key]
		return ignored || slices.Contains([]string{settings.VersionKey, "algo", "env", "seed"}, key) ||
			key == "schedule_steps" && (value == "0" || value == r.settings["steps"])
	})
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
		return "[" + strings.Join(seq.Map(value, spell), ",") + "]"
	}
	return fmt.Sprint(value)
}

// alias stands in for a private value. The first run with that value has it under name in the file config.
type alias struct {
	config, name string
	value        any
}

// alias returns what a report shows for a private value. Equal values get the same alias, so that groups stay as they are.
func (c *Collection) alias(r *Run, name string, value any) string {
	i := slices.IndexFunc(c.aliases, func(a alias) bool { return spell(a.value) == spell(value) })
	if i < 0 {
		i, c.aliases = len(c.aliases), append(c.aliases, alias{store.At(r.Dir).Path(store.ConfigFile), name, value})
	}
	return aliasName(i)
}

func aliasName(i int) string { return fmt.Sprint(redact.Mark, "-", i+1) }

var aliasPattern = regexp.MustCompile(redact.Mark + `-\d+`)

// Legend says where to find the value of each alias that a text shows. The name of an earlier
// release's sweep folder may spell out a private value, which a legend that is to be shared leaves out.
func (c *Collection) Legend(text string, shared bool) (notes []string) {
	shown := aliasPattern.FindAllString(text, -1)
	private := seq.Map(c.aliases, func(a alias) envs.Args { return envs.Args{a.name: a.value} })
	for i, a := range c.aliases {
		if stem, rest, hasValues := strings.Cut(a.config, "="); shared && hasValues {
			a.config = stem + "=" + redact.Text(rest, private...)
		}
		if slices.Contains(shown, aliasName(i)) {
			notes = append(notes, fmt.Sprintf("%s is the value of %s in %s.", aliasName(i), a.name, a.config))
		}
	}
	return notes
}
