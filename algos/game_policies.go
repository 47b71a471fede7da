package algos

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/features"
)

// GameSettings say how the agents of a game are trained, whatever the learner.
type GameSettings struct {
	Policies      string  `key:"policies" map:"text" old:"shared" resume:"fixed" help:"which agents share a policy: shared (all with the same spaces), separate, or a map such as {adversary_*: hunter, agent_*: prey}"`
	SelfPlay      *bool   `key:"self_play" nil:"auto" old:"auto" resume:"fixed" help:"in a two-player game, also train against earlier snapshots of the policy; auto does so if the game is zero-sum"`
	PoolSize      int     `key:"pool_size" range:"[1,1000]" old:"10" resume:"fixed" help:"number of snapshots that self-play keeps"`
	SnapshotEvery int     `key:"snapshot_every" range:"[0,inf)" old:"0" help:"steps between self-play snapshots; 0 means a fiftieth of the run"`
	PlayLatest    float64 `key:"play_latest" range:"[0,1]" old:"0.5" help:"fraction of self-play episodes in which the latest policy plays both sides"`
}

// DefaultGameSettings returns those of a run that sets none.
func DefaultGameSettings() GameSettings {
	return GameSettings{Policies: "shared", PoolSize: 10, PlayLatest: 0.5}
}

// assign returns the policy of each listed agent, followed by the patterns for any agents that the game does not list.
func (s GameSettings) assign(game envs.Spec) (listed, patterns []agent.Assignment, err error) {
	var policyOf func(i int) string
	switch s.Policies {
	case "shared":
		names := sharedNames(game)
		policyOf = func(i int) string { return names[i] }
	case "separate":
		if game.OpenEnded {
			return nil, nil, errors.New("policies=separate needs a list of all the agents, and this game has no possible_agents; give a map of patterns")
		}
		policyOf = func(i int) string { return game.Agents[i].Name }
	default:
		if patterns, err = parsePolicies(s.Policies, game); err != nil {
			return nil, nil, err
		}
		policyOf = func(i int) string { name, _ := agent.Assigned(patterns, game.Agents[i].Name); return name }
	}
	first := map[string]int{}
	for i, a := range game.Agents {
		name := policyOf(i)
		if name == "" {
			return nil, nil, fmt.Errorf("policies gives the agent %s no policy; add it, or a pattern such as *", a.Name)
		}
		if j, ok := first[name]; !ok {
			first[name] = i
		} else if !sameSpaces(game, i, j) {
			return nil, nil, fmt.Errorf("policies gives %s and %s the policy %s, but their spaces differ; give each a policy of its own", game.Agents[j].Name, a.Name, name)
		}
		listed = append(listed, agent.Assignment{Agent: a.Name, Policy: name})
	}
	if !game.OpenEnded {
		return listed, nil, nil
	}
	for _, a := range listed { // A later agent is likely to be named like one of its kind.
		patterns = append(patterns, agent.Assignment{Agent: kindOf(a.Agent) + "*", Policy: a.Policy})
	}
	if len(first) == 1 {
		patterns = []agent.Assignment{{Agent: "*", Policy: listed[0].Policy}}
	}
	taken := map[string]bool{}
	for _, a := range listed {
		taken[a.Agent] = true
	}
	return listed, slices.DeleteFunc(patterns, func(a agent.Assignment) bool {
		_, exists := first[a.Policy]
		repeated := taken[a.Agent]
		taken[a.Agent] = true
		return repeated || !exists
	}), nil
}

func sameSpaces(game envs.Spec, i, j int) bool {
	return reflect.DeepEqual(game.ForAgent(i), game.ForAgent(j))
}

// kindOf returns an agent's name without its number, as adversary is that of adversary_0.
func kindOf(name string) string {
	if kind := strings.TrimRight(name, "0123456789_- "); kind != "" {
		return kind
	}
	return name
}

// sharedNames names the policy of each agent, where agents with the same spaces share one. A policy is
// named after its agents' kind if it has exactly the agents of that kind, and otherwise after its first agent.
func sharedNames(game envs.Spec) []string {
	var firsts []int
	groups := make([]int, len(game.Agents))
	for i := range groups {
		if groups[i] = slices.IndexFunc(firsts, func(j int) bool { return sameSpaces(game, i, j) }); groups[i] < 0 {
			groups[i], firsts = len(firsts), append(firsts, i)
		}
	}
	names := make([]string, len(groups))
	for group, first := range firsts {
		kind := kindOf(game.Agents[first].Name)
		names[first] = kind
		for i, a := range game.Agents {
			if (groups[i] == group) != (kindOf(a.Name) == kind) {
				if names[first] = game.Agents[first].Name; len(firsts) == 1 {
					names[first] = "shared"
				}
			}
		}
	}
	for i, group := range groups {
		names[i] = names[firsts[group]]
	}
	return names
}

// parsePolicies reads a map such as {adversary_*: hunter, "*": prey}. It is not YAML, in which a key cannot begin with *.
func parsePolicies(text string, game envs.Spec) (patterns []agent.Assignment, err error) {
	unquoted := func(text string) string { return strings.Trim(text, ` "'`) }
	for pair := range strings.SplitSeq(strings.Trim(text, "{}, "), ",") {
		at := strings.LastIndexAny(pair, ":=")
		if at < 0 || unquoted(pair[:at]) == "" || unquoted(pair[at+1:]) == "" {
			return nil, fmt.Errorf("policies is %s; it must be shared, separate, or a map from agents to policies, as in {adversary_*: hunter, agent_*: prey}", text)
		}
		patterns = append(patterns, agent.Assignment{Agent: unquoted(pair[:at]), Policy: unquoted(pair[at+1:])})
	}
	// A pattern that decides nothing is probably mistyped, or hidden by an earlier one.
	numbered, used := slices.Clone(patterns), map[string]bool{}
	for i := range numbered {
		numbered[i].Policy = fmt.Sprint(i)
	}
	var names []string
	for _, a := range game.Agents {
		number, _ := agent.Assigned(numbered, a.Name)
		used[number], names = true, append(names, a.Name)
	}
	for i, pattern := range numbered {
		if !used[pattern.Policy] {
			return nil, fmt.Errorf("in policies, %s is the first match of no agent; the agents are %s", patterns[i].Agent, strings.Join(names[:min(len(names), 20)], ", "))
		}
	}
	return patterns, nil
}

// largestState is the most features that central_value=auto shows a value function beside the observation.
// A wider state makes it slower to fit, in time and in samples, than a better baseline is worth.
const largestState = 1024

// centralState is what a central value function sees of a game beside its agent's own observation.
type centralState struct {
	space   envs.Space
	encoder features.Encoder
	// agents is nil for the game's own state. Otherwise the state is the latest observation of each listed
	// agent, which these encode into their parts of it. The part of an agent that is not in the game is 0.
	agents []statePart
	// helps says whether central_value=auto uses it.
	helps bool
}

type statePart struct {
	features.Encoder
	offset int
}

func (p statePart) of(state []float32) []float32 { return state[p.offset:][:p.Width] }

// newCentralState prefers the game's own state, unless that is large and the agents' observations are not.
func newCentralState(game envs.Spec) (s centralState) {
	var observations []envs.Space
	width := 0
	for _, a := range game.Agents {
		encoder, _ := features.NewEncoder(a.Observation) // A learner refuses what is too wide.
		observations, s.agents = append(observations, a.Observation), append(s.agents, statePart{encoder, width})
		width += encoder.Width
	}
	s.space, s.encoder.Width = envs.Tuple(observations...), width
	// Between turns an observation goes stale, and on a board it adds nothing to the mover's own.
	s.helps = s.small() && len(game.Agents) > 1 && !game.TurnBased && !game.OpenEnded
	if game.State != nil {
		own := centralState{space: *game.State}
		var err error
		own.encoder, err = features.NewEncoder(own.space)
		if own.helps = err == nil && own.small(); own.helps || !s.helps {
			return own
		}
	}
	return s
}

func (s centralState) small() bool {
	return s.encoder.Width <= largestState && len(agent.Images(s.space)) == 0
}

// update writes the features of a game's state, given the agents that have just observed it.
func (s centralState) update(dst []float32, state *envs.Observation, steps []envs.AgentStep) {
	if s.agents == nil && len(steps) > 0 {
		s.encoder.Encode(dst, state)
	}
	for i := range steps {
		if agent := steps[i].Agent; agent < len(s.agents) {
			s.agents[agent].Encode(s.agents[agent].of(dst), &steps[i].Observation)
		}
	}
}

// remove clears an agent's part of a state.
func (s centralState) remove(dst []float32, agent int) {
	if agent < len(s.agents) {
		clear(s.agents[agent].of(dst))
	}
}
