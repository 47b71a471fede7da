package experiment

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// selfPlay reports whether an open run trains by self-play.
func (r *run) selfPlay() bool { return r.spec.IsGame() && *cmp.Or(r.config.SelfPlay, new(false)) }

// rated reports whether an open run is evaluated by matches, whose rating picks its best policy.
func (r *run) rated() bool { return r.selfPlay() || r.spec.IsGame() && r.config.EvalOpponent != "" }

// ForGame returns the config as it is once its env has turned out to be a game, which may be zero-sum (see
// [algos.ZeroSum]). It settles self_play=auto, and gives the presets for games to the settings that nobody has changed.
// [Train] does this itself, since only an open env shows that it is a game.
func (c *Config) ForGame(spec envs.Spec, zeroSum bool) (*Config, error) {
	game := *c
	game.SelfPlay, game.isGame, game.made = cmp.Or(c.SelfPlay, &zeroSum), true, nil
	for _, a := range spec.Agents {
		game.continuous = game.continuous || slices.ContainsFunc(a.Action.Leaves(), func(l envs.Leaf) bool { return l.Kind == envs.KindBox })
	}
	if c.made == nil {
		return &game, nil
	}
	layers := c.made.layers
	layers.selfPlay, layers.continuous = game.SelfPlay, game.continuous
	tuned, err := layers.resolve(c.made.record)
	if err != nil {
		return nil, err
	}
	// A preset that adds wrappers has chosen its envs for the observations that they give.
	if _, chosen := settings.Lookup("envs", layers.file.Entries, layers.changes); !chosen && len(tuned.Wrappers) <= len(c.Wrappers) {
		tuned.Envs = min(tuned.Envs, mostCopies(spec))
	}
	game.Learner, game.baseline = c.copyLearner(), tuned.baseline
	own, theirs := game.fields().Texts(), tuned.fields().Texts()
	for _, field := range game.fields() { // The order matters, since a setting resets its parts.
		wanted := own[field.Key]
		if wanted == c.made.settings[field.Key] { // Otherwise a program has edited the field.
			wanted = theirs[field.Key]
		}
		if field.String() != wanted && err == nil {
			err = field.SetAsShown(wanted)
		}
	}
	return &game, cmp.Or(err, game.validate())
}

// mostCopies limits the copies that a preset asks for, since a rollout of many agents that each see an image would fit in no memory.
func mostCopies(game envs.Spec) int {
	const mostValues = 1 << 20 // All the agents of all the copies observe this many at a time.
	values := 1
	for _, a := range game.Agents {
		values += a.Observation.Size()
	}
	return max(mostValues/values, 1)
}

// openGame finishes the config of a run whose env has turned out to be a game, and opens that again if it must.
func (r *run) openGame(ctx context.Context, from *origin) error {
	games, ok := r.env.(envs.GameVector)
	if !ok || !r.spec.IsGame() {
		return nil
	}
	c, zeroSum := &r.config, false
	if r.algo.Offline || c.Demos != "" {
		return usage.Errorf("%s is a game, and demos are not supported for games; train without them, by any learner but iql and imitate", r.spec.ID)
	}
	if c.SelfPlay == nil {
		var err error
		if zeroSum, err = algos.ZeroSum(ctx, games); err != nil {
			return err
		}
	}
	if zeroSum {
		r.logf("The two agents' returns cancel in random play, so the run trains by self-play; self_play=false turns that off")
	}
	game, err := c.ForGame(r.spec, zeroSum)
	if err != nil {
		return err
	}
	reopen := game.Envs != c.Envs || !maps.Equal(settings.Of(&game.Source).Texts(), settings.Of(&c.Source).Texts())
	*c, r.refusals = *game, nil
	if err := r.bindHooks(from); err != nil || !reopen {
		return err
	}
	r.warn(r.env.Close())
	return r.openEnvs(ctx)
}

// findUnusedGameSettings is the Check of the settings for games.
func (r *run) findUnusedGameSettings() {
	switch c := &r.config; {
	case !r.spec.IsGame():
		r.unused("the env is not a game of several agents", &c.Policies, &c.SelfPlay, &c.PoolSize, &c.SnapshotEvery, &c.PlayLatest)
	case !r.selfPlay():
		r.unused("the run has no self-play", &c.PoolSize, &c.SnapshotEvery, &c.PlayLatest)
	}
}

// checkFit refuses a learner that cannot act in the env, or for one of a game's agents.
func (r *run) checkFit() error {
	agents := r.spec.Agents
	if !r.spec.IsGame() {
		agents = []envs.Agent{{Action: r.spec.Action}}
	}
	for _, a := range agents {
		err := r.algo.Fits(a.Action)
		if err == nil {
			continue
		}
		if others := catalog.Fitting(a.Action); len(others) > 0 {
			err = fmt.Errorf("it %w; use %s", err, strings.Join(others, ", "))
		}
		if a.Name != "" {
			err = fmt.Errorf("for the agent %s, %w", a.Name, err)
		}
		return usage.Errorf("%s does not fit %s: %w", r.algo.Name, r.spec.ID, err)
	}
	return nil
}

// constructor returns what makes the run's learner. A game gets one of the configured learners for each policy.
func (r *run) constructor(ctx context.Context) func(algos.Options) (algos.Learner, error) {
	build, env, s := r.hooks.build, r.env, r.config.GameSettings
	if !r.spec.IsGame() {
		return func(opts algos.Options) (algos.Learner, error) { return build(env, opts) }
	}
	games, ok := env.(envs.GameVector)
	if s.SelfPlay = new(r.selfPlay()); !ok {
		games = rehearsedGames{env: env}
	}
	return func(opts algos.Options) (algos.Learner, error) {
		learner, err := algos.NewGameLearner(ctx, games, s, opts, func(opts algos.Options) (algos.Learner, error) { return build(nil, opts) })
		if err != nil {
			return nil, err
		}
		return learner, nil
	}
}

// rehearsedGames stands in for a game in [Config.Rehearse], which needs only its spec and its length.
type rehearsedGames struct {
	envs.GameVector
	env envs.Vector
}

func (g rehearsedGames) Spec() envs.Spec { return g.env.Spec() }
func (g rehearsedGames) Len() int        { return g.env.Len() }

// policies returns those that the run trains. An env that is not a game has one, without a name.
func (r *run) policies() []algos.GamePolicy {
	if game, ok := r.learner.(*algos.GameLearner); ok {
		return game.Policies()
	}
	return []algos.GamePolicy{{Spec: r.spec, Learner: r.learner}}
}

// checkPolicies calls the Check hook for each policy. A setting is unused only if it is so for them all.
func (r *run) checkPolicies() error {
	defer func() { r.view.Unused = r.unused }()
	policies, unusedBy := r.policies(), map[any]int{}
	for i, p := range policies {
		r.view.Env, r.view.Learner = p.Spec, p.Learner
		r.view.Unused = func(reason string, settings ...any) {
			for _, setting := range settings {
				if unusedBy[setting] != i {
					continue
				}
				if unusedBy[setting]++; i == len(policies)-1 {
					r.unused(reason, setting)
				}
			}
		}
		if err := r.hooks.check(&r.view); err != nil {
			return err
		}
	}
	return nil
}

// warmStartPolicies calls the WarmStart hook for each policy, which sees its own part of the origin's checkpoint.
func (r *run) warmStartPolicies(from *agent.Policy) error {
	policies, origin := r.policies(), *r.view.From
	for _, p := range policies {
		view, own := r.view, origin
		view.Env, view.Learner, view.From, view.Steps = p.Spec, p.Learner, &own, r.view.Steps/len(policies) // ActorRate counts the policy's own steps.
		if from.Agents() != nil && origin.Load != nil {
			name := from.Agents()[0].Policy // An ordinary env can start only from a game with one policy.
			if len(p.Agents) > 0 {
				name, _ = agent.Assigned(from.Agents(), p.Agents[0])
			}
			own.Load = func(entry string, target any) (bool, error) { return origin.Load("policy."+name+"."+entry, target) }
		}
		if len(policies) > 1 {
			view.Logf = func(format string, args ...any) { r.logf("For %s: %s", p.Name, fmt.Sprintf(format, args...)) }
		}
		if err := r.hooks.warmStart(&view); err != nil {
			return err
		}
		r.state.ActorHeldUntil, r.state.ActorFreeFrom = max(r.state.ActorHeldUntil, view.ActorHeldUntil), max(r.state.ActorFreeFrom, view.ActorFreeFrom)
	}
	return nil
}

// explainPolicies logs which agents each policy of a game acts for, and what its value function sees.
func (r *run) explainPolicies() {
	const mostNamed = 6
	for _, p := range r.policies() {
		if p.Name == "" {
			return
		}
		line := fmt.Sprintf("The policy %s acts for %s", p.Name, strings.Join(p.Agents[:min(len(p.Agents), mostNamed)], ", "))
		if len(p.Agents) > mostNamed {
			line += fmt.Sprintf(" and %d more", len(p.Agents)-mostNamed)
		}
		if state := p.Learner.Policy().Design().State; state != nil && reflect.DeepEqual(state, r.spec.State) {
			line += ". Its value function also sees the game's state (MAPPO)"
		} else if state != nil {
			line += ". Its value function also sees all the agents' observations (MAPPO)"
		}
		r.logf("%s", line)
		if r.config.Policies == "shared" && !r.spec.TurnBased && slices.ContainsFunc(p.Agents, func(name string) bool { return !strings.HasPrefix(name, p.Name) }) {
			r.logf("It is not told which of them it acts for. If their goals differ, and their observations do not show that, set policies=separate")
		}
	}
}
