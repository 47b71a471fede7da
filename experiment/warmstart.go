package experiment

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment/internal/infer"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/envname"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
)

// origin is what init_from names.
type origin struct {
	path, policyPath string
	// algo is empty unless path is a run folder whose learner this program has.
	algo     string
	settings map[string]string
	wrappers []envs.Wrapper
	// checkpoint is open from the first use of its entries until the warm start ends.
	checkpoint *store.Checkpoint
}

// openOrigin takes the settings from the config of the run that saved the policy.
// Only for a policy that lies in no such run does it infer them from the network.
func openOrigin(path string) (*origin, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, usage.Errorf("init_from: %w; give a run folder or a policy file", err)
	}
	o, dir := &origin{path: path, policyPath: path}, filepath.Dir(path)
	if info.IsDir() {
		if o.policyPath, dir = store.At(path).Path(store.PolicyFile), path; !store.At(path).Has(store.PolicyFile) {
			return nil, usage.Errorf("init_from: %s has no %s; give a run that has saved one, or a policy file", path, store.PolicyFile)
		}
	}
	if name := filepath.Base(o.policyPath); name == store.PolicyFile || name == store.BestFile {
		if config, err := RunConfig(dir); err == nil { // A run of another program's learner has only its policy to give.
			findMovedFile(&config.Network, dir)
			if o.settings = config.fields().Texts(); info.IsDir() {
				o.algo, o.wrappers = config.Algo, config.Wrappers
				return o, nil
			}
		}
	}
	policy, err := policyfile.ReadFile(o.policyPath)
	if err != nil {
		return nil, usage.Errorf("init_from: %w", err)
	}
	if o.wrappers = policy.Env.Wrappers; o.settings == nil {
		o.settings = infer.Settings(policy)
	}
	return o, nil
}

// inherit sets the settings that shape the networks. A value that this learner
// cannot take is refused by name later, when the networks are compared.
func (o *origin) inherit(algo catalog.Algo, fields settings.Fields) {
	for _, field := range fields { // The order matters, since a setting resets its parts.
		if value, ok := o.settings[field.Key]; ok && (algo.Inherits(field.Key) || o.algo != "" && shapesModule(field.Key)) { // Only a run folder may name code.
			_ = field.SetAsShown(value)
		}
	}
}

// inheritWrappers gives a config the origin's wrappers, unless the user has chosen others. Only a run folder
// is trusted to name code. A wrapper that the user names without arguments gets those that the origin gave it.
func (o *origin) inheritWrappers(c *Config, chosen bool) {
	if !chosen && o.algo != "" && len(o.wrappers) > 0 {
		c.Wrappers = o.wrappers
	} else {
		c.Wrappers = settings.KeepArguments(c.Wrappers, o.wrappers)
	}
}

// describe returns what the hooks of a run with that config see of the origin.
func (o *origin) describe(algo catalog.Algo, c *Config) *algos.Origin {
	from := &algos.Origin{Path: o.path, Algo: o.algo, CriticWarmup: c.CriticWarmup}
	from.Differs = func(keys ...string) string {
		for _, field := range c.fields() {
			theirs, ok := o.settings[field.Key]
			if ok && theirs != field.String() && (algo.Inherits(field.Key) || slices.Contains(keys, field.Key)) {
				return field.Key + "=" + theirs
			}
		}
		return ""
	}
	if o.algo != "" && store.At(o.path).Has(store.CheckpointFile) {
		from.Load = o.load
	}
	return from
}

func (o *origin) load(name string, target any) (found bool, err error) {
	if o.checkpoint == nil {
		if o.checkpoint, err = store.At(o.path).Checkpoint(); err != nil {
			return false, err
		}
	}
	if name = learnerEntry + "." + name; !o.checkpoint.Has(name) {
		return false, nil
	}
	return true, o.checkpoint.Get(name, target)
}

// loadPolicy returns the origin's policy. It refuses an env that lacks one of the policy's wrappers,
// since a wrapper can change what an action or an observation means and leave its space as it is.
func (r *run) loadPolicy(o *origin) (*agent.Policy, error) {
	policy, err := agent.LoadWith(o.policyPath, r.opts.Network)
	if err != nil {
		return nil, usage.Errorf("init_from: %w", err)
	}
	var flags []string
	for _, w := range policy.Design().Env.Wrappers {
		if !slices.ContainsFunc(r.spec.Wrappers, func(own envs.Wrapper) bool { return envname.Short(own.Name) == envname.Short(w.Name) }) {
			flags = append(flags, "--wrapper "+usage.Quote(w.Name))
		}
	}
	if len(flags) > 0 && r.config.InheritWrappers {
		return nil, usage.Errorf("init_from: the policy was trained with wrappers that this run lacks; if you trust their code, add %s, or set inherit_wrappers=false to train without them",
			strings.Join(flags, " "))
	}
	return policy, r.checkOfflineOrigin(policy)
}

// warmStart has the learner's hooks finish it, once its policy has begun as the origin's.
func (r *run) warmStart(o *origin, policy *agent.Policy) error {
	if !algos.StatusOf(r.learner).Pretrained {
		return usage.Errorf("%s does not take init_from, since it hands its Options to no algos.Collector", r.algo.Name)
	}
	err := r.warmStartPolicies(policy)
	if o.checkpoint != nil {
		_ = o.checkpoint.Close() // The file was only read.
	}
	return usage.Mark(err)
}

// actorRate is the run's [algos.Options.ActorRate].
func (r *run) actorRate(steps int) float64 {
	held, free := r.state.ActorHeldUntil, r.state.ActorFreeFrom
	if r.config.Time > 0 && r.config.CriticWarmup == nil { // The warm-up was planned for the first estimate of the run's length.
		held, free = min(held, r.length()/4), min(free, r.length())
	}
	switch {
	case steps >= free:
		return 1
	case steps <= held:
		return 0
	}
	return float64(steps-held) / float64(free-held)
}
