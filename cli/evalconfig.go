package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/runs/runfolder"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/envname"
	"github.com/gymbridge/gymbridge/internal/settings/redact"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// configure returns the config of the policy's own evaluation, with the changes that the flags make.
func (c *evalCall) configure(cmd *cobra.Command, target, path string, isRun bool) (config *experiment.Config, err error) {
	file, err := runfolder.ReadPolicy(path)
	if err != nil {
		return nil, usage.Mark(err)
	}
	if file.Evaluation == nil {
		file.Evaluation = &policyfile.Evaluation{}
	}
	if isRun {
		config, err = configOfRun(target, file)
	} else if config, err = configOfPolicy(file); err == nil {
		restoreWithheld(config, filepath.Dir(path))
		err = c.checkTrusted(config.Source)
	}
	if err != nil {
		return nil, err
	}
	config.EnvArgs, config.EvalEnvArgs = merged(config.EnvArgs, config.EvalEnvArgs), nil // so that --env-arg overrides both
	if c.env != "" {
		if envname.Short(c.env) != envname.Short(config.Env) && len(config.EnvArgs) > 0 {
			cmd.PrintErrf("The env arguments of %s are left out: %v\n", config.Env, redact.Args(config.EnvArgs))
			config.EnvArgs = nil
		}
		config.Env = c.env
	}
	if config.Env == "" {
		return nil, usage.Errorf("the policy does not name its env; give one with --env")
	}
	wrappers, args, step := config.Wrappers, merged(config.EnvArgs), trainingStep(config)
	if err := c.flags.applyTo(config); err != nil {
		return nil, err
	}
	config.Wrappers = catalog.KeepArguments(config.Wrappers, wrappers)
	switch {
	case cmd.Flags().Changed("eval-training-step"):
		config.EvalTrainingStep = cmp.Or(config.EvalTrainingStep, step)
	case step != nil && choosesLevel(cmd.Context(), *config, args, *step):
		cmd.PrintErrf("The env has a curriculum, and the given arguments set its level; for the run's level, add --eval-training-step %d\n", *step)
		config.EvalTrainingStep = nil
	}
	return config, nil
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
	if config.EvalTrainingStep == nil {
		err = cmp.Or(err, applyRecorded(config, file, "eval_training_step"))
	}
	return config, err
}

func configOfPolicy(file *policyfile.Policy) (*experiment.Config, error) {
	env := file.Env
	config := &experiment.Config{EvalEnvArgs: file.Evaluation.EnvArgs, Source: experiment.Source{
		Env: env.ID, EnvArgs: env.Args, Wrappers: env.Wrappers, ResetOptions: env.ResetOptions, FrameStack: env.FrameStack,
		FramePadding: env.FramePadding, TaskSeed: new(env.TaskSeed), SeedRange: env.SeedRange,
		FirstIndex: new(0), MaskSource: env.MaskSource, MultiMasks: file.Mask == policyfile.MaskUsed,
	}}
	if env.Args.Numbered() && !env.Numbered {
		config.FirstIndex = nil
	}
	// A file must not set others, such as the interpreter.
	return config, applyRecorded(config, file, "eval_episodes", "eval_max_steps", "eval_training_step", "eval_stochastic", "first_index", "task_seed")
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
		if value, ok := file.Evaluation.Settings[key]; ok {
			if err := settings.Of(config).Change([]string{key + "=" + value}); err != nil {
				return usage.Errorf("the policy's evaluation is damaged: %w", err)
			}
		}
	}
	return nil
}

// checkTrusted refuses an env that would run code that no flag has named.
func (c *evalCall) checkTrusted(env experiment.Source) error {
	var code, flags []string
	if c.env == "" && strings.Contains(env.Env, ":") {
		code, flags = append(code, strconv.Quote(env.Env)), append(flags, "--env "+usage.Quote(env.Env))
	}
	for _, wrapper := range env.Wrappers {
		if len(c.flags.wrappers) == 0 {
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
	quiet := experiment.OpenOptions{Stderr: io.Discard, Seed: config.Seed}
	openUsual := func() (envs.Vector, error) { return usual.OpenEval(ctx, quiet) }
	if len(config.Remote) > 0 { // a server has its own arguments, for training and for evaluation
		usual.EnvArgs = nil
		openUsual = func() (envs.Vector, error) { return usual.Open(ctx, 1, quiet) }
	}
	chooses, err := catalog.ArgsChooseLevel(ctx, step, given, openUsual, func() (envs.Vector, error) { return config.OpenEval(ctx, quiet) })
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
