package sweep

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/runs/runfolder"
	"github.com/gymbridge/gymbridge/internal/runs/zoo"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// configFile is --config as it was at the start: a pipe can be read only once,
// and an edit must not reach some runs and miss others.
type configFile struct {
	path string
	// text has the settings, without the search key.
	text []byte
	// zoo is set for an RL Zoo file, and search for any file that has that key.
	zoo    *zoo.File
	search *yaml.Node
}

func readConfig(path string) (f configFile, err error) {
	const limit = 1 << 20
	if f.path = path; path == "" {
		return f, nil
	}
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		f.text, err = io.ReadAll(io.LimitReader(file, limit+1))
	}
	if err != nil {
		return f, usage.Errorf("cannot read the config: %w; give a YAML file, such as a run's %s", err, runfolder.Config)
	} else if len(f.text) > limit {
		return f, usage.Errorf("%s is over the limit of 1 MiB for a config; give a YAML file of settings", path)
	}
	if f.zoo = zoo.Parse(path, f.text); f.zoo != nil {
		f.search = f.zoo.TakeSearch()
		return f, nil
	}
	entries, err := settings.ReadYAML(bytes.NewReader(f.text))
	if err != nil {
		return f, usage.Errorf("%s, %w", path, err)
	}
	if i := slices.IndexFunc(entries, func(e settings.Entry) bool { return e.Key == "search" }); i >= 0 {
		f.search = entries[i].Value
		if f.text, err = rewrite(slices.Delete(entries, i, i+1)); err != nil {
			return f, usage.Errorf("%s, %w", path, err)
		}
	}
	return f, nil
}

// rewrite returns a file with each entry on the line that it had, for the sake of error messages.
func rewrite(entries []settings.Entry) (text []byte, err error) {
	slices.SortStableFunc(entries, func(a, b settings.Entry) int { return a.Value.Line - b.Value.Line })
	for _, entry := range entries {
		if err := entry.Value.Decode(new(any)); err != nil { // such as aliases without end
			return nil, fmt.Errorf("line %d: %w", entry.Value.Line, err)
		}
		gap := max(0, entry.Value.Line-1-bytes.Count(text, []byte("\n")))
		entry.Value = withoutAliases(entry.Value)
		text = fmt.Appendf(text, "%s%s\n", strings.Repeat("\n", gap), entry)
	}
	return text, nil
}

func withoutAliases(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return withoutAliases(node.Alias)
	}
	plain := *node
	plain.Content = nil
	for _, child := range node.Content {
		plain.Content = append(plain.Content, withoutAliases(child))
	}
	return &plain
}

// load lays a config of ours and then changes over presets, which read files only by their path.
func (f configFile) load(presets *experiment.Presets, changes []string) (*experiment.Config, error) {
	if f.path == "" || f.zoo != nil {
		return presets.Config("", changes...)
	}
	file, err := os.CreateTemp("", "gymbridge-*-"+runfolder.Config)
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(f.text)
	if err = errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	config, err := presets.Config(file.Name(), changes...)
	if err != nil && strings.Contains(err.Error(), file.Name()) {
		err = usage.Errorf("%s", strings.ReplaceAll(err.Error(), file.Name(), f.path))
	}
	return config, err
}
