// Package bc implements behavioural cloning: a policy is fitted to the actions of demonstrations.
package bc

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/dist"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
	"github.com/gymbridge/gymbridge/internal/format/demos"
	"github.com/gymbridge/gymbridge/internal/settings"
)

// Config holds the settings of cloning.
type Config struct {
	algos.Settings
	BatchSize  int     `key:"batch_size" range:"[1,1e5]" help:"samples in each gradient update"`
	HeldOut    float64 `key:"held_out" range:"[0,0.9]" resume:"fixed" help:"fraction of the data that is kept out of training, to measure the loss on"`
	Squash     bool    `key:"squash" resume:"fixed" help:"pass Box actions through tanh, as sac, td3 and tqc do"`
	LogStdInit float64 `key:"log_std_init" range:"[-20,5]" resume:"fixed" help:"log standard deviation of sampled Box actions, with the action bounds scaled to ±1; it is not trained"`
	ActionMask bool    `key:"action_mask" resume:"fixed" help:"apply the action masks of the data and the env"`
}

// Default returns settings whose network is that of PPO.
func Default() Config {
	return Config{Settings: algos.DefaultSettings(3e-3, "tanh", 64, 64), BatchSize: 256, HeldOut: 0.1, LogStdInit: -2, ActionMask: true}
}

// An iteration trains on about this many rows, and then measures the loss on at most as many.
const iterationRows = 10_000

// Learner counts as its steps the rows that it has trained on. It never steps its env.
type Learner struct {
	*algos.Models
	cfg    Config
	action envs.Space
	policy *algos.Model

	data              *demos.Data
	training, heldOut []int32 // rows of the data
	checksum          uint32
	progress          progress

	obs               envs.Observation
	logged            []float64
	inputs, actions   []float32
	masks             []bool
	learningRate      float64
	update, measure   *algos.Update
	loss, heldOutLoss ad.Result
}

// progress has exported fields for checkpoints.
type progress struct {
	Rows        int
	Checksum    uint32
	Last, Least *float64 // of the held-out loss
	Warned      bool
}

// New returns a learner that has yet to be given its demonstrations.
func New(env envs.Vector, cfg Config, opts algos.Options) (algos.Learner, error) {
	if err := settings.Of(&cfg).Validate(); err != nil {
		return nil, err
	}
	if cfg.Gamma != Default().Gamma {
		return nil, errors.New("cloning has no use for gamma; leave it out")
	}
	action := env.Spec().Action
	heads := []agent.Head{agent.Gaussian, agent.Mixed, agent.Categorical}
	design := agent.Design{Algo: "bc", Head: agent.Deterministic, IgnoreMask: !cfg.ActionMask}
	if err := design.Head.Fits(action); cfg.Squash && err != nil {
		return nil, fmt.Errorf("a policy that ends in tanh %w; leave out --for or squash", err)
	} else if !cfg.Squash {
		design.Head = heads[max(0, slices.IndexFunc(heads, func(h agent.Head) bool { return h.Fits(action) == nil }))]
	}
	m, err := algos.NewModels(env.Spec(), design, &cfg.Settings, opts)
	if err != nil {
		return nil, err
	}
	m.KeepOnGPU()
	l := &Learner{Models: m, cfg: cfg, action: action, policy: m.NewActor("policy")}
	_, _, weights := m.Agent.Module.Shape()
	kernel.Fill(m.Agent.Params()[weights:], float32(cfg.LogStdInit))
	l.update, err = m.Trace(func(u *algos.Update) {
		loss := l.lossOf(l.policy.Train(u.Input(&l.inputs, l.Width())))
		u.Minimize(loss, &l.learningRate, l.policy)
		l.loss = ad.Keep(loss)
	})
	if err == nil {
		l.measure, err = m.Trace(func(u *algos.Update) { l.heldOutLoss = ad.Keep(l.lossOf(l.policy.Of(u.Input(&l.inputs, l.Width())))) })
	}
	return m.OrClose(l, err)
}

// lossOf is the cross-entropy of the discrete actions, plus the mean squared error of the others.
func (l *Learner) lossOf(outputs ad.Value) ad.Value {
	actions, options := outputs.Graph().Input(&l.actions, l.action.Size()), l.action.Options()
	choices := len(options)
	logits := outputs.Cols() - (actions.Cols() - choices)
	var terms []ad.Value
	if choices > 0 {
		pi := dist.NewCategorical(ad.Masked(ad.Columns(outputs, 0, logits), &l.masks), options...)
		terms = append(terms, ad.Neg(ad.Mean(pi.LogProb(ad.Columns(actions, 0, choices)))))
	}
	if choices < actions.Cols() {
		means := ad.Columns(outputs, logits, outputs.Cols())
		if l.cfg.Squash {
			means = ad.Tanh(means)
		}
		terms = append(terms, ad.MSE(means, ad.Columns(actions, choices, actions.Cols())))
	}
	return ad.Sum(ad.Concat(terms...))
}

// AddDemos holds out whole episodes as far as it can, since a step says much about the next.
func (l *Learner) AddDemos(data *demos.Data) error {
	all, checksum := data.ShuffledRows(l.Rand)
	l.data = data
	cut := len(all) - int(math.Ceil(l.cfg.HeldOut*float64(len(all))))
	if cut == 0 {
		return errors.New("leaves no step to train on; give more, or set held_out=0")
	}
	l.training, l.heldOut, l.checksum, l.progress.Checksum = all[:cut], all[cut:], checksum, checksum
	l.Rand.Shuffle(len(l.heldOut), func(i, j int) { l.heldOut[i], l.heldOut[j] = l.heldOut[j], l.heldOut[i] })
	l.heldOut = l.heldOut[:min(len(l.heldOut), iterationRows)]
	features := make([]float32, l.Width())
	for _, row := range l.training {
		data.Observation(&l.obs, int(row))
		l.Agent.Encode(features, l.obs)
		l.Agent.ObserveLater(features)
	}
	l.Agent.Observe(nil)
	return nil
}

// load makes a batch of the rows of the data that pick gives.
func (l *Learner) load(rows int, pick func(row int) int32) {
	floats.Resize(&l.inputs, rows*l.Width())
	floats.Resize(&l.actions, rows*l.action.Size())
	l.masks = l.masks[:0]
	for row := range rows {
		picked := int(pick(row))
		l.data.Observation(&l.obs, picked)
		l.logged = l.data.Action(l.logged, picked)
		l.masks = append(l.masks, l.Agent.Encode(floats.Row(l.inputs, row, l.Width()), l.obs)...)
		l.Agent.EncodeAction(floats.Row(l.actions, row, l.action.Size()), l.logged)
	}
	l.Agent.Normalize(l.inputs, l.inputs)
}

// Iterate implements [algos.Learner].
func (l *Learner) Iterate(context.Context) (*algos.Report, error) {
	p := &l.progress
	l.Begin()
	total := l.TotalSteps()
	if l.learningRate = l.cfg.LearningRate; l.cfg.LRSchedule == "linear" {
		l.learningRate *= max(0, 1-float64(p.Rows)/float64(total))
	}
	l.Report.Add("charts/learning_rate", l.learningRate)
	for until := max(min(p.Rows+iterationRows, total), p.Rows+1); p.Rows < until; p.Rows += l.cfg.BatchSize {
		l.load(l.cfg.BatchSize, func(int) int32 { return l.training[l.Rand.IntN(len(l.training))] })
		if err := l.update.Run(); err != nil {
			return nil, err
		}
		l.Report.Add("losses/loss", l.loss.Float())
	}
	if len(l.heldOut) > 0 {
		if err := l.validate(); err != nil {
			return nil, err
		}
	}
	return l.End()
}

func (l *Learner) validate() error {
	p, loss := &l.progress, 0.0
	for batch := range slices.Chunk(l.heldOut, l.cfg.BatchSize) {
		l.load(len(batch), func(row int) int32 { return batch[row] })
		if err := l.measure.Run(); err != nil {
			return err
		}
		loss += l.heldOutLoss.Float() * float64(len(batch)) / float64(len(l.heldOut))
	}
	if p.Last = &loss; p.Least == nil || loss < *p.Least {
		p.Least = &loss
	}
	l.Report.Add("losses/held_out_loss", loss)
	if loss > 2**p.Least+0.01 && !p.Warned {
		p.Warned = true
		l.Report.Warnings = append(l.Report.Warnings, fmt.Sprintf(
			"the held-out loss has risen from %.3g to %.3g, so the policy is learning the data by heart; give more episodes, or fewer --steps", *p.Least, loss))
	}
	return nil
}

// DataChanged reports whether a restored state was trained on other demonstrations.
func (l *Learner) DataChanged() bool { return l.progress.Checksum != l.checksum }

// HeldOutLoss returns the latest, or nil if there is none.
func (l *Learner) HeldOutLoss() *float64 { return l.progress.Last }

// Steps implements [algos.Learner].
func (l *Learner) Steps() int { return l.progress.Rows }

// Restart implements [algos.Learner]. Cloning has no episodes to restart.
func (*Learner) Restart() {}

// State implements [algos.Learner].
func (l *Learner) State() algos.State {
	state := l.Models.State().Add("policy.adam", l.policy.AdamState())
	state["progress"] = &l.progress
	return state
}
