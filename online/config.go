package online

import (
	"cmp"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// Config says what learns, and within which limits. Only Algo is needed.
// The run folder stores Algo and Settings. The other fields hold for one [Open].
type Config struct {
	// Algo names an off-policy learner, or one that learns from rollouts, such as "ppo".
	Algo string
	// Settings are KEY=VALUE pairs, as after --set: "gamma=0.9", "init_from=runs/iql".
	// When a run resumes, they change its stored settings as [experiment.Resume] does.
	Settings []string
	// Network is as in [experiment.Options].
	Network nn.Builder

	// RewardTimeout is how long a decision waits for its reward. 0 means an hour.
	RewardTimeout time.Duration
	// MissingReward, if set, is the reward of a decision that has waited in vain. Otherwise nothing is learned from that decision.
	MissingReward *float64
	// StreamTimeout is how long a stream stays open without a decision. 0 means an hour.
	StreamTimeout time.Duration
	// MaxPending is the most decisions to keep while they wait for rewards or for their streams to go on.
	// Past it, the longest wait times out early, with the others of its segment. 0 means as many as take about 256 MiB.
	MaxPending int
	// MaxLogBytes is the size past which the oldest files of the log of decisions are deleted. 0 means 1 GiB.
	MaxLogBytes int64
	// Log receives notes, warnings and errors. Nil means [os.Stderr].
	Log io.Writer
}

// withDefaults checks the limits, and fills in those that are 0.
func (c Config) withDefaults(spec envs.Spec) (Config, error) {
	const pendingBytes, overhead, leastLog = 256 << 20, 400, 1 << 20
	switch {
	case c.RewardTimeout < 0 || c.StreamTimeout < 0 || c.MaxPending < 0:
		return c, usage.Errorf("the timeouts and the limit on pending decisions cannot be negative")
	case c.MaxLogBytes != 0 && c.MaxLogBytes < leastLog:
		return c, usage.Errorf("the log of decisions needs at least %d bytes, not %d", leastLog, c.MaxLogBytes)
	case c.MissingReward != nil && !isReward(*c.MissingReward):
		return c, usage.Errorf("the missing reward is %v; it must be a finite float32", *c.MissingReward)
	case c.MissingReward != nil:
		c.MissingReward = new(*c.MissingReward)
	}
	stepBytes := int64(overhead + 8*spec.Action.Size())
	for _, leaf := range spec.Observation.Leaves() {
		if stepBytes += int64(leaf.Size()); !leaf.IsImage() {
			stepBytes += 7 * int64(leaf.Size())
		}
	}
	c.RewardTimeout, c.StreamTimeout = cmp.Or(c.RewardTimeout, time.Hour), cmp.Or(c.StreamTimeout, time.Hour)
	c.MaxPending, c.MaxLogBytes = cmp.Or(c.MaxPending, int(max(pendingBytes/stepBytes, 2*segmentSteps))), cmp.Or(c.MaxLogBytes, 1<<30)
	c.Log = cmp.Or[io.Writer](c.Log, os.Stderr)
	return c, nil
}

// complete returns the spec with what an env's would get when it opens: its name, its sets and the source of its masks.
func (c *Config) complete(spec envs.Spec) (envs.Spec, error) {
	if spec.IsGame() {
		return spec, errors.New("games are not supported for online runs; give the spaces of one agent, and each agent a stream")
	} else if err := spec.Validate(); err != nil {
		return spec, err
	}
	if _, err := spec.MaskLeaf(); err == nil && spec.MaskSource == "" {
		spec.MaskSource = envs.MaskFromObservation
	}
	spec.ID = cmp.Or(spec.ID, experiment.LiveEnv)
	sets := envs.Sets{ActionOver: spec.ActionOver}
	fields := settings.Of(&sets)
	own := slices.DeleteFunc(slices.Clone(c.Settings), func(pair string) bool {
		key, _, _ := strings.Cut(pair, "=")
		_, err := fields.Find(key)
		return err != nil
	})
	if err := fields.Change(own); err != nil || len(own) == 0 && spec.ActionOver != "" {
		return spec, err
	}
	return sets.Apply(spec)
}

func isReward(x float64) bool { return math.Abs(x) <= math.MaxFloat32 }

// runKeys are the settings of a run, as opposed to those of its learner, that mean something without an env.
var runKeys = strings.Fields("preset seed schedule_steps threads device log_every init_from critic_warmup entities max_entities action_over action_options")

// forced are the values that a learner's settings need in a run without an env or a last step.
var forced = []struct{ key, value, reason string }{
	{"lr_schedule", "constant", "it has no last step to decay to"},
	{"clip_schedule", "constant", "it has no last step to decay to"},
	{"find_action_range", "false", "it has no env to try actions in"},
	{"her", "false", "it has no env to compute the rewards of other goals"},
	{"recurrent", "none", "its recorded steps lack the policy's memory"},
}

// defaultScheduleSteps is the length of the schedules, such as that of ε. They then hold their final values.
const defaultScheduleSteps = "50000"

// changes returns the settings of a new run, and those with which a stored run resumes.
func (c *Config) changes() (fresh, resumed []string, err error) {
	if c.Algo == "" {
		return nil, nil, usage.Errorf("no learner is named; give one, such as dqn or ppo")
	}
	algo, err := catalog.Find(c.Algo)
	if err != nil {
		return nil, nil, err
	}
	own, run := settings.Of(algo.Default()), settings.Of(&experiment.Config{})
	has := func(key string) bool { _, err := own.Find(key); return err == nil }
	if algo.Offline || !has("buffer_size") && !has("gae_lambda") {
		return nil, nil, usage.Errorf("%s is not supported for online runs, which need a critic that learns from new steps; use ppo, dqn, sac or another online learner", algo.Name)
	}
	for _, pair := range c.Settings {
		key, value, _ := strings.Cut(pair, "=")
		switch field, notFound := run.Find(key); {
		case notFound != nil && !strings.HasPrefix(key, "env_args."):
		case field.Key == "steps":
			return nil, nil, usage.Errorf("an online run has no last step; for the length of its schedules, set schedule_steps")
		case !slices.Contains(runKeys, field.Key):
			return nil, nil, usage.Errorf("%s is not supported for online runs, which have only these settings beside their learner's: %s", key, strings.Join(runKeys, ", "))
		case field.Key == "init_from" && value != "": // A resumed run compares the path, whose file may have gone.
			if value, err = filepath.Abs(value); err != nil {
				return nil, nil, err
			}
			pair = key + "=" + value
		}
		resumed = append(resumed, pair)
	}
	length, _ := settings.Lookup("schedule_steps", nil, resumed)
	if length == "" || length == "0" {
		length = defaultScheduleSteps
	}
	fresh = []string{"envs=1", "eval_episodes=0", "threads=1", "steps=" + length}
	for _, f := range forced {
		if value, given := settings.Lookup(f.key, nil, resumed); given && !strings.EqualFold(value, f.value) {
			return nil, nil, usage.Errorf("an online run cannot have %s=%s, since %s; leave it out", f.key, value, f.reason)
		} else if has(f.key) {
			fresh = append(fresh, f.key+"="+f.value)
		}
	}
	return append(fresh, resumed...), append(resumed, "algo="+algo.Name), nil
}
