package experiment

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment/internal/diagnosis"
	"github.com/gymbridge/gymbridge/internal/conformance"
	"github.com/gymbridge/gymbridge/internal/format/chart"
	"github.com/gymbridge/gymbridge/internal/format/digits"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/envname"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
	"github.com/gymbridge/gymbridge/internal/vecenv"
)

// DiagnoseOptions are the options of [Diagnose].
type DiagnoseOptions struct {
	// Figure is the .png or .pdf file to write. Empty means diagnosis.png in the run folder.
	Figure string
	// NoEnv leaves the run's env closed. Otherwise it gets the checks of `gymbridge check`.
	NoEnv bool
	// Changes are KEY=VALUE pairs that say where the env is now, such as "python=…".
	Changes []string
}

// Diagnosis is what looks wrong with a run. A figure that does not exist is nil.
type Diagnosis struct {
	Run  string `json:"run"`
	Algo string `json:"algo"`
	Env  string `json:"env"`
	// Status is "finished", "failed", "online", or "unfinished" for a run that is still going or was stopped.
	Status string `json:"status"`
	Steps  int    `json:"steps"`
	// TrainReturn is the mean over the last tenth of the run, and EvalReturn that of its result or its latest evaluation.
	TrainReturn  *float64 `json:"train_return"`
	EvalReturn   *float64 `json:"eval_return_mean"`
	RandomReturn *float64 `json:"random_return"`
	// VersusRandom is "better", "no better" or "unknown".
	VersusRandom string `json:"versus_random"`
	// TimeShares splits the training time among "env", "act" and "update".
	TimeShares map[string]float64 `json:"time_shares"`
	// Problems say what is wrong and what to try. Notes are worth a look, but healthy runs have them too.
	Problems []string `json:"problems"`
	Notes    []string `json:"notes"`
	// Figure is the file that was written, or empty if the run has no metrics yet.
	Figure string `json:"figure,omitempty"`
}

// Diagnose looks for the reasons why the run in dir learns badly: in its metrics, its settings and its env.
// It takes no lock, so the run may still be training. It writes only the figure.
func Diagnose(ctx context.Context, dir string, opts DiagnoseOptions) (*Diagnosis, error) {
	if name := opts.Figure; name != "" && !strings.HasSuffix(name, ".png") && !strings.HasSuffix(name, ".pdf") {
		return nil, usage.Errorf("cannot write the figure to %s; give a .png or a .pdf file", name)
	}
	d, err := newExaminer(dir, opts.Changes)
	if err != nil {
		return nil, err
	}
	if !opts.NoEnv {
		if d.checkEnv(ctx); ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
	}
	d.judgeOutcome()
	d.judgeEnv()
	d.judgeSettings()
	d.judgeCurves()
	if d.Steps == 0 {
		return &d.Diagnosis, nil
	}
	label := chart.StepsLabel
	if d.algo.Offline {
		label = "Rows of data"
	}
	d.Figure = cmp.Or(opts.Figure, d.folder.Path(store.DiagnosisFile))
	if err := d.stored.Draw(d.Figure, d.Algo+" on "+envname.Short(d.config.subject()), label, d.plots); err != nil {
		return nil, fmt.Errorf("%w; choose another file with --out", err)
	}
	return &d.Diagnosis, nil
}

// examiner fills in a Diagnosis.
type examiner struct {
	Diagnosis
	folder store.Run
	config *Config
	algo   catalog.Algo
	stored *diagnosis.Run
	result Result
	env    conformance.Report // It is zero unless the env was checked.
	plots  []diagnosis.Plot
	// poor means that the run has clearly gone wrong, and solved that it has reached the env's own goal.
	poor, solved bool
}

func newExaminer(dir string, changes []string) (d *examiner, err error) {
	d = &examiner{folder: store.At(dir)}
	if d.config, err = RunConfig(dir, changes...); err != nil {
		return nil, err
	}
	c := d.config
	if d.algo, err = c.algo(); err != nil {
		return nil, err
	}
	if d.stored, err = diagnosis.Read(d.folder, min(recordedAt(c.Episodes, c.LastStep, c.EvalEpisodes), c.EvalEpisodes)); err != nil {
		return nil, usage.Mark(err)
	}
	finished, err := d.folder.ReadJSON(store.ResultFile, &d.result)
	d.Diagnosis = Diagnosis{Run: dir, Algo: c.Algo, Env: c.Env, Status: "unfinished", Steps: d.stored.Steps(), TimeShares: d.stored.TimeShares(), Problems: []string{}, Notes: []string{}}
	switch {
	case finished:
		d.Status = "finished"
	case d.stored.Failure != "":
		d.Status = "failed"
	case c.Env == LiveEnv:
		d.Status = "online"
	}
	return d, usage.Mark(err)
}

// length returns the steps that the run has had, or is to have.
func (d *examiner) length() int {
	if d.Status == "finished" {
		return d.Steps
	}
	return max(d.config.Steps, d.Steps)
}

// report adds a finding, unless it is empty.
func (d *examiner) report(isProblem bool, finding string) {
	if isProblem && finding != "" {
		d.Problems = append(d.Problems, finding)
	} else if finding != "" {
		d.Notes = append(d.Notes, finding)
	}
}

// checkEnv opens one copy of the env that trained, if that is harmless.
func (d *examiner) checkEnv(ctx context.Context) {
	c, curriculum := d.config, false
	if c.Env == "" || c.Env == LiveEnv {
		return
	}
	// An env of which the run opened no further copy may be a real system, and a run that is still going holds its numbers and servers.
	single := c.EvalEnv == "shared" || d.stored.SharedEnv || c.Envs == 1 && c.EvalEpisodes == 0
	if single || d.Status == "unfinished" && (len(c.Remote) > 0 || c.EnvArgs.Numbered()) {
		d.report(false, "the env was not checked, since it may be a real system, or in use; if it can take random actions, run "+usage.Program()+" check")
		return
	}
	report, err := conformance.Check(ctx, func() (envs.Vector, error) {
		env, err := c.Source.Open(ctx, 1, OpenOptions{Stderr: io.Discard, Seed: c.Seed})
		curriculum = err == nil && vecenv.HasCurriculum(env)
		return env, err
	})
	if err != nil {
		d.report(false, "the env was not checked, since it does not open: "+firstLine(cmp.Or(d.folder.CheckGoEnv(c.Env), err)))
		return
	}
	d.env = report
	// In a game whose returns cancel, the mean return is always 0.
	cancels := report.Spec.IsGame() && report.Random.Return.Std < 1e-9
	if known := d.stored.Random; (known == nil || known.Return.N < 5 && report.Episodes > known.Return.N) && !curriculum && !cancels && !d.stored.IsContest() {
		d.stored.Random = &diagnosis.Random{Baseline: report.Random, AsTraining: true, AsEvaluation: len(c.EvalEnvArgs) == 0}
	}
}

func (d *examiner) judgeOutcome() {
	run := d.stored
	d.TrainReturn, d.EvalReturn, d.RandomReturn = run.Returns()
	if run.Failure != "" {
		lines := strings.Split(strings.TrimSpace(run.Failure), "\n")
		d.report(true, "the run failed: "+strings.Join(slices.Compact([]string{lines[0], lines[len(lines)-1]}), " … "))
	}
	verdict, figures := run.Versus()
	if d.VersusRandom = string(verdict); verdict == diagnosis.NoBetter {
		d.poor = d.Status != "unfinished" || d.Steps >= d.length()/3
		d.report(d.poor, "the policy does no better than random play: "+figures)
	}
	collapse := run.Collapse()
	d.report(true, collapse)
	d.poor = d.poor || collapse != "" || strings.Contains(run.Failure, algos.ErrNotFinite.Error())
	threshold := d.env.Spec.RewardThreshold
	success, _ := run.Last("eval/success_rate")
	d.solved = !d.poor && (success >= 0.9 || threshold != nil && d.EvalReturn != nil && *d.EvalReturn >= *threshold)
}

func (d *examiner) judgeEnv() {
	for _, violation := range d.env.Violations {
		line, _, _ := strings.Cut(violation, "\n")
		d.report(!d.solved, "in the env, "+line)
	}
	for _, warning := range d.env.Warnings {
		if suspect := slices.Contains(d.env.Suspects, warning); suspect || !d.solved {
			d.report(d.poor || suspect && !d.solved, "in the env, "+warning)
		}
	}
	for _, note := range d.env.Notes {
		if !d.solved {
			d.report(false, "in the env, "+note)
		}
	}
}

// judgeSettings asks the learner. If the run falls short, it also names the other settings that differ from the preset.
func (d *examiner) judgeSettings() {
	c := d.config
	c.isGame, c.continuous = c.SelfPlay != nil, len(d.stored.Values("policy/std")) > 0
	preset, _ := c.presetValues(d.algo, nil) // Without the preset, every setting counts as changed.
	fields, blamed := c.fields(), map[string]bool{}
	view := &algos.Diagnosis{
		Steps: d.length(), Envs: c.Envs, Poor: d.poor, WarmStart: c.InitFrom != "", EpisodeLength: d.stored.EpisodeLength(),
		LargestObservation: d.env.LargestObservation, LargestReward: d.env.LargestReward, Masked: d.env.Masked, Uncontrolled: d.env.Uncontrolled,
		Metric:  d.stored.Values,
		Plot:    func(title, metric string) { d.plots = append(d.plots, diagnosis.Plot{Title: title, Metric: metric}) },
		Symptom: func(format string, args ...any) { d.report(d.poor, fmt.Sprintf(format, args...)) },
	}
	if d.Status == "online" {
		view.Steps = 0
	}
	view.Blame = func(setting any, reason string) {
		if field, ok := fields.At(setting); ok && !blamed[field.Key] {
			changed := field.String() != preset[field.Key]
			if blamed[field.Key] = true; changed {
				reason += "; the preset has " + preset[field.Key]
			}
			d.report(d.poor || changed && !d.solved, fmt.Sprintf("%s=%s %s", field.Key, field, reason))
		}
	}
	view.Limit = func(setting any, low, high float64, tooLow, tooHigh string) {
		if field, ok := fields.At(setting); ok && field.String() != preset[field.Key] {
			value, err := strconv.ParseFloat(field.String(), 64)
			if usual, noNumber := strconv.ParseFloat(preset[field.Key], 64); noNumber == nil {
				low, high = min(low, usual), max(high, usual)
			}
			if err == nil && value < low {
				view.Blame(setting, "is too low: "+tooLow)
			} else if err == nil && value > high {
				view.Blame(setting, "is too high: "+tooHigh)
			}
		}
	}
	hooksOf(d.algo, c).diagnose(view)
	for _, warning := range d.stored.Warnings {
		if !d.solved {
			d.report(d.poor, fmt.Sprintf("at step %d, %s", warning.Step, warning.Text))
		}
	}
	if d.solved {
		return
	}
	var changed []string
	for _, field := range settings.Of(c.Learner) {
		if field.String() != preset[field.Key] && !blamed[field.Key] {
			changed = append(changed, fmt.Sprintf("%s=%s (preset: %s)", field.Key, field, preset[field.Key]))
		}
	}
	if len(changed) > 0 && (d.poor || d.env.Spec.RewardThreshold != nil) {
		d.report(false, "these settings differ from the preset, so try the run without them: "+strings.Join(changed, ", "))
	}
	if usual, _ := strconv.Atoi(preset["steps"]); d.length() <= usual/10 && d.Status != "online" && (d.poor || d.length() <= usual/50) {
		d.report(d.poor && len(d.Problems) == 1, fmt.Sprintf("the run may be too short: it has %d steps, and the preset has %d; raise --steps or --time", d.length(), usual))
	}
}

func (d *examiner) judgeCurves() {
	c, run := d.config, d.stored
	switch gap := run.Gap(); {
	case gap == "" || d.solved:
	case len(c.EvalEnvArgs) > 0:
		d.report(true, gap+"; eval_env_args make it another task, so train on that task too, or check those arguments")
	case c.EvalMaxSteps > 0 && float64(c.EvalMaxSteps) < run.EpisodeLength() && d.env.Spec.MaxSteps == 0:
		d.report(true, fmt.Sprintf("%s; eval_max_steps=%d cuts its episodes short, so raise that", gap, c.EvalMaxSteps))
	case !c.EvalStochastic:
		d.report(true, gap+"; training explores, and evaluation takes the best action, so if the task needs chance or memory, try eval_stochastic=true or --frame-stack 4")
	}
	d.report(true, run.WrongReward())
	for _, loss := range run.Losses() {
		d.report(true, loss)
	}
	if d.Status == "online" {
		d.report(false, run.Flat())
	}
	if demos := d.result.DemoReturn; d.algo.Offline && demos != nil && d.EvalReturn != nil && d.RandomReturn != nil && *d.EvalReturn < (*demos+*d.RandomReturn)/2 && *demos > *d.EvalReturn {
		d.report(d.poor, fmt.Sprintf("the evaluation return, %s, is far below that of the data, %s; give more episodes, and check that they come from this env", digits.Return(*d.EvalReturn), digits.Return(*demos)))
	}
	if d.solved {
		return
	}
	d.report(d.Status == "finished", run.NoSuccess())
	threshold := d.env.Spec.RewardThreshold
	d.report(threshold != nil && *threshold > 0 && d.Status == "finished", run.Quitting()) // No sum of costs reaches such a threshold.
	if threshold == nil {
		d.report(false, run.Stalling(cmp.Or(d.env.Spec.MaxSteps, d.env.TruncatedAt)))
	}
	if rising := run.Rising(); rising != "" && d.Status == "finished" {
		d.report(false, fmt.Sprintf("%s; train on with: %s resume %s --steps %d", rising, usage.Program(), usage.Quote(d.Run), 2*d.Steps))
	}
	if reason := d.result.StopReason; reason == "stop_at_return" || reason == "patience" {
		d.report(d.poor, fmt.Sprintf("%s ended the run early; if the policy is not good enough, raise that setting and resume", reason))
	}
	if d.poor && len(d.Problems)+len(d.Notes) == 1 {
		d.report(false, "no check shows a cause, so make sure that the observation holds all that the reward depends on, try an easier version of the task, or train for longer")
	}
}
