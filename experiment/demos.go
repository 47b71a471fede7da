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

func (r *run) heldOutLoss() *float64 {
	if clone, ok := r.learner.(*bc.Learner); ok {
		return clone.HeldOutLoss()
	}
	return nil
}

// addDemos hands the learner the run's demonstrations, if it has any.
func (r *run) addDemos(ctx context.Context) error {
	c := &r.config
	switch {
	case c.Demos == "" && r.algo.Offline:
		return usage.Errorf("%s learns from demonstrations alone; give some", c.Algo)
	case c.Demos == "":
		return nil
	case r.hooks.addDemos == nil:
		return usage.Errorf("%s has no replay that takes demos; use sac, dqn or another off-policy learner, or clone them with imitate and train with --init-from", c.Algo)
	}
	data, err := r.readDemos(ctx)
	if err == nil && !r.restoring {
		err = data.CheckEnv(ctx, r.env)
	}
	if err == nil {
		view := r.view
		view.Demos = data
		err = r.hooks.addDemos(&view)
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

// readDemos reads an .npz, or has Minari write one from a folder or an id.
func (r *run) readDemos(ctx context.Context) (*demos.Data, error) {
	path := r.config.Demos
	if info, err := os.Stat(path); err == nil && !info.IsDir() || err != nil && strings.HasSuffix(strings.ToLower(path), ".npz") {
		return demos.Read(path, r.spec)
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
	return demos.Read(converted, r.spec)
}
