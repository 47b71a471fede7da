package catalog

import (
	"embed"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/envname"
	"github.com/gymbridge/gymbridge/internal/settings/suggest"
)

//go:embed presets/*.yaml
var presetFiles embed.FS

// BuiltInPresets returns the file presets/NAME.yaml.
func BuiltInPresets(name string) (string, error) {
	text, err := presetFiles.ReadFile("presets/" + name + ".yaml")
	return string(text), err
}

// sectionNames are those of the sections that name no env.
var sectionNames = []string{"reference", "general", "other_envs", "games", "atari_reference", "atari"}

var versionSuffix = regexp.MustCompile(`-v\d+$`)

// gameName finds the family of a game in an id such as mpe2.simple_spread_v4:parallel_env or mpe/simple_spread.
var gameName = regexp.MustCompile(`(\w+)[_-]v\d+(?::\w+)?$|^\w+/(\w+)$`)

// pickledID matches an id that the Python package has put in a file, along with
// the caller's registrations and objects.
var pickledID = regexp.MustCompile(`env_[0-9a-f]{12}\.py:([^:]+-v\d+)$`)

// knownEnvs have units that the tuned presets were made for, as do the Atari games.
var knownEnvs = strings.Fields("acrobot cartpole mountaincar mountaincarcontinuous pendulum halfcheetah hopper reacher swimmer walker2d")

// WithoutLayers undoes what presets say of the built-in network's layers, for a run that has a Go network in its place.
var WithoutLayers = map[string]string{"layer_norm": "false", "net_arch.qf": "auto"}

// Choice says which preset a run asks for.
type Choice struct {
	Tuned bool
	Env   string
	// Game means that the env has turned out to have several agents.
	Game bool
	// Continuous means that an agent of that game has a Box in its action.
	Continuous bool
	// Wrapped means that wrappers may have changed the env's units.
	Wrapped bool
	// With are the keys of the settings that the run turns on.
	With []string
	// Automatic are the [Candidate.Settings] of a learner that was chosen for the run.
	Automatic []settings.Entry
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
	if id := pickledID.FindStringSubmatch(choice.Env); id != nil && !envname.IsAtari(id[1]) { // a factory's game is not preprocessed
		choice.Env = id[1]
	}
	family := settings.Canonical(versionSuffix.ReplaceAllString(choice.Env, ""))
	if name := gameName.FindStringSubmatch(choice.Env); name != nil && choice.Game {
		family = settings.Canonical(name[1] + name[2])
	}
	known := envname.IsAtari(choice.Env) || slices.Contains(knownEnvs, family) && !choice.Wrapped
	base, tuning := []string{"reference"}, "general"
	if envname.IsAtari(choice.Env) && has(sections, "atari") {
		base, tuning = append(base, "atari_reference"), "atari"
	}
	var entries []settings.Entry
	automatic := choice.Automatic
	for _, section := range sections {
		isGeneral := slices.Contains([]string{"general", "other_envs"}, section.Key) || strings.HasPrefix(section.Key, "reference")
		if choice.Tuned && !isGeneral {
			entries, automatic = append(entries, automatic...), nil
		}
		applies := section.Key == tuning || section.Key == "other_envs" && !known || section.Key == "games" && choice.Game || slices.Contains(envsOf(section), family)
		always := slices.Contains(base, section.Key)
		for _, feature := range choice.With {
			always = always || section.Key == "reference+"+feature
			applies = applies || slices.Contains(envsOf(section), "+"+feature) || slices.Contains(envsOf(section), family+"+"+feature) ||
				choice.Continuous && section.Key == "continuous+"+feature
		}
		if always || choice.Tuned && applies {
			changes, err := settings.Entries(section.Value)
			if err != nil {
				return nil, err
			}
			entries = append(entries, changes...)
		}
	}
	if choice.Tuned {
		entries = append(entries, automatic...)
	}
	return entries, nil
}

// Sections returns those of the learner's presets, each a map of settings:
//
//	reference:      what the reference preset adds to the learner's Default
//	general:        the tuned preset, as changes to the reference
//	other_envs:     changes to general for an env whose units are unknown
//	games:          changes for any game of several agents, which +self_play may follow,
//	                and then continuous+self_play for one with a Box in an action
//	Name, Other:    changes to general for these envs, in any version
//	+KEY, Name+KEY: changes for a run that turns on that setting, on any
//	                env or on that one; reference+KEY is for both presets
//	atari_reference, atari: take the place of general for an Atari game, where a
//	                learner has them; the first is for both presets
//
// The first is always reference, and gives steps. The next is general, if there is one.
func (a Algo) Sections() ([]settings.Entry, error) {
	sections, err := settings.ReadYAML(strings.NewReader(a.Presets))
	if err != nil {
		return nil, err
	}
	reference, err := settings.ReadYAML(strings.NewReader("reference: {steps: 1_000_000}"))
	if err != nil {
		return nil, err
	}
	var general, rest []settings.Entry
	for _, section := range sections {
		if err := checkSection(section, sections); err != nil {
			return nil, err
		}
		switch section.Key {
		case "reference":
			changes, _ := settings.Entries(section.Value) // checked above
			if has(changes, "steps") {
				reference[0] = section
			} else {
				reference[0].Value.Content = append(reference[0].Value.Content, section.Value.Content...)
			}
		case "general":
			general = append(general, section)
		default:
			rest = append(rest, section)
		}
	}
	return slices.Concat(reference, general, rest), nil
}

// Features returns the keys of the settings that the learner's presets have sections for.
func (a Algo) Features() (keys []string) {
	sections, _ := a.Sections() // Registering the learner has checked them.
	for _, section := range sections {
		for _, name := range envsOf(section) {
			if _, key, ok := strings.Cut(name, "+"); ok && !slices.Contains(keys, key) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

func has(entries []settings.Entry, key string) bool {
	return slices.ContainsFunc(entries, func(e settings.Entry) bool { return e.Key == key })
}

// envsOf returns the envs that a section names.
func envsOf(section settings.Entry) []string {
	return strings.FieldsFunc(section.Key, func(r rune) bool { return r == ',' || r == ' ' })
}

// unmatchable finds a version or a file in an env's name, as [settings.Canonical] spells it.
var unmatchable = regexp.MustCompile(`_v\d+$|\.py:`)

// checkSection refuses one that no run would get.
func checkSection(section settings.Entry, all []settings.Entry) error {
	if _, err := settings.Entries(section.Value); err != nil {
		return fmt.Errorf("the section %s (settings go under reference, general or an env's name): %w", section.Key, err)
	}
	meant, near := suggest.Close(section.Key, sectionNames)
	switch {
	case section.Key == "tuned":
		return errors.New("the section of the tuned preset is called general")
	case section.Key == "atari_reference" && !has(all, "atari"):
		return errors.New("the section atari_reference needs one called atari; add that, even if it is empty")
	case near && meant != section.Key && len(section.Key) >= len(meant)-1: // a part of a word may be an env
		return fmt.Errorf("there is a section %s; did you mean %s?", section.Key, meant)
	case slices.ContainsFunc(envsOf(section), unmatchable.MatchString):
		return fmt.Errorf("the section %s would match no env; name a registered one without its version, as in CartPole", section.Key)
	}
	return nil
}
