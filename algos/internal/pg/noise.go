package pg

import (
	"cmp"
	"fmt"
	"math"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
)

// WithSDE readies a design and its settings for use_sde.
func WithSDE(d *agent.Design, s *algos.OnPolicySettings, sde algos.SDESettings, action envs.Space) error {
	if err := agent.Normal.Fits(action); err != nil {
		return fmt.Errorf("use_sde %w", err)
	}
	d.Head, s.Settings = agent.Normal, s.WithSDE(sde, s.LogStdInit, agent.Normal)
	return nil
}

// SetNoise has the rollouts explore as the settings say. The SDE is nil without use_sde.
func (l *Learner) SetNoise(s algos.SDESettings, inEnvUnits bool) (sde *algos.SDE, err error) {
	logStd := l.logStd()
	if s.UseSDE {
		if sde, err = l.NewSDE(l.Pi, s, l.head); err != nil {
			return nil, err
		}
		params := l.Pi.Params.Values
		l.Rollout.Explore, logStd = sde.Explore, params[len(params)-sde.Draws():]
	}
	if inEnvUnits && !l.Pretrained() {
		units := actionUnits(l.spec.Action)
		for i := range logStd {
			logStd[i] -= float32(math.Log(units[i%len(units)]))
		}
	}
	return sde, nil
}

// actionUnits returns, for each number of an action, how far the env's moves when the policy's moves by 1.
func actionUnits(action envs.Space) (units []float64) {
	for _, leaf := range action.Leaves() {
		for i := 0; leaf.Kind == envs.KindBox && i < leaf.Size(); i++ {
			low, high := policyfile.Range(leaf.Space, i, 0)
			units = append(units, cmp.Or((high-low)/2, 1))
		}
	}
	return units
}
