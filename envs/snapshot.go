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
	state, err := v.save()
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	err = gob.NewEncoder(&out).Encode(state)
	return out.Bytes(), err
}

func (v snapshotVector) Restore(snapshot []byte) error {
	var state vectorSnapshot
	if err := gob.NewDecoder(bytes.NewReader(snapshot)).Decode(&state); err != nil {
		return fmt.Errorf("damaged snapshot: %w", err)
	}
	return v.load(state)
}

func (c *copies[E]) canSnapshot() bool {
	for _, env := range c.envs {
		if _, ok := optional[Snapshotter](env); !ok {
			return false
		}
	}
	return true
}

func (c *copies[E]) save() (vectorSnapshot, error) {
	state := vectorSnapshot{Elapsed: c.elapsed, Seeds: c.seeds}
	for i, env := range c.envs {
		source, _ := optional[Snapshotter](env)
		snapshot, err := source.Snapshot()
		if err != nil {
			return state, fmt.Errorf("env %d, snapshot: %w", i, err)
		}
		state.Envs = append(state.Envs, snapshot)
	}
	return state, nil
}

func (c *copies[E]) load(state vectorSnapshot) error {
	if len(state.Envs) != len(c.envs) || len(state.Elapsed) != len(c.envs) {
		return fmt.Errorf("the snapshot is of %d envs, not %d", len(state.Envs), len(c.envs))
	}
	for i, env := range c.envs {
		target, _ := optional[Snapshotter](env)
		if err := target.Restore(state.Envs[i]); err != nil {
			return fmt.Errorf("env %d, restore: %w", i, err)
		}
	}
	copy(c.seeds, state.Seeds)
	c.elapsed, c.started = state.Elapsed, true
	return nil
}
