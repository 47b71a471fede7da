package catalog

import (
	"embed"
	"regexp"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/internal/settings"
)

// A learner's file has these sections, each a map of settings:
//
//	reference:      what the reference preset adds to the learner's Default
//	general:        the tuned preset, as changes to the reference
//	Name, Other:    changes to general for these envs, in any version
//
//go:embed presets/*.yaml
var presets embed.FS

var versionSuffix = regexp.MustCompile(`-v\d+$`)

// Preset returns the settings that a preset lays over the learner's Default.
func (a Algo) Preset(tuned bool, env string) ([]settings.Entry, error) {
	sections, err := a.sections()
	if err != nil {
		return nil, err
	}
	family := settings.Canonical(versionSuffix.ReplaceAllString(env, ""))
	var entries []settings.Entry
	for _, section := range sections {
		applies := section.Key == "general" || slices.Contains(strings.Split(section.Key, ", "), family)
		if section.Key == "reference" || tuned && applies {
			changes, err := settings.Entries(section.Value)
			if err != nil {
				return nil, err
			}
			entries = append(entries, changes...)
		}
	}
	return entries, nil
}

func (a Algo) sections() ([]settings.Entry, error) {
	file, err := presets.Open("presets/" + a.Name + ".yaml")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return settings.ReadYAML(file)
}
