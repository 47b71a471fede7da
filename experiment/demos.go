package experiment

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/gymbridge/gymbridge/experiment/internal/bc"
	"github.com/gymbridge/gymbridge/internal/format/demos"
	"github.com/gymbridge/gymbridge/internal/format/digits"
	"github.com/gymbridge/gymbridge/internal/protocol/shim"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// cloning returns the run's learner if that learns from demonstrations alone, and else nil.
func (r *run) cloning() *bc.Learner {
	learner, _ := r.learner.(*bc.Learner)
	return learner
}

func (r *run) heldOutLoss() *float64 {
	if learner := r.cloning(); learner != nil {
		return learner.HeldOutLoss()
	}
	return nil
}

// addDemos hands the learner the run's demonstrations, if it has any.
func (r *run) addDemos(ctx context.Context) error {
	c := &r.config
	learner, takes := r.learner.(interface{ AddDemos(*demos.Data) error })
	switch {
	case c.Demos == "" && r.cloning() != nil:
		return usage.Errorf("there is nothing to clone; give demonstrations")
	case c.Demos == "":
		return nil
	case !takes:
		return usage.Errorf("%s has no replay that takes demos; use sac, dqn or another off-policy learner, or clone them with imitate and train with --init-from", c.Algo)
	}
	data, err := r.readDemos(ctx)
	if err == nil && !r.restoring {
		err = data.CheckEnv(ctx, r.env)
	}
	if err == nil {
		err = learner.AddDemos(data)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return usage.Errorf("%s %w", c.Demos, err)
	}
	for _, note := range data.Notes {
		r.logf("%s", note)
	}
	outcome := ""
	if r.state.DemoReturn = data.MeanReturn(); r.state.DemoReturn != nil {
		outcome = ", and a mean return of " + digits.Return(*r.state.DemoReturn)
	}
	r.logf("The demonstrations have %s%s", data.Size(), outcome)
	return nil
}

// checkCloning refuses the settings of a new clone that would have no effect.
func (c *Config) checkCloning() error {
	learner, ok := c.Learner.(*bc.Config)
	if !ok {
		return nil
	}
	for _, s := range []struct {
		key, reason string
		unused      bool
	}{
		{"envs", "it collects no steps", c.Envs != 1 && c.EvalEnv != "shared"},
		{"env_restarts", "it collects no steps", c.EnvRestarts > 0},
		{"net_arch.vf", "it has no value function", learner.NetArchVF != nil},
		{"net_arch.qf", "it has no critics", learner.NetArchQF != nil},
		{"log_std_init", "a policy that ends in tanh does not sample", learner.Squash && learner.LogStdInit != bc.Default().LogStdInit},
	} {
		if s.unused {
			return usage.Errorf("cloning has no use for %s, since %s; leave it out", s.key, s.reason)
		}
	}
	return nil
}

// readDemos reads an .npz, or has Minari write one from a folder or an id.
func (r *run) readDemos(ctx context.Context) (*demos.Data, error) {
	path := r.config.Demos
	if info, err := os.Stat(path); err == nil && !info.IsDir() || err != nil && strings.HasSuffix(strings.ToLower(path), ".npz") {
		return demos.Read(path, r.env.Spec())
	}
	scratch, err := os.MkdirTemp("", "gymbridge-demos-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	converted := filepath.Join(scratch, "demos.npz")
	args, line := shim.Minari()
	python := exec.CommandContext(ctx, shim.Interpreter(r.config.Python), append(args, path, converted)...)
	python.Stdin = bytes.NewReader(line)
	if output, err := python.CombinedOutput(); err != nil {
		if len(output) == 0 {
			output = fmt.Appendf(nil, "%v; give --python", err)
		}
		return nil, fmt.Errorf("is no .npz file, so it is taken for a Minari dataset: %s", bytes.TrimSpace(output))
	}
	return demos.Read(converted, r.env.Spec())
}
