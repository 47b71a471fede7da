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
//	Name, Other:    the same for these envs, in any version, in place of general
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
	reference, chosen := sections[0], sections[1]
	for _, section := range sections[2:] {
		if slices.Contains(strings.Split(section.Key, ", "), family) {
			chosen = section
		}
	}
	entries, err := settings.Entries(reference.Value)
	if err != nil || !tuned {
		return entries, err
	}
	changes, err := settings.Entries(chosen.Value)
	return append(entries, changes...), err
}

func (a Algo) sections() ([]settings.Entry, error) {
	file, err := presets.Open("presets/" + a.Name + ".yaml")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return settings.ReadYAML(file)
}
