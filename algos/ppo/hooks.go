package ppo

import "github.com/gymbridge/gymbridge/algos"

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
	Adjust:  adjust, Check: check, Advise: advise,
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
