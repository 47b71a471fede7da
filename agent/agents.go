package agent

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/gymbridge/gymbridge/internal/format/policyfile"
)

// Assignment gives the policy of a name to an agent of a game. Its Agent is the agent's
// name, or a pattern in which * stands for any text and ? for any one character.
type Assignment = policyfile.Assignment

// Assigned returns the name of an agent's policy. The agent's exact name counts first, and then the first pattern that matches.
func Assigned(agents []Assignment, agent string) (policy string, ok bool) {
	return policyfile.Assigned(agents, agent)
}

// Join returns the policy of a game, which holds the named policies of its agents. Each takes its own agent's observation.
func Join(policies map[string]*Policy, agents []Assignment) (*Policy, error) {
	var members []*Policy
	var files []*policyfile.Policy
	for _, name := range slices.Sorted(maps.Keys(policies)) {
		if policies[name] == nil {
			return nil, fmt.Errorf("the policy %q is nil", name)
		}
		sole, err := policies[name].For("")
		if err != nil {
			return nil, fmt.Errorf("the policy %q: %w", name, err)
		}
		member, file := *sole, *sole.file
		member.file, file.Name = &file, name
		members, files = append(members, &member), append(files, &file)
	}
	if len(members) == 0 || len(agents) == 0 {
		return nil, errors.New("a game's policy needs at least one policy and one agent")
	}
	whole := *files[0]
	whole.Others, whole.Agents = append(whole.Others, files[1:]...), slices.Clone(agents)
	if err := whole.CheckRoster(); err != nil {
		return nil, err
	}
	p := joined(&whole, members)
	p.critic = sync.OnceValues(p.joinCritics)
	return p, nil
}

// joined returns the policy of a whole file, given those of its members.
func joined(file *policyfile.Policy, members []*Policy) *Policy {
	if file.Agents == nil {
		return members[0]
	}
	p := *members[0]
	p.file, p.members = file, members
	return &p
}

// For returns the policy of one agent of a game. Agents that share a policy get the same pointer,
// and if all do, the name may be empty. A policy that is not a game's returns itself for any name.
//
// Memory belongs to an [Actor], so give each agent an actor, or a row of a batch, of its own.
func (p *Policy) For(agent string) (*Policy, error) {
	if p.members == nil {
		return p, nil
	}
	i, err := p.file.MemberFor(agent)
	if err != nil {
		return nil, err
	}
	return p.members[i], nil
}

// Agents says which policy each agent of a game has. It is nil for a policy that is not a game's.
func (p *Policy) Agents() []Assignment { return slices.Clone(p.file.Agents) }

// single reports why the policy cannot act without an agent's name.
func (p *Policy) single() error {
	if _, err := p.For(""); err != nil {
		return fmt.Errorf("%w; Policy.For gives an agent's policy", err)
	}
	return nil
}
