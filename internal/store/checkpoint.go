package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/gymbridge/gymbridge/internal/format/atomicfile"
	"github.com/gymbridge/gymbridge/internal/format/tensorfile"
)

// State names the values that a checkpoint holds, as algos.State does. Each
// value is a []float32 of fixed length, or a pointer.
type State = map[string]any

// Manifest says what a checkpoint was made from.
type Manifest struct {
	Steps int `json:"steps"`
	// Settings are those that cannot change within a run.
	Settings map[string]string `json:"settings"`
	Spaces   json.RawMessage   `json:"spaces"`
}

func checkpointFormat() tensorfile.Format {
	return tensorfile.Format{Name: "gymbridge checkpoint", Version: 1 + len(checkpointMigrations)}
}

// SaveCheckpoint replaces path atomically. The caller must be the file's only writer.
func SaveCheckpoint(path string, manifest Manifest, state State) error {
	return atomicfile.WriteOwned(path, func(w io.Writer) error { return WriteCheckpoint(w, manifest, state) })
}

// WriteCheckpoint writes state as a safetensors file. Slices are written from
// where they are, so a replay buffer is not copied. All else is stored as msgpack.
//
// Weights, Adam's moments and the replay's records are float32 tensors. The replay's masks and
// frames, and all msgpack, are uint8 tensors. In a run's checkpoint, each entry of the learner's
// State is named learner.NAME. The entry "run" holds the loop's counters and the best policy,
// and "envs" holds the envs' snapshot, which is empty for Python envs.
func WriteCheckpoint(w io.Writer, manifest Manifest, state State) error {
	return writeState(w, checkpointFormat(), manifest, state)
}

func writeState(w io.Writer, format tensorfile.Format, manifest Manifest, state State) error {
	var tensors []tensorfile.Tensor
	for _, name := range slices.Sorted(maps.Keys(state)) {
		switch value := state[name].(type) {
		case []float32:
			tensors = append(tensors, tensorfile.Floats(name, value))
		case *[]float32:
			tensors = append(tensors, tensorfile.Floats(name, *value))
		case *[]byte:
			tensors = append(tensors, tensorfile.Bytes(name, *value))
		case *[][]byte:
			tensors = append(tensors, tensorfile.Rows(name, *value))
		default:
			packed, err := msgpack.Marshal(value)
			if err != nil {
				return fmt.Errorf("saving %s: %w", name, err)
			}
			tensors = append(tensors, tensorfile.Bytes(name, packed))
		}
	}
	return tensorfile.Write(w, format, manifest, tensors)
}

// Checkpoint is an open checkpoint that has passed its checksum.
type Checkpoint struct {
	Manifest Manifest

	name    string
	closer  io.Closer
	tensors *tensorfile.File
	// migrated holds the entries that migrations gave, in place of the file's own.
	migrated map[string]entry
}

// entry says where a value is stored. The zero entry is stored nowhere, and restoring it does nothing.
type entry struct {
	tensors *tensorfile.File
	name    string
}

// Checkpoint opens the run's checkpoint. If there is none, the error matches [os.ErrNotExist].
func (r Run) Checkpoint() (*Checkpoint, error) {
	c, err := OpenCheckpoint(r.Path(CheckpointFile))
	if err == nil {
		r.migrateSettings(c.Manifest.Settings)
	}
	return c, err
}

// OpenCheckpoint opens a checkpoint file, and migrates its entries in memory.
func OpenCheckpoint(path string) (*Checkpoint, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	c, err := ReadCheckpoint(file, info.Size(), path)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	c.closer = file
	return c, nil
}

// ReadCheckpoint is [OpenCheckpoint] for the size bytes of r. Its errors begin with name.
func ReadCheckpoint(r io.ReaderAt, size int64, name string) (c *Checkpoint, err error) {
	c = &Checkpoint{name: name, closer: io.NopCloser(nil), migrated: map[string]entry{}}
	if c.tensors, err = tensorfile.Open(r, size, checkpointFormat(), &c.Manifest); err == nil {
		err = c.migrate()
	}
	if err != nil {
		return nil, fmt.Errorf("%s %w", name, err)
	}
	return c, nil
}

// Close closes the file.
func (c *Checkpoint) Close() error { return c.closer.Close() }

func (c *Checkpoint) entry(name string) entry {
	if e, ok := c.migrated[name]; ok {
		return e
	}
	return entry{c.tensors, name}
}

// Has reports whether the checkpoint stores a value called name.
func (c *Checkpoint) Has(name string) bool {
	e := c.entry(name)
	return e.tensors != nil && e.tensors.Shape(e.name) != nil
}

// Names returns those of all the values that the checkpoint stores, in order.
func (c *Checkpoint) Names() []string {
	names := slices.AppendSeq(c.tensors.Names(), maps.Keys(c.migrated))
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return !c.Has(name) })
}

// Lacks reports whether [Checkpoint.Get] would fail for want of an entry. It would not for one that is newer than the file.
func (c *Checkpoint) Lacks(name string) bool { return c.entry(name).tensors != nil && !c.Has(name) }

// Restore fills in all that state points to.
func (c *Checkpoint) Restore(state State) error {
	for _, name := range slices.Sorted(maps.Keys(state)) {
		if err := c.Get(name, state[name]); err != nil {
			return fmt.Errorf("%s %w", c.name, err)
		}
	}
	return nil
}

// Get reads one entry into target, which is of a type that a [State] holds.
func (c *Checkpoint) Get(name string, target any) (err error) {
	e := c.entry(name)
	if e.tensors == nil {
		return nil
	} else if c.Lacks(name) {
		return fmt.Errorf("has no %s, which this learner needs; resume with the settings and the learner's code that the run began with", name)
	}
	switch target := target.(type) {
	case []float32:
		stored, err := e.tensors.AppendFloats(nil, e.name)
		if err == nil && len(stored) != len(target) {
			return fmt.Errorf("has %d values in %s, where this run needs %d; resume with the network that the run began with", len(stored), name, len(target))
		}
		copy(target, stored)
		return err
	case *[]float32:
		*target, err = e.tensors.AppendFloats((*target)[:0], e.name)
	case *[]byte:
		*target, err = e.tensors.AppendBytes((*target)[:0], e.name)
	case *[][]byte:
		*target, err = e.tensors.Rows(e.name)
	default:
		packed, err := e.tensors.AppendBytes(nil, e.name)
		if err != nil {
			return err
		}
		if err := msgpack.Unmarshal(packed, target); err != nil {
			return tensorfile.Damaged(fmt.Errorf("%s: %w", name, err))
		}
	}
	return err
}
