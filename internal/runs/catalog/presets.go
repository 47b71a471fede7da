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
//	other_envs:     changes to general for an env whose units are unknown
//	Name, Other:    changes to general for these envs, in any version
//	atari_reference, atari: take the place of general for an Atari game, where a
//	                learner has them; the first is for both presets
//
//go:embed presets/*.yaml
var presets embed.FS

var versionSuffix = regexp.MustCompile(`-v\d+$`)

// knownEnvs have units that the tuned presets were made for, as do the Atari games.
var knownEnvs = strings.Fields("acrobot cartpole mountaincar mountaincarcontinuous pendulum halfcheetah hopper reacher swimmer walker2d")

// Choice says which preset a run asks for.
type Choice struct {
	Tuned bool
	Env   string
	// Wrapped means that wrappers may have changed the env's units.
	Wrapped bool
}

// Preset returns the settings that a preset lays over the learner's Default.
func (a Algo) Preset(choice Choice) ([]settings.Entry, error) {
	sections, err := a.Sections()
	if err != nil {
		return nil, err
	}
	return Select(sections, choice)
}

// Select returns the settings of those sections that make up a preset for an env.
func Select(sections []settings.Entry, choice Choice) ([]settings.Entry, error) {
	family := settings.Canonical(versionSuffix.ReplaceAllString(choice.Env, ""))
	known := IsAtari(choice.Env) || slices.Contains(knownEnvs, family) && !choice.Wrapped
	base, tuning := []string{"reference"}, "general"
	if IsAtari(choice.Env) && slices.ContainsFunc(sections, func(s settings.Entry) bool { return s.Key == "atari" }) {
		base, tuning = append(base, "atari_reference"), "atari"
	}
	var entries []settings.Entry
	for _, section := range sections {
		applies := section.Key == tuning || section.Key == "other_envs" && !known || slices.Contains(strings.Split(section.Key, ", "), family)
		if slices.Contains(base, section.Key) || choice.Tuned && applies {
			changes, err := settings.Entries(section.Value)
			if err != nil {
				return nil, err
			}
			entries = append(entries, changes...)
		}
	}
	return entries, nil
}

// Sections returns those of the learner's file.
func (a Algo) Sections() ([]settings.Entry, error) {
	file, err := presets.Open("presets/" + a.Name + ".yaml")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return settings.ReadYAML(file)
}
