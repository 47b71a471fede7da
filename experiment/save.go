package experiment

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
	"github.com/gymbridge/gymbridge/internal/settings/envname"
	"github.com/gymbridge/gymbridge/internal/store"
	"github.com/gymbridge/gymbridge/internal/store/curve"
)

func (r *run) manifest() (store.Manifest, error) {
	all := map[string]any{"observation": r.spec.Observation, "action": r.spec.Action}
	if r.spec.IsGame() {
		all["agents"], all["state"] = r.spec.Agents, r.spec.State
	}
	spaces, err := json.Marshal(all)
	return store.Manifest{Steps: r.learner.Steps(), Settings: r.config.fields().FixedOnResume().Texts(), Spaces: spaces}, err
}

// learnerEntry begins the names of the learner's entries in a checkpoint.
const learnerEntry = "learner"

// learnerState is all of a checkpoint but the run's own state.
func (r *run) learnerState(envSnapshot *[]byte) algos.State {
	return algos.State{"envs": envSnapshot}.Add(learnerEntry, r.learner.State())
}

// save writes the checkpoint after the rows that it counts on, and before the
// policy, whose presence then shows that a checkpoint has gone missing.
func (r *run) save(envsSound bool) error {
	if err := r.folder.CheckOwner(); err != nil {
		return err
	}
	began := r.spent()
	defer func() { r.watch.saving = r.spent() - began }()
	r.table.Sync()
	if r.config.LastStep > 0 { // A checkpoint counts on the record of a timed run.
		if err := r.saveConfig(); err != nil {
			return err
		}
	}
	err := r.saveCheckpoint(envsSound)
	if errors.Is(err, algos.ErrGPU) {
		return err
	}
	if lost := r.folder.CheckOwner(); lost != nil { // Writing a large checkpoint takes a while.
		return lost
	}
	if r.folder.Has(store.CheckpointFile) {
		r.warn(r.folder.Remove(store.NoCheckpointFile))
	} else if r.folder.Write(store.NoCheckpointFile, nil) != nil {
		return err
	}
	// The small policy may fit on a disk where the checkpoint did not.
	return cmp.Or(err, r.savePolicy())
}

func (r *run) drawCurve() {
	err := curve.Draw(r.folder.Run, r.folder.Path(store.CurveFile), r.config.Algo+" on "+envname.Short(r.config.subject()))
	if !errors.Is(err, curve.ErrNoRows) {
		r.warn(err)
	}
}

func (r *run) savePolicy() error {
	if r.keepsBest() {
		return r.writeBest(store.PolicyFile)
	}
	policy := r.learner.Policy()
	file, err := r.policyFile(policy)
	if err != nil {
		return fmt.Errorf("writing %s: %w", r.folder.Path(store.PolicyFile), err)
	}
	return r.writePolicy(store.PolicyFile, file, r.criticFile(policy))
}

func (r *run) saveCheckpoint(envsSound bool) error {
	manifest, err := r.manifest()
	if err != nil {
		return err
	}
	var snapshot []byte
	if envsSound {
		if snapshot, err = r.driver.snapshot(); err != nil {
			snapshot = nil
			r.warn(fmt.Errorf("%w; from this checkpoint, the run resumes with fresh episodes", err))
		}
	}
	own := r.state
	own.SavedAt, own.UnwrittenRows, own.EarlierSeconds = manifest.Steps, r.table.Unwritten(), r.spent()
	state := r.learnerState(&snapshot)
	if err := algos.StatusOf(r.learner).GPUErr; err != nil { // The state lacks what the GPU held.
		return err
	}
	state["run"] = &own
	if err := store.SaveCheckpoint(r.folder.Path(store.CheckpointFile), manifest, state); err != nil {
		return err
	}
	r.state.SavedAt = manifest.Steps
	return nil
}

// saveDefinition writes the config last, since that makes the folder a run.
func (r *run) saveDefinition() error {
	if err := r.folder.Claim(); err != nil {
		return err
	}
	if err := cmp.Or(r.saveNetworks(), r.keepPickledFiles()); err != nil {
		return err
	}
	return r.saveConfig()
}

func (r *run) saveConfig() error { return r.folder.Write(store.ConfigFile, r.config.fields().YAML()) }

func (r *run) saveBest() error {
	if r.state.Best == nil {
		return cmp.Or(r.folder.Remove(store.BestFile), r.folder.Remove(policyfile.CriticPath(store.BestFile)))
	}
	return r.writeBest(store.BestFile)
}

func (r *run) writeBest(name string) error {
	file, err := rewritePolicy(r.state.Best, nil) // An older checkpoint may hold the policy with private env arguments.
	if err != nil {
		return err
	}
	return r.writePolicy(name, file, r.state.BestCritic)
}

// criticFile returns the bytes of a policy's critic, or nil. A run can do without them.
func (r *run) criticFile(policy *agent.Policy) []byte {
	file, err := policy.MarshalCritic()
	if r.warn(err); err != nil {
		return nil
	}
	return file
}

// writePolicy writes a policy's file, and beside it that of its critic, which may be nil.
func (r *run) writePolicy(name string, policy, critic []byte) error {
	if err := r.folder.Write(name, policy); err != nil {
		return err
	} else if critic == nil {
		r.warn(r.folder.Remove(policyfile.CriticPath(name)))
	} else {
		r.warn(r.folder.Write(policyfile.CriticPath(name), critic))
	}
	return nil
}
