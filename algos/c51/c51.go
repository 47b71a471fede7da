// Package c51 implements categorical deep Q-learning (Bellemare et al., 2017),
// which learns the distribution of returns on a fixed grid of atoms.
package c51

import (
	"context"
	"errors"
	"fmt"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/dist"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/health"
	"github.com/gymbridge/gymbridge/algos/internal/qlearn"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/settings"
)

// Config holds C51's settings.
type Config struct {
	algos.QSettings
	NAtoms int     `key:"n_atoms" range:"[2,10000]" resume:"fixed" help:"number of values in the support of the return distribution"`
	VMin   float64 `key:"v_min" range:"[-1e30,1e30]" resume:"fixed" help:"lowest discounted return in the support; if v_min and v_max are both 0, the support adapts to the returns"`
	VMax   float64 `key:"v_max" range:"[-1e30,1e30]" resume:"fixed" help:"highest discounted return in the support"`
}

// Default returns CleanRL's settings, the reference preset.
func Default() Config {
	cfg := Config{QSettings: qlearn.Default(), NAtoms: 101, VMin: -100, VMax: 100}
	cfg.AdamEps = 0.01 / float64(cfg.BatchSize)
	return cfg
}

type learner struct {
	*algos.Models
	cfg   *Config
	given Config // It is cfg before an automatic support was filled in.
	loop  *algos.OffPolicy
	q     *qlearn.Q
	edges [2]health.Symptom

	update        *algos.Update
	targets, lost ad.Result // Lost is the mean mass that fell below and above the support.
}

// New returns a C51 learner.
func New(env envs.Vector, cfg Config, opts algos.Options) (algos.Learner, error) {
	if err := settings.Of(&cfg).Validate(); err != nil {
		return nil, err
	}
	// The automatic support is ±1, in a unit that grows with the returns.
	given, auto := cfg, cfg.VMin == 0 && cfg.VMax == 0
	if auto && cfg.NormalizeByReturn {
		return nil, errors.New("normalize_by_return sets the unit of v_min and v_max; give those too, or leave it out")
	} else if auto {
		cfg.VMin, cfg.VMax, cfg.NormalizeReward = -1, 1, true
	}
	design := agent.Design{Algo: "c51", Head: agent.QAtoms, Atoms: cfg.NAtoms, VMin: cfg.VMin, VMax: cfg.VMax}
	loop, q, err := qlearn.New(env, design, &cfg.QSettings, opts)
	if err != nil {
		return nil, err
	}
	if auto {
		loop.Rewards.FitReturns(2)
	}
	l := &learner{Models: loop.Models, cfg: &cfg, given: given, loop: loop, q: q}
	l.update, err = l.Trace(l.step)
	return l.OrClose(l, err)
}

func (l *learner) Iterate(ctx context.Context) (*algos.Report, error) {
	return l.q.Iterate(ctx, l)
}

func (l *learner) Restart() { l.loop.Restart() }

// Config lets [algos.Restore] check all the settings.
func (l *learner) Config() any { return l.given }

// step lowers the cross-entropy from the distribution of r + γⁿ·Z_target(s', a*),
// projected onto the atoms, to that of Z(s, a). The action a* has the best mean by
// the target network or, in double Q-learning, by the online one.
func (l *learner) step(u *algos.Update) {
	b, n := u.Transitions(&l.loop.Batch), l.cfg.NAtoms
	atoms := dist.NewAtoms(n, l.cfg.VMin, l.cfg.VMax)
	logP := ad.LogSoftmax(ad.PickBlock(l.q.Online.Train(b.Obs), b.Action, n))

	nextP := atoms.Probabilities(l.q.Target.Of(b.NextObs))
	chooser := nextP
	if l.cfg.DoubleQ {
		chooser = atoms.Probabilities(l.q.Online.Of(b.NextObs))
	}
	best := ad.ArgMax(ad.Masked(atoms.Means(chooser), &l.loop.Batch.NextMasks))
	targets, lost := atoms.Project(ad.PickBlock(nextP, best, n), b.Reward, b.Discount)

	crossEntropy := ad.Neg(ad.RowSum(ad.Mul(targets, logP)))
	loss := l.q.MeanLoss(u, crossEntropy, crossEntropy)
	u.Minimize(loss, &l.loop.LearningRate, l.q.Online)

	u.Log("losses/td_loss", loss)
	u.Log("losses/q_values", atoms.Means(ad.Exp(logP)))
	l.targets, l.lost = ad.Keep(targets), ad.Keep(ad.ColumnMean(lost))
}

// Learn implements [algos.Algorithm].
func (l *learner) Learn() error {
	err := l.q.Run(l.update)
	if err == nil {
		l.checkEdges()
	}
	return err
}

func (l *learner) State() algos.State {
	state := l.q.AddState(l.loop.State())
	state["edges"] = &l.edges
	return state
}

// checkEdges wants to see mass near an edge and also mass that overflows it: a
// return that truly lies on the edge, as CartPole's does at 100, is healthy.
func (l *learner) checkEdges() {
	lost, targets, n := l.lost.Floats(), l.targets.Floats(), l.cfg.NAtoms
	l.Report.Add("c51/clipped_mass", float64(lost[0]+lost[1]))
	tenth := (n + 9) / 10
	for i, fix := range [2]string{"a lower v_min", "a higher v_max"} {
		piled := 0.0
		for at := i * (n - tenth); lost[i] > 0.02 && at < len(targets); at += n {
			piled += float64(tenth) * floats.Mean(targets[at:at+tenth]) / float64(len(l.loop.Batch.Rewards))
		}
		if l.edges[i].Persists(piled > 1.0/3, 48, 64) {
			l.Report.Warnings = append(l.Report.Warnings, fmt.Sprintf(
				"mass piles up at an edge of the support: %.0f%% of it lies in the outer tenth of [%g, %g], and returns go beyond; try %s",
				100*piled, l.cfg.VMin, l.cfg.VMax, fix))
		}
	}
}
