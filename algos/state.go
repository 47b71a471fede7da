package algos

import (
	"bytes"
	"cmp"
	"io"
	"maps"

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

// learnerEntry begins the names of a learner's entries in a checkpoint.
const learnerEntry = "learner"

// firstLearner returns the learner that a checkpoint's manifest describes, and what its
// entries begin with. For a game, that is the learner of the first policy.
func firstLearner(l Learner) (first Learner, entry string) {
	if game, ok := l.(*GameLearner); ok {
		return game.policies[0].Learner, learnerEntry + "." + game.policies[0].entry()
	}
	return l, learnerEntry
}

// Save writes all that a learner needs to continue: its networks, optimisers, replay and random numbers.
// The format is that of a run's checkpoint. It lacks the state of the envs, and has only those settings that [Restore] checks.
func Save(w io.Writer, l Learner) error {
	state := State{}.Add(learnerEntry, l.State())
	if err := StatusOf(l).GPUErr; err != nil {
		return err
	}
	first, _ := firstLearner(l)
	manifest := store.Manifest{Steps: l.Steps(), Settings: fixedSettings(first).Texts()}
	if m := modelsOf(first); m != nil {
		manifest.Spaces = spaces{m.Spec.Action, m.Spec.Observation}.json()
		maps.Copy(manifest.Settings, m.policyDesign())
	}
	return store.WriteCheckpoint(w, manifest, state)
}

// Restore reads what [Save] wrote, or a run's checkpoint, into a new learner that has the same spaces, settings
// and number of envs or streams. Call Restart afterwards, unless you also restore the envs. After an error, close the learner.
//
// Restore refuses another policy design, other entries in the State, and a change to a setting that is fixed within
// a run. It knows the settings of the learner's loop, or all of them if the learner has a method Config() any that returns their struct.
func Restore(r io.Reader, l Learner) error {
	data, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	checkpoint, err := store.ReadCheckpoint(bytes.NewReader(data), int64(len(data)), "the saved learner")
	if err != nil {
		return err
	}
	first, entry := firstLearner(l)
	m := modelsOf(first)
	if err := cmp.Or(m.checkSpaces(checkpoint), checkSettings(first, checkpoint), m.checkDesign(checkpoint), m.checkStreams(checkpoint, entry)); err != nil {
		return err
	}
	m = modelsOf(l) // This is nil for a game, whose steps are always recorded.
	// Either side may have envs where the other has recorded steps.
	if err := m.expectReplays(checkpoint.Names()); err != nil {
		return err
	}
	state := State{}.Add(learnerEntry, l.State())
	leavesEnvs := m != nil && m.collector != nil && state[recordedEntry] != nil && !checkpoint.Has(recordedEntry)
	if leavesEnvs {
		delete(state, recordedEntry)
	}
	if err := checkEntries(state, checkpoint); err != nil {
		return err
	}
	if err := checkpoint.Restore(state); err != nil {
		return err
	}
	if leavesEnvs {
		m.collector.cutOffEpisodes()
	}
	return m.settleReplays()
}
