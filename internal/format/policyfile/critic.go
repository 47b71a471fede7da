package policyfile

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"strings"
)

// Critic is the part of a critic's file that a policy's lacks.
//
// A critic is stored as a policy with the q head and one action, so that its one value is what the
// learner's critics give. Its observation is a Tuple: the env's whole observation, and then any action.
// The critic of a policy that has values of its own is a copy of that policy.
type Critic struct {
	// CriticOf is the [Policy.Fingerprint] of the policy file that the critic belongs to.
	CriticOf string `json:"critic_of,omitempty"`
	// ActionInputs counts the last features, which hold the action and are not normalised.
	ActionInputs int `json:"action_inputs,omitempty"`
	// TakesState means that the observation is a pair: an agent's own, and the state of its game.
	TakesState bool `json:"takes_state,omitempty"`
	// StepOffsets, if set, has a number to add to the value for each step of an episode.
	StepOffsets []float32 `json:"step_offsets,omitempty"`
}

// CriticPath returns the path of the file that holds the critic of the policy file at path.
func CriticPath(path string) string {
	const extension = ".safetensors"
	return strings.TrimSuffix(path, extension) + ".critic" + extension
}

// Fingerprint identifies the file's tensors. It is the CRC-32 of their data, in hexadecimal.
func (p *Policy) Fingerprint() (string, error) {
	var file bytes.Buffer
	if err := p.Write(&file); err != nil {
		return "", err
	}
	header := binary.LittleEndian.Uint64(file.Next(8))
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE(file.Bytes()[header:])), nil
}

// ParseCritic is [Parse] for the file of a critic.
func ParseCritic(data []byte) (*Policy, error) { return read(bytes.NewReader(data), int64(len(data))) }
