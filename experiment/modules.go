package experiment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/settings/envname"
	"github.com/gymbridge/gymbridge/internal/settings/redact"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/traced"
)

// Modules names the PyTorch modules of a run. docs/networks.md describes them.
type Modules struct {
	Network     string    `key:"network" old:"\"\"" resume:"fixed" help:"file.py:f or module:f, where f(observation_space) returns a PyTorch module that computes features"`
	NetworkArgs envs.Args `key:"network_args" old:"{}" resume:"fixed" help:"keyword arguments of the network function"`
	NetworkHead bool      `key:"network_head" old:"true" resume:"fixed" help:"add the learner's hidden and output layers after the PyTorch network; if false, f(observation_space, outputs) must compute the outputs"`
	AuxLoss     string    `key:"aux_loss" old:"\"\"" resume:"fixed" help:"file.py:g or module:g, where g(features_dim, action_dim) returns a PyTorch module that computes an auxiliary loss for each step"`
	AuxCoef     float64   `key:"aux_coef" range:"[0,inf)" old:"1.0" help:"weight of aux_loss"`

	// Traced is no setting. A study gives it to a run, which looks there before it starts PyTorch.
	Traced *traced.Library
}

func defaultModules() Modules { return Modules{NetworkHead: true, AuxCoef: 1} }

// named reports whether the run has any modules.
func (m *Modules) named() bool { return m.Network != "" || m.AuxLoss != "" }

// validate also makes the paths absolute.
func (m *Modules) validate() error {
	for i, name := range []*string{&m.Network, &m.AuxLoss} {
		if colon := strings.LastIndex(*name, ":"); *name != "" && (colon < 1 || colon == len(*name)-1 || strings.HasSuffix(*name, ".py")) {
			return usage.Errorf("%s is %q; name a function or a class, as file.py:name or module:name", []string{"network", "aux_loss"}[i], *name)
		}
		if path, _ := pythonFile(*name); path != "" && path[0] != '~' { // The file may be gone, once it has been traced.
			whole, _ := filepath.Abs(path)
			*name = cmp.Or(whole, path) + strings.TrimPrefix(*name, path)
		}
	}
	switch {
	case m.Network == "" && (len(m.NetworkArgs) > 0 || !m.NetworkHead):
		return usage.Errorf("network_args and network_head act on the module that network names; give that, or leave them out")
	case m.AuxLoss == "" && m.AuxCoef != 1:
		return usage.Errorf("aux_coef weighs aux_loss; give that, or leave it out")
	}
	return nil
}

// shapesModule reports whether a warm start takes that setting from its origin. An auxiliary loss is each run's own choice.
func shapesModule(key string) bool { return strings.HasPrefix(key, "network") }

// tracer gives a run's learners their modules.
type tracer struct {
	run     *run
	library *traced.Library
	// examples are those on which a module is compared with PyTorch.
	examples examples
	// drawn has the initial weights of the modules so far.
	drawn [][]float32
	// used has the modules so far, and err is the first failure to draw weights.
	used []*traced.Module
	err  error
}

// openTracer finds what has been traced for the run. If nothing has, it
// collects observations now, since the env may not open twice at once.
func (r *run) openTracer(ctx context.Context) error {
	if !r.config.named() {
		return nil
	} else if names := redact.Withheld(r.config.NetworkArgs); len(names) > 0 {
		return usage.Errorf("network_args has %s values, since only a run's own config.yaml keeps those that may be private; add --set network_args.%s=VALUE",
			redact.Mark, strings.Join(names, "=VALUE --set network_args."))
	}
	t := r.newTracer()
	if r.folder != nil {
		if err := t.library.Read(r.folder.Path(traced.File)); err != nil {
			return usage.Mark(err)
		}
	}
	if t.library.Len() == 0 && r.config.Traced == nil && r.config.Network != "" {
		t.examples = r.config.playExamples(ctx)
	}
	return context.Cause(ctx)
}

func (r *run) newTracer() *tracer {
	if r.tracer == nil {
		r.tracer = &tracer{run: r, library: cmp.Or(r.config.Traced, traced.NewLibrary(nil, r.opts.Log))}
	}
	return r.tracer
}

// withModules calls build with the options for the run's modules. Python is open only meanwhile.
func (r *run) withModules(ctx context.Context, opts algos.Options, build func(algos.Options) (algos.Learner, error)) (algos.Learner, error) {
	c := &r.config
	if !c.named() {
		return build(opts)
	}
	t := r.newTracer()
	defer t.library.Close()
	opts.Modules = algos.Modules{Headless: !c.NetworkHead, AuxCoef: &c.AuxCoef}
	if c.Network != "" {
		opts.Modules.Network = func(sees agent.Design, outputs int) (*nn.Module, error) { return t.network(ctx, sees, outputs) }
	}
	if c.AuxLoss != "" {
		opts.Modules.AuxLoss = func(features, actions int) (*nn.Module, bool, error) { return t.auxLoss(ctx, features, actions) }
	}
	learner, err := build(opts)
	if err != nil {
		return nil, cmp.Or(t.err, err)
	}
	for _, name := range []string{c.Network, c.AuxLoss} {
		if name != "" && !slices.ContainsFunc(t.used, func(m *traced.Module) bool { return m.Call.Factory == name }) {
			t.err = cmp.Or(t.err, fmt.Errorf("%s does not use %s, since it hands its Options to no algos.Models", c.Algo, envname.Short(name)))
		}
	}
	if t.err != nil {
		learner.Close()
		return nil, t.err
	}
	return learner, nil
}

func (t *tracer) network(ctx context.Context, sees agent.Design, outputs int) (*nn.Module, error) {
	c := &t.run.config
	env, err := sees.Visible()
	if err != nil {
		return nil, err
	}
	call := traced.Call{Factory: c.Network, Args: c.NetworkArgs}
	if call.Space = new(moduleSpace(env, &call.Depths)); outputs > 0 {
		call.Sizes = []int{outputs}
	}
	module, _, err := t.module(ctx, "network", call, func(int) (rows []float32, kind string, err error) {
		if t.examples == nil {
			t.examples = c.playExamples(ctx)
		}
		return t.examples.inputs(sees)
	})
	if err == nil && outputs > 0 && module.Outputs != outputs {
		err = fmt.Errorf("network %s gives %d outputs where %d were asked for; with network_head=false it also makes "+
			"the value function and the critics, so it must heed its second argument", envname.Short(c.Network), module.Outputs, outputs)
	}
	return module, err
}

func (t *tracer) auxLoss(ctx context.Context, features, actions int) (loss *nn.Module, takesNext bool, err error) {
	call := traced.Call{Factory: t.run.config.AuxLoss, Sizes: []int{features, actions}}
	loss, found, err := t.module(ctx, "aux_loss", call, randomInputs)
	if err != nil {
		return nil, false, err
	} else if loss.Outputs != 1 {
		return nil, false, fmt.Errorf("aux_loss %s gives %d numbers for each row; reduce them to one, as by .mean(dim=1)", envname.Short(call.Factory), loss.Outputs)
	}
	return loss, slices.Contains(found.Takes, "next_features"), nil
}

// module returns the network of a call. Each time that it is initialised, it gets the weights of a new instance.
func (t *tracer) module(ctx context.Context, setting string, call traced.Call, inputs exampleInputs) (*nn.Module, *traced.Module, error) {
	r, name := t.run, setting+" "+envname.Short(call.Factory)
	found, err := t.library.Trace(ctx, r.config.Python, call, func(m *traced.Module, reference traced.Reference) error {
		return compareWithPyTorch(m, reference, inputs)
	})
	var module *nn.Module
	if err == nil {
		module, err = nn.NewModule(found.Network)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", name, err)
	}
	if !slices.Contains(t.used, found) {
		t.used = append(t.used, found)
		for _, note := range found.Notes {
			if !r.restoring {
				r.logf("%s: %s", name, note)
			}
		}
	}
	return module.WithInit(func(params []float32, _ *rand.Rand) {
		if r.restoring || t.library.NoWeights || t.err != nil {
			return
		}
		if err := t.draw(ctx, found, params); err != nil {
			t.err = fmt.Errorf("%s: %w", name, err)
		}
	}), found, nil
}

// draw gives the run's first module the weights that the run's seed gives in PyTorch, and each later one a seed of its own.
func (t *tracer) draw(ctx context.Context, m *traced.Module, params []float32) error {
	c := &t.run.config
	seeds := append([]uint64{c.Seed}, envs.Seeds(c.Seed, "modules", len(t.drawn))...)
	weights, err := t.library.Weights(ctx, c.Python, m, seeds[len(t.drawn)])
	switch {
	case err != nil:
		return err
	case len(weights) != len(params):
		return fmt.Errorf("it has %d weights with one seed, and %d with another; make the same layers on every call", len(params), len(weights))
	case !floats.AllFinite(weights):
		return errors.New("its initial weights are not all finite")
	case len(t.drawn) == 1 && len(weights) > 0 && slices.Equal(weights, t.drawn[0]):
		t.run.logf("Each copy of %s starts with the same weights. Unless they are pretrained, make its layers anew on each call, and set no seed there", envname.Short(m.Call.Factory))
	}
	t.drawn = append(t.drawn, weights)
	copy(params, weights)
	return nil
}

// saveModules lets the run resume without PyTorch, even from before its first checkpoint.
func (r *run) saveModules() error {
	if r.tracer == nil {
		return r.folder.Remove(traced.File) // A start that was killed may have left one.
	}
	file, err := r.tracer.library.Bytes()
	if err != nil {
		return err
	}
	return r.folder.Write(traced.File, file)
}
