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
	return store.WriteCheckpoint(w, store.Manifest{Steps: l.Steps(), Spaces: spacesOf(l)}, state)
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
	if own := spacesOf(l); own != nil && !bytes.Equal(own, checkpoint.Manifest.Spaces) {
		return errors.New("the saved learner has other spaces; restore it into a learner for the same env")
	}
	var saved struct{ Tallies []struct{} } // Each stream has one.
	if m := modelsOf(l); m != nil && m.Streams > 0 && checkpoint.Get("learner.collector", &saved) == nil && len(saved.Tallies) != m.Streams {
		return fmt.Errorf("the saved learner has %d envs or streams, and this one has %d; give it as many", len(saved.Tallies), m.Streams)
	}
	return checkpoint.Restore(State{}.Add("learner", l.State()))
}

// spacesOf describes the spaces of a learner's models, as a checkpoint's manifest does.
func spacesOf(l Learner) json.RawMessage {
	m := modelsOf(l)
	if m == nil {
		return nil
	}
	spaces, _ := json.Marshal(map[string]envs.Space{"observation": m.Spec.Observation, "action": m.Spec.Action}) // A valid Spec has JSON.
	return spaces
}
