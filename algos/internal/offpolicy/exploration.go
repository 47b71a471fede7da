package offpolicy

import (
	"errors"

	"github.com/gymbridge/gymbridge/algos"
)

// warmingUp reports whether the actions are still random, as they are until learning starts unless the agent is trained already.
func (a *actor) warmingUp() bool {
	return a.loop.Steps() < a.settings.LearningStarts && !a.loop.Pretrained()
}

// Exploration tells [algos.BehaviorOf] what [Soft.Explore] does.
func (a *Soft) Exploration() (algos.Exploration, error) {
	if a.sde != nil {
		return a.sde.Exploration()
	}
	if a.held != nil {
		return algos.Exploration{}, errors.New("exploration_repeat is not supported for online runs, where each decision is drawn alone; set it to 1")
	}
	return algos.Exploration{Uniform: a.warmingUp() && !a.cfg.UseSDEAtWarmup}, nil
}

// Exploration tells [algos.BehaviorOf] what [Deterministic.Explore] does.
func (a *Deterministic) Exploration() (algos.Exploration, error) {
	if a.drift != nil {
		return algos.Exploration{}, errors.New("noise_type=ornstein-uhlenbeck is not supported for online runs, where each decision is drawn alone; use normal")
	}
	return algos.Exploration{Uniform: a.warmingUp(), Noise: a.cfg.ExplorationNoise}, nil
}
