package play

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/envname"
	"github.com/gymbridge/gymbridge/internal/settings/redact"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/vecenv"
)

// configure works out the config of the policy's own evaluation, and applies the options to it.
func (p *Player) configure(ctx context.Context) (err error) {
	if p.inRun() {
		p.config, err = configOfRun(p.Target, p.File)
	} else if p.config, err = configOfPolicy(p.File); err == nil {
		restoreWithheld(p.config, filepath.Dir(p.Path))
		err = p.checkTrusted()
	}
	if err != nil {
		return err
	}
	c := p.config
	c.EnvArgs, c.EvalEnvArgs = merged(c.EnvArgs, c.EvalEnvArgs), nil // A change to env_args then overrides both.
	if p.Env != "" && envname.Short(p.Env) != envname.Short(c.Env) && len(c.EnvArgs) > 0 {
		p.logf("The env arguments of %s are left out: %v", c.Env, redact.Args(c.EnvArgs))
		c.EnvArgs = nil
	}
	if c.Env = cmp.Or(p.Env, c.Env); c.Env == "" {
		return usage.Errorf("the policy does not name its env; give one with --env")
	}
	wrappers, args, step := c.Wrappers, merged(c.EnvArgs), trainingStep(c)
	if err := settings.Of(c).Change(p.Changes); err != nil {
		return usage.Mark(err)
	}
	if p.changes("seed") { // The episodes then have that very seed.
		c.EvalSeed, c.FinalPolicy = nil, "last"
	}
	c.Wrappers = settings.KeepArguments(c.Wrappers, wrappers)
	switch {
	case p.changes("eval_training_step"):
		c.EvalTrainingStep = cmp.Or(c.EvalTrainingStep, step)
	case step != nil && choosesLevel(ctx, *c, args, *step):
		p.logf("The env has a curriculum, and the given arguments set its level; for the run's level, add --eval-training-step %d", *step)
		c.EvalTrainingStep = nil
	}
	return nil
}

// changes reports whether the options change a setting.
func (p *Player) changes(key string) bool {
	return slices.ContainsFunc(p.Changes, func(change string) bool { return strings.HasPrefix(change, key+"=") })
}

// configOfRun takes from the policy what the run worked out as it went.
func configOfRun(dir string, file *policyfile.Policy) (*experiment.Config, error) {
	config, err := experiment.RunConfig(dir)
	if err != nil {
		return nil, err
	}
	if config.EvalMaxSteps == 0 {
		err = applyRecorded(config, file, "eval_max_steps")
	}
	if len(config.Episodes) > 0 {
		err = cmp.Or(err, applyRecorded(config, file, "eval_episodes"))
	}
	if config.EvalOpponent == "" {
		config.EvalOpponent = recordedOpponent(file)
	}
	if config.EvalTrainingStep == nil {
		err = cmp.Or(err, applyRecorded(config, file, "eval_training_step"))
	}
	return config, err
}

func configOfPolicy(file *policyfile.Policy) (*experiment.Config, error) {
	env := file.Env
	config := &experiment.Config{EvalEnvArgs: recorded(file).EnvArgs, Source: experiment.Source{
		Env: env.ID, EnvArgs: env.Args, Wrappers: env.Wrappers, ResetOptions: env.ResetOptions, FrameStack: env.FrameStack,
		FramePadding: env.FramePadding, TaskSeed: new(env.TaskSeed), SeedRange: env.SeedRange,
		FirstIndex: new(0), MaskSource: env.MaskSource, MultiMasks: file.Mask == policyfile.MaskUsed, Sets: env.Sets(),
	}}
	config.EvalOpponent = recordedOpponent(file)
	if env.Args.Numbered() && !env.Numbered {
		config.FirstIndex = nil
	}
	// A file must not set any other key, such as the interpreter.
	return config, applyRecorded(config, file, "eval_episodes", "eval_max_steps", "eval_training_step", "eval_stochastic", "first_index", "task_seed")
}

// recorded returns how the policy's run evaluated it, as far as that differs from the defaults.
func recorded(file *policyfile.Policy) *policyfile.Evaluation {
	return cmp.Or(file.Evaluation, &policyfile.Evaluation{})
}

// recordedOpponent returns the opponent of a policy from self-play. A file must not name another file, or code to run.
func recordedOpponent(file *policyfile.Policy) string {
	name := recorded(file).Settings["eval_opponent"]
	if name != "" && envs.Opponents()[name] == nil {
		return "random"
	}
	return name
}

// restoreWithheld fills in the folders and the private values that a policy file lacks, if it still lies in its run's folder.
func restoreWithheld(config *experiment.Config, dir string) {
	own, err := experiment.RunConfig(dir)
	if err != nil || redact.Name(own.Env) != redact.Name(config.Env) {
		return
	}
	config.Env, config.ResetOptions = own.Env, redact.Restore(config.ResetOptions, own.ResetOptions)
	config.EnvArgs, config.EvalEnvArgs = redact.Restore(config.EnvArgs, own.EnvArgs), redact.Restore(config.EvalEnvArgs, own.EvalEnvArgs)
	if own.FirstIndex == nil && own.EnvArgs.Numbered() { // the policy did not show that "{index}" is plain text
		config.FirstIndex = nil
	}
	if fmt.Sprint(redact.Wrappers(own.Wrappers)) == fmt.Sprint(redact.Wrappers(config.Wrappers)) {
		config.Wrappers = own.Wrappers
	}
}

// applyRecorded sets those of the keys for which the policy's evaluation has a value.
func applyRecorded(config *experiment.Config, file *policyfile.Policy, keys ...string) error {
	for _, key := range keys {
		if value, ok := recorded(file).Settings[key]; ok {
			if err := settings.Of(config).Change([]string{key + "=" + value}); err != nil {
				return usage.Errorf("the policy's evaluation is damaged: %w", err)
			}
		}
	}
	return nil
}

// checkTrusted refuses an env that would run code that no flag has named.
func (p *Player) checkTrusted() error {
	env := p.config.Source
	var code, flags []string
	if p.Env == "" && strings.Contains(env.Env, ":") && !slices.Contains(envs.IDs(), env.Env) {
		code, flags = append(code, strconv.Quote(env.Env)), append(flags, "--env "+usage.Quote(env.Env))
	}
	for _, wrapper := range env.Wrappers {
		if !p.changes("wrappers") {
			code, flags = append(code, "the wrapper "+strconv.Quote(wrapper.Name)), append(flags, "--wrapper "+usage.Quote(wrapper.Name))
		}
	}
	if len(code) > 0 {
		return usage.Errorf("the policy was trained on %s, and opening that runs its code; if you trust it, add %s", strings.Join(code, " in "), strings.Join(flags, " "))
	}
	return nil
}

// choosesLevel reports whether the flags, or a server, have changed the stored arguments in a way that a step would undo.
func choosesLevel(ctx context.Context, config experiment.Config, stored envs.Args, step int) bool {
	given, usual := merged(config.EnvArgs, config.EvalEnvArgs), config
	usual.EnvArgs, usual.EvalEnvArgs = redact.Restore(stored, given), nil // supplying a withheld value changes nothing
	maps.DeleteFunc(given, func(name string, value any) bool { return reflect.DeepEqual(value, usual.EnvArgs[name]) })
	if len(given) == 0 && len(config.Remote) == 0 {
		return false
	}
	quiet := experiment.OpenOptions{Stderr: io.Discard}
	quiet.Seed, _ = config.EvalSeeds()
	openUsual := func() (envs.Vector, error) { return usual.OpenEval(ctx, quiet) }
	if len(config.Remote) > 0 { // a server has its own arguments, for training and for evaluation
		usual.EnvArgs = nil
		openUsual = func() (envs.Vector, error) { return usual.Open(ctx, 1, quiet) }
	}
	chooses, err := vecenv.ArgsChooseLevel(ctx, step, given, openUsual, func() (envs.Vector, error) { return config.OpenEval(ctx, quiet) })
	return chooses || err != nil && len(given) > 0 // playing reports an env that does not open
}

// trainingStep returns what an env with a curriculum is to be told, or nil for nothing.
func trainingStep(config *experiment.Config) *int {
	if step := config.EvalTrainingStep; step != nil && *step >= 0 {
		return new(*step)
	}
	return nil
}

// merged returns new arguments in which the later layers override the earlier.
func merged(layers ...envs.Args) envs.Args {
	args := envs.Args{}
	for _, layer := range layers {
		maps.Copy(args, layer)
	}
	return args
}
