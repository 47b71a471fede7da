package algos

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"time"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/parallel"
)

// Models holds the networks of a learner, and what trains them: the optimisers, the
// threads, the device and the schedules. It needs the spaces, and no env.
//
// A learner that embeds Models adds Iterate and Restart to be a [Learner].
type Models struct {
	Spec envs.Spec
	// Streams counts the envs, or the streams of the Experience, that feed the models. It is 0 if none does.
	Streams int
	Agent   *agent.Agent
	// Rand is the learner's only source of randomness.
	Rand *rand.Rand
	Pool *ad.Pool
	// Report is that of the iteration under way.
	Report Report
	// ActorRate is what [Options.ActorRate] gave for this iteration. [Update.Minimize] applies it.
	ActorRate float64
	// BytesPerRow estimates the memory that a row of a batch takes in an update.
	BytesPerRow float64

	settings *Settings
	config   any // It points to the settings of the loop, which embed those.
	opts     Options
	source   *rand.PCG
	gpu      onGPU
	design   agent.Design
	// These are the widths of a row of features, of actions, of masks and of a recurrent agent's states.
	width, actionSize, maskSize, stateSize int
	normalizes                             bool // Observations change the agent's statistics.
	squashes                               bool // The agent's actions pass through tanh.

	actors  []*Model  // The policy acts with these.
	aux     *auxLoss  // It is nil without [Modules.AuxLoss].
	replays []*Replay // Their actions follow the agent's action range.
	// collector is nil if no envs or streams feed the models.
	collector *Collector
	// offPolicy is the loop that trains the models, if it has a replay. It knows the unit of the critics' values.
	offPolicy *OffPolicy
	critic    *critic // It is nil unless the learner has set one.
	batch     batchMemory

	progress    progress
	interrupted pendingIteration // Progress points to it while an iteration is pending.
	iterating   bool             // It is true from Begin to End.
	created     time.Time
	lastTick    time.Duration // It is measured from created, which is cheaper than keeping a Time.
}

// progress is how far training has come. Its fields are exported for checkpoints.
type progress struct {
	Steps      int
	Pretrained bool
	Edges      edgeCount
	// Iteration is nil unless an error has interrupted one.
	Iteration *pendingIteration
}

// pendingIteration is what an iteration had gathered when it was interrupted.
type pendingIteration struct {
	Steps  int
	Report Report
}

// NewModels makes an agent for the spaces. It fills in the design's Env and how it normalises.
func NewModels(spec envs.Spec, design agent.Design, settings *Settings, opts Options) (*Models, error) {
	if opts.Steps < 1 || opts.Threads < 0 {
		return nil, errors.New("the options need Steps ≥ 1 and Threads ≥ 0")
	}
	if err := design.Head.Fits(spec.Action); err != nil {
		return nil, fmt.Errorf("%s cannot train on this env: %w; %s", design.Algo, err, learnersFor(spec.Action))
	}
	design.Env, design.CriticOnly = spec, settings.CriticOnly
	design.Normalize, design.ScaleFree, design.Robust = settings.NormalizeObs, settings.ScaleFree, settings.RobustObs
	design.ScaledImages = settings.scaledImages(spec)

	seeds := envs.Seeds(opts.Seed, "learner", 4)
	source := rand.NewPCG(seeds[0]<<32|seeds[1], seeds[2]<<32|seeds[3])
	m := &Models{
		Spec: spec, Rand: rand.New(source), ActorRate: 1, created: time.Now(), settings: settings, config: settings, opts: opts, source: source, design: design,
		actionSize: spec.Action.Size(), stateSize: design.Memory.Size(), progress: progress{Pretrained: opts.From != nil},
		normalizes: design.Normalize || len(design.ScaledImages) > 0,
		squashes:   design.Head == agent.Squashed || design.Head == agent.Deterministic,
	}
	if !design.IgnoreMask || spec.ActionOver != "" {
		m.maskSize = sum(spec.Action.Options())
	}
	err := m.newAgent(design)
	if err != nil {
		return nil, err
	}
	if m.gpu.device, err = openDevice(opts.Device); err != nil {
		return nil, err
	}
	cores := runtime.GOMAXPROCS(0)
	m.Pool = parallel.New(min(cmp.Or(opts.Threads, cores), cores))
	m.Agent = m.Agent.Fork(m.Pool)
	m.width, m.BytesPerRow = m.Agent.Width(), m.bytesPerRow()
	return m, nil
}

func (m *Models) newAgent(design agent.Design) error {
	// This gain starts an orthogonally initialised policy near uniform.
	const headGain = 0.01
	own, critic := parts(design.Head)
	if err := m.checkNetwork(own, critic); err != nil {
		return err
	}
	visible, err := design.Visible()
	if err != nil {
		return err
	}
	if m.Agent, err = agent.New(design, m.builder(visible, m.settings.part(own), headGain, m.settings.head), m.Rand); err != nil {
		return err
	}
	if from := m.opts.From; from != nil {
		if err := m.Agent.StartFrom(from); err != nil {
			return fmt.Errorf("%s cannot start from the %s policy: %w", design.Algo, from.Design().Algo, err)
		}
	}
	return nil
}

// learnersFor names the learners that take an action space.
func learnersFor(action envs.Space) string {
	switch {
	case agent.QValues.Fits(action) == nil:
		return "use ppo, trpo, vpg, reinforce, dqn or c51"
	case agent.Gaussian.Fits(action) == nil:
		return "use ppo, trpo, vpg or reinforce (sac, td3 and their kin take a bounded Box)"
	}
	return "use ppo, trpo, vpg or reinforce"
}

// Width returns the width of a row of features, and so of the networks' inputs.
func (m *Models) Width() int { return m.width }

// Pretrained reports whether the run began with an [Options.From]. Its agent then needs no random actions.
func (m *Models) Pretrained() bool { return m.progress.Pretrained }

// Steps implements [Learner].
func (m *Models) Steps() int { return m.progress.Steps }

// Policy implements [Learner].
func (m *Models) Policy() *agent.Policy {
	m.fetchAgent()
	if o := m.offPolicy; o != nil && o.settings.NormalizeReward {
		m.Agent.RewardUnit, m.Agent.ValueOffset = o.Rewards.Unit(), o.Rewards.Offset.Value(o.settings.Gamma)
	}
	return m.frozenPolicy()
}

// State implements [Learner]. It holds the agent, and a learner adds its other models to it.
func (m *Models) State() State {
	m.Fetch()
	return m.addAuxState(State{"collector": &m.progress, "random": m.source}.Add("agent", m.Agent.State()))
}

// Close implements [Learner].
func (m *Models) Close() {
	if x := m.opts.Experience; x != nil {
		x.detach(m)
	}
	m.Pool.Close()
	if m.gpu.device != nil {
		m.gpu.device.Close()
	}
}

// OrClose ends a learner's constructor. It returns l if err is nil, and otherwise closes the models.
func (m *Models) OrClose(l Learner, err error) (Learner, error) {
	if err = cmp.Or(err, m.checkAuxLoss()); err != nil {
		m.Close()
		return nil, err
	}
	return l, nil
}

func (m *Models) models() *Models { return m }

func (m *Models) pendingSteps() int {
	if m.progress.Iteration == nil {
		return 0
	}
	return m.progress.Iteration.Steps
}

// scheduleStep leaves out pending steps, so that an interrupted iteration keeps the rates that it began with.
func (m *Models) scheduleStep() int { return m.Steps() - m.pendingSteps() }

// runStep is where the schedules stand. The policies of a game all follow the steps of the whole run.
func (m *Models) runStep() int {
	if x := m.opts.Experience; x != nil && x.acting != nil {
		return *x.acting.runStep
	}
	return m.scheduleStep()
}

// Progress returns how far along the schedules are, from 0 to 1.
func (m *Models) Progress() float64 {
	length, _ := m.opts.lengths()
	return min(1, float64(m.runStep())/float64(length))
}

// TotalSteps returns the run's length. With a time budget, that is the latest estimate.
func (m *Models) TotalSteps() int {
	_, total := m.opts.lengths()
	return total
}

// Scheduled returns value as a "constant" or a "linear" schedule has it now.
// See [Options.TotalSteps] for a run that outlasts its schedules.
func (m *Models) Scheduled(value float64, schedule string) float64 {
	if schedule != "linear" {
		return value
	}
	length, total := m.opts.lengths()
	if m.runStep() >= length {
		length = total
	}
	return value * max(0, 1-float64(m.runStep())/float64(length))
}

// Begin starts an iteration's report, or continues that of an interrupted iteration.
func (m *Models) Begin() {
	m.iterating, m.lastTick = true, time.Since(m.created)
	if m.opts.ActorRate != nil {
		m.ActorRate = m.opts.ActorRate(m.scheduleStep())
	}
	m.Report = Report{Metrics: m.Report.Metrics[:0], Episodes: m.Report.Episodes[:0]}
	if pending := m.progress.Iteration; pending != nil {
		m.Report, m.progress.Iteration = pending.Report, nil
		m.Report.Steps = pending.Steps
	}
}

// interrupt keeps the iteration under way for the next Begin.
func (m *Models) interrupt() {
	if m.iterating {
		m.interrupted = pendingIteration{Steps: m.Report.Steps, Report: m.Report}
		m.progress.Iteration = &m.interrupted
	}
}

// End finishes the report, and fails if a metric is not finite.
func (m *Models) End() (*Report, error) {
	m.iterating = false
	m.widenActionRange()
	m.Report.UpdateTime += m.tick()
	return &m.Report, m.Report.check()
}

// tick returns the time since the last tick.
func (m *Models) tick() time.Duration {
	elapsed := time.Since(m.created) - m.lastTick
	m.lastTick += elapsed
	return elapsed
}
