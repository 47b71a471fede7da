package qlearn

import (
	"errors"

	"github.com/gymbridge/gymbridge/algos"
)

// Exploration tells [algos.BehaviorOf] what [Q.Explore] does.
func (q *Q) Exploration() (algos.Exploration, error) {
	if q.settings.ExplorationRepeat > 1 {
		return algos.Exploration{}, errors.New("exploration_repeat is not supported for online runs, where each decision is drawn alone; set it to 1")
	}
	return algos.Exploration{Epsilon: q.epsilon()}, nil
}
