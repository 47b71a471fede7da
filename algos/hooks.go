package algos

import (
	"cmp"
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/demos"
)

// Hooks let a learner answer for its own settings, a C, when package experiment runs it.
// Each is optional, and adds to the [SharedHooks] of the structs that C embeds.
type Hooks[C any] struct {
	// Search is what tune tries by default, as KEY=VALUES pairs in the form that --search takes.
	Search []string
	// Inherit has the keys of the settings that shape the networks. A warm start takes their values from its origin.
	Inherit []string
	// Adjust changes the defaults that depend on other settings or on run.From. It is called
	// while the config is made, so there is no learner yet. What the user has set overrides it.
	Adjust func(config *C, run *Run) error
	// Check refuses settings that conflict, and reports those that do nothing to [Run.Unused].
	Check func(config *C, run *Run) error
	// WarmStart finishes a new learner whose policy has begun as that of run.From.
	WarmStart func(config *C, run *Run) error
	// AddDemos gives run.Demos to a new learner. It replaces the shared hook, which only off-policy settings have.
	AddDemos func(config *C, run *Run) error
	// Advise logs what the user should know before training begins or resumes.
	Advise func(config *C, run *Run) error
	// Diagnose names the settings and the metrics that explain a stored run's poor learning, and picks the metrics to plot.
	Diagnose func(config *C, d *Diagnosis)
	// IgnoresMasks spares the run a search for action masks that the learner would not use.
	IgnoresMasks func(config *C) bool
	// OwnActor means that the actor is not the built-in network, so that no cloned policy fits it.
	OwnActor bool
	// Offline means that the learner learns from demonstrations alone, and never steps its envs.
	Offline bool
}

// Run is what a hook can see of a run, and do to it. Adjust gets only the fields up to Logf.
type Run struct {
	// Algo is the learner's name.
	Algo string
	// Steps is the run's length, and ScheduleSteps that of its schedules, or 0 if it is the same.
	Steps, ScheduleSteps int
	// From is what init_from names, or nil. A resumed run does not read it again, and knows only its Path.
	From *Origin
	// Changed takes a pointer to a field of the config, and reports whether the user has changed that setting.
	// For Adjust, that means naming it in a file or a flag. For the other hooks, it means differing from the preset.
	Changed func(setting any) bool
	// Logf writes a line to the run's log. What Adjust writes appears there when the run begins.
	Logf func(format string, args ...any)

	Env     envs.Spec
	Learner Learner
	// Demos are set only for AddDemos.
	Demos *demos.Data
	// Unused refuses a new run that has changed any of these settings, unless it has turned
	// them off. A stored config, a Zoo file and a study get a warning instead. Only Check may call it.
	// It takes pointers, as Changed does. Anything but a pointer to a setting makes the hook fail.
	Unused func(reason string, settings ...any)

	// WarmStart may set these. The policy then stays as it is until the first step, and its
	// learning rate grows to the full one by the second, through [Options.ActorRate].
	ActorHeldUntil, ActorFreeFrom int
}

// SharedHooks returns the hooks of the settings structs of this package that C embeds.
// Package experiment calls each before the learner's own.
func SharedHooks[C any]() Hooks[C] {
	h := Hooks[C]{
		Inherit: strings.Fields(`net_arch net_arch.pi net_arch.vf net_arch.qf activation_fn layer_norm cnn cnn_trim cnn_net_arch find_images scale_images
			normalize_obs normalize_reward normalize_by_return scale_free robust_obs robust_reward critic_only baseline use_sde use_expln dueling central_value policies
			entities max_entities action_over action_options entity_encoder entity_net_arch`),
		Adjust:    func(c *C, run *Run) error { return adjustShared(c, run) },
		Check:     func(c *C, run *Run) error { return checkShared(c, run) },
		WarmStart: func(c *C, run *Run) error { return warmStart(c, run) },
		Advise:    func(c *C, run *Run) error { adviseShared(c, run); return nil },
		Diagnose:  func(c *C, d *Diagnosis) { diagnoseShared(c, d) },
		IgnoresMasks: func(c *C) bool {
			onPolicy, q := embedded[OnPolicySettings](c), embedded[QSettings](c)
			return onPolicy != nil && !onPolicy.ActionMask || q != nil && !q.ActionMask
		},
	}
	if embedded[OffPolicySettings](new(C)) != nil {
		h.AddDemos = func(_ *C, run *Run) error { return fillReplay(run) }
	}
	return h
}

// embedded returns the T that a config embeds at any depth, or nil.
func embedded[T any](config any) *T {
	value := reflect.ValueOf(config).Elem()
	for _, field := range reflect.VisibleFields(value.Type()) {
		if part, err := value.FieldByIndexErr(field.Index); err == nil && field.Anonymous && field.Type == reflect.TypeFor[T]() {
			return part.Addr().Interface().(*T)
		}
	}
	return nil
}

func adjustShared(config any, run *Run) error {
	// Robust statistics are always scale-free, so a preset's robust_obs gives way to the user's scale_free=false.
	if s := embedded[Settings](config); s != nil && s.RobustObs && !s.ScaleFree && run.Changed(&s.ScaleFree) {
		if run.Changed(&s.RobustObs) {
			return errors.New("robust_obs is always scale-free, so it cannot have scale_free=false; leave one out")
		}
		s.RobustObs = false
	}
	// A linear network has no layer to normalize, so a preset's layer_norm gives way to the user's net_arch=[].
	if s := embedded[Settings](config); s != nil && len(s.mlp(s.NetArchQF).Hidden) == 0 && run.From == nil && !run.Changed(&s.LayerNorm) {
		s.LayerNorm = false
	}
	// Whoever sets n_steps alone expects that n throughout, and not the preset's schedule.
	if s := embedded[OffPolicySettings](config); s != nil && run.Changed(&s.NSteps) && !run.Changed(&s.NStepsInit) {
		s.NStepsInit = 0
	}
	if q := embedded[QSettings](config); q != nil && run.From != nil { // The exploration of a new policy would undo a trained one.
		q.ExplorationInitialEps = q.ExplorationFinalEps
	}
	return nil
}

func checkShared(config any, run *Run) error {
	if s := embedded[Settings](config); s != nil {
		if s.RobustObs && !s.ScaleFree && s.NormalizeObs && run.Changed(&s.ScaleFree) {
			run.Logf("warning: scale_free=false does not reach the observations, since robust_obs is always scale-free")
		}
		s.checkConvolutions(run)
		s.checkLayers(run)
		s.checkSets(run)
	}
	sde := embedded[SDESettings](config)
	if sde != nil && !sde.UseSDE {
		run.Unused("use_sde is false", &sde.SDESampleFreq, &sde.UseExpln)
	}
	if s := embedded[OnPolicySettings](config); s != nil {
		if !slices.ContainsFunc(run.Env.Action.Leaves(), func(l envs.Leaf) bool { return l.Kind == envs.KindBox }) {
			run.Unused("the actions are discrete", &s.LogStdInit)
		} else if run.From != nil && sde != nil && sde.UseSDE {
			run.Unused("with use_sde the policy from init_from keeps its own", &s.LogStdInit)
		}
	}
	if s, m := embedded[RolloutSettings](config), modelsOf(run.Learner); s != nil && m != nil && m.design.State == nil {
		run.Unused("the env is not a game of several agents", &s.CentralValue)
	}
	if s, m := embedded[RolloutSettings](config), modelsOf(run.Learner); s != nil && m != nil && m.design.Head != agent.Gaussian && m.design.Head != agent.Mixed {
		run.Unused("the policy has no free log σ", &s.LogStdMin)
	}
	if s := embedded[RolloutSettings](config); s != nil && len(run.Env.Action.Options()) == 0 {
		run.Unused("the actions are not discrete", &s.ExplorationFloor)
	}
	if s := embedded[BaselineSettings](config); s != nil && s.Baseline == "linear" {
		run.Unused("baseline=linear has no network", &s.NCriticUpdates, &s.BatchSize)
	}
	if s := embedded[QSettings](config); s != nil && !s.PrioritizedReplay {
		run.Unused("prioritized_replay is false", &s.PrioritizedReplayAlpha, &s.PrioritizedReplayBeta)
	}
	if s := embedded[OffPolicySettings](config); s != nil {
		if s.AnchorCoef > 0 && ignoresAnchor(run.Learner) {
			run.Unused(noAnchor, &s.AnchorCoef)
		} else if s.AnchorCoef > 0 && run.From == nil {
			return errors.New("anchor_coef holds a policy from init_from; give that, or leave it out")
		}
		if s.NStepsInit > 0 && s.NStepsInit < s.NSteps {
			run.Unused("it is below n_steps", &s.NStepsInit)
		} else if s.NStepsInit > s.NSteps && float64(s.LearningStarts) >= nStepsFallEnd(cmp.Or(run.ScheduleSteps, run.Steps)) {
			run.Unused("n has fallen to n_steps before learning_starts", &s.NStepsInit)
		}
		if s.HER != nil && !*s.HER {
			run.Unused("her is false", &s.NSampledGoal, &s.GoalSelectionStrategy)
		}
	}
	return nil
}

// ignoresAnchor reports whether a learner holds an [OffPolicy] loop, and has not asked that for anchor_coef.
func ignoresAnchor(l Learner) bool {
	m := modelsOf(l)
	return m != nil && m.offPolicy != nil && m.offPolicy.anchorCoef == nil
}

func (s *Settings) checkConvolutions(run *Run) {
	if StatusOf(run.Learner).Convolves {
		return
	}
	reason := "no image goes through convolutions"
	if len(agent.Grids(run.Env)) > 0 && s.FindImages != nil && !*s.FindImages {
		reason += " (find_images=true takes float arrays and boards for images)"
	}
	run.Unused(reason, &s.CNN, &s.CNNNetArch)
}

func adviseShared(config any, run *Run) {
	adviseSets(run)
	if s := embedded[Settings](config); s != nil && s.LRSchedule == "linear" && run.ScheduleSteps > 0 && run.ScheduleSteps < run.Steps {
		run.Logf("The schedules end at step %d. From there, the learning rate is that of a linear schedule over all %d steps", run.ScheduleSteps, run.Steps)
	}
	s := embedded[OffPolicySettings](config)
	if s != nil && s.LearningStarts >= run.Steps {
		run.Logf("warning: the run ends before its first update, since learning_starts is %d; lower that, or raise --steps", s.LearningStarts)
	}
	if s != nil && s.TrainEpisodes > 1 && s.TrainEpisodes*run.Env.MaxSteps >= run.Steps {
		run.Logf("warning: the run may end before its first update, since train_episodes is %d; lower that, or raise --steps", s.TrainEpisodes)
	}
}

func fillReplay(run *Run) error {
	m := modelsOf(run.Learner)
	if m == nil || m.offPolicy == nil {
		return errors.New("cannot go into this learner's replay, since it holds no algos.OffPolicy and its registration has no AddDemos hook")
	}
	return m.offPolicy.addDemos(run.Demos)
}
