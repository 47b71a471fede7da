package policyfile

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Roster is the part of a game's policy file that an ordinary one lacks. The file
// describes the first of the game's policies as any other, and lists the rest here.
type Roster struct {
	// Name is that of the policy itself.
	Name   string       `json:"name,omitempty"`
	Others []*Policy    `json:"others,omitempty"`
	Agents []Assignment `json:"agents,omitempty"`
}

// Assignment gives a named policy to an agent, or to all the agents that match a pattern.
type Assignment struct {
	// Agent is a name, or a pattern in which * stands for any text and ? for any one character.
	Agent  string `json:"agent"`
	Policy string `json:"policy"`
}

// Assigned returns the name of an agent's policy. The agent's exact name counts first, and then the first pattern that matches.
func Assigned(agents []Assignment, agent string) (policy string, ok bool) {
	i := slices.IndexFunc(agents, func(a Assignment) bool { return a.Agent == agent })
	if i < 0 {
		i = slices.IndexFunc(agents, func(a Assignment) bool { return matches(a.Agent, agent) })
	}
	if i < 0 {
		return "", false
	}
	return agents[i].Policy, true
}

func matches(pattern, name string) bool {
	if !strings.ContainsAny(pattern, "*?") {
		return false
	}
	expression := strings.NewReplacer(`\\`, `\\`, `\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(pattern))
	matched, _ := regexp.MatchString("(?s)^"+expression+"$", name) // Only text that is not UTF-8 fails, and that matches nothing.
	return matched
}

// Members returns each policy of the file, as if it were alone there. An ordinary file has one.
func (p *Policy) Members() []*Policy {
	first := *p
	first.Others, first.Agents = nil, nil
	return append([]*Policy{&first}, p.Others...)
}

// MemberFor returns the index in [Policy.Members] of an agent's policy. If there is only one, the name may be empty.
func (p *Policy) MemberFor(agent string) (int, error) {
	if p.Agents == nil || agent == "" && p.Others == nil {
		return 0, nil
	}
	if name, ok := Assigned(p.Agents, agent); ok && agent != "" {
		return 1 + slices.IndexFunc(p.Others, func(other *Policy) bool { return other.Name == name }), nil
	}
	var names []string
	for _, a := range p.Agents {
		names = append(names, a.Agent)
	}
	if agent == "" {
		return 0, fmt.Errorf("the agents have different policies, so name one of them: %s", strings.Join(names, ", "))
	}
	return 0, fmt.Errorf("there is no policy for the agent %q; the agents are: %s", agent, strings.Join(names, ", "))
}

// CheckRoster reports why the agents and the policies do not fit each other.
func (p *Policy) CheckRoster() error {
	used := map[string]bool{p.Name: p.Agents == nil && p.Others == nil}
	for _, other := range p.Others {
		if other == nil || other.Graph == nil || other.Others != nil || other.Agents != nil {
			return errors.New("each policy must be a single one, with a graph")
		} else if _, taken := used[other.Name]; taken {
			return fmt.Errorf("two policies have the name %q", other.Name)
		}
		used[other.Name] = false
	}
	seen := map[string]bool{"": true}
	for _, a := range p.Agents {
		if _, known := used[a.Policy]; !known {
			return fmt.Errorf("the agent %q has the unknown policy %q", a.Agent, a.Policy)
		} else if seen[a.Agent] {
			return fmt.Errorf("each agent needs a name of its own, not %q", a.Agent)
		}
		used[a.Policy], seen[a.Agent] = true, true
	}
	for _, member := range p.Members() {
		if !used[member.Name] {
			return fmt.Errorf("no agent has the policy %q", member.Name)
		}
	}
	return nil
}

// prefix begins the names of the tensors of a file's policy number i.
func prefix(i int) string {
	if i == 0 {
		return ""
	}
	return fmt.Sprintf("others.%d.", i-1)
}
