package agent

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/features"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
)

// ErrNoCritic matches, by [errors.Is], the error of a policy that has no critic to read.
var ErrNoCritic = errors.New("has no critic")

// PolicyWith is [Agent.Policy] for a learner that has a critic. The critic's file has its network, its units and its
// Env.Observation, which is a Tuple of what the agent encodes and then any action. The agent adds the rest.
func (a *Agent) PolicyWith(critic *policyfile.Policy) *Policy {
	p := a.Policy()
	if p.hasValues() {
		own := *p.file
		own.StepOffsets = critic.StepOffsets
		critic = &own
	} else {
		var vectors [][]float32
		for _, vector := range a.Vectors() {
			vectors = append(vectors, slices.Clone(vector))
		}
		critic.Normalizer, critic.Normalize, critic.Robust = features.NewNormalizer(vectors...), p.file.Normalize, p.file.Robust
		critic.Algo, critic.Memory, critic.Env.Action = p.file.Algo, p.file.Memory, envs.Discrete(1)
		critic.Head, critic.Mask = string(QValues), policyfile.MaskIgnored
	}
	p.critic = sync.OnceValues(func() (*Policy, error) {
		critic.Compile()
		return openMember("the critic", critic, nil)
	})
	return p
}

// hasValues reports whether the policy is its own critic, as those of DQN and C51 are.
func (p *Policy) hasValues() bool { return p.file.Offers(policyfile.Values) == nil }

// openCritic returns the critic in the form in which it is stored: as a policy.
func (p *Policy) openCritic() (critic *Policy, err error) {
	if err = p.noCritic("it came without one"); p.critic != nil {
		critic, err = p.critic()
	}
	if errors.Is(err, ErrNoCritic) && p.hasValues() {
		return p, nil
	}
	return critic, err
}

func (p *Policy) noCritic(reason string) error {
	return fmt.Errorf("this %s policy %w: %s. Runs of reinforce, clones, imported policies, baseline=linear, "+
		"Gorgonia networks and runs of earlier releases have none", p.file.Algo, ErrNoCritic, reason)
}

// readCritic reads the critic beside the policy's file now, since a run may replace both. It is checked only when it is used.
func (p *Policy) readCritic(policyPath string) {
	path := policyfile.CriticPath(policyPath)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = p.noCritic("there is no " + path)
	}
	p.critic = sync.OnceValues(func() (*Policy, error) {
		if err != nil {
			return nil, err
		}
		return p.parseCritic(path, data)
	})
	for i, member := range p.members {
		member.critic = func() (*Policy, error) {
			all, err := p.critic()
			if err != nil {
				return nil, err
			}
			return all.members[i], nil
		}
	}
}

func (p *Policy) parseCritic(name string, data []byte) (*Policy, error) {
	file, err := policyfile.ParseCritic(data)
	if err != nil {
		return nil, fmt.Errorf("%s %w", name, err)
	}
	if own, err := p.file.Fingerprint(); err != nil || own != file.CriticOf || len(file.Others) != len(p.file.Others) || !slices.Equal(file.Agents, p.file.Agents) {
		return nil, fmt.Errorf("%s is the critic of another policy; copy both files from the run together, or load again if the run was saving", name)
	}
	return open(name, file, nil)
}

// joinCritics returns the critic of a game's policy, which has the same members.
func (p *Policy) joinCritics() (*Policy, error) {
	critics := map[string]*Policy{}
	for _, member := range p.members {
		var err error
		if critics[member.file.Name], err = member.openCritic(); err != nil {
			return nil, err
		}
	}
	return Join(critics, p.file.Agents)
}

// MarshalCritic returns the file of the policy's critic, which [Load] looks for beside the policy's own: that of
// policy.safetensors is policy.critic.safetensors. It returns nil if there is no critic, or if the policy's own file is enough.
func (p *Policy) MarshalCritic() ([]byte, error) {
	critic, err := p.openCritic()
	if errors.Is(err, ErrNoCritic) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	file := *critic.file
	if p.hasValues() && !slices.ContainsFunc(file.Members(), func(m *policyfile.Policy) bool { return m.StepOffsets != nil }) {
		return nil, nil
	}
	if file.CriticOf, err = p.file.Fingerprint(); err != nil {
		return nil, err
	}
	var out bytes.Buffer
	err = file.Write(&out)
	return out.Bytes(), err
}
