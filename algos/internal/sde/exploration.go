package sde

import (
	"errors"

	"github.com/gymbridge/gymbridge/algos"
)

// Exploration tells [algos.BehaviorOf] that this noise has no probability for one action alone.
func (*Explorer) Exploration() (algos.Exploration, error) {
	return algos.Exploration{}, errors.New("use_sde is not supported for online runs, where each decision is drawn alone; leave it out")
}
