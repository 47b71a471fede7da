package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// settingFlags are the flags that change a config. They come out as the
// KEY=VALUE pairs that package experiment takes.
type settingFlags struct {
	cmd          *cobra.Command
	keys         []string
	set, envArgs []string
	remotes      []string

	wrappers, resetOptions, evalArgs, columns []string
}

// pacingKeys have flags for resume, and trainingKeys for train and sweep.
var (
	pacingKeys   = []string{"steps", "time", "patience", "workers", "threads", "device", "eval_every", "eval_episodes", "eval_opponent", "checkpoint_every", "env_restarts"}
	trainingKeys = slices.Concat([]string{"preset", "envs", "init_from", "demos", "columns", "spaces", "network", "aux_loss"}, pacingKeys)
)

// placeholders name the values in the help; the rest are counts.
var placeholders = map[string]string{
	"preset": "NAME", "device": "NAME", "backend": "NAME", "python": "PATH", "time": "TIME", "step_timeout": "TIME", "init_from": "PATH", "demos": "DATA", "spaces": "FILE",
	"eval_opponent": "OPPONENT", "network": "FILE:NAME", "aux_loss": "FILE:NAME",
}

// addSettingFlags adds a flag for each key, and those that say where an env runs.
func addSettingFlags(cmd *cobra.Command, keys ...string) *settingFlags {
	f := &settingFlags{cmd: cmd, keys: append(keys, "frame_stack", "backend", "python", "step_timeout")}
	f.addKeys()
	cmd.Flags().StringArrayVar(&f.remotes, "remote", nil, "`URL` (ws:// or wss://) of a server to spread the envs over; repeatable")
	addEnvArgFlag(cmd, &f.envArgs)
	cmd.Flags().StringArrayVar(&f.wrappers, "wrapper", nil, "`NAME` of a Gymnasium wrapper, as module:Name or file.py:Name, or 'NAME: {KEY: VALUE}'; repeatable")
	cmd.Flags().StringArrayVar(&f.resetOptions, "reset-option", nil, "`KEY=VALUE`, an option that every reset gets; repeatable")
	if len(keys) > 0 { // the command evaluates
		addEvalArgFlag(cmd, &f.evalArgs)
	}
	return f
}

func (f *settingFlags) addKeys() {
	if i := slices.Index(f.keys, "columns"); i >= 0 {
		f.keys = slices.Concat(f.keys[:i], f.keys[i+1:])
		addColumnFlag(f.cmd, &f.columns)
	}
	if slices.Contains(f.keys, "demos") {
		f.cmd.Flags().String("data", "", "`DATA` to learn from: an .npz, a Minari dataset, an online run, or a CSV or Parquet table; it sets demos")
		defer f.cmd.MarkFlagsMutuallyExclusive("data", "demos")
	}
	for _, field := range settings.Of(&experiment.Config{}) {
		if slices.Contains(f.keys, field.Key) {
			f.cmd.Flags().Var(&text{placeholder: placeholders[field.Key]}, flagName(field.Key), field.Help)
		}
	}
}

func addColumnFlag(cmd *cobra.Command, pairs *[]string) {
	cmd.Flags().StringArrayVar(pairs, "column", nil, "`ROLE=NAMES`, a table's columns for observation, action, reward, episode, done and so on; repeatable")
}

// parseColumns returns the setting that the pairs of --column make. A role that is repeated gets all its names.
func parseColumns(pairs []string) (envs.Args, error) {
	columns := envs.Args{}
	for _, pair := range pairs {
		role, names, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, usage.Errorf("--column %s names no role; write ROLE=NAMES, as in observation=load,queue", pair)
		} else if earlier, repeated := columns[role]; repeated {
			names = fmt.Sprint(earlier, ",", names)
		}
		columns[role] = names
	}
	return columns, nil
}

func addEvalArgFlag(cmd *cobra.Command, pairs *[]string) {
	cmd.Flags().StringArrayVar(pairs, "eval-env-arg", nil, "`KEY=VALUE`, a keyword argument that differs for evaluation; repeatable")
}

func addEnvArgFlag(cmd *cobra.Command, pairs *[]string) {
	cmd.Flags().StringArrayVar(pairs, "env-arg", nil, "`KEY=VALUE`, a keyword argument of the env; repeatable")
}

func (f *settingFlags) addSet() *settingFlags {
	f.cmd.Flags().StringArrayVar(&f.set, "set", nil, "`KEY=VALUE`, any setting that \"gymbridge list ALGO\" shows; repeatable")
	return f
}

// explainFlag says how to give an unknown flag that is a setting, or another library's name for one.
func explainFlag(cmd *cobra.Command, err error) error {
	name, unknown := strings.CutPrefix(err.Error(), "unknown flag: --")
	if !unknown || cmd.Flags().Lookup("set") == nil {
		return err
	}
	for _, algo := range catalog.All {
		fields := settings.Of(&experiment.Config{}, algo.Default())
		if field, notFound := fields.Find(name); notFound == nil {
			return fmt.Errorf("%w; give it as --set %s=VALUE", err, field.Key)
		} else if advice := fields.Translate(name); advice != "" {
			return fmt.Errorf("%w; %s (settings go after --set)", err, advice)
		}
	}
	return err
}

func flagName(key string) string { return strings.ReplaceAll(key, "_", "-") }

// changes returns the pairs of --set, followed by those of the other flags given.
func (f *settingFlags) changes() ([]string, error) {
	changes := slices.Clone(f.set)
	for _, key := range f.keys {
		flag := f.cmd.Flags().Lookup(flagName(key))
		if key == "demos" && f.cmd.Flags().Changed("data") {
			flag = f.cmd.Flags().Lookup("data")
		}
		if !flag.Changed {
			continue
		}
		if pair, ok := disagreeing(f.set, key, flag.Value.String()); ok {
			return nil, usage.Errorf("--%s %s and --set %s disagree; give one", flag.Name, flag.Value, pair)
		}
		changes = append(changes, key+"="+flag.Value.String())
	}
	for _, m := range []struct {
		flag, key string
		pairs     []string
	}{{"env-arg", "env_args", f.envArgs}, {"eval-env-arg", "eval_env_args", f.evalArgs}, {"reset-option", "reset_options", f.resetOptions}} {
		if len(m.pairs) == 0 {
			continue
		}
		for _, arg := range m.pairs {
			name, value, _ := strings.Cut(arg, "=")
			if pair, ok := disagreeing(f.set, settings.Canonical(m.key+"."+name), value); ok {
				return nil, usage.Errorf("--%s %s and --set %s disagree; give one", m.flag, arg, pair)
			}
		}
		args, err := settings.ParseArgs(m.pairs)
		if err != nil {
			return nil, usage.Mark(err)
		}
		changes = append(changes, m.key+"="+settings.Text(args))
	}
	if columns, err := parseColumns(f.columns); err != nil {
		return nil, err
	} else if len(columns) > 0 {
		changes = append(changes, "columns="+settings.Text(columns))
	}
	if len(f.remotes) > 0 {
		changes = append(changes, "remote="+settings.Text(f.remotes))
	}
	if len(f.wrappers) == 0 {
		return changes, nil
	}
	var items []any
	for _, text := range f.wrappers {
		items = append(items, settings.ParseWrapper(text))
	}
	if pair, ok := disagreeing(f.set, "wrappers", settings.Text(items)); ok {
		return nil, usage.Errorf("--wrapper and --set %s disagree; give one", pair)
	}
	return append(changes, "wrappers="+settings.Text(items)), nil
}

// disagreeing finds a pair that gives key another value.
func disagreeing(pairs []string, key, value string) (string, bool) {
	for _, pair := range pairs {
		if name, other, _ := strings.Cut(pair, "="); settings.Canonical(name) == key && other != value {
			return pair, true
		}
	}
	return "", false
}

// applyTo changes the settings of the structs that configs point to.
func (f *settingFlags) applyTo(configs ...any) error {
	changes, err := f.changes()
	if err != nil {
		return err
	}
	return usage.Mark(settings.Of(configs...).Change(changes))
}

// text is a flag value that package settings parses, as it does in a file.
type text struct{ value, placeholder string }

func (t *text) String() string { return t.value }

func (t *text) Set(value string) error {
	t.value = value
	return nil
}

func (t *text) Type() string {
	if t.placeholder == "" {
		return "N"
	}
	return t.placeholder
}

// count is a flag value that takes 1e6 and 1_000_000.
type count struct{ text }

func (c *count) Set(value string) error {
	if n, err := settings.ParseCount(value); err != nil {
		return err
	} else if n < 1 {
		return usage.Errorf("it must be at least 1")
	}
	return c.text.Set(value)
}

// or returns the count, or otherwise if none was given.
func (c *count) or(otherwise int) int {
	if n, err := settings.ParseCount(c.value); err == nil {
		return n
	}
	return otherwise
}
