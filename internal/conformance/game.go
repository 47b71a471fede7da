package conformance

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/features"
)

// Team is the agents of a game that have the same spaces.
type Team struct {
	Agents []string
	// Spec is the game as they see it.
	Spec envs.Spec
}

// Teams groups the agents of a game. Any other env has one team, without agents.
func Teams(spec envs.Spec) (teams []Team) {
	if !spec.IsGame() {
		return []Team{{Spec: spec}}
	}
	for i, agent := range spec.Agents {
		own := spec.ForAgent(i)
		at := slices.IndexFunc(teams, func(t Team) bool { return reflect.DeepEqual(t.Spec, own) })
		if at < 0 {
			at, teams = len(teams), append(teams, Team{Spec: own})
		}
		teams[at].Agents = append(teams[at].Agents, agent.Name)
	}
	return teams
}

// String names the first few agents.
func (t Team) String() string {
	const named = 4
	if len(t.Agents) > named {
		return fmt.Sprintf("%s and %d more", strings.Join(t.Agents[:named-1], ", "), len(t.Agents)-named+1)
	}
	return strings.Join(t.Agents, ", ")
}

// DescribeGame says how many agents a game has, and how they act.
func DescribeGame(spec envs.Spec) string {
	count, manner := fmt.Sprint(len(spec.Agents)), "acting at once"
	if spec.OpenEnded {
		count += " or more"
	}
	if spec.TurnBased {
		manner = "taking turns"
	}
	return count + " agents, " + manner
}

// RandomPlayer is an [envs.Player] that chooses evenly among the actions that the mask allows.
func RandomPlayer(turn envs.Turn) ([]float64, error) {
	mask := features.MaskOf(*turn.Spec)(turn.Observation)
	if mask != nil && envs.NewChecker(*turn.Spec).Stuck(mask) {
		return nil, errors.New("the action mask allows no action; allow one, or end the episode")
	}
	return AppendRandom(nil, turn.Spec.Action.Leaves(), mask, turn.Rand), nil
}

// takeGames notes who acts next, and returns the checksum of the results.
func (p *player) takeGames(results []envs.GameResult, spent time.Duration) (sum mark) {
	if p.survey != nil {
		p.survey.steps, p.survey.spent = p.survey.steps+len(p.acting), p.survey.spent+spent
	}
	p.acting = nil
	for i, r := range results {
		for _, step := range slices.Concat(r.Ended, r.Acting) {
			sum.observed += uint32(step.Agent)
			p.add(&sum, &step.Step)
		}
		for _, step := range r.Acting {
			p.acting = append(p.acting, prompt{fmt.Sprintf("game %d, agent %s", i, step.Name), step.Role, p.maskOf[step.Role](step.Observation)})
		}
		if sum.observed = p.checksum(sum.observed, r.State, r.Over); p.survey != nil {
			p.survey.game(i, &r)
		}
	}
	return sum
}

// game is step for one game. The return of an episode is the mean over its agents.
func (s *survey) game(i int, r *envs.GameResult) {
	see := func(steps []envs.AgentStep) {
		for _, step := range steps {
			s.views[step.Role].observation(step.Observation)
			s.reward(i, &step.Step)
			s.agents[i][step.Name] = true
		}
	}
	if s.agents[i] == nil {
		s.agents[i] = map[string]bool{}
	}
	if see(r.Ended); r.Over {
		s.returns[i] /= float64(max(len(s.agents[i]), 1))
		s.endEpisode(i)
		clear(s.agents[i])
	}
	see(r.Acting)
}

func (s *survey) reward(i int, step *envs.Step) {
	maps.Copy(s.info, step.Info)
	s.largestReward = max(s.largestReward, math.Abs(step.Reward))
	s.returns[i] += step.Reward
	s.rewards = append(s.rewards, step.Reward)
}
