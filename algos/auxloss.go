package algos

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

// auxLoss is [Modules.AuxLoss] in training. [Update.Minimize] adds it to the loss of the policy's network.
type auxLoss struct {
	*Model
	actor *Model
	// extractor is nil if the features are those that the actor's network marks.
	extractor *nn.Module
	takesNext bool
	options   []int // It counts those of each discrete element of an action.
	// err is why the learner cannot train with the loss, until an update has taken it.
	err error

	batch Batch // An off-policy learner samples it.
	next  []int // It has the row of a rollout's inputs that follows each step.
	// For each step: its action with the choices one-hot, its reward, and 1 if it counts.
	actions, rewards, counts []float32
}

// auxSteps returns the observations of some steps and those that follow, for an update that trains on them.
type auxSteps func() (obs, nextObs ad.Value)

func (m *Models) newAuxLoss(actor *Model) *auxLoss {
	a := &auxLoss{actor: actor, options: m.Spec.Action.Options()}
	var loss *nn.Module
	features, err := a.findFeatures(m)
	if err == nil {
		loss, a.takesNext, err = m.opts.Modules.AuxLoss(features, sum(a.options)+m.actionSize-len(a.options))
	}
	if err == nil {
		a.Model, err = m.buildModel("auxiliary loss", func(int, int) (nn.Network, error) { return loss, nil }, loss.Inputs, 1)
	}
	a.err = cmp.Or(err, fmt.Errorf("aux_loss is not supported for %s, which takes no Adam step on a rollout or a replay; use ppo or sac, say", m.design.Algo))
	return a
}

// findFeatures returns their width.
func (a *auxLoss) findFeatures(m *Models) (width int, err error) {
	switch modules, head := m.opts.Modules, m.settings.head; {
	case m.stateSize > 0:
		return 0, errors.New("aux_loss and recurrent are not supported together; leave one out")
	case modules.Headless:
		return 0, errors.New("aux_loss trains features, and with network_head=false the network gives none; leave one out")
	case modules.Network != nil:
		if a.extractor, err = modules.Network(m.design, 0); err != nil {
			return 0, err
		}
		return a.extractor.Outputs, nil
	case len(m.Agent.Module.Widths) < 2 || head != nil && head.setting == "td7": // TD7's features are a frozen copy.
		return 0, errors.New("aux_loss needs features that the policy trains; give network, or mark them by nn.Layers.Features")
	}
	return m.Agent.Module.Widths[1], nil
}

// checkAuxLoss refuses one that the learner does not train with.
func (m *Models) checkAuxLoss() error {
	if m.aux == nil {
		return nil
	}
	return m.aux.err
}

// addAuxState includes the loss's own parameters. Their name must not end in "params", which marks a critic.
func (m *Models) addAuxState(state State) State {
	if m.aux != nil && m.aux.Model != nil {
		state["aux_loss.weights"] = m.aux.Params.Values
		state.Add("aux_loss.adam", m.aux.AdamState())
	}
	return state
}

// withAuxLoss adds the auxiliary loss and its model to a step that trains the policy.
func (u *Update) withAuxLoss(loss ad.Value, models []*Model) (ad.Value, []*Model) {
	a := u.models.aux
	if a == nil || a.Model == nil || !slices.Contains(models, a.actor) {
		return loss, models
	}
	if o := u.models.offPolicy; o != nil {
		u.auxSteps = a.fromReplay(u, o)
	} else if u.auxSteps == nil {
		return loss, models
	}
	obs, nextObs := u.auxSteps()
	features := a.features(obs)
	nextFeatures := features
	if a.takesNext {
		nextFeatures = a.features(nextObs)
	}
	actions := u.Input(&a.actions, a.network.Inputs-2*features.Cols()-1)
	losses, counts := a.Train(features, nextFeatures, actions, u.Input(&a.rewards, 1)), u.Input(&a.counts, 1)
	mean := ad.Div(ad.Sum(ad.Where(counts, losses, 0)), ad.Max(ad.Sum(counts), 1))
	u.Log("losses/aux_loss", mean)

	if a.err = nil; len(a.Params.Values) > 0 {
		models = append(slices.Clip(models), a.Model)
	}
	return ad.Add(loss, ad.Mul(u.Scalar(cmp.Or(u.models.opts.Modules.AuxCoef, new(1.0))), mean)), models
}

func (a *auxLoss) features(obs ad.Value) ad.Value {
	if a.extractor != nil {
		return a.actor.network.TracePart(a.extractor, a.actor.sees(obs), a.actor.Params)
	}
	_, features := a.actor.Trace(obs, false)
	return features
}

// fromReplay samples single steps, since the learner's own batch may span n_steps or have other goals.
func (a *auxLoss) fromReplay(u *Update, o *OffPolicy) auxSteps {
	b := &a.batch
	u.prepare = append(u.prepare, func() error {
		if err := o.Replay.Sample(b, len(o.Batch.Rewards), 1, o.settings.Gamma); err != nil {
			return err
		}
		o.Rewards.Scale(b.Rewards, b.Steps, b.Terminated)
		a.clearSteps()
		for i, reward := range b.Rewards {
			a.addStep(floats.Row(b.Actions, i, o.actionSize), reward, !a.takesNext || !b.Terminated[i])
		}
		return nil
	})
	return func() (obs, nextObs ad.Value) { return u.observations(&b.Inputs), u.observations(&b.NextInputs) }
}

// TrainsOn tells an update which steps of the rollout it learns from: those that *rows holds in each
// run, or all of them if rows is nil. Its step of the policy then includes any [Modules.AuxLoss].
func (o *OnPolicy) TrainsOn(u *Update, rows *[]int) {
	a, r := o.aux, &o.Rollout
	if a == nil || a.Model == nil {
		return
	}
	var steps []int
	u.prepare = append(u.prepare, func() error {
		if rows != nil {
			steps = *rows
		} else {
			for i := range floats.Resize(&steps, r.Len()) {
				steps[i] = i
			}
		}
		a.clearSteps()
		for _, i := range steps {
			next, skipped := r.Next[i], r.Next[i] == i
			a.addStep(floats.Row(r.Actions, i, o.actionSize), r.Rewards[i], !skipped && (!a.takesNext || next != terminal))
			if next == terminal || skipped { // The step does not count, so any observation will do.
				next = (i + 1) % r.Len()
			}
			a.next = append(a.next, next)
		}
		return nil
	})
	u.auxSteps = func() (obs, nextObs ad.Value) {
		return u.Gather(&r.Inputs, o.width, &steps), u.Gather(&r.Inputs, o.width, &a.next)
	}
}

func (a *auxLoss) clearSteps() {
	a.actions, a.rewards, a.counts, a.next = a.actions[:0], a.rewards[:0], a.counts[:0], a.next[:0]
}

// addStep takes an action as the agent chose it: indices, and then any numbers.
func (a *auxLoss) addStep(action []float32, reward float32, counts bool) {
	for i, options := range a.options {
		a.actions = append(a.actions, make([]float32, options)...)
		a.actions[len(a.actions)-options+int(action[i])] = 1
	}
	a.actions, a.rewards, a.counts = append(a.actions, action[len(a.options):]...), append(a.rewards, reward), append(a.counts, 0)
	if counts {
		a.counts[len(a.counts)-1] = 1
	}
}
