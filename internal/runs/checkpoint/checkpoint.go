// Package checkpoint saves an [algos.State] to a safetensors file, and restores it.
package checkpoint

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/internal/format/atomicfile"
	"github.com/gymbridge/gymbridge/internal/format/tensorfile"
)

func format() tensorfile.Format {
	return tensorfile.Format{Name: "gymbridge checkpoint", Version: 1 + len(migrations)}
}

// Manifest says what a checkpoint was made from.
type Manifest struct {
	Steps int `json:"steps"`
	// Settings are those that cannot change within a run.
	Settings map[string]string `json:"settings"`
	Spaces   json.RawMessage   `json:"spaces"`
}

// Save replaces path atomically. Slices are written from where they are, so
// a replay buffer is not copied; all else is stored as msgpack.
func Save(path string, manifest Manifest, state algos.State) error {
	return atomicfile.WriteOwned(path, func(w io.Writer) error { return write(w, format(), manifest, state) })
}

func write(w io.Writer, format tensorfile.Format, manifest Manifest, state algos.State) error {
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

// File is an open checkpoint that has passed its checksum.
type File struct {
	Manifest Manifest

	file    *os.File
	tensors *tensorfile.File
	// migrated has the entries that migrations gave, in place of the file's own.
	migrated map[string]entry
}

// Open checks a checkpoint, and brings one of an older version up to date. The
// file itself stays as it is.
func Open(path string) (*File, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	f := &File{migrated: map[string]entry{}}
	if f.file, err = os.Open(path); err != nil {
		return nil, err
	}
	if f.tensors, err = tensorfile.Open(f.file, info.Size(), format(), &f.Manifest); err == nil {
		err = f.migrate()
	}
	if err != nil {
		_ = f.Close()
		return nil, fmt.Errorf("%s %w", path, err)
	}
	return f, nil
}

// Close closes the file.
func (f *File) Close() error { return f.file.Close() }

// Restore fills in all that state points to.
func (f *File) Restore(state algos.State) error {
	for _, name := range slices.Sorted(maps.Keys(state)) {
		if err := f.Get(name, state[name]); err != nil {
			return fmt.Errorf("%s %w", f.file.Name(), err)
		}
	}
	return nil
}

// entry is where a value of the state is stored. With no tensors, it is stored
// nowhere, and restoring it does nothing.
type entry struct {
	tensors *tensorfile.File
	name    string
}

func (f *File) entry(name string) entry {
	if e, ok := f.migrated[name]; ok {
		return e
	}
	return entry{f.tensors, name}
}

// Get reads one entry into target, which is as a value of an [algos.State].
func (f *File) Get(name string, target any) (err error) {
	e := f.entry(name)
	if e.tensors == nil {
		return nil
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
