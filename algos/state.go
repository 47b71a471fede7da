package algos

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/store"
)

// State maps names to the memory that a checkpoint saves from and restores
// into. A value is a []float32 of fixed length, a *[]float32 or *[]byte whose
// length may vary, a *[][]byte with rows of one length, or a pointer to plain
// data with exported fields.
type State map[string]any

// Add includes part under a prefix, and returns s.
func (s State) Add(prefix string, part State) State {
	for name, value := range part {
		s[prefix+"."+name] = value
	}
	return s
}

// Save writes all that a learner needs to continue: its networks, optimisers, replay and random numbers.
// The format is that of a run's checkpoint. It holds neither the settings nor the state of any env.
func Save(w io.Writer, l Learner) error {
	state := State{}.Add("learner", l.State())
	if err := StatusOf(l).GPUErr; err != nil {
		return err
	}
	manifest := store.Manifest{Steps: l.Steps()}
	if m := modelsOf(l); m != nil {
		manifest.Spaces = spaces{m.Spec.Action, m.Spec.Observation}.json()
	}
	return store.WriteCheckpoint(w, manifest, state)
}

// Restore reads what [Save] wrote, or a run's checkpoint, into a new learner that has the same spaces, settings
// and number of envs. Call Restart afterwards, unless you also restore the envs. After an error, close the learner.
func Restore(r io.Reader, l Learner) error {
	data, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	checkpoint, err := store.ReadCheckpoint(bytes.NewReader(data), int64(len(data)), "the saved learner")
	if err != nil {
		return err
	}
	if m := modelsOf(l); m != nil {
		if err := m.checkFits(checkpoint); err != nil {
			return err
		}
	}
	return checkpoint.Restore(State{}.Add("learner", l.State()))
}

// spaces are those of a checkpoint's manifest.
type spaces struct {
	Action      envs.Space `json:"action"`
	Observation envs.Space `json:"observation"`
}

func (s spaces) json() []byte {
	text, _ := json.Marshal(s) // A valid space has JSON.
	return text
}

func (m *Models) checkFits(checkpoint *store.Checkpoint) error {
	var saved spaces
	if json.Unmarshal(checkpoint.Manifest.Spaces, &saved) != nil || !bytes.Equal(saved.json(), spaces{m.Spec.Action, m.Spec.Observation}.json()) {
		return errors.New("the saved learner has other spaces; restore it into a learner for the same env")
	}
	var streams streamState
	if m.Streams > 0 && checkpoint.Get("learner.collector", &streams) == nil && len(streams.Tallies) != m.Streams {
		return fmt.Errorf("the saved learner has %d envs or streams, and this one has %d; give it as many", len(streams.Tallies), m.Streams)
	}
	return nil
}
