package experiment

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment/internal/players"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/vecenv"
)

// untold is the eval_training_step that leaves the evaluation's env at its own level.
const untold = -1

// evalTerms are the conditions of an evaluation that can change within a run.
// Two returns can be compared only if they were earned on the same terms.
type evalTerms struct{ Episodes, MaxSteps, TrainingStep int }

func (r *run) evalTerms() evalTerms {
	c := &r.config
	terms := evalTerms{r.evalEpisodes(), cmp.Or(c.EvalMaxSteps, r.state.EvalLimit, defaultMaxSteps), untold}
	switch {
	case !vecenv.HasCurriculum(r.env):
	case c.EvalTrainingStep != nil:
		terms.TrainingStep = *c.EvalTrainingStep
	case c.Curriculum && !r.argsChooseLevel:
		terms.TrainingStep = r.length() - 1
	}
	return terms
}

func (r *run) evalOptions() EvalOptions {
	terms := r.evalTerms()
	opts := EvalOptions{Episodes: terms.Episodes, Seed: r.config.evalSeed(), Stochastic: r.config.EvalStochastic, MaxSteps: terms.MaxSteps}
	opts.withPrefixes = r.mayShorten() && r.config.EvalSeed != nil
	if terms.TrainingStep != untold {
		opts.TrainingStep = &terms.TrainingStep
	}
	return opts
}

// prepareEvaluation finds what is wrong with the evaluation's settings before training, and not at the first evaluation.
func (r *run) prepareEvaluation(ctx context.Context) (err error) {
	c := &r.config
	if step := c.EvalTrainingStep; step != nil && *step != untold && (r.storedLevel == nil || *step != *r.storedLevel) && !vecenv.HasCurriculum(r.env) {
		return usage.Errorf("eval_training_step picks the level of a curriculum, but %s has no set_training_step; leave it out", c.Env)
	}
	if err := r.prepareMatches(ctx); err != nil {
		return err
	}
	if err := r.findLevel(ctx); err != nil || len(c.EvalEnvArgs) == 0 || c.EvalEpisodes == 0 {
		return err
	}
	if r.evalEnv, err = c.OpenEval(ctx, OpenOptions{Stderr: r.opts.Log}); err != nil {
		return fmt.Errorf("opening the env with eval_env_args, beside those that train: %w", err)
	}
	if err := players.Fits(r.learner.Policy(), r.evalEnv.Spec()); err != nil {
		return usage.Errorf("eval_env_args change the env's spaces: %w", err)
	}
	return nil
}

// findLevel finds out whether the evaluation's arguments, or a server's, choose its level.
func (r *run) findLevel(ctx context.Context) (err error) {
	c := &r.config
	mayChoose := len(c.EvalEnvArgs) > 0 || len(c.Remote) > 0 && c.EvalEnv != "shared"
	if !mayChoose || !c.Curriculum || c.EvalTrainingStep != nil || c.EvalEpisodes == 0 || !vecenv.HasCurriculum(r.env) {
		return nil
	}
	quiet, usual := OpenOptions{Stderr: io.Discard, Seed: c.evalSeed()}, c.source()
	usual.FirstIndex = c.evalIndex()
	r.argsChooseLevel, err = vecenv.ArgsChooseLevel(ctx, r.length()-1, c.EvalEnvArgs,
		func() (envs.Vector, error) { return usual.Open(ctx, 1, quiet) },
		func() (envs.Vector, error) { return c.OpenEval(ctx, quiet) })
	if err != nil { // if the evaluation's env cannot be opened, the run says so when it needs it
		r.argsChooseLevel = len(c.EvalEnvArgs) > 0
	}
	return context.Cause(ctx)
}

// explainLevel says at which level of a curriculum the evaluations are.
func (r *run) explainLevel() {
	switch c, step := &r.config, r.evalTerms().TrainingStep; {
	case c.EvalEpisodes == 0:
	case step != untold && c.Time > 0 && c.EvalTrainingStep == nil:
		r.logf("The env has a curriculum, and every evaluation is at the level of the run's last step, as estimated then; eval_training_step fixes the level")
	case step != untold:
		r.logf("The env has a curriculum, and every evaluation is at the level of step %d", step)
	case c.EvalTrainingStep == nil && c.Curriculum && vecenv.HasCurriculum(r.env):
		r.logf("The env has a curriculum, and eval_env_args set the evaluation's level; for the run's last level, set eval_training_step=%d", r.length()-1)
	}
}

// policyFile returns the bytes of a policy, with what `eval POLICY` needs to repeat the run's evaluation.
func (r *run) policyFile(policy *agent.Policy) ([]byte, error) {
	data, err := policy.MarshalBinary()
	record := policyfile.Evaluation{EnvArgs: r.config.EvalEnvArgs, Settings: r.unusualEvalSettings()}
	if err != nil || len(record.EnvArgs)+len(record.Settings) == 0 {
		return data, err
	}
	return rewritePolicy(data, &record)
}

// rewritePolicy returns a policy file as this release writes it, with another evaluation if one is given.
func rewritePolicy(data []byte, evaluation *policyfile.Evaluation) ([]byte, error) {
	file, err := policyfile.Read(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	file.Evaluation = cmp.Or(evaluation, file.Evaluation)
	err = file.Write(&out)
	return out.Bytes(), err
}

// unusualEvalSettings returns those that differ from what `eval POLICY` takes by itself.
func (r *run) unusualEvalSettings() map[string]string {
	c, terms, values := &r.config, r.evalTerms(), map[string]string{}
	add := func(key string, value, usual int) {
		if value != usual {
			values[key] = strconv.Itoa(value)
		}
	}
	add("eval_episodes", cmp.Or(terms.Episodes, defaultEpisodes), defaultEpisodes)
	add("eval_max_steps", terms.MaxSteps, defaultMaxSteps)
	add("eval_training_step", terms.TrainingStep, untold)
	if index := c.evalIndex(); index != nil && overlay(c.EnvArgs, c.EvalEnvArgs).Numbered() {
		add("first_index", *index, -1)
	}
	if c.TaskSeed == nil && vecenv.Backend(r.env) == "python" {
		values["task_seed"] = "none"
	}
	if r.rated() { // A policy file names no file, and no code to run.
		if values["eval_opponent"] = players.RandomName; envs.Opponents()[c.EvalOpponent] != nil {
			values["eval_opponent"] = c.EvalOpponent
		}
	}
	if c.EvalStochastic {
		values["eval_stochastic"] = "true"
	}
	return values
}
