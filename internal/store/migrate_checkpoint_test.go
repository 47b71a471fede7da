package store

import (
	"errors"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func restore(path string, state State) error {
	file, err := OpenCheckpoint(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Restore(state), file.Close())
}

func TestACheckpointPassesThroughTheMigrationsAfterItsVersion(t *testing.T) {
	released := checkpointMigrations
	t.Cleanup(func() { checkpointMigrations = released })
	var paths []string
	save := func(state State) {
		paths = append(paths, filepath.Join(t.TempDir(), "checkpoint"))
		if err := SaveCheckpoint(paths[len(paths)-1], Manifest{Steps: 7}, state); err != nil {
			t.Fatal(err)
		}
	}

	save(State{"params": []float32{1, 2}, "seconds": new(3)})
	checkpointMigrations = append(slices.Clone(released), func(f *Checkpoint) error {
		f.rename("params", "weights")
		f.omit("noise")
		if f.Has("noise") || f.Has("unknown") || !f.Has("weights") {
			t.Error("Has is wrong")
		}
		return f.put("updates", new(f.Manifest.Steps))
	})
	save(State{"weights": []float32{1, 2}, "seconds": new(3), "updates": new(7), "noise": new(0.5)})
	checkpointMigrations = append(checkpointMigrations, func(f *Checkpoint) error {
		var seconds int
		return errors.Join(f.Get("seconds", &seconds), f.put("milliseconds", new(1000*seconds)))
	})
	want := State{"weights": []float32{1, 2}, "milliseconds": new(3000), "updates": new(7), "noise": new(0.5)}
	save(want)

	for i, path := range paths {
		got := State{"weights": make([]float32, 2), "milliseconds": new(0), "updates": new(0), "noise": new(0.5)}
		if err := restore(path, got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("checkpoint %d gave %v and %v", i, got, err)
		}
	}
	if err := restore(paths[0], State{"unknown": new(0)}); err == nil || !strings.Contains(err.Error(), "has no unknown, which this learner needs") {
		t.Errorf("a key that no migration gives is restored with %v", err)
	}
	checkpointMigrations = released
	if err := restore(paths[1], nil); err == nil || !strings.Contains(err.Error(), "upgrade gymbridge") {
		t.Errorf("a newer checkpoint opens with %v", err)
	}
}
