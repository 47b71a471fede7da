package estimate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/features"
	"github.com/gymbridge/gymbridge/internal/format/demos"
)

const (
	// Episodes of up to shortHorizon steps are not discounted by default, and longer ones are by longGamma.
	shortHorizon = 250
	longGamma    = 0.99
	// negligible is the discount beyond which the rest of an episode does not matter.
	negligible = 0.002
	// maxFloats bounds the memory of a log, at 4 GB.
	maxFloats = 1e9
)

// log is the data as the estimators read it, with its episodes in random order.
type log struct {
	gamma float64
	limit int
	// timed means that the limit matters. It then ends an episode, and the time is a part of the state.
	timed bool

	rows     []row
	episodes []episode
	// steps counts the rows that have an action, and starts the episodes that have their first step.
	steps, starts int
	// states has the standardised observation of each row.
	states []float32
	width  int
	actions
	notes []string
}

// row is a state, and the logged step from it. The state at which an episode is cut off has no step.
type row struct {
	// first marks the state that an episode starts in.
	first, acted bool
	reward       float64
	// discount is the weight of the next row's value. It is 0 if the episode ends here.
	discount float64
	// time is the share of the step limit that has passed, or 0 if the limit does not matter.
	time float32
}

// episode is the rows from lo to hi-1.
type episode struct{ lo, hi int }

// newLog reads the data, and has the policy act in each of its states. Its errors follow the data's name.
func newLog(ctx context.Context, d *demos.Data, policy *agent.Policy, opts Options) (*log, error) {
	spec := policy.Design().Env
	if err := d.CheckTransitions(); err != nil {
		return nil, err
	} else if !d.Ordered() {
		return nil, errors.New("does not hold its episodes' steps in order, so their first states are unknown; sort the rows by episode and time")
	}
	spans := slices.Collect(d.Episodes())
	l := &log{notes: slices.Clone(d.Notes)}
	if err := l.chooseHorizon(spans, spec.MaxSteps, opts.Gamma); err != nil {
		return nil, err
	}
	encoder, err := features.NewEncoder(spec.Observation)
	if err == nil {
		err = l.prepareActions(d, policy, opts)
	}
	if err != nil {
		return nil, err
	}
	l.width = encoder.Width
	if size := float64(d.Steps()) * float64(l.width+(2+len(l.drawn))*l.encoder.Width+16*folds); size > maxFloats {
		return nil, fmt.Errorf("would take %.0f GB, and estimate allows 4; give it at most %.0f steps", 4*size/1e9, float64(d.Steps())*maxFloats/size)
	}
	rand.New(rand.NewPCG(opts.Seed, 0)).Shuffle(len(spans), func(i, j int) { spans[i], spans[j] = spans[j], spans[i] })
	untimed := 0
	for _, span := range spans {
		if span.Resumed && l.timed {
			untimed += span.Steps
		} else if err := l.add(ctx, d, span, encoder, policy.UsesMask() && spec.MaskSource != envs.MaskFromObservation); err != nil {
			return nil, err
		}
	}
	if untimed > 0 {
		l.notef("%d steps are left out, since their episodes lack a start and so the time to the step limit is unknown", untimed)
	}
	if d.HasProbabilities() && l.ratios == nil {
		l.notef("The doubly robust estimator needs discrete actions, so the log's densities are not used")
	}
	if design := policy.Design(); opts.Stochastic && slices.Contains([]agent.Head{agent.QValues, agent.QAtoms, agent.Deterministic}, design.Head) {
		l.notef("A %s policy has no distribution to sample, so it takes its best actions", design.Algo)
	}
	if len(l.rows) > 0 {
		scaler := features.NewScaler(encoder, features.Scaling{Scalars: true, ScaleFree: true})
		scaler.Observe(l.states)
		scaler.Normalize(l.states, l.states)
		l.standardizeActions()
	}
	if complete := len(l.returns()); complete > 1 && 10*complete < 9*l.starts {
		l.notef("Only %d of the %d episodes are complete, so the logged return, which leaves out the others, is biased towards short episodes", complete, l.starts)
	}
	return l, nil
}

func (l *log) notef(format string, args ...any) {
	l.notes = append(l.notes, fmt.Sprintf(format, args...))
}

// chooseHorizon sets the step limit and the discount. The default discount depends on the log
// and not on what the policy does, so that the estimates of two policies compare.
func (l *log) chooseHorizon(spans []demos.Span, limit int, gamma float64) error {
	longest, truncated, atLongest := 0, 0, 0
	for _, span := range spans {
		if span.Steps > longest {
			longest, atLongest = span.Steps, 0
		}
		if !span.Terminated {
			truncated++
			if span.Steps == longest {
				atLongest++
			}
		}
	}
	// If most truncations come at the same, latest step, that is the limit under which the log was made.
	if atLongest > 1 && 2*atLongest > truncated && (limit == 0 || longest < limit) {
		limit = longest
		l.notef("The log cuts its episodes off after %d steps, so the returns end there", limit)
	}
	ends := limit > 0 || 2*truncated < len(spans)
	if gamma == 1 && !ends {
		return errors.New("has episodes that mostly do not end, and no step limit, so their undiscounted return has no bound; give a gamma below 1")
	}
	l.gamma, l.limit = cmp.Or(gamma, longGamma), limit
	if gamma == 0 && ends && longest <= shortHorizon {
		l.gamma = 1
	}
	l.timed = limit > 0 && math.Pow(l.gamma, float64(limit)) > negligible
	return nil
}

// add appends the rows of an episode.
func (l *log) add(ctx context.Context, d *demos.Data, span demos.Span, encoder features.Encoder, needsMask bool) error {
	steps, ended := span.Known(), span.Terminated
	if l.timed && span.Steps >= l.limit {
		steps, ended = l.limit, true
	} else if !ended && needsMask { // The data has no mask for the last observation.
		steps = span.Steps - 1
	}
	e := episode{lo: len(l.rows)}
	var obs envs.Observation
	for t := 0; t < steps || t == steps && !ended; t++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		r, at := row{first: t == 0 && !span.Resumed, acted: t < steps}, span.First+min(t, span.Steps-1)
		if t < span.Steps {
			d.Observation(&obs, at)
		} else {
			d.Last(&obs, span)
		}
		if len(obs.Mask) == 0 {
			obs.Mask = nil
		}
		if r.acted {
			r.reward = d.Reward(at)
		}
		if r.acted && (t < steps-1 || !ended) {
			r.discount = l.gamma
		}
		if l.timed {
			r.time = float32(t) / float32(l.limit)
		}
		if err := l.addActions(d, at, obs); err != nil {
			return fmt.Errorf("has an observation in row %d on which the policy cannot act: %w", at, err)
		}
		l.rows, l.states = append(l.rows, r), encode(l.states, encoder, &obs)
	}
	e.hi = len(l.rows)
	l.episodes, l.steps = append(l.episodes, e), l.steps+steps
	if !span.Resumed {
		l.starts++
	}
	return nil
}

// encode appends the features of a value.
func encode(dst []float32, encoder features.Encoder, value *envs.Observation) []float32 {
	dst = append(dst, make([]float32, encoder.Width)...)
	encoder.Encode(dst[len(dst)-encoder.Width:], value)
	return dst
}

func (l *log) state(row int) []float32 { return floats.Row(l.states, row, l.width) }

// fold returns the episodes that one fit holds out, and their rows.
func (l *log) fold(i int) (episodes []episode, lo, hi int) {
	episodes = l.episodes[i*len(l.episodes)/folds : (i+1)*len(l.episodes)/folds]
	return episodes, episodes[0].lo, episodes[len(episodes)-1].hi
}

// returnsToGo gives the discounted sum of the logged rewards from each row on.
func (l *log) returnsToGo() []float64 {
	returns := make([]float64, len(l.rows)+1)
	for i, r := range slices.Backward(l.rows) {
		returns[i] = r.reward + r.discount*returns[i+1]
	}
	return returns[:len(l.rows)]
}

// returns gives those of the episodes that are complete, or so long that the rest does not matter.
func (l *log) returns() (returns []float64) {
	toGo := l.returnsToGo()
	for _, e := range l.episodes {
		if l.rows[e.lo].first && (l.rows[e.hi-1].acted || math.Pow(l.gamma, float64(e.hi-e.lo)) <= negligible) {
			returns = append(returns, toGo[e.lo])
		}
	}
	return returns
}

func (l *log) loggedReturn() *Interval {
	returns := l.returns()
	if len(returns) < 2 {
		return nil
	}
	mean, std := stat.MeanStdDev(returns, nil)
	n := float64(len(returns))
	return around(mean, quantile(n)*std/math.Sqrt(n))
}
