package store

import (
	"bytes"
	"maps"
	"reflect"
)

// Transfer restores one state from another, as a checkpoint between them would. A slice that has grown,
// such as a replay's, is handed over and not copied, so only one of the two may be used afterwards.
func Transfer(to, from State) error {
	copied, saved, moved := maps.Clone(to), State{}, []string{}
	for name, value := range from {
		if hasGrown(value, to[name]) {
			moved = append(moved, name)
			delete(copied, name)
		} else {
			saved[name] = value
		}
	}
	var file bytes.Buffer
	if err := WriteCheckpoint(&file, Manifest{}, saved); err != nil {
		return err
	}
	checkpoint, err := ReadCheckpoint(bytes.NewReader(file.Bytes()), int64(file.Len()), "the learner's state")
	if err != nil {
		return err
	}
	if err := checkpoint.Restore(copied); err != nil {
		return err
	}
	for _, name := range moved {
		reflect.ValueOf(to[name]).Elem().Set(reflect.ValueOf(from[name]).Elem())
	}
	return nil
}

// hasGrown reports whether both point to slices that a checkpoint stores as they are, and the first is the longer.
func hasGrown(from, to any) bool {
	switch from.(type) {
	case *[]float32, *[]byte, *[][]byte:
		return reflect.TypeOf(from) == reflect.TypeOf(to) && reflect.ValueOf(from).Elem().Len() > reflect.ValueOf(to).Elem().Len()
	}
	return false
}
