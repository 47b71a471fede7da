package algos

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

// Experience follows a learner's streams. A stream is one actor's sequence of steps: a copy
// of an env, an agent in a game, a client of a service, or logged episodes one after another.
// Streams start, pause and end independently.
//
// A learner with an env has its own Experience. For one without an env, make an Experience,
// give it as [Options.Experience], and record the steps yourself. Its methods must not run
// at the same time as each other or as the learner's. It serves one learner, which takes each
// step once: to learn more from a fixed log, raise gradient_steps.
//
// An on-policy learner needs what Actor.Sample drew from its current policy, so record about
// one rollout between calls of Iterate. If such an action was clipped or rounded, the learner
// draws an unclipped value from the part of the policy's Gaussian that gives the same action.
type Experience struct {
	spec           envs.Spec
	check, actions *envs.Checker
	models         *Models
	streams        streamState
	recorded       recordedSteps
	unclipper      *unclipper // It is nil unless a Gaussian policy learns from recorded steps.
	transition     Transition // The driver fills it for each step.
	explorer       Explorer   // The learner last asked for a recorded step with this one.
	weightNorm     float64    // It is that of the policy when BehaviorOf last looked.
	acting         *acting    // It is nil unless the learner chooses the actions of the recorded steps.
	// typical is how many streams are usually active. A rollout has n_steps rows for each.
	typical int
}

// streamState is where each stream stands. Its fields are exported for checkpoints.
type streamState struct {
	Tallies []tally
	// Features and Masks are those of each stream's latest observation. Masks is empty until a stream gives one.
	Features []float32
	Masks    []bool
	// Memory is the state of a recurrent agent after each stream's latest step.
	Memory []float32
	// Rollout is nil unless an error has interrupted one.
	Rollout *pendingRollout
}

// NewExperience returns the experience of that many streams, which are numbered from 0.
func NewExperience(spec envs.Spec, streams int) (*Experience, error) {
	if streams < 1 {
		return nil, fmt.Errorf("experience needs at least one stream, not %d", streams)
	}
	if err := spec.Validate(); err != nil {
		return nil, err
	}
	return &Experience{
		spec: spec, check: envs.NewChecker(spec), actions: envs.NewChecker(envs.Spec{Observation: spec.Action, Action: spec.Action}),
		streams: streamState{Tallies: make([]tally, streams)}, typical: streams,
		recorded: recordedSteps{Waiting: make([][]recordedStep, streams), Released: make([]uint64, streams)},
	}, nil
}

// attach lets the experience encode observations for a learner's models.
func (x *Experience) attach(m *Models) {
	x.models, m.Streams, x.streams.Features = m, x.len(), make([]float32, x.len()*m.width)
}

// detach frees the experience for another learner if it has no steps yet, as after a constructor has failed.
func (x *Experience) detach(m *Models) {
	if x.models == m && !x.recorded.waiting() && slices.Max(x.recorded.Released) == 0 {
		x.models, x.streams = nil, streamState{Tallies: make([]tally, x.len())}
	}
}

func (x *Experience) len() int { return len(x.streams.Tallies) }

func (x *Experience) features(stream int) []float32 {
	return floats.Row(x.streams.Features, stream, x.models.width)
}

// show sets the observation on which a stream acts next.
func (x *Experience) show(stream int, obs envs.Observation) {
	m := x.models
	setMask(&x.streams.Masks, stream, x.len(), m.Agent.Encode(x.features(stream), obs), m.maskSize)
}

// begin starts a step of some streams, from the observations that they show. The driver then fills in the actions.
func (x *Experience) begin(streams ...int) *Transition {
	m, t := x.models, &x.transition
	if len(t.Streams) != len(streams) {
		n := len(streams)
		t.Streams, t.Times, t.Actions = make([]int, n), make([]int, n), make([]float32, n*m.actionSize)
		t.Features, t.Inputs, t.NextFeatures = make([]float32, n*m.width), make([]float32, n*m.width), make([]float32, n*m.width)
	}
	t.Masks = t.Masks[:0]
	for i, stream := range streams {
		t.Streams[i], t.Times[i] = stream, x.streams.Tallies[stream].Length
		copy(t.Features[i*m.width:], x.features(stream))
		if len(x.streams.Masks) > 0 {
			t.Masks = append(t.Masks, floats.Row(x.streams.Masks, stream, m.maskSize)...)
		}
	}
	m.Agent.Normalize(t.Inputs, t.Features)
	return t
}

// finish completes that step with a result for each of its streams, and counts it.
func (x *Experience) finish(results []envs.Result) *Transition {
	m, t, atari := x.models, &x.transition, x.spec.Atari
	t.Results, t.NextMasks = results, t.NextMasks[:0]
	for i, stream := range t.Streams {
		result, tally := &results[i], &x.streams.Tallies[stream]
		lostLife := atari != nil && atari.TerminalOnLifeLoss && tally.fell("lives", &result.Step)
		x.count(result, tally)
		result.Reward, result.Terminated = x.clipReward(result.Reward), result.Terminated || lostLife
		setMask(&t.NextMasks, i, len(results), m.Agent.Encode(floats.Row(t.NextFeatures, i, m.width), result.Observation), m.maskSize)
		x.show(stream, result.Next)
	}
	return t
}

// clipReward returns the sign of a reward if the env's Atari recipe asks for that.
func (x *Experience) clipReward(reward float64) float64 {
	if x.spec.Atari != nil && x.spec.Atari.ClipReward {
		return float64(cmp.Compare(reward, 0))
	}
	return reward
}

// count adds a result to the steps and the report. A skipped step, such as the
// reset of a vector env with next-step autoreset, is not a step of the env.
func (x *Experience) count(result *envs.Result, tally *tally) {
	report := &x.models.Report
	if result.Skipped {
		report.CutOffSteps += tally.finish().Length
		return
	}
	x.models.progress.Steps++
	report.Steps++
	report.Reward += result.Reward
	if tally.add(&result.Step); result.Done() {
		report.Episodes = append(report.Episodes, tally.finish())
	}
}

// setMask fills row i of n masks, which stay empty until one is not nil.
func setMask(masks *[]bool, i, n int, mask []bool, size int) {
	if len(*masks) == 0 {
		if mask == nil {
			return
		}
		*masks = floats.PadTrue(*masks, n*size)
	}
	floats.PadTrue(append(floats.Row(*masks, i, size)[:0], mask...), size)
}

// appendMask adds a row to that many masks, which stay empty until one is not nil.
func appendMask(masks []bool, rows int, mask []bool, size int) []bool {
	if len(masks) == 0 && len(mask) == 0 {
		return masks
	}
	return floats.PadTrue(append(floats.PadTrue(masks, rows*size), mask...), (rows+1)*size)
}

// tally sums up one stream's episode so far.
type tally struct {
	Return float64
	Length int
	Info   map[string]*infoTally
}

type infoTally struct{ Last, Sum, Count float64 }

func (t *tally) add(step *envs.Step) {
	t.Return += step.Reward
	t.Length++
	t.addInfo(step.Info)
}

func (t *tally) addInfo(values map[string]float64) {
	for key, value := range values {
		if !floats.Finite(value) {
			continue
		}
		info := t.Info[key]
		if info == nil {
			if t.Info == nil {
				t.Info = map[string]*infoTally{}
			}
			info = &infoTally{}
			t.Info[key] = info
		}
		info.Last, info.Sum, info.Count = value, info.Sum+value, info.Count+1
	}
}

// fell reports whether step has a lower value for an info key than the step before.
func (t *tally) fell(key string, step *envs.Step) bool {
	now, given := step.Info[key]
	return given && t.Info[key] != nil && now < t.Info[key].Last
}

func (t *tally) finish() Episode {
	episode := Episode{Return: t.Return, Length: t.Length}
	if len(t.Info) > 0 {
		episode.Info, episode.InfoMean = map[string]float64{}, map[string]float64{}
	}
	for key, info := range t.Info {
		episode.Info[key], episode.InfoMean[key] = info.Last, info.Sum/info.Count
	}
	*t = tally{}
	return episode
}
