package conformance

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/features"
)

// A mark has the checksums of what one call to the env returned. Info is left out, since it may hold timings.
type mark struct {
	observed uint32 // observations and masks
	outcome  uint32 // rewards and the ends of episodes
}

// trace has a mark for each call to the env.
type trace []mark

// firstDifference returns where two traces part, or -1 if one starts with the other.
func firstDifference(a, b trace) int {
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] {
			return i
		}
	}
	return -1
}

// player acts at random. Every new player makes the same draws.
type player struct {
	vector envs.Vector
	random envs.Rand
	// These are optional. Alter changes each action before it is taken, and stop ends the play.
	survey *survey
	alter  alteration
	stop   func(step int, latest mark) bool

	acting []prompt
	maskOf []func(envs.Observation) []bool // by role
	buffer []byte
}

// prompt is an env, or an agent of a game, that must act.
type prompt struct {
	name string
	role int
	mask []bool
}

func (p *player) clone() *player {
	return &player{random: p.random, acting: slices.Clone(p.acting), maskOf: p.maskOf}
}

// playFrom resets the envs with the given seed, and plays.
func (p *player) playFrom(ctx context.Context, seed uint64, limit budget) (trace, error) {
	sum, err := p.reset(ctx, envs.Seeds(seed, "check", p.vector.Len()))
	if err != nil {
		return nil, err
	}
	steps, err := p.play(ctx, limit)
	return append(trace{sum}, steps...), err
}

func (p *player) reset(ctx context.Context, seeds []uint64) (sum mark, err error) {
	p.acting, p.maskOf = nil, nil
	for _, spec := range roles(p.vector.Spec()) {
		p.maskOf = append(p.maskOf, features.MaskOf(spec))
	}
	if games, ok := p.vector.(envs.GameVector); ok && games.Spec().IsGame() {
		results, err := games.ResetGames(ctx, seeds)
		return p.takeGames(results, 0), err
	}
	first, err := p.vector.Reset(ctx, seeds)
	for i := 0; i < len(first) && err == nil; i++ {
		p.acting, sum.observed = append(p.acting, prompt{name: fmt.Sprint("env ", i), mask: p.maskOf[0](first[i])}), p.checksum(sum.observed, first[i])
		if p.survey != nil {
			p.survey.begin(i, first[i])
		}
	}
	return sum, err
}

func (p *player) play(ctx context.Context, limit budget) (trace, error) {
	var (
		steps   trace
		actions []float64
		leaves  [][]envs.Leaf
		checks  []*envs.Checker
		random  = rand.New(&p.random)
		end     = time.Now().Add(limit.time)
	)
	for _, spec := range roles(p.vector.Spec()) {
		leaves, checks = append(leaves, spec.Action.Leaves()), append(checks, envs.NewChecker(spec))
	}
	for len(steps) == 0 || len(steps) < limit.steps && time.Now().Before(end) {
		actions = actions[:0]
		for _, a := range p.acting {
			if checks[a.role].Stuck(a.mask) {
				return nil, fmt.Errorf("%s: action_mask allows no action after %d steps; "+
					"allow at least one, or end the episode", a.name, len(steps))
			}
			from := len(actions)
			if actions = AppendRandom(actions, leaves[a.role], a.mask, random); p.alter != nil {
				p.alter(actions[from:], leaves[a.role], a.mask)
			}
		}
		sum, err := p.step(ctx, actions)
		if err != nil {
			return nil, err
		}
		if steps = append(steps, sum); p.stop != nil && p.stop(len(steps), sum) {
			break
		}
	}
	return steps, nil
}

// roles returns the spec of each agent of a game, or that of an env.
func roles(spec envs.Spec) (specs []envs.Spec) {
	if !spec.IsGame() {
		return []envs.Spec{spec}
	}
	for i := range spec.Agents {
		specs = append(specs, spec.ForAgent(i))
	}
	return specs
}

func (p *player) step(ctx context.Context, actions []float64) (sum mark, err error) {
	start := time.Now()
	if games, ok := p.vector.(envs.GameVector); ok && games.Spec().IsGame() {
		results, err := games.StepGames(ctx, actions)
		if err != nil {
			return sum, err
		}
		return p.takeGames(results, time.Since(start)), nil
	}
	results, err := p.vector.Step(ctx, actions)
	if err != nil {
		return sum, err
	}
	if p.survey != nil {
		p.survey.step(actions, results, time.Since(start))
	}
	for i, result := range results {
		p.acting[i].mask = p.maskOf[0](result.Next)
		p.add(&sum, &result.Step)
		sum.observed = p.checksum(sum.observed, result.Next)
	}
	return sum, nil
}

func (p *player) add(sum *mark, step *envs.Step) {
	sum.observed = p.checksum(sum.observed, step.Observation)
	sum.outcome = p.checksum(sum.outcome, envs.Observation{Values: []float64{step.Reward}}, step.Terminated, step.Truncated)
}

func (p *player) checksum(sum uint32, obs envs.Observation, flags ...bool) uint32 {
	p.buffer = append(p.buffer[:0], obs.Pixels...)
	for _, part := range []any{obs.Values, obs.Mask, flags} {
		p.buffer, _ = binary.Append(p.buffer, binary.LittleEndian, part) // It cannot fail on these types.
	}
	return crc32.Update(sum, crc32.IEEETable, p.buffer)
}

// AppendRandom appends a random action with these leaves. The mask, if there is one, must leave each element a choice.
func AppendRandom(actions []float64, leaves []envs.Leaf, mask []bool, random *rand.Rand) []float64 {
	for _, leaf := range leaves {
		for i := range leaf.Size() {
			if mask == nil || leaf.Kind == envs.KindBox {
				actions = append(actions, sample(leaf.Low.At(i), leaf.High.At(i), leaf.DType, random))
				continue
			}
			choice := random.IntN(leaf.Choices(i))
			for !mask[choice] {
				choice = random.IntN(leaf.Choices(i))
			}
			actions, mask = append(actions, leaf.Low.At(i)+float64(choice)), mask[leaf.Choices(i):]
		}
	}
	return actions
}

// unbounded also takes in limits such as the largest float32, which stand for infinity.
func unbounded(low, high float64) bool { return !(high-low < 1e9) }

func sample(low, high float64, dtype string, random *rand.Rand) float64 {
	if unbounded(low, high) {
		centre := min(max(0, low), high)
		low, high = max(low, centre-3), min(high, centre+3)
	}
	if strings.HasPrefix(dtype, "float") {
		return low + (high-low)*random.Float64()
	}
	return low + math.Floor((high-low+1)*random.Float64())
}
