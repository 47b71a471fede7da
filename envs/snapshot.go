package envs

import (
	"bytes"
	"encoding/gob"
	"fmt"
)

// snapshotVector is a vector whose envs are all [Snapshotter]s.
type snapshotVector struct{ *vector }

type vectorSnapshot struct {
	Elapsed []int
	Envs    [][]byte
	Seeds   []uint64
}

func (v snapshotVector) Snapshot() ([]byte, error) {
	state := vectorSnapshot{Elapsed: v.elapsed, Seeds: v.seeds}
	for i, env := range v.envs {
		snapshot, err := env.(Snapshotter).Snapshot()
		if err != nil {
			return nil, fmt.Errorf("env %d, snapshot: %w", i, err)
		}
		state.Envs = append(state.Envs, snapshot)
	}
	var out bytes.Buffer
	err := gob.NewEncoder(&out).Encode(state)
	return out.Bytes(), err
}

func (v snapshotVector) Restore(snapshot []byte) error {
	var state vectorSnapshot
	if err := gob.NewDecoder(bytes.NewReader(snapshot)).Decode(&state); err != nil {
		return fmt.Errorf("damaged snapshot: %w", err)
	}
	if len(state.Envs) != len(v.envs) || len(state.Elapsed) != len(v.envs) {
		return fmt.Errorf("the snapshot is of %d envs, not %d", len(state.Envs), len(v.envs))
	}
	for i, env := range v.envs {
		if err := env.(Snapshotter).Restore(state.Envs[i]); err != nil {
			return fmt.Errorf("env %d, restore: %w", i, err)
		}
	}
	copy(v.seeds, state.Seeds)
	v.elapsed, v.started = state.Elapsed, true
	return nil
}
