package store

import (
	_ "embed"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gymbridge/gymbridge/internal/format/atomicfile"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// The files of a sweep or a study are hidden, so that all else in its folder is a run.
const (
	// PresetsFile records the presets that a sweep began with.
	PresetsFile = ".presets.yaml"
	// SweepLockFile is held by the process that runs a sweep.
	SweepLockFile = ".sweep.lock"
	// typedFile marks a folder whose env arguments have type tags. py/gymbridge/_train/factory.py reads it too.
	typedFile = ".typed_args"
)

// firstPresets stands in for the PresetsFile that the first release did not write.
//
//go:embed first_presets.yaml
var firstPresets []byte

// Sweep is what the folder of a sweep or a study holds beside its runs.
type Sweep struct {
	Dir string
	// Presets is the record of presets that the sweep began with. It is nil for a new sweep.
	Presets []byte
	// Untyped means that the runs' env arguments have no type tags. A call's tags must
	// then be dropped, so that it names the same runs, and added runs are like them.
	Untyped bool
}

// ReadSweep reads the folder of a sweep or a study, which need not exist.
func ReadSweep(dir string) (Sweep, error) {
	s, folder := Sweep{Dir: dir}, At(dir)
	if folder.Has(PresetsFile) {
		var err error
		if s.Presets, err = os.ReadFile(folder.Path(PresetsFile)); err != nil {
			return s, usage.Errorf("%w; put the file back as it was, or choose another --out", err)
		}
	} else if begunByFirstRelease(dir) {
		s.Presets = firstPresets
	}
	s.Untyped = s.Presets != nil && !folder.Has(typedFile)
	return s, nil
}

// begunByFirstRelease judges a folder that has no PresetsFile. The lock shows that
// a sweep wrote it. A copy may lack hidden files, but its configs have no version.
func begunByFirstRelease(dir string) bool {
	paths, _ := fs.Glob(os.DirFS(dir), "*/"+ConfigFile) // The pattern is valid.
	return slices.ContainsFunc(paths, func(path string) bool {
		config, _ := At(filepath.Join(dir, filepath.Dir(path))).Config()
		return len(config.Entries) > 0 && (!config.Has(settings.VersionKey) || At(dir).Has(SweepLockFile))
	})
}

// Save records the sweep's presets.
func (s Sweep) Save(presets []byte) error {
	if !s.Untyped {
		if err := atomicfile.WriteBytes(At(s.Dir).Path(typedFile), []byte("The env arguments of these runs keep their Python types.\n")); err != nil {
			return err
		}
	}
	return atomicfile.WriteBytes(At(s.Dir).Path(PresetsFile), presets)
}
