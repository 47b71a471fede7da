package experiment_test

import (
	"bytes"
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos/ppo"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
)

const (
	spreadID    = "mpe2.simple_spread_v4:parallel_env"
	listenerID  = "mpe2.simple_speaker_listener_v4:parallel_env"
	ticTacToeID = "pettingzoo.classic.tictactoe_v3:env"
)

func gameConfig(t testing.TB, algo, game string, changes ...string) *experiment.Config {
	t.Helper()
	return tinyConfig(t, algo, append([]string{"env=" + game}, changes...)...)
}

func TestSelfPlayIsChosenLoggedAndStored(t *testing.T) {
	for _, c := range []struct {
		game, change string
		logged, want bool
	}{
		{ticTacToeID, "self_play=auto", true, true}, {ticTacToeID, "self_play=false", false, false},
		{listenerID, "self_play=auto", false, false}, {listenerID, "self_play=true", false, true},
	} {
		result, log := train(t, gameConfig(t, "ppo", c.game, c.change))
		stored := must(experiment.RunConfig(result.Run))(t).SelfPlay
		played := bytes.Contains(readFile(t, result.Run, "metrics.csv"), []byte("self_play/score"))
		if stored == nil || *stored != c.want || played != c.want || strings.Contains(log, "trains by self-play") != c.logged {
			t.Errorf("%s with %s played snapshots: %t, and logged\n%s", c.game, c.change, played, log)
		}
	}
}

func TestPresetsForGamesGiveWayToTheUser(t *testing.T) {
	algo := must(experiment.Lookup[ppo.Config]("ppo"))(t)
	algo.Name, algo.Presets = "ppo_with_game_presets", `
general: {steps: 100, envs: 2, n_steps: 8, n_epochs: 1, batch_size: 8, eval_episodes: 0}
games: {envs: 3, n_epochs: 2, batch_size: 9, gamma: 0.9, net_arch: [5]}
+self_play: {gamma: 0.8, pool_size: 3}
tictactoe: {ent_coef: 0.5}`
	must(0, experiment.Register(algo))(t)
	for game, want := range map[string][]any{"CartPole-v1": {2, 0.99, 0.0, 10}, spreadID: {3, 0.9, 0.0, 10}, ticTacToeID: {3, 0.8, 0.5, 3}} {
		config := must(experiment.NewConfig(algo.Name, game, "n_epochs=1"))(t)
		given := config.Learner.(*ppo.Config)
		given.BatchSize, given.NetArchPi = 7, []int{4}
		result, _ := train(t, config)
		stored := must(experiment.RunConfig(result.Run))(t)
		c := stored.Learner.(*ppo.Config)
		if got := []any{stored.Envs, c.Gamma, c.EntCoef, stored.PoolSize}; !reflect.DeepEqual(got, want) {
			t.Errorf("%s has envs, gamma, ent_coef and pool_size %v, want %v", game, got, want)
		}
		if c.NEpochs != 1 || c.BatchSize != 7 || len(c.NetArchPi) != 1 || given.Gamma != 0.99 {
			t.Errorf("%s has lost a change, or changed the caller's config: %+v", game, c)
		}
	}
}

// The entropy bonus of board games would make a Gaussian's σ grow without limit.
func TestContinuousSelfPlayHasItsOwnPreset(t *testing.T) {
	for _, action := range []envs.Space{envs.Discrete(2), envs.Tuple(envs.Discrete(2), envs.Box([]float64{-1}, []float64{1}))} {
		spec := envs.Spec{Agents: []envs.Agent{{Observation: envs.Discrete(2), Action: envs.Discrete(2)}, {Observation: envs.Discrete(2), Action: action}}}
		c := must(must(experiment.NewConfig("ppo", "duel:env"))(t).ForGame(spec, true))(t).Learner.(*ppo.Config)
		if discrete := action.Kind == envs.KindDiscrete; (c.EntCoef > 0.1) != discrete || (c.TargetKL == nil) != discrete {
			t.Errorf("%v gets ent_coef %v and target_kl %v", action, c.EntCoef, c.TargetKL)
		}
	}
}

func TestAPresetThatShrinksImagesKeepsItsCopies(t *testing.T) {
	screen := envs.Agent{Observation: envs.Box([]float64{0}, []float64{1}, 600, 600), Action: envs.Discrete(2)}
	for game, want := range map[string]int{"pettingzoo.butterfly.pistonball_v6:parallel_env": 8, "other:parallel_env": 1} {
		config := must(must(experiment.NewConfig("ppo", game))(t).ForGame(envs.Spec{Agents: []envs.Agent{screen, screen}}, false))(t)
		if config.Envs != want {
			t.Errorf("%s gets %d copies, want %d", game, config.Envs, want)
		}
	}
}

func TestAgentsOfDifferentKindsThatShareAPolicyArePointedOut(t *testing.T) {
	for game, want := range map[string]bool{spreadID: false, "Rivals-v0": true} {
		if _, log := train(t, gameConfig(t, "ppo", game, "steps=1")); strings.Contains(log, "set policies=separate") != want {
			t.Errorf("%s logged\n%s", game, log)
		}
	}
}

// rivals is simple_spread with an agent of another name.
type rivals struct{ envs.Simultaneous }

func (r rivals) Spec() envs.Spec {
	spec := r.Simultaneous.Spec()
	spec.Agents, spec.State = slices.Clone(spec.Agents), nil
	spec.Agents[0].Name = "rival"
	return spec
}

func init() {
	envs.RegisterGame("Rivals-v0", func(args envs.Args) (envs.Game, error) {
		game, err := envs.MakeGame(spreadID, args)
		return rivals{game.(envs.Simultaneous)}, err
	})
}

func TestWhatIsNotBuiltForGamesIsRefused(t *testing.T) {
	for _, c := range []struct{ algo, env, change, want string }{
		{"ppo", "CartPole-v1", "policies=separate", "policies=separate does nothing, since the env is not a game"},
		{"ppo", "CartPole-v1", "self_play=true", "self_play=true does nothing"},
		{"ppo", "CartPole-v1", "central_value=true", "central_value=true does nothing"},
		{"ppo", spreadID, "pool_size=3", "pool_size=3 does nothing, since the run has no self-play"},
		{"ppo", spreadID, "self_play=true", "only for a game of two agents"},
		{"ppo", spreadID, "share_features_extractor=true", "central_value"},
		{"dqn", spreadID, "demos=some.npz", "demos are not supported for games"},
		{"dqn", spreadID, "her=true", "her is not supported for games"},
		{"sac", spreadID, "seed=1", "for the agent agent_0"},
	} {
		_, err := experiment.Train(t.Context(), gameConfig(t, c.algo, c.env, c.change), experiment.Options{Dir: t.TempDir()})
		expectError(t, err, true, c.want)
	}
}

func TestAGameStartsFromAnotherRun(t *testing.T) {
	for _, algo := range []string{"ppo", "dqn"} {
		origin, _ := train(t, gameConfig(t, algo, spreadID, "policies={agent_0: scout, agent_*: team}"))
		result, log := train(t, gameConfig(t, algo, spreadID, "init_from="+origin.Run, "steps=1", "learning_rate=1e-12"))
		if algo == "ppo" && strings.Count(log, "The policy and the critics start from") != 2 {
			t.Errorf("the log is\n%s", log)
		}
		obs := envs.Observation{Values: make([]float64, 18)}
		for _, name := range []string{"agent_0", "agent_2"} {
			var outputs [2][]float64
			for i, run := range []*experiment.Result{origin, result} {
				actor := must(must(agent.Load(run.PolicyPath()))(t).For(name))(t).Actor(0)
				outputs[i] = must(map[string]func(...envs.Observation) ([]float64, error){"ppo": actor.Probabilities, "dqn": actor.Values}[algo](obs))(t)
			}
			if change := outputs[0][0] - outputs[1][0]; change*change > 1e-6 {
				t.Errorf("%s gives %s %v, where its origin gave %v", algo, name, outputs[1], outputs[0])
			}
		}
		_, err := experiment.Train(t.Context(), gameConfig(t, algo, spreadID, "init_from="+origin.Run, "policies=shared"), experiment.Options{Dir: t.TempDir()})
		expectError(t, err, true, "different policies for agent_0 and agent_1")
	}
}

// hiccuping is a game that fails on every 40th move of any copy.
type hiccuping struct {
	envs.TurnBased
	moves *int
}

func (g hiccuping) Move(action []float64, outcomes []envs.Outcome) error {
	if *g.moves++; *g.moves%40 == 0 {
		return errors.New("hiccup")
	}
	return g.TurnBased.Move(action, outcomes)
}

func TestAGameOutlivesItsFailures(t *testing.T) {
	moves := 0
	envs.RegisterGame("Hiccuping-v0", func(args envs.Args) (envs.Game, error) {
		game, err := envs.MakeGame(ticTacToeID, args)
		return hiccuping{game.(envs.TurnBased), &moves}, err
	})
	result, _ := train(t, gameConfig(t, "ppo", "Hiccuping-v0", "env_restarts=100", "eval_episodes=0"))
	if result.EnvRestarts < 15 || !bytes.Contains(readFile(t, result.Run, "metrics.csv"), []byte("cut_off_steps")) {
		t.Errorf("the run had %d restarts, or logged no steps as cut off", result.EnvRestarts)
	}

	dir := t.TempDir()
	_, err := experiment.Train(t.Context(), gameConfig(t, "dqn", "Hiccuping-v0", "self_play=true", "eval_episodes=0", "steps=150"), experiment.Options{Dir: dir})
	for failures := 1; err != nil; failures++ {
		if expectError(t, err, false, "hiccup"); failures > 30 {
			t.Fatal("the run makes no progress")
		}
		_, _, err = resume(context.Background(), dir)
	}
}
