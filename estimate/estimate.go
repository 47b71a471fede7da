// Package estimate estimates a policy's return from logs of other policies (off-policy evaluation).
// If the logs do not support an estimate, it reports why. docs/estimate.md is the guide.
//
// [Run] fits the policy's Q function to the log, and computes the weight of each logged step in the
// estimate. The weights show which states the policy would visit, and so whether the log covers
// them. The weights and the held-out Bellman residuals together give the confidence interval.
package estimate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/datafile"
	"github.com/gymbridge/gymbridge/internal/format/demos"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// Options says which value to estimate, and how to read the log. Each field may be zero.
type Options struct {
	// Gamma is the discount. By default it is 1 if the log's episodes end within 250 steps, and otherwise 0.99.
	Gamma float64
	// Stochastic estimates the return of sampling actions, instead of taking the best action.
	Stochastic bool
	// Seed fixes the folds, the networks and the sampled actions.
	Seed uint64
	// Threads defaults to the number of cores. It does not change the result.
	Threads int
	// Columns assigns the columns of a table to roles, such as observation and action.
	Columns envs.Args
	// Python is the interpreter that reads a Minari dataset.
	Python string
}

// Result is an estimate, or the reason that there is none.
type Result struct {
	// Estimate is the policy's mean return, discounted by Gamma. It is nil if the log cannot tell, and Reason then says why.
	Estimate *Interval `json:"estimate"`
	Reason   string    `json:"reason,omitempty"`
	// Method names the estimator that gave the Estimate: "fqe" or "doubly_robust".
	Method string `json:"method,omitempty"`
	// Logged is the mean discounted return of the logged episodes. It is nil if fewer than two of them are complete.
	Logged *Interval `json:"logged"`

	// Coverage is the share of the policy's steps for which the log has a similar action in a similar state.
	Coverage float64 `json:"coverage"`
	// FQE is fitted Q evaluation. DoublyRobust is nil unless the log has probabilities of discrete actions.
	FQE          Estimator  `json:"fqe"`
	DoublyRobust *Estimator `json:"doubly_robust"`

	Gamma      float64 `json:"gamma"`
	Stochastic bool    `json:"stochastic"`
	// StepLimit is where an episode's return ends, or 0 if it has no such limit.
	StepLimit int `json:"step_limit"`
	// Steps and Episodes count those of the log that were used.
	Steps    int `json:"steps"`
	Episodes int `json:"episodes"`
	// Notes say what had to be assumed or left out.
	Notes []string `json:"notes,omitempty"`
}

// Estimator is the result of one estimation method.
type Estimator struct {
	// Estimate is nil if the method cannot tell, and Reason then says why.
	Estimate *Interval `json:"estimate"`
	Reason   string    `json:"reason,omitempty"`
	// EffectiveEpisodes is the effective sample size of the method's weights.
	EffectiveEpisodes float64 `json:"effective_episodes"`
}

// Interval is a value with its 95% interval.
type Interval struct {
	Value float64 `json:"value"`
	Low   float64 `json:"low"`
	High  float64 `json:"high"`
}

// Run estimates the value of a policy from data: an .npz, a Minari dataset, the
// folder of an online run, or a table. If the data does not support an estimate,
// Run returns no error, and the result has a Reason instead of an Estimate.
func Run(ctx context.Context, policy *agent.Policy, data string, opts Options) (*Result, error) {
	if err := cmp.Or(opts.check(), checkPolicy(policy)); err != nil {
		return nil, usage.Mark(err)
	}
	spec := policy.Design().Env
	if spec.ID == "" { // Its bounds may be only those of another log, so this log's actions must not be clipped to them.
		spec.Action = unbounded(spec.Action)
	}
	d, err := datafile.Open(ctx, data, demos.Options{Spec: &spec, Columns: opts.Columns, Python: opts.Python})
	if err == nil && spec.ID != "" {
		err = d.CheckID()
	}
	if err != nil {
		return nil, cmp.Or(ctx.Err(), usage.Errorf("%s %w", data, err))
	}
	l, err := newLog(ctx, d, policy, opts)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), usage.Errorf("%s %w", data, err))
	}
	r := &Result{
		Logged: l.loggedReturn(), Gamma: l.gamma, Stochastic: opts.Stochastic, StepLimit: l.limit,
		Steps: l.steps, Episodes: l.starts, Notes: l.notes,
	}
	if l.starts < minEpisodes {
		r.Reason = fmt.Sprintf("the log has %d episodes with their first step, and an interval needs at least %d", l.starts, minEpisodes)
		r.FQE.Reason, r.Coverage = r.Reason, l.coverage(slices.Repeat([]float64{1}, len(l.rows)), l.avoided(nil))
		return r, nil
	}
	fits, err := fitAll(ctx, l, opts)
	if err != nil {
		return nil, err
	}
	r.judge(l, fits)
	return r, ctx.Err()
}

// unbounded returns a space whose Boxes have no bounds.
func unbounded(space envs.Space) envs.Space {
	if space.Kind == envs.KindBox && strings.HasPrefix(space.DType, "float") {
		space.Low, space.High = envs.Bounds{math.Inf(-1)}, envs.Bounds{math.Inf(1)}
	}
	space.Parts = slices.Clone(space.Parts)
	for i, part := range space.Parts {
		space.Parts[i] = unbounded(part)
	}
	return space
}

func (o Options) check() error {
	switch {
	case math.IsNaN(o.Gamma) || o.Gamma < 0 || o.Gamma > 1:
		return fmt.Errorf("gamma is %v; give a discount above 0 and at most 1", o.Gamma)
	case o.Threads < 0:
		return fmt.Errorf("threads is %d; give at least 1, or 0 for all cores", o.Threads)
	}
	return nil
}

func checkPolicy(policy *agent.Policy) error {
	if policy == nil {
		return errors.New("no policy was given; open one with agent.Load")
	}
	design := policy.Design()
	if len(policy.Agents()) > 0 {
		return errors.New("estimate is not supported for the policy of a game, whose value depends on the other agents; play it with eval")
	} else if design.Memory.Size() > 0 {
		return errors.New("estimate is not supported for a policy with memory (recurrent); train one with frame_stack, or play it with eval")
	}
	for _, leaf := range append(design.Env.Observation.Leaves(), design.Env.Action.Leaves()...) {
		if leaf.IsImage() {
			return errors.New("estimate is not supported for images; play the policy with eval")
		}
	}
	return nil
}

// fitAll makes one fit for each fold. Each has its own random stream, so the threads do not change it.
func fitAll(ctx context.Context, l *log, opts Options) ([]*fit, error) {
	fits, errs := make([]*fit, folds), make([]error, folds)
	slots := make(chan struct{}, cmp.Or(opts.Threads, runtime.GOMAXPROCS(0)))
	var group sync.WaitGroup
	for fold := range folds {
		slots <- struct{}{}
		group.Go(func() {
			fits[fold], errs[fold] = newFit(ctx, l, fold, rand.New(rand.NewPCG(opts.Seed, uint64(1+fold))))
			<-slots
		})
	}
	group.Wait()
	return fits, cmp.Or(errs...)
}
