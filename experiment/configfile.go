package experiment

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/internal/runs/runfolder"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

type configFile struct {
	path    string
	entries []settings.Entry
}

func readConfigFile(path string) (configFile, error) {
	const limit = 1 << 20
	file, err := os.Open(path)
	if err != nil {
		return configFile{}, usage.Errorf("cannot read the config: %w", err)
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return configFile{}, usage.Errorf("%s is a folder; give a YAML file, such as %s", path, filepath.Join(path, runfolder.Config))
	} else if err == nil && info.Size() > limit {
		return configFile{}, usage.Errorf("%s is over the limit of 1 MiB for a config; give a YAML file of settings", path)
	}
	entries, err := settings.ReadYAML(file)
	if err != nil {
		return configFile{}, usage.Errorf("%s, %w", path, err)
	}
	return configFile{path, entries}, nil
}

// lookup returns the last word on a key that decides which other keys there are.
func (f configFile) lookup(key string, changes []string) (value string) {
	for _, entry := range f.entries {
		if entry.Key == key {
			value = entry.Value.Value
		}
	}
	for _, change := range changes {
		if name, text, _ := strings.Cut(change, "="); settings.Canonical(name) == key {
			value = text
		}
	}
	return strings.TrimSpace(value)
}

// gives reports whether the file or the changes set a key.
func (f configFile) gives(key string, changes []string) bool {
	return slices.ContainsFunc(f.entries, func(entry settings.Entry) bool { return entry.Key == key }) ||
		slices.ContainsFunc(changes, func(change string) bool {
			name, _, _ := strings.Cut(change, "=")
			return settings.Canonical(name) == key
		})
}

// hasWrappers tells it before the preset is chosen. Applying the settings reports what is wrong with them.
func (f configFile) hasWrappers(changes []string) bool {
	var source Source
	fields := settings.Of(&source)
	for _, entry := range f.entries {
		_ = fields.Apply([]settings.Entry{entry})
	}
	for _, change := range changes {
		_ = fields.Change([]string{change})
	}
	return len(source.Wrappers) > 0
}
