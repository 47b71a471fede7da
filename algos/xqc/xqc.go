// Package xqc implements XQC (Palenicek et al., 2025): SAC with categorical
// critics, normalized layers, and hidden units whose weights have length 1.
package xqc

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/dist"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/offpolicy"
	"github.com/gymbridge/gymbridge/algos/sac"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/settings"
)

// Config holds XQC's settings. LayerNorm replaces the batch norm, and NormalizeReward must be true.
type Config struct {
	sac.Config
	PolicyDelay       int     `key:"policy_delay" range:"[1,inf)" help:"critic updates for each update of the actor and the entropy coefficient"`
	NAtoms            int     `key:"n_atoms" range:"[2,10000]" resume:"fixed" help:"number of values in the support of the return distribution"`
	Pessimism         float64 `key:"pessimism" range:"[0,1]" help:"weight in the target of the critic with the lower value; the mean of both critics has the rest"`
	EntropyDecay      float64 `key:"entropy_decay" range:"[0,10]" help:"with target_entropy=auto, the amount for each action dimension by which the target falls over the run, mostly near its end"`
	ExplorationRepeat int     `key:"exploration_repeat" range:"[1,1e6]" resume:"fixed" help:"maximum number of steps for which the action noise is repeated; it lasts at least n steps with probability 1/n"`
}

// Default returns the reference preset, which has the paper's critics and number of updates.
func Default() Config {
	cfg := Config{Config: sac.Default(), PolicyDelay: 3, NAtoms: 101, Pessimism: 1, ExplorationRepeat: 1}
	cfg.NetArch, cfg.NetArchQF = []int{256, 256, 256, 256}, []int{512, 512, 512, 512}
	cfg.GradientSteps, cfg.LearningStarts, cfg.EntCoefInit, cfg.NormalizeReward = 2, 5000, 0.002, true
	return cfg
}

func (cfg *Config) checkRewards() error {
	if !cfg.NormalizeReward || cfg.NormalizeByReturn {
		return errors.New("xqc scales the rewards to fit its atoms, so it needs normalize_reward=true and normalize_by_return=false")
	}
	return nil
}

const (
	// The atoms span ±1, in a unit of headroom times the largest discounted return so far.
	headroom = 1.2
	// firstEntropy is where target_entropy=auto starts, for each action dimension.
	firstEntropy = -0.5
	// Each batch moves the running statistics of batch norm by the fraction momentum, and batchEps is added to a variance.
	momentum, batchEps = 0.01, 1e-3
)

func trunk(arch nn.Architecture, l *nn.Layers, x ad.Value) ad.Value {
	l.BatchEps = batchEps
	if x = arch.Convolve(l, x); !arch.LayerNorm {
		x = l.BatchNorm(x, momentum)
	}
	for i, width := range arch.Hidden {
		if x = l.UnitDense(x, width); arch.LayerNorm {
			// Without a bias, layer norm would erase the size of the inputs.
			x = l.LayerNorm(ad.Add(x, l.Param(fmt.Sprintf("unit_dense.%d.bias", i), 1, width, nil)))
		} else {
			x = l.BatchNorm(x, momentum)
		}
		x = arch.Activate(x)
	}
	l.Features(x)
	return x
}

type learner struct {
	*algos.Models
	cfg              *Config
	loop             *algos.OffPolicy
	actor            *offpolicy.Soft
	critics, targets offpolicy.Critics
	atoms            dist.Atoms
	updates          int

	criticUpdate, actorUpdate *algos.Update
}

// New returns an XQC learner. An Options.Network must bring its own normalization.
func New(env envs.Vector, cfg Config, opts algos.Options) (algos.Learner, error) {
	if err := cmp.Or(settings.Of(&cfg).Validate(), cfg.checkRewards()); err != nil {
		return nil, err
	}
	if cfg.BatchSize < 2 && !cfg.LayerNorm {
		return nil, errors.New("xqc normalizes each batch, so it needs a batch_size of 2 or more, or layer_norm=true")
	}
	critic := algos.ModelDesign{Outputs: cfg.NAtoms}
	if opts.Network == nil {
		if critic.Trunk = trunk; !opts.Modules.Headless {
			cfg.Settings = cfg.WithTrunk("xqc", trunk)
		}
	}
	loop, actor, err := offpolicy.NewSoft("xqc", env, (*offpolicy.SoftSettings)(&cfg.Config), opts)
	if err != nil {
		return nil, err
	}
	loop.Rewards.FitReturns(headroom)
	if actor.AutoEntropy = firstEntropy; cfg.ExplorationRepeat > 1 && !cfg.UseSDE {
		actor.RepeatNoise(cfg.ExplorationRepeat)
	}
	l := &learner{Models: loop.Models, cfg: &cfg, loop: loop, actor: actor, atoms: dist.NewAtoms(cfg.NAtoms, -1, 1)}
	critic.Inputs = l.Spec.Action.Size()
	l.critics, err = offpolicy.NewCritics(l.Models, 2, critic)
	l.SetQ(func(obs, action ad.Value) ad.Value { return ad.Mul(0.5, ad.Add(l.values(obs, action))) })
	if l.targets = l.critics.NewTargets(); err == nil {
		l.criticUpdate, err = l.Trace(l.stepCritics)
	}
	if err == nil {
		l.actorUpdate, err = l.Trace(l.stepActor)
	}
	return l.OrClose(l, err)
}

func (l *learner) Iterate(ctx context.Context) (*algos.Report, error) {
	done := 1 - l.Scheduled(1, "linear")
	l.actor.AutoEntropy = firstEntropy - float64(l.cfg.EntropyDecay*done*done)
	return l.loop.Iterate(ctx, l.actor, l)
}

func (l *learner) Restart() { l.loop.Restart() }

// Config lets [algos.Restore] check all the settings.
func (l *learner) Config() any { return l.cfg }

// values returns the mean of each critic's distribution. Any batch norm uses its running statistics.
func (l *learner) values(obs, action ad.Value) (q1, q2 ad.Value) {
	logits := l.critics.Of(obs, action)
	return l.atoms.Means(ad.Softmax(logits[0])), l.atoms.Means(ad.Softmax(logits[1]))
}

// logits returns those of the critics for (s, a), and those of their targets for (s', a').
func (l *learner) logits(b algos.Transitions, nextAction ad.Value) (now, next []ad.Value) {
	if l.cfg.LayerNorm {
		return l.critics.Train(b.Obs, b.Action), l.targets.Of(b.NextObs, nextAction)
	}
	// Every network takes both pairs as rows of one batch, so that the same statistics normalize both.
	joint, n := ad.Reshape(ad.Concat(b.Obs, b.Action, b.NextObs, nextAction), b.Obs.Cols()+b.Action.Cols()), l.cfg.NAtoms
	now, next = l.critics.Train(joint), l.targets.Train(joint)
	for i := range now {
		now[i], next[i] = ad.Columns(ad.Reshape(now[i], 2*n), 0, n), ad.Columns(ad.Reshape(next[i], 2*n), n, 2*n)
	}
	return now, next
}

// stepCritics lowers each critic's cross-entropy from the distribution
// of r + γⁿ·(Z_target(s', a') - α·log π(a'|s')), projected onto the atoms.
func (l *learner) stepCritics(u *algos.Update) {
	b, cfg := u.Transitions(&l.loop.Batch), l.cfg
	nextAction, nextLogProb := l.actor.SampleNext(b)
	logits, nextLogits := l.logits(b, nextAction)

	p1, p2 := ad.Softmax(nextLogits[0]), ad.Softmax(nextLogits[1])
	share := ad.Where(ad.Less(l.atoms.Means(p1), l.atoms.Means(p2)), (1+cfg.Pessimism)/2, (1-cfg.Pessimism)/2)
	nextP := ad.Add(ad.Mul(share, p1), ad.Mul(ad.Sub(1, share), p2))
	softReward := ad.Sub(b.Reward, ad.Mul(b.Discount, ad.Mul(l.actor.Alpha(u), nextLogProb)))
	y, lost := l.atoms.Project(nextP, softReward, b.Discount)

	var losses []ad.Value
	for i, critic := range l.critics {
		losses = append(losses, ad.Neg(ad.Mean(ad.RowSum(ad.Mul(y, ad.LogSoftmax(logits[i]))))))
		u.Minimize(losses[i], &l.loop.LearningRate, critic)
		u.Follow(l.targets[i], cfg.Tau)
	}
	u.Log("losses/qf_loss", ad.Concat(losses...))
	u.Log("losses/q_values", l.atoms.Means(y))
	u.Log("xqc/clipped_mass", ad.RowSum(lost))
}

// stepActor steps α, and the actor on mean(α·log π(a|s) - min Q(s, a)).
func (l *learner) stepActor(u *algos.Update) {
	l.actor.Improve(u, func(obs, action ad.Value) ad.Value { return ad.Min(l.values(obs, action)) })
}

// Learn implements [algos.Algorithm].
func (l *learner) Learn() error {
	l.actor.DrawNoise()
	return l.update()
}

func (l *learner) update() error {
	err := l.criticUpdate.Run()
	if l.updates++; err != nil || l.updates%l.cfg.PolicyDelay != 0 {
		return err
	}
	return l.actorUpdate.Run()
}

func (l *learner) State() algos.State {
	state := l.loop.State()
	l.actor.AddState(state)
	l.critics.AddState(state)
	l.targets.AddState(state)
	state["updates"] = &l.updates
	return state
}
