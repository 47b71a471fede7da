package algos

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/sysmem"
	"github.com/gymbridge/gymbridge/internal/conformance"
)

// latest stands for the policy as it is now, where the number of a snapshot could be.
const latest = -1

// pool chooses the opponents of self-play. Its snapshots are the policies' players after the first.
type pool struct {
	poolState
	policies   []*gamePolicy
	every      func() int
	playLatest float64
	source     *rand.PCG
	rng        *rand.Rand
}

// poolState has exported fields for checkpoints.
type poolState struct {
	// Records has one for each snapshot that has been taken.
	Records []record
	// TakenAt is the step of the newest snapshot.
	TakenAt int
	// Retiring is the snapshot that the next will replace once its episodes have ended, or latest for none.
	Retiring int
}

// A record is how the learning policy has lately done against a snapshot. A win scores 1, and a draw ½.
type record struct{ Score, Games float64 }

// weight is that of prioritised fictitious self-play (Vinyals et al., 2019). Its floor
// keeps a beaten snapshot in play, so that the policy notices if it forgets how to beat it.
func (r record) weight() float64 { return (1-r.Score)*(1-r.Score) + 0.01 }

func newPool(s GameSettings, opts Options, policies []*gamePolicy) (*pool, error) {
	const snapshotsInRun = 50
	for _, p := range policies {
		m := p.x.models
		if err := sysmem.Fit(4*float64(s.PoolSize)*float64(len(m.Agent.Params())), fmt.Sprintf("a pool of %d snapshots", s.PoolSize), "lower pool_size"); err != nil {
			return nil, err
		}
		for range s.PoolSize {
			p.players = append(p.players, player{frozen: m.Agent.Frozen(m.Pool)})
		}
	}
	every := func() int {
		length, _ := opts.lengths()
		return cmp.Or(s.SnapshotEvery, max(length/snapshotsInRun, 1))
	}
	seeds := envs.Seeds(opts.Seed, "pool", 2)
	source := rand.NewPCG(seeds[0], seeds[1])
	return &pool{
		poolState: poolState{Retiring: latest}, policies: policies, playLatest: s.PlayLatest,
		every: every, source: source, rng: rand.New(source),
	}, nil
}

// update takes a snapshot if one is due. In a full pool it replaces the one that wins least, once no table plays that.
func (p *pool) update(steps int, tables []table) {
	if every := p.every(); steps/every == p.TakenAt/every {
		return
	}
	slot := len(p.Records)
	if slot < len(p.policies[0].players)-1 {
		p.Records = append(p.Records, record{})
	} else {
		if p.Retiring == latest {
			p.Retiring = slices.Index(p.Records, slices.MaxFunc(p.Records, func(a, b record) int { return cmp.Compare(a.Score, b.Score) }))
		}
		if slot = p.Retiring; slices.ContainsFunc(tables, func(t table) bool { return t.Snapshot == slot }) {
			return
		}
	}
	for _, policy := range p.policies {
		m := policy.x.models
		m.fetchAgent()
		frozen := policy.players[1+slot].frozen
		copy(frozen.Params(), m.Agent.Params())
		for i, vector := range m.Agent.Vectors() {
			copy(frozen.Vectors()[i], vector)
		}
	}
	p.Records[slot], p.TakenAt, p.Retiring = record{Score: 0.5, Games: 2}, steps, latest
}

// draw returns the opponent for an episode.
func (p *pool) draw() int {
	if p.rng.Float64() < p.playLatest {
		return latest
	}
	chosen, total := latest, 0.0
	for i, r := range p.Records {
		if i == p.Retiring {
			continue
		}
		if total += r.weight(); p.rng.Float64()*total < r.weight() {
			chosen = i
		}
	}
	return chosen
}

// score takes in an episode in which the learning policy's return was that far ahead of a snapshot's, and returns its score.
func (p *pool) score(snapshot int, lead float64) float64 {
	const gamesRemembered = 200
	r, score := &p.Records[snapshot], float64(1+cmp.Compare(lead, 0))/2
	r.Games = min(r.Games+1, gamesRemembered)
	r.Score += (score - r.Score) / r.Games
	return score
}

// ZeroSum reports whether a game has two agents whose returns, in random play, cancel in every episode and are
// not all zero. It resets the games with fixed seeds, so they must be reset again before they are used.
func ZeroSum(ctx context.Context, env envs.GameVector) (bool, error) {
	// Random chess is mostly drawn, so the probe goes on for longer while nobody has won.
	const fewestEpisodes, mostEpisodes, mostSteps = 16, 200, 30_000
	spec := env.Spec()
	if len(spec.Agents) != 2 || spec.OpenEnded {
		return false, nil
	}
	rng, returns := rand.New(rand.NewPCG(0, 0)), make([][2]float64, env.Len())
	specs := [2]envs.Spec{spec.ForAgent(0), spec.ForAgent(1)}
	var actions []float64
	episodes, decided := 0, false
	results, err := env.ResetGames(ctx, envs.Seeds(0, "probe", env.Len()))
	// The episodes of many copies advance together, and need as many steps of each as those of a few do.
	for steps := 0; err == nil && steps < mostSteps/min(env.Len(), 8) && episodes < mostEpisodes && (!decided || episodes < fewestEpisodes); steps++ {
		actions = actions[:0]
		for i, r := range results {
			sums := &returns[i]
			for _, step := range r.Ended {
				sums[step.Agent] += step.Reward
			}
			if r.Over && !r.Skipped {
				if math.Abs(sums[0]+sums[1]) > 1e-5*math.Abs(sums[0]) {
					return false, nil
				}
				episodes, decided = episodes+1, decided || sums[0] != 0
			}
			if r.Over {
				*sums = [2]float64{}
			}
			for _, step := range r.Acting {
				sums[step.Agent] += step.Reward
				action, err := conformance.RandomPlayer(envs.Turn{AgentStep: step, Spec: &specs[step.Agent], Rand: rng})
				if err != nil {
					return false, fmt.Errorf("game %d, agent %s: %w; self_play=false skips the random play that met this", i, step.Name, err)
				}
				actions = append(actions, action...)
			}
		}
		results, err = env.StepGames(ctx, actions)
	}
	if err != nil {
		return false, fmt.Errorf("playing at random, to see whether the game is zero-sum: %w", err)
	}
	return decided, nil
}
