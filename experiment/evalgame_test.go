package experiment_test

import (
	"bytes"
	"image"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

const noughtsID = "pettingzoo.classic.tictactoe_v3:env"

// payout is a game of one move each, with returns that no action changes. The last move pays them.
type payout struct {
	returns []float64
	moves   int
}

func (p *payout) Spec() (spec envs.Spec) {
	for _, name := range []string{"a", "b", "c"}[:len(p.returns)] {
		spec.Agents = append(spec.Agents, envs.Agent{Name: name, Observation: envs.Discrete(4), Action: envs.Discrete(2)})
	}
	return spec
}

func (*payout) Seed(uint64)    {}
func (p *payout) Reset() error { p.moves = 0; return nil }
func (p *payout) Turn() int    { return p.moves }

func (p *payout) Observe(int) envs.Observation {
	return envs.Observation{Values: []float64{float64(p.moves)}}
}

func (p *payout) Move(_ []float64, outcomes []envs.Outcome) error {
	p.moves++
	for i, total := range p.returns { // Some of this comes before the agent's first move.
		outcomes[i] = envs.Outcome{Reward: total / float64(len(p.returns)), Terminated: p.moves == len(p.returns)}
	}
	return nil
}

func init() {
	envs.RegisterGame("Payout-v0", func(args envs.Args) (envs.Game, error) {
		p := &payout{}
		return p, args.Read(map[string]any{"returns": &p.returns})
	})
	envs.RegisterOpponent("first-free", func(turn envs.Turn) ([]float64, error) {
		return []float64{float64(max(slices.Index(turn.Observation.Mask, true), 0))}, nil
	})
	envs.RegisterOpponent("corner", func(envs.Turn) ([]float64, error) { return []float64{0}, nil })
}

func briefGame(t *testing.T, env string, changes ...string) *experiment.Config {
	return must(experiment.NewConfig("ppo", env, append([]string{"steps=256", "envs=4", "n_steps=16", "threads=1"}, changes...)...))(t)
}

func playGame(t *testing.T, result *experiment.Result, copies int, opts experiment.EvalOptions) (*experiment.Evaluation, error) {
	config := must(experiment.RunConfig(result.Run))(t)
	env := must(config.Open(t.Context(), copies, experiment.OpenOptions{}))(t)
	defer env.Close()
	return experiment.Evaluate(t.Context(), must(agent.Load(result.PolicyPath()))(t), env, opts)
}

func TestAGamesEpisodeCountsOnceWithAReturnForEachPolicy(t *testing.T) {
	result, _ := train(t, briefGame(t, "Payout-v0", "env_args={returns: [3, 6, 15]}", "policies={c: solo, '*': pair}"))
	e := must(playGame(t, result, 3, experiment.EvalOptions{Episodes: 4}))(t)
	slices.SortFunc(e.PolicyReturns, func(a, b experiment.PolicyReturn) int { return strings.Compare(a.Policy, b.Policy) })
	if !slices.Equal(e.Returns, []float64{8, 8, 8, 8}) || e.Lengths[0] != 3 || !slices.Equal(e.PolicyReturns, []experiment.PolicyReturn{{"pair", 4.5}, {"solo", 15}}) {
		t.Errorf("got %+v", e)
	}
	if logged := rows(t, result.Run); logged[len(logged)-1]["eval/episodic_return/solo"] != "15" {
		t.Errorf("the last row is %v", logged[len(logged)-1])
	}
}

func TestAMatchIsPlayedFromEverySeat(t *testing.T) {
	result, _ := train(t, briefGame(t, "Payout-v0", "env_args={returns: [3, 6, 9]}"))
	e := must(playGame(t, result, 2, experiment.EvalOptions{Episodes: 98, Opponent: "random"}))(t)
	seats := []experiment.Seat{{"a", experiment.Tally{Losses: 33}}, {"b", experiment.Tally{Draws: 33}}, {"c", experiment.Tally{Wins: 33}}}
	// Wilson's interval of a half in 99 games is 0.5 ± 1.96 / (2·√(99 + 1.96²)).
	if m := e.Match; e.Mean != 6 || !slices.Equal(m.Seats, seats) || m.Score != 0.5 || math.Abs(m.Low-0.40337) > 1e-4 || math.Abs(m.High-0.59663) > 1e-4 || m.RandomOpenings {
		t.Errorf("got %+v with %+v", e, m)
	}
}

// In poker, the player who wins the most hands may lose the most chips.
func TestTheRatingGoesByTheMargins(t *testing.T) {
	envs.RegisterGame("Ante-v0", func(envs.Args) (envs.Game, error) { return &ante{payout: payout{returns: []float64{0, 0}}}, nil })
	result, log := train(t, briefGame(t, "Ante-v0", "steps=2048", "self_play=true", "eval_episodes=200"))
	// The first seat wins every game. The policy wins 3 there, and loses 2 on average in the other.
	if m := result.EvalMatch; m.Score != 0.5 || math.Abs(m.WeightedScore-0.6) > 0.04 || *result.EvalRating < 20 {
		t.Errorf("the rating is %v after %+v\n%s", *result.EvalRating, m, log)
	}
}

// ante pays 1 to its first agent, or 3 if that chooses 0.
type ante struct{ payout }

func (a *ante) Move(action []float64, outcomes []envs.Outcome) error {
	if stake := 3 - 2*action[0]; a.moves == 0 {
		a.returns = []float64{stake, -stake}
	}
	return a.payout.Move(action, outcomes)
}

func TestTeamsWhoseReturnsCancelAreRatedByAnOpponent(t *testing.T) {
	const warning = "set eval_opponent=random"
	for returns, want := range map[string]int{"[3, 6, -9]": 1, "[3, 6, 9]": 0, "[0, 0, 0]": 0} {
		if _, log := train(t, briefGame(t, "Payout-v0", "env_args={returns: "+returns+"}", "eval_every=64")); strings.Count(log, warning) != want {
			t.Errorf("with the returns %s, the log is\n%s", returns, log)
		}
	}
	result, log := train(t, briefGame(t, "Payout-v0", "env_args={returns: [3, 6, -9]}", "eval_opponent=random"))
	if result.SelfPlay || result.EvalRating == nil || len(result.EvalMatch.Seats) != 3 || strings.Contains(log, warning) {
		t.Errorf("got %+v after\n%s", result, log)
	}
}

func (p *payout) Draw() image.Image { return image.NewGray(image.Rect(0, 0, p.moves, 1)) }

func TestAVideoOfAGameEndsWithItsFinalPosition(t *testing.T) {
	result, _ := train(t, briefGame(t, "Payout-v0", "env_args={returns: [1, 2]}"))
	env := must(must(experiment.RunConfig(result.Run))(t).Open(t.Context(), 1, experiment.OpenOptions{Render: true}))(t)
	defer env.Close()
	var moves []int
	must(experiment.Evaluate(t.Context(), must(agent.Load(result.PolicyPath()))(t), env, experiment.EvalOptions{Episodes: 2, BeforeStep: func() error {
		moves = append(moves, must(env.(envs.Renderer).Render(t.Context()))(t).Bounds().Dx())
		return nil
	}}))(t)
	if !slices.Equal(moves, []int{0, 1, 2, 0, 1, 2}) {
		t.Errorf("the frames show the positions after %v moves", moves)
	}
}

func TestDeterministicPlayersGetRandomOpenings(t *testing.T) {
	result, _ := train(t, briefGame(t, noughtsID, "frame_stack=2", "recurrent=lstm"))
	// The two seats share each opening, so a policy scores exactly a half against itself.
	if m := must(playGame(t, result, 3, experiment.EvalOptions{Opponent: result.Run}))(t).Match; !m.RandomOpenings || m.DistinctGames < 80 || m.Score != 0.5 {
		t.Errorf("against itself: %+v", m)
	}
	if m := must(playGame(t, result, 1, experiment.EvalOptions{Opponent: "first-free", Episodes: 8}))(t).Match; m.RandomOpenings || m.DistinctGames != 2 || m.High-m.Low < 0.6 {
		t.Errorf("two games, each played four times: %+v", m)
	}
	_, err := playGame(t, result, 1, experiment.EvalOptions{Opponent: "corner"})
	expectError(t, err, false, "the opponent corner: it chose [0]")
}

func TestSelfPlayIsRatedAndResumesExactly(t *testing.T) {
	config := briefGame(t, noughtsID, "steps=1024", "eval_every=128", "eval_opponent=first-free", "eval_stochastic=true")
	whole, log := train(t, config)
	dir := t.TempDir()
	must(experiment.Train(t.Context(), config, experiment.Options{Dir: dir, Hook: func(e experiment.Event) error {
		return map[bool]error{true: experiment.ErrStop}[e.Step >= 500]
	}}))(t)
	resumed, _, err := resume(t.Context(), dir)
	if err != nil || *resumed.EvalRating != *whole.EvalRating || !bytes.Equal(readFile(t, dir, "best.safetensors"), readFile(t, whole.Run, "best.safetensors")) {
		t.Fatalf("the resumed run gave %+v (%v), and the whole one %+v", resumed, err, whole)
	}
	logged, m := rows(t, whole.Run), whole.EvalMatch
	for _, column := range []string{"eval/rating", "eval/win_rate/random", "eval/score/opponent", "eval/score/snapshots"} {
		if logged[len(logged)-1][column] == "" {
			t.Errorf("the last row lacks %s", column)
		}
	}
	if want := float64(m.Wins-m.Losses) / float64(m.Wins+m.Draws+m.Losses); m.Opponent != "first-free" || math.Abs(*whole.EvalReturnMean-want) > 1e-9 {
		t.Errorf("the return is %v after %+v\n%s", *whole.EvalReturnMean, m, log)
	}
}

func TestOpponentsThatCannotPlayAreRefusedBeforeTraining(t *testing.T) {
	const connectFour = "pettingzoo.classic.connect_four_v3:env"
	other, _ := train(t, briefGame(t, noughtsID, "eval_episodes=0"))
	for words, config := range map[string]*experiment.Config{
		"the env is not a game":        briefGame(t, "CartPole-v1", "eval_opponent=random"),
		"it plays only tic-tac-toe":    briefGame(t, connectFour, "eval_opponent=perfect"),
		"player_0":                     briefGame(t, connectFour, "eval_opponent="+other.Run),
		"or one of: random, corner":    briefGame(t, connectFour, "eval_opponent=nobody"),
		"not supported for self-play":  briefGame(t, connectFour, "best_by=success_rate"),
		"make eval_episodes more than": briefGame(t, connectFour, "eval_opponent=random", "eval_episodes=0"),
	} {
		_, err := experiment.Train(t.Context(), config, experiment.Options{Dir: t.TempDir()})
		expectError(t, err, true, words)
	}
}

func TestAPythonOpponentPlaysAsTheSameOneInGo(t *testing.T) {
	file := filepath.Join(t.TempDir(), "bot.py")
	source := `def play(observation, agent, action_mask):
    board = observation["observation"]
    assert board.shape == (3, 3, 2) and (board.sum() % 2 == 0) == (agent == "player_1")
    assert (action_mask == observation["action_mask"]).all()
    return board.sum(axis=2).argmin()
`
	if err := os.WriteFile(file, []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
	result, _ := train(t, briefGame(t, noughtsID, "eval_episodes=0"))
	got := must(playGame(t, result, 1, experiment.EvalOptions{Opponent: file + ":play", Python: testenv.Python(t), Episodes: 40}))(t)
	want := must(playGame(t, result, 1, experiment.EvalOptions{Opponent: "first-free", Episodes: 40}))(t)
	if !slices.Equal(got.Returns, want.Returns) || !slices.Equal(got.Lengths, want.Lengths) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
