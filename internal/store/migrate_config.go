package store

import (
	"bytes"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/envname"
)

// migrate brings the entries of a stored config up to date. A setting that is
// merely new needs no migration, since its old tag says what its absence means.
func (c *Config) migrate() {
	if !c.Has(settings.VersionKey) {
		c.keepPixels()
	}
	if c.Text("n_sampled_goal") == "0" && c.Text("her") != "true" { // With no sampled goals, her=auto meant false.
		c.replace("her", "auto", "false")
		c.replace("n_sampled_goal", "0", "4")
	}
	c.replace("goal_selection_strategy", "", "future")
	switch c.Text("algo") {
	case "td3", "td7":
		c.replace("noise_type", "", "normal")
	case "ppo":
		if c.Text("recurrent") == "none" {
			c.replace("lstm_hidden_size", "0", "256")
		}
	}
}

// replace spells a value as it is spelled today. The second release stored the zero
// values of a Go program's config, which meant the defaults and are now refused.
func (c *Config) replace(key, from, to string) {
	if i := c.index(key); i >= 0 && c.Entries[i].Value.Kind == yaml.ScalarNode && c.Text(key) == from {
		c.Entries[i].Value = &yaml.Node{Kind: yaml.ScalarNode, Value: to, Line: c.Entries[i].Value.Line}
	}
}

// isVersion1 recognises a config of the first release, which wrote no version,
// by its having all the settings that its learner had then.
func (c Config) isVersion1() bool {
	learners, _ := settings.ReadYAML(bytes.NewReader(firstPresets)) // The embedded file is valid.
	i := Config{Entries: learners}.index(strings.ToLower(c.Text("algo")))
	if i < 0 {
		return false
	}
	sections, _ := settings.Entries(learners[i].Value)
	reference, _ := settings.Entries(sections[0].Value)
	// The oldest runs also lack the settings cnn and cnn_net_arch.
	own := reference[Config{Entries: reference}.index("gamma"):] // The run's settings come before the learner's.
	return !slices.ContainsFunc(own, func(e settings.Entry) bool { return !c.Has(e.Key) && !strings.HasPrefix(e.Key, "cnn") })
}

// keepPixels is for version 1, in which an Atari id such as Pong-ram-v4 gave preprocessed pixels and not RAM.
func (c *Config) keepPixels() {
	if !c.isAtariRAM() || c.Has("env_args.obs_type") {
		return
	}
	if !c.Has("env_args") {
		c.Entries = append(c.Entries, settings.Entry{Key: "env_args", Value: &yaml.Node{}})
	}
	var args map[string]any
	node := c.Entries[c.index("env_args")].Value
	if node.Decode(&args) != nil || args["obs_type"] != nil || args["preprocess"] != nil {
		return
	}
	node.Kind, node.Tag = yaml.MappingNode, "!!map"
	node.Content = append(node.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: "preprocess"}, &yaml.Node{Kind: yaml.ScalarNode, Value: "true"})
}

func (c Config) isAtariRAM() bool {
	game, _, found := strings.Cut(c.Text("env"), "-ram")
	return found && envname.IsAtari(game)
}

// migrateSettings does to the settings in a checkpoint what [Config.migrate] does to the run's config.
// A resumed run rewrites its config before its checkpoint, so the config's version says nothing here.
func (r Run) migrateSettings(fixed map[string]string) {
	config, _ := r.Config() // Whoever needs the config reports what is wrong with it.
	values, _ := config.Values()
	now, _ := values["env_args"].(map[string]any)
	var then map[string]any
	if config.isAtariRAM() && now["preprocess"] == true && yaml.Unmarshal([]byte(fixed["env_args"]), &then) == nil && then != nil && then["preprocess"] == nil {
		then["preprocess"] = true
		fixed["env_args"] = settings.Text(then)
	}
}
