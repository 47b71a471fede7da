package store

import (
	"bytes"
	"io"
	"os"
	"slices"

	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// Config is a YAML file of settings. It needs no learner, so it may have any keys.
type Config struct {
	Path    string
	Entries []settings.Entry
	// Stored means that a run wrote the file. Its entries have been migrated, and
	// each setting that it lacks is newer than the run: see [Config.SetOld].
	Stored bool
}

// Config reads the run's config.
func (r Run) Config() (Config, error) {
	if err := r.Check(); err != nil {
		return Config{}, err
	}
	text, err := ReadConfigText(r.Path(ConfigFile))
	if err != nil {
		return Config{}, err
	}
	return parseConfig(r.Path(ConfigFile), text, true)
}

// ReadConfigText returns the content of a config file, which may be a pipe.
func ReadConfigText(path string) ([]byte, error) {
	const limit = 1 << 20
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, usage.Errorf("%s is a folder; give a YAML file, such as %s", path, At(path).Path(ConfigFile))
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, usage.Errorf("cannot read the config: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, limit+1))
	if len(text) > limit {
		return nil, usage.Errorf("%s is over the limit of 1 MiB for a config; give a YAML file of settings", path)
	}
	return text, usage.Mark(err)
}

// ParseConfig reads the text of a config that a user names, which is hand-written or a copy of a run's.
func ParseConfig(path string, text []byte) (Config, error) { return parseConfig(path, text, false) }

func parseConfig(path string, text []byte, inRun bool) (c Config, err error) {
	c.Path = path
	if c.Entries, err = settings.ReadYAML(bytes.NewReader(text)); err != nil {
		return Config{}, usage.Errorf("%s, %w", path, err)
	}
	if c.Stored = inRun || c.Has(settings.VersionKey) || c.isVersion1(); c.Stored {
		c.migrate()
	}
	return c, nil
}

func (c Config) index(key string) int {
	return slices.IndexFunc(c.Entries, func(e settings.Entry) bool { return e.Key == key })
}

// Has reports whether the file sets a key.
func (c Config) Has(key string) bool { return c.index(key) >= 0 }

// Text returns the value of a key. It is empty if the key is absent, or holds a list or a map.
func (c Config) Text(key string) string {
	if i := c.index(key); i >= 0 {
		return c.Entries[i].Value.Value
	}
	return ""
}

// Values returns the entries as plain Go values.
func (c Config) Values() (map[string]any, error) {
	values := map[string]any{}
	for _, entry := range c.Entries {
		var value any
		if err := entry.Value.Decode(&value); err != nil {
			return nil, usage.Errorf("%s: %w", c.Path, err)
		}
		values[entry.Key] = value
	}
	return values, nil
}

// SetOld gives each field the value that trains as before its setting existed, if the
// config is a stored one. Call it before applying the entries.
func (c Config) SetOld(fields settings.Fields) error {
	if !c.Stored {
		return nil
	}
	return fields.SetOld()
}
