package sweep

import (
	"bytes"
	_ "embed"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gymbridge/gymbridge/internal/format/atomicfile"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/runs/runfolder"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// presetsFile is hidden, so that all else in a sweep's folder is a run.
const presetsFile = ".presets.yaml"

// firstPresets stands in for the presetsFile that the first release did not write.
//
//go:embed first_presets.yaml
var firstPresets []byte

// readPresets returns those that the sweep in out was begun with.
func readPresets(out string) (*catalog.Record, error) {
	presets, path := &catalog.Record{}, filepath.Join(out, presetsFile)
	if !exists(path) {
		if begunByFirstRelease(out) {
			return presets, presets.UnmarshalText(firstPresets)
		}
		return presets, nil
	}
	text, err := os.ReadFile(path)
	if err == nil {
		err = presets.UnmarshalText(text)
	}
	if err != nil {
		return nil, usage.Errorf("reading %s: %w; put the file back as it was, or choose another --out", path, err)
	}
	return presets, nil
}

// begunByFirstRelease judges a folder that has no presetsFile. The lock shows
// that a sweep wrote it; a copy may lack hidden files, but its configs have no version.
func begunByFirstRelease(out string) bool {
	configs, _ := fs.Glob(os.DirFS(out), "*/"+runfolder.Config)
	return slices.ContainsFunc(configs, func(path string) bool {
		text, _ := os.ReadFile(filepath.Join(out, path))
		entries, _ := settings.ReadYAML(bytes.NewReader(text))
		return len(entries) > 0 && (!settings.Versioned(entries) || exists(filepath.Join(out, sweepLock)))
	})
}

func keepPresets(out string, presets *catalog.Record) error {
	text, err := presets.MarshalText()
	if err == nil && !isUntyped(out) {
		err = atomicfile.WriteBytes(filepath.Join(out, typedFile), []byte("The env arguments of these runs keep their Python types.\n"))
	}
	if err != nil {
		return err
	}
	return atomicfile.WriteBytes(filepath.Join(out, presetsFile), text)
}
