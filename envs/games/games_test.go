package games

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/envs/envtest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestTwinsKeepTheContractWithoutAllocating(t *testing.T) {
	for _, id := range envs.IDs() {
		if !strings.Contains(id, ":") { // It is a second name.
			continue
		}
		envtest.CheckGame(t, func(args envs.Args) (envs.Game, error) { return envs.MakeGame(id, args) }, nil)
		v := must(envs.MakeVector(id, nil, 1)).(envs.GameVector)
		zeros := make([]float64, len(must(v.ResetGames(t.Context(), nil))[0].Acting))
		if n := testing.AllocsPerRun(3, func() {
			for range 60 {
				must(v.StepGames(t.Context(), zeros))
			}
		}); n > 0 {
			t.Errorf("%s allocates %v times in 60 steps", id, n)
		}
		if must(v.(envs.Renderer).Render(t.Context())).Bounds().Empty() {
			t.Errorf("%s draws nothing", id)
		}
	}
}

func turnAt(r *rules, p position, random *rand.Rand) envs.Turn {
	spec, obs := envs.Spec{Agents: []envs.Agent{r.agent(0)}}.ForAgent(0), r.newObservation()
	r.observe(obs, p)
	return envs.Turn{AgentStep: envs.AgentStep{Step: envs.Step{Observation: obs}}, Spec: &spec, Rand: random}
}

// minimax is the search without pruning.
func minimax(r *rules, p position, move, plies int) int {
	next, wins := r.play(p, move)
	if wins {
		return r.cells() - p.pieces()
	}
	var replies []int
	for reply := 0; reply < r.moves() && plies > 1; reply++ {
		if next.free(reply) {
			replies = append(replies, minimax(r, next, reply, plies-1))
		}
	}
	if len(replies) == 0 {
		return 0
	}
	return -slices.Max(replies)
}

func TestSearchDrawsAmongExactlyTheBestMoves(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, c := range []struct {
		*rules
		plies, from int
	}{{connectFour, 2, 0}, {connectFour, 4, 0}, {ticTacToe, 9, 2}} {
		for range 4 {
			for p, over := (position{}), false; !over && p.pieces() < c.cells(); {
				legal, values, chosen := []int{}, []int{}, map[int]bool{}
				for move := range c.moves() {
					if p.free(move) {
						legal = append(legal, move)
					}
				}
				if p.pieces() >= c.from {
					for _, move := range legal {
						values = append(values, minimax(c.rules, p, move, c.plies))
					}
					for range 100 {
						chosen[int(must(Search(c.plies)(turnAt(c.rules, p, random)))[0])] = true
					}
				}
				for i, value := range values {
					if chosen[legal[i]] != (value == slices.Max(values)) {
						t.Fatalf("%d plies at %+v chose %v, but the moves %v are worth %v", c.plies, p, chosen, legal, values)
					}
				}
				p, over = c.play(p, legal[random.IntN(len(legal))])
			}
		}
	}
}

func TestTicTacToeLosses(t *testing.T) {
	turn := turnAt(ticTacToe, position{}, rand.New(rand.NewPCG(1, 2)))
	if losses := must(TicTacToeLosses(func(_ string, obs envs.Observation) ([]float64, error) {
		turn.Observation = obs
		return perfect(turn)
	})); len(losses) > 0 {
		t.Errorf("perfect play loses %v", losses)
	}
	losses := must(TicTacToeLosses(func(_ string, obs envs.Observation) ([]float64, error) {
		return []float64{float64(slices.Index(obs.Mask, true))}, nil
	}))
	for _, game := range [][]int{{6, 0, 7, 1, 8}, {0, 2, 1, 4, 3, 6}} {
		if !slices.ContainsFunc(losses, func(loss []int) bool { return slices.Equal(loss, game) }) {
			t.Errorf("taking the first free cell should lose %v", game)
		}
	}
}
