// Package c51 implements categorical deep Q-learning (Bellemare et al., 2017),
// which learns the distribution of returns on a fixed grid of atoms.
package c51

import (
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
	NAtoms int     `key:"n_atoms" range:"[2,10000]" resume:"fixed" help:"values in the support"`
	VMin   float64 `key:"v_min" range:"[-1e30,1e30]" resume:"fixed" help:"lowest discounted return of the support"`
	VMax   float64 `key:"v_max" range:"[-1e30,1e30]" resume:"fixed" help:"highest discounted return of the support"`
}

// Default returns CleanRL's settings, the reference preset.
func Default() Config {
	cfg := Config{QSettings: qlearn.Default(), NAtoms: 101, VMin: -100, VMax: 100}
	cfg.AdamEps = 0.01 / float64(cfg.BatchSize)
	return cfg
}

type learner struct {
	*qlearn.Learner
	cfg   Config
	edges [2]health.Symptom

	update        *algos.Update
	targets, lost ad.Result // lost is the mean mass that fell below and above the support
}

// New returns a C51 learner.
func New(env envs.Vector, cfg Config, opts algos.Options) (algos.Learner, error) {
	if err := settings.Of(&cfg).Validate(); err != nil {
		return nil, err
	}
	design := agent.Design{Algo: "c51", Head: agent.QAtoms, Atoms: cfg.NAtoms, VMin: cfg.VMin, VMax: cfg.VMax}
	base, err := qlearn.New(env, design, cfg.QSettings, opts)
	if err != nil {
		return nil, err
	}
	l := &learner{Learner: base, cfg: cfg}
	l.Learn = l.learn
	l.update, err = l.Trace(l.step)
	return l.OrClose(l, err)
}

// step lowers the cross-entropy from the distribution of r + γⁿ·Z_target(s', a*),
// projected onto the atoms, to that of Z(s, a). The action a* has the best mean by
// the target network or, in double Q-learning, by the online one.
func (l *learner) step(u *algos.Update) {
	b, n := u.Transitions(&l.Batch), l.cfg.NAtoms
	atoms := dist.NewAtoms(n, l.cfg.VMin, l.cfg.VMax)
	logP := ad.LogSoftmax(ad.PickBlock(l.Online.Train(b.Obs), b.Action, n))

	nextP := atoms.Probabilities(l.Target.Of(b.NextObs))
	chooser := nextP
	if l.cfg.DoubleQ {
		chooser = atoms.Probabilities(l.Online.Of(b.NextObs))
	}
	best := ad.ArgMax(ad.Masked(atoms.Means(chooser), &l.Batch.NextMasks))
	next := []ad.Value{b.Reward, b.Discount, ad.PickBlock(nextP, best, n)}
	targets := ad.Map(l.project, n, next...)

	crossEntropy := ad.Neg(ad.RowSum(ad.Mul(targets, logP)))
	loss := l.MeanLoss(u, crossEntropy, crossEntropy)
	u.Minimize(loss, &l.LearningRate, l.Online)

	u.Log("losses/td_loss", loss)
	u.Log("losses/q_values", atoms.Means(ad.Exp(logP)))
	l.targets, l.lost = ad.Keep(targets), ad.Keep(ad.ColumnMean(ad.Map(l.overflow, 2, next...)))
}

func (l *learner) learn() error {
	err := l.Run(l.update)
	if err == nil {
		l.checkEdges()
	}
	return err
}

func (l *learner) State() algos.State {
	state := l.Learner.State()
	state["edges"] = &l.edges
	return state
}

// shift takes a reward, a discount and the probabilities p of the atoms. In
// units of atoms, the Bellman update moves atom j to start + discount·j.
func (l *learner) shift(next [][]float32) (start, discount float32, p []float32) {
	reward, discount, p := next[0][0], next[1][0], next[2]
	spacing := (l.cfg.VMax - l.cfg.VMin) / float64(len(p)-1)
	return float32((float64(reward) + (float64(discount)-1)*l.cfg.VMin) / spacing), discount, p
}

// project shares each moved atom between the two around it, so one that lands
// on an atom keeps all its mass. What falls outside the support goes to an edge.
func (l *learner) project(dst []float32, next [][]float32) {
	start, discount, p := l.shift(next)
	last := len(p) - 1
	clear(dst)
	for j, mass := range p {
		switch position := start + discount*float32(j); {
		case position <= 0:
			dst[0] += mass
		case position < float32(last):
			lower := int(position)
			upperShare := mass * (position - float32(lower))
			dst[lower] += mass - upperShare
			dst[lower+1] += upperShare
		default:
			dst[last] += mass
		}
	}
}

// overflow writes the mass that falls below the support, and that above it.
func (l *learner) overflow(lost []float32, next [][]float32) {
	const rounding = 1e-3
	start, discount, p := l.shift(next)
	last := len(p) - 1
	lost[0], lost[1] = 0, 0
	for j := 0; j <= last && start+discount*float32(j) < -rounding; j++ {
		lost[0] += p[j]
	}
	for j := last; j >= 0 && start+discount*float32(j) > float32(last)+rounding; j-- {
		lost[1] += p[j]
	}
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
			piled += float64(tenth) * floats.Mean(targets[at:at+tenth]) / float64(len(l.Batch.Rewards))
		}
		if l.edges[i].Persists(piled > 1.0/3, 48, 64) {
			l.Report.Warnings = append(l.Report.Warnings, fmt.Sprintf(
				"mass piles up at an edge of the support: %.0f%% of it lies in the outer tenth of [%g, %g], and returns go beyond; try %s",
				100*piled, l.cfg.VMin, l.cfg.VMax, fix))
		}
	}
}
