package ppo

import (
	"math"

	"github.com/gymbridge/gymbridge/algos"
)

// Hooks are what PPO adds to the hooks of the settings that it embeds.
var Hooks = algos.Hooks[Config]{
	Search: []string{
		"learning_rate=log(1e-5, 1e-2)",
		"gamma=horizon(0.9, 0.999)",
		"gae_lambda=horizon(0.8, 0.99)",
		"n_steps=choice(64, 128, 256, 512, 1024)",
		"batch_size=choice(64, 128, 256, 512)",
		"n_epochs=int(3, 12)",
		"clip_range=uniform(0.1, 0.4)",
		"ent_coef=log(1e-5, 0.05)",
	},
	Inherit: []string{"share_features_extractor", "recurrent", "lstm_hidden_size"},
	Adjust:  adjust, Check: check, Advise: advise, Diagnose: diagnose,
}

// adjust lets log_std_env_units, which gives σ its size already, turn off a preset's find_action_range.
func adjust(c *Config, _ *algos.Run) error {
	c.FindActionRange = c.FindActionRange && !c.LogStdEnvUnits
	return nil
}

func check(c *Config, run *algos.Run) error {
	if c.Recurrent == "none" {
		run.Unused("recurrent is none", &c.LSTMHiddenSize, &c.SequenceLength, &c.RefreshStates)
	}
	if c.LogStdEnvUnits && run.From != nil {
		run.Unused("with log_std_env_units the policy from init_from keeps its own", &c.LogStdInit)
	}
	return nil
}

func advise(c *Config, run *algos.Run) error {
	if c.ClipSchedule == "linear" && run.ScheduleSteps > 0 && run.ScheduleSteps < run.Steps {
		run.Logf("The schedules end at step %d. From there, the clip range is that of a linear schedule over all %d steps", run.ScheduleSteps, run.Steps)
	}
	return nil
}

func diagnose(c *Config, d *algos.Diagnosis) {
	const overshoots = "each update moves the policy too far from the one that collected its steps"
	d.Limit(&c.LearningRate, 0, 0.009, "", overshoots)
	d.Limit(&c.ClipRange, 0.02, 0.9, "the clipping stops each update almost at once", overshoots)
	d.Limit(&c.NEpochs, 0, 49, "", overshoots)
	d.Limit(&c.BatchSize, 9, math.Inf(1), "the gradient of so few rows is mostly noise", "")
	d.Limit(&c.TargetKL, 5e-4, math.Inf(1), "each update stops almost at once", "")
	d.Limit(&c.VFCoef, 1e-3, 20, "the value function is not trained, so the advantages are noise", "the value loss drowns the policy's")
	if c.ClipRangeVF != nil && !c.NormalizeReward {
		d.Limit(&c.ClipRangeVF, 0.01*d.LargestReward, math.Inf(1), "the values can hardly move", "")
	}
}
