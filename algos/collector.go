package algos

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"time"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/parallel"
)

// policyHeadGain starts an orthogonally initialised policy near uniform.
const policyHeadGain = 0.01

// alternatives ends the refusal of an action space with a way out.
func alternatives(action envs.Space) string {
	switch {
	case agent.QValues.Fits(action) == nil:
		return "; use ppo, trpo, vpg, reinforce, dqn or c51"
	case agent.Gaussian.Fits(action) == nil:
		return "; use ppo, trpo, vpg or reinforce (sac, td3 and their kin take a bounded Box)"
	}
	return "; use ppo, trpo, vpg or reinforce"
}

// Collector steps an agent through the envs, and counts steps and episodes.
// Embed it, add Iterate, and you have a [Learner].
//
// If a step fails, the iteration is broken off. Its steps, its report and its
// [Rollout] stay in the state, and the next iteration takes them up.
type Collector struct {
	Agent *agent.Agent
	// Rand is the learner's only source of randomness.
	Rand *rand.Rand
	Pool *nn.Pool
	// Report is that of the iteration under way.
	Report Report

	spec     envs.Spec
	env      envs.Vector
	async    envs.Async // nil unless env is one
	settings Settings
	opts     Options
	source   *rand.PCG
	gpu      onGPU
	replays  []*Replay
	// The width of a row of features, of actions and of masks.
	width, actionSize, maskSize int

	normalizes bool // by statistics that observations change
	squashes   bool // the agent's actions pass through tanh
	memory     nn.Memory
	check      *envs.Checker
	atari      *envs.Atari
	state      collectorState
	step       Transition
	decoded    []float64
	lastTick   time.Time
	// update is that of StepWhile. timedUpdate wraps it, and is kept so that a step allocates nothing.
	update, timedUpdate func()
	sampler             *sampler
	frozen              bool // observations change the normalisation only later
	// iterating is true from Begin to End, and begunAt is the step of that Begin.
	iterating bool
	// ActorRate is what [Options.ActorRate] gave for this iteration.
	ActorRate float64
	begunAt   int
}

// Models is about to become a type of its own.
type Models = Collector

func (c *Collector) status() Status {
	name, err := c.GPU()
	return Status{GPU: name, GPUErr: err, PendingSteps: c.PendingSteps(), Pretrained: c.Pretrained(), Convolves: c.Convolves()}
}

// collectorState is the collector's own part of a checkpoint.
type collectorState struct {
	Steps               int
	Running, Pretrained bool
	// Failures counts the envs' errors since their last good step.
	Failures int
	Tallies  []tally
	Edges    edgeCount
	// What each env shows now. Masks is empty until an env gives one.
	Features []float32
	Masks    []bool
	// Memory is the state of a recurrent agent in each env, after its last step.
	Memory []float32

	// These are nil unless a failed step has broken them off.
	Iteration *brokenIteration
	Rollout   *brokenRollout
}

// brokenIteration is what an iteration had gathered when a step failed.
type brokenIteration struct {
	Steps  int
	Report Report
}

// Transition is one step of every env, a row for each. The masks are nil until
// an env gives one.
type Transition struct {
	// Features are what was observed, and Inputs those as the network got them.
	Features, Inputs []float32
	Masks            []bool
	// Times counts the steps that each episode had taken before.
	Times   []int
	Actions []float32
	// Results has the rewards and end flags, after an [envs.Atari] recipe has
	// clipped the first and made a lost life terminal. Learn nothing from one that is Skipped.
	Results []envs.Result
	// NextFeatures follow the action, also where that ended an episode.
	NextFeatures []float32
	NextMasks    []bool
}

// Explorer writes an action for each row of inputs, as [agent.Agent.Choose] does.
type Explorer func(actions, inputs []float32, masks []bool, rng *rand.Rand)

// NewCollector makes an agent for env, filling in the design's Env and how it
// normalises. It does not touch the envs before the first Step.
func NewCollector(env envs.Vector, design agent.Design, settings Settings, opts Options) (*Collector, error) {
	if opts.Steps < 1 || opts.Threads < 0 {
		return nil, errors.New("the options need Steps ≥ 1 and Threads ≥ 0")
	}
	if err := design.Head.Fits(env.Spec().Action); err != nil {
		return nil, fmt.Errorf("%s cannot train on this env: %w%s", design.Algo, err, alternatives(env.Spec().Action))
	}
	streams := envs.Seeds(opts.Seed, "learner", 4)
	source := rand.NewPCG(streams[0]<<32|streams[1], streams[2]<<32|streams[3])
	c := &Collector{Rand: rand.New(source), ActorRate: 1, spec: env.Spec(), env: env, async: envs.AsAsync(env), settings: settings, opts: opts, source: source}
	design.Env, design.Normalize = env.Spec(), settings.NormalizeObs
	design.ScaleFree, design.ScaledImages = settings.ScaleFree, settings.scaledImages(design.Env)
	design.Robust = settings.RobustObs
	c.normalizes, c.check = design.Normalize || len(design.ScaledImages) > 0, envs.NewChecker(design.Env)
	c.squashes = design.Head == agent.Squashed || design.Head == agent.Deterministic
	design.CriticOnly, c.memory = settings.CriticOnly, design.Memory
	hidden, err := c.policyLayers(design.Head)
	if err != nil {
		return nil, err
	}
	visible, err := design.Visible()
	if err != nil {
		return nil, err
	}
	if c.Agent, err = agent.New(design, c.builder(visible, hidden, policyHeadGain, settings.head), c.Rand); err != nil {
		return nil, err
	}
	if opts.From != nil {
		if err := c.Agent.StartFrom(opts.From); err != nil {
			return nil, fmt.Errorf("%s cannot start from the %s policy: %w", design.Algo, opts.From.Design().Algo, err)
		}
	}
	n, action := env.Len(), design.Env.Action
	c.width = c.Agent.Width()
	c.actionSize, c.atari = action.Size(), design.Env.Atari
	for _, options := range action.Options() {
		if !design.IgnoreMask {
			c.maskSize += options
		}
	}
	c.state = collectorState{Tallies: make([]tally, n), Features: make([]float32, n*c.width), Pretrained: opts.From != nil}
	c.step = Transition{
		Features: make([]float32, n*c.width), Inputs: make([]float32, n*c.width), NextFeatures: make([]float32, n*c.width),
		Times: make([]int, n), Actions: make([]float32, n*c.actionSize),
	}
	c.decoded = make([]float64, n*c.actionSize)
	if c.gpu.device, err = openDevice(opts.Device); err != nil {
		return nil, err
	}
	cores := runtime.GOMAXPROCS(0)
	c.Pool = parallel.New(min(cmp.Or(opts.Threads, cores), cores))
	c.Agent = c.Agent.Fork(c.Pool)
	return c, nil
}

// Width returns that of a row of features, and so of inputs.
func (c *Collector) Width() int { return c.width }

// Pretrained reports whether the run began with an [Options.From]. Its agent then needs no random actions.
func (c *Collector) Pretrained() bool { return c.state.Pretrained }

// Steps implements [Learner].
func (c *Collector) Steps() int { return c.state.Steps }

// PendingSteps returns how many of the steps belong to a broken-off iteration.
// A run is not over until the next iteration has learned from them.
func (c *Collector) PendingSteps() int {
	if c.state.Iteration == nil {
		return 0
	}
	return c.state.Iteration.Steps
}

// Policy implements [Learner].
func (c *Collector) Policy() *agent.Policy {
	c.fetchAgent()
	return c.Agent.Policy()
}

// Restart implements [Learner].
func (c *Collector) Restart() { c.state.Running = false }

// Close implements [Learner].
func (c *Collector) Close() {
	if c.Pool.Close(); c.gpu.device != nil {
		c.gpu.device.Close()
	}
}

// OrClose ends a learner's constructor. It returns l, unless err is set: then it
// closes the collector.
func (c *Collector) OrClose(l Learner, err error) (Learner, error) {
	if err != nil {
		c.Close()
		return nil, err
	}
	return l, nil
}

// State implements [Learner]. A learner adds its own to it.
func (c *Collector) State() State {
	c.Fetch()
	return State{"collector": &c.state, "random": c.source}.Add("agent", c.Agent.State())
}

// Progress returns how far along the schedules are, from 0 to 1.
func (c *Collector) Progress() float64 { return min(1, c.scheduleStep()/float64(c.opts.Steps)) }

// scheduleStep gives a broken-off iteration the rates that it began with.
func (c *Collector) scheduleStep() float64 { return float64(c.Steps() - c.PendingSteps()) }

// Scheduled returns value as a "constant" or a "linear" schedule has it now.
// See [Options.TotalSteps] for a run that outlasts its schedules.
func (c *Collector) Scheduled(value float64, schedule string) float64 {
	if schedule != "linear" {
		return value
	}
	length := c.opts.Steps
	if c.Progress() == 1 {
		length = max(length, c.opts.TotalSteps)
	}
	return value * max(0, 1-c.scheduleStep()/float64(length))
}

// Begin starts an iteration's report, or takes up that of a broken-off one.
func (c *Collector) Begin() {
	c.iterating, c.begunAt, c.lastTick = true, c.Steps()-c.PendingSteps(), time.Now()
	if c.opts.ActorRate != nil {
		c.ActorRate = c.opts.ActorRate(c.begunAt)
	}
	if broken := c.state.Iteration; broken != nil {
		c.Report, c.state.Iteration = broken.Report, nil
	} else {
		c.Report.clear()
	}
}

// End finishes the report, and fails if a metric is not finite.
func (c *Collector) End() (*Report, error) {
	c.iterating = false
	c.widenActionRange()
	c.Report.UpdateTime += c.tick()
	return &c.Report, c.Report.check()
}

// tick returns the time since the last tick.
func (c *Collector) tick() time.Duration {
	elapsed := time.Since(c.lastTick)
	c.lastTick = c.lastTick.Add(elapsed)
	return elapsed
}
