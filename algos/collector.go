package algos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/features"
)

// An Explorer chooses the actions that a learner trains on.
type Explorer interface {
	// Explore writes t.Actions, given t.Streams, t.Times, t.Inputs and t.Masks.
	Explore(t *Transition)
}

// A driver is where a learner's transitions come from.
type driver interface {
	// step returns the next step of some streams, which it has recorded in their Experience. A driver
	// that acts asks the explorer. It calls meanwhile, if that is not nil, while it waits for the outcome.
	step(ctx context.Context, explorer Explorer, meanwhile updater) (*Transition, error)
}

// An updater has updates to make that need not wait for the step under way.
type updater interface{ update() }

// Collector joins [Models] to a vector of envs. Embed it and add Iterate to make a
// [Learner] with a loop of its own. [OnPolicy] and [OffPolicy] are the built-in loops.
//
// If a step fails, the iteration is interrupted. Its steps, its report and its
// [Rollout] stay in the state, and the next iteration continues with them.
type Collector struct {
	*Models
	experience  *Experience
	driver      driver
	vector      vectorDriver // It has no env if the caller records the steps.
	stride      int          // The driver steps this many streams at a time.
	chooser     chooser
	bonus       *bonus         // It is nil without exploration_bonus.
	interrupted pendingRollout // The streams' state points to it while a rollout is pending.
}

// NewCollector makes the models for env, which it does not touch before the first Step.
// If env is nil, the steps come from [Options.Experience].
func NewCollector(env envs.Vector, design agent.Design, settings Settings, opts Options) (*Collector, error) {
	x, err := experienceOf(env, opts)
	if err != nil {
		return nil, err
	}
	return newCollector(env, x, design, &settings, opts)
}

func experienceOf(env envs.Vector, opts Options) (*Experience, error) {
	switch x := opts.Experience; {
	case (env == nil) == (x == nil):
		return nil, errors.New("a learner needs either an env or Options.Experience, and not both")
	case env != nil:
		return NewExperience(env.Spec(), env.Len())
	case x.models != nil:
		return nil, errors.New("another learner has this Options.Experience; make a new one")
	}
	return opts.Experience, nil
}

func newCollector(env envs.Vector, x *Experience, design agent.Design, settings *Settings, opts Options) (*Collector, error) {
	recorded := env == nil && x.acting == nil // The caller chooses the actions.
	if recorded && design.Memory.Size() > 0 {
		return nil, errors.New("recurrent needs an env, since recorded steps lack the policy's memory; leave it out")
	}
	// The trial is only for wide bounds, and a policy from Options.From keeps the range that it has.
	if widest, n := features.NewDecoder(x.spec.Action).WideActions(); recorded && settings.FindActionRange && n > 0 && opts.From == nil {
		return nil, fmt.Errorf("find_action_range needs an env to try actions in, since their bounds reach %g; "+
			"set FindActionRange to false to act within those bounds, or give the Experience a spec with narrower ones", widest)
	}
	m, err := NewModels(x.spec, design, settings, opts)
	if err != nil {
		return nil, err
	}
	x.attach(m)
	c := &Collector{Models: m, experience: x, driver: x, stride: 1}
	m.collector = c
	if env != nil {
		c.vector.init(env, x)
		c.driver, c.stride = &c.vector, env.Len()
	}
	return c, nil
}

// Step takes one step in every env, with the actions that choose writes, as
// [agent.Agent.Choose] does. If choose is nil, they are sampled from the agent.
// The result is valid until the next step.
func (c *Collector) Step(ctx context.Context, choose func(actions, inputs []float32, masks []bool, rng *rand.Rand)) (*Transition, error) {
	if choose == nil {
		return c.step(ctx, c.driver, nil, nil)
	}
	c.chooser = chooser{choose, c.Rand}
	return c.step(ctx, c.driver, &c.chooser, nil)
}

// chooser is the function of [Collector.Step] as an Explorer.
type chooser struct {
	choose func(actions, inputs []float32, masks []bool, rng *rand.Rand)
	rng    *rand.Rand
}

func (c *chooser) Explore(t *Transition) { c.choose(t.Actions, t.Inputs, t.Masks, c.rng) }

func (c *Collector) step(ctx context.Context, d driver, explorer Explorer, meanwhile updater) (*Transition, error) {
	c.progress.Iteration = nil
	t, err := d.step(ctx, explorer, meanwhile)
	if err != nil {
		c.interrupt()
	} else if c.bonus != nil {
		c.bonus.add(c.Models, t)
	}
	return t, err
}

// Restart implements [Learner].
func (c *Collector) Restart() { c.vector.state.Running = false }

// cutOffEpisodes ends the episodes that envs left unfinished, so that recorded steps do not continue them.
func (c *Collector) cutOffEpisodes() {
	x := c.experience
	if x.streams.Rollout != nil {
		var r Rollout
		rows := r.begin(c, 0)
		r.bootstrapOpenSteps(x)
		r.interrupt(c, rows)
	}
	clear(x.streams.Tallies)
	c.Restart()
}

// State implements [Learner]. A learner adds its own models to it.
func (c *Collector) State() State {
	state := c.Models.State()
	// A checkpoint holds the fields of all three parts as one entry.
	state["collector"] = &struct {
		*progress
		*streamState
		*vectorState
	}{&c.progress, &c.experience.streams, &c.vector.state}
	if c.vector.env == nil {
		state["recorded"] = &c.experience.recorded
	}
	c.bonus.addState(state)
	return state
}
