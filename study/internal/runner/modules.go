package runner

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/format/atomicfile"
	"github.com/gymbridge/gymbridge/internal/store"
	"github.com/gymbridge/gymbridge/internal/traced"
)

// A study traces each PyTorch module once, in the planner. It leaves the trace and the
// initial weights in each run's folder, so that no run needs PyTorch or the module's code.

func hasModules(c *experiment.Config) bool { return c.Network != "" || c.AuxLoss != "" }

// recallModules returns a library with what the folder's runs were given. Until one has trained, the code may change.
func recallModules(out string, log io.Writer) (*traced.Library, error) {
	library := traced.NewLibrary(nil, log)
	files := slices.Concat(glob(out, "*/"+traced.File), glob(out, "*/*/"+traced.File))
	if len(files) == 0 || !hasTrained(out) {
		return library, nil
	}
	for _, path := range files {
		if err := library.Read(path); err != nil {
			return nil, err
		}
	}
	return library, nil
}

// rehearse builds the config's learner, and returns the modules that it took.
func (p *Planner) rehearse(config experiment.Config, env probe, withWeights bool) (*traced.Library, error) {
	config.Traced = traced.NewLibrary(p.modules, nil)
	config.Traced.NoWeights = !withWeights
	return config.Traced, Recover(io.Discard, func() error { return config.Rehearse(env) })
}

// Close ends the Python that traces modules, if it is open.
func (p *Planner) Close() { p.modules.Close() }

// Prepare gives all the runs their modules at once, after which the study can go on without PyTorch.
func (p *Pool) Prepare(ctx context.Context, runs []Run) error {
	defer p.planner.Close()
	for _, r := range runs {
		if err := p.giveModules(ctx, r); err != nil {
			return err
		}
	}
	return nil
}

// giveModules writes them into the folder of a run that has yet to begin.
func (p *Pool) giveModules(ctx context.Context, r Run) error {
	if !hasModules(r.Config) || r.Folder.Has(store.ConfigFile) || ctx.Err() != nil {
		return nil
	}
	p.planner.mu.Lock()
	defer p.planner.mu.Unlock()
	library, err := p.planner.rehearse(*r.config(), r.env, true)
	if err != nil && !errors.Is(err, errCannotStep) { // Such a learner's run traces for itself what it still lacks.
		return cmp.Or(context.Cause(ctx), err)
	}
	file, err := library.Bytes()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(r.Folder.Dir, 0o777); err != nil {
		return err
	}
	return atomicfile.WriteBytes(r.Folder.Path(traced.File), file)
}
