package bridge_test

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/gymbridge/gymbridge/bridge"
	"github.com/gymbridge/gymbridge/envs"
	_ "github.com/gymbridge/gymbridge/envs/games"
	"github.com/gymbridge/gymbridge/internal/protocol/wire"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
	"github.com/gymbridge/gymbridge/internal/vecenv"
)

func game(name string) string {
	return filepath.Join(testenv.Root(), "bridge", "testdata", "games.py") + ":" + name
}

func openGame(t testing.TB, opts bridge.Options) envs.GameVector {
	t.Helper()
	if opts.Python == "" && opts.Remotes == nil {
		opts.Python = testenv.Python(t)
	}
	opts.Stderr = io.Discard
	v, err := bridge.Open(t.Context(), opts)
	must(t, err)
	t.Cleanup(func() { _ = v.Close() })
	return v.(envs.GameVector)
}

// show words a result as, for each agent, its name, observation, reward and whatever else it has.
func show(r envs.GameResult) string {
	var words []string
	add := func(when bool, word ...any) {
		if when {
			words = append(words, fmt.Sprint(word...))
		}
	}
	list := func(steps []envs.AgentStep, state envs.Observation) {
		for _, s := range steps {
			add(true, s.Name, s.Observation.Values, "=", s.Reward)
			add(s.Agent != s.Role, "#", s.Agent, "/", s.Role)
			add(s.First, "first")
			add(s.Terminated, "terminated")
			add(s.Truncated, "truncated")
			add(s.Observation.Mask != nil, s.Observation.Mask)
			add(len(s.Info) > 0, s.Info)
		}
		add(len(steps) > 0 && state.Values != nil, "state", state.Values)
	}
	list(r.Ended, r.EndState)
	add(r.Over, "OVER")
	add(r.Skipped, "SKIPPED")
	list(r.Acting, r.State)
	return strings.Join(words, " ")
}

// playScript resets, takes the given steps, and shows each result of each game on a line.
func playScript(t testing.TB, v envs.GameVector, steps ...[]float64) (string, error) {
	var lines []string
	results, err := v.ResetGames(t.Context(), envs.Seeds(1, "test", v.Len()))
	for ; err == nil; steps = steps[1:] {
		for _, r := range results {
			lines = append(lines, show(r))
		}
		if len(steps) == 0 {
			break
		}
		results, err = v.StepGames(t.Context(), steps[0])
	}
	return strings.Join(lines, "\n"), err
}

func wantPlay(t *testing.T, v envs.GameVector, want string, steps ...[]float64) {
	t.Helper()
	got, err := playScript(t, v, steps...)
	if want = strings.TrimSpace(want); err != nil || got != want {
		t.Errorf("got the error %v after\n%s\nwant\n%s", err, got, want)
	}
}

var relaySteps = [][]float64{{1, 2}, {2, 1, 0.5}, {1, 4}}

const relay = `
coach[0]=0 first [false true true] runner[0]=0 first state[0]
coach[1]=1 map[t:1] runner[1]=2 anchor[1 1]=7 first state[10]
runner[2]=1 terminated state[20] coach[2]=2 map[t:2] anchor[2 2]=0.5 state[20]
coach[3]=1 truncated map[t:3] anchor[3 3]=4 truncated state[30] OVER coach[0]=0 first [false true true] runner[0]=0 first state[0]`

func TestAgentsJoinAndLeaveAParallelGame(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"Relay", "relay_in_turns"} {
		v := openGame(t, bridge.Options{Env: game(name), Render: true})
		if spec := v.Spec(); spec.TurnBased || spec.OpenEnded || len(spec.Agents) != 3 || spec.Agents[2].Action.Kind != envs.KindBox || spec.RenderFPS != 5 {
			t.Errorf("%s has the spec %+v", name, spec)
		}
		if _, err := v.Reset(t.Context(), nil); !errors.Is(err, envs.ErrGame) || vecenv.AsAsync(v) != nil {
			t.Errorf("%s passes for a plain env: %v", name, err)
		}
		_, err := playScript(t, v, []float64{1, 3})
		wantFailure(t, err, "agent runner: action has 3")
		_, err = playScript(t, v, []float64{1})
		wantFailure(t, err, "2 acting agents")
		wantPlay(t, v, relay, relaySteps...)
		if picture, err := v.(envs.Renderer).Render(t.Context()); err != nil || picture.Bounds().Dx() != 3 {
			t.Errorf("%s drew %v: %v", name, picture, err)
		}
	}
}

func TestAFilmedGameShowsItsFinalPosition(t *testing.T) {
	t.Parallel()
	v := openGame(t, bridge.Options{Env: game("Relay"), Render: true})
	for range 2 {
		_, err := v.ResetGames(t.Context(), nil)
		must(t, err)
		for step, over := 0, false; ; step++ {
			picture, err := v.(envs.Renderer).Render(t.Context())
			must(t, err)
			if shown, _, _, _ := picture.At(0, 0).RGBA(); int(shown>>8) != step {
				t.Fatalf("after %d steps, the picture is of step %d", step, shown>>8)
			} else if over {
				break
			}
			results, err := v.StepGames(t.Context(), relaySteps[step])
			must(t, err)
			over = results[0].Over
		}
	}
}

func TestAGameTakesWrappersAndAStepLimit(t *testing.T) {
	t.Parallel()
	v := openGame(t, bridge.Options{
		Env: game("Relay"), Args: envs.Args{"max_episode_steps": 1, "fault": "stateless"}, Wrappers: []envs.Wrapper{{Name: game("Doubled")}},
	})
	wantPlay(t, v, `
coach[0]=0 first [false true true] runner[0]=0 first
coach[1]=2 truncated map[t:1] runner[1]=4 truncated anchor[1 1]=14 first truncated OVER coach[0]=0 first [false true true] runner[0]=0 first`, relaySteps[0])
	if warnings := vecenv.As[vecenv.Bridged](v).Warnings(); len(warnings) > 0 || v.Spec().MaxSteps != 1 {
		t.Errorf("the warnings are %q, and the limit is %d", warnings, v.Spec().MaxSteps)
	}
}

func TestATurnClosesAtTheSameAgentsNextTurn(t *testing.T) {
	t.Parallel()
	v := openGame(t, bridge.Options{Env: game("Nim"), Args: envs.Args{"max_episode_steps": 3}})
	if spec := v.Spec(); !spec.TurnBased || spec.State != nil {
		t.Errorf("the spec is %+v", spec)
	}
	wantPlay(t, v, `
left[4]=0 first
right[3]=0.25 first [true true]
left[1]=0.25 [true false]
right[0]=-1 terminated [false false] left[0]=1 terminated OVER left[4]=0 first
right[3]=0.25 first [true true]
left[2]=0.25 [true true]
left[1]=0 truncated right[1]=0.25 truncated [true false] OVER left[4]=0 first`,
		[][]float64{{1}, {2}, {1}, {1}, {1}, {1}}...)
}

func TestEveryResetOfAGameGetsTheOptions(t *testing.T) {
	t.Parallel()
	wantPlay(t, openGame(t, bridge.Options{Env: game("Nim"), ResetOptions: envs.Args{"stones": 1}}), `
left[1]=0 first
right[0]=-1 first terminated [false false] left[0]=1 terminated OVER left[1]=0 first`, []float64{1})
}

func TestAGameNeedsNoPossibleAgents(t *testing.T) {
	t.Parallel()
	steps := [][]float64{make([]float64, 2), make([]float64, 4), make([]float64, 6), make([]float64, 6)}
	together := openGame(t, bridge.Options{Env: game("Shop"), Envs: 2, Workers: 1})
	if spec := together.Spec(); !spec.OpenEnded || len(spec.Agents) != 2 || spec.Agents[1].Name != "customer_1" {
		t.Errorf("the spec is %+v", spec)
	}
	got, err := playScript(t, together, steps...)
	must(t, err)
	wantText(t, got, "customer_2", "#2/1 first", "#3/1 first", "#2/1 terminated")

	// These copies share a generator, so the trial must give each a process.
	apart := openGame(t, bridge.Options{Env: game("Shop"), Args: envs.Args{"shared": true}, Envs: 2, Workers: 1, Isolate: "auto", TaskSeed: new(0)})
	wantText(t, fmt.Sprint(vecenv.As[vecenv.Bridged](apart).Warnings()), "in one process disturb each other")
	wantPlay(t, apart, got, steps...)
}

func TestFaultsOfGamesAreNamed(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ env, fault, want string }{
		{"Relay", "die", "exit status 3"},
		{"Relay", "shape", "step 2: agent anchor: observation has the shape (3,)"},
		{"Relay", "nan", "step 2: agent coach: reward is NaN"},
		{"Relay", "vanish", "runner has left agents, but is neither terminated nor truncated"},
		{"Relay", "stranger", "agent fan: it is in agents, but not in possible_agents"},
		{"Nim", "linger", "step must call self._was_dead_step"},
		{"Nim", "vanish", "left has left agents without a last turn"},
	} {
		steps := map[string][][]float64{"Relay": relaySteps, "Nim": {{2}, {2}}}[c.env]
		_, err := playScript(t, openGame(t, bridge.Options{Env: game(c.env), Args: envs.Args{"fault": c.fault}}), steps...)
		wantFailure(t, err, c.want)
	}
}

func TestSettingsThatAGameCannotTakeAreRefused(t *testing.T) {
	t.Parallel()
	_, err := tryOpen(t, bridge.Options{Env: game("Nim"), MaskSource: "method"})
	wantSetup(t, err, "mask_source=method is not for games")
	_, err = tryOpen(t, bridge.Options{Env: game("Relay"), Wrappers: []envs.Wrapper{{Name: "gymnasium.wrappers:ClipAction"}}})
	wantSetup(t, err, "is a game, and the wrapper gymnasium.wrappers:ClipAction failed")
	_, err = tryOpen(t, bridge.Options{Env: "classic/conect_four_v3"})
	wantSetup(t, err, "did you mean classic/connect_four-v3?")
}

func TestAFailedGameIsReplaced(t *testing.T) {
	t.Parallel()
	var failure error
	v := openGame(t, bridge.Options{
		Env: game("Relay"), Args: envs.Args{"fault": "hang"}, StepTimeout: 2 * time.Second,
		Restart: func(err error) bool { failure = err; return true },
	})
	v.(interface{ OmitState() }).OmitState()
	wantPlay(t, v, `
coach[0]=0 first [false true true] runner[0]=0 first
coach[1]=1 map[t:1] runner[1]=2 anchor[1 1]=7 first
OVER SKIPPED coach[0]=0 first [false true true] runner[0]=0 first
coach[1]=1 map[t:1] runner[1]=2 anchor[1 1]=7 first`, relaySteps[0], relaySteps[1], relaySteps[0])
	wantFailure(t, failure, "env 0, step 2: no answer to step", "in fail")
}

func TestAPythonServerOffersAGame(t *testing.T) {
	t.Parallel()
	server := servePython(t, game("Relay"), "--max-envs", "1")
	wantPlay(t, openGame(t, bridge.Options{Env: game("Relay"), Remotes: []string{server.url}}), relay, relaySteps...)
	_, err := tryOpen(t, bridge.Options{Env: game("Relay"), Envs: 2, Remotes: []string{server.url}})
	wantSetup(t, err, "--max-envs")
}

// randomPlay returns what v answers to seeded random legal actions, each of which is Discrete.
func randomPlay(t testing.TB, v envs.GameVector, steps int) string {
	t.Helper()
	var out strings.Builder
	random := rand.New(rand.NewPCG(1, 2))
	results, err := v.ResetGames(t.Context(), envs.Seeds(1, "test", v.Len()))
	for ; err == nil && steps > 0; steps-- {
		var actions []float64
		for _, r := range results {
			fmt.Fprintln(&out, show(r))
			for _, step := range r.Acting {
				spec := v.Spec().ForAgent(step.Role)
				spec.MaskSource = envs.MaskFromObservation
				mask, _ := envs.NewChecker(spec).MaskOf(step.Observation, new([]bool))
				action := random.IntN(spec.Action.Choices(0))
				for mask != nil && !mask[action] {
					action = random.IntN(len(mask))
				}
				actions = append(actions, float64(action))
			}
		}
		results, err = v.StepGames(t.Context(), actions)
	}
	must(t, err)
	return out.String()
}

func TestServedGoGamesMatchLocalOnes(t *testing.T) {
	url, _ := serveGo(t, bridge.ServeOptions{})
	for _, id := range []string{"pettingzoo.classic.tictactoe_v3:env", "mpe2.simple_speaker_listener_v4:parallel_env"} {
		local, err := envs.MakeVector(id, nil, 3)
		must(t, err)
		remote := openGame(t, bridge.Options{Env: id, Envs: 3, Workers: 2, Remotes: []string{url}})
		if !reflect.DeepEqual(remote.Spec(), local.Spec()) {
			t.Errorf("the server has the spec\n%+v\nnot\n%+v", remote.Spec(), local.Spec())
		}
		if got, want := randomPlay(t, remote, 60), randomPlay(t, local.(envs.GameVector), 60); got != want || !strings.Contains(got, "OVER") {
			t.Errorf("%s plays\n%.1000s\nnot\n%.1000s", id, got, want)
		}
		remote.(interface{ OmitState() }).OmitState()
		if got := randomPlay(t, remote, 30); strings.Contains(got, "state") {
			t.Errorf("%s still has a state:\n%.1000s", id, got)
		}
	}
}

func TestClientRefusesMalformedGames(t *testing.T) {
	agents := []envs.Agent{{Name: "a", Observation: envs.Discrete(2), Action: envs.Discrete(2)}}
	opened := wire.Describe(envs.Spec{ID: "Mock-v0", Observation: envs.Discrete(2), Action: envs.Discrete(2), Agents: agents, OpenEnded: true}, nil)
	report := func(agent int, guest any, terminated bool) []any {
		return []any{[]any{agent, guest, true, []any{make([]byte, 8), nil}, 0, terminated, false, map[string]any{}}}
	}
	for want, acting := range map[string][]any{
		"agent 1 is not listed":    report(1, nil, false),
		"the number -1":            report(-1, nil, false),
		"the number 1000000":       report(1e6, []any{0, "b"}, false),
		"the number 5":             report(1, []any{5, "b"}, false),
		"agent 0 has a role":       report(0, []any{0, "b"}, false),
		"done=true":                report(0, nil, true),
		"no agent is there to act": {},
	} {
		frame, _ := wire.NewEncoder().Message(wire.TypeReset, []any{[]any{[]any{}, nil, false, acting, nil}})
		_, err := playScript(t, openGame(t, mockServer(t, opened, func(conn *websocket.Conn) {
			_, _, _ = conn.ReadMessage()
			_ = conn.WriteMessage(websocket.BinaryMessage, frame[wire.HeaderSize:])
			_, _, _ = conn.ReadMessage()
		})))
		wantFailure(t, err, want)
	}
}
