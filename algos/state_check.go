package algos

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/store"
)

// This file has the checks of [Restore]. Those that are methods do nothing for nil Models.

// recordedEntry is the entry that only a learner without an env has.
const recordedEntry = learnerEntry + ".recorded"

// spaces are those of a checkpoint's manifest.
type spaces struct {
	Action      envs.Space `json:"action"`
	Observation envs.Space `json:"observation"`
}

func (s spaces) json() []byte {
	text, _ := json.Marshal(s) // A valid space has JSON.
	return text
}

func (m *Models) checkSpaces(checkpoint *store.Checkpoint) error {
	var saved spaces
	if m == nil || len(checkpoint.Manifest.Spaces) == 0 || string(checkpoint.Manifest.Spaces) == "null" { // One side has no Models.
		return nil
	}
	if json.Unmarshal(checkpoint.Manifest.Spaces, &saved) != nil || !bytes.Equal(saved.json(), spaces{m.Spec.Action, m.Spec.Observation}.json()) {
		return errors.New("the saved learner has other spaces; restore it into a learner for the same env")
	}
	return nil
}

// fixedSettings returns the settings that give a learner's state its meaning. Those that only choose its first values are left out.
func fixedSettings(l Learner) settings.Fields {
	var fields settings.Fields
	if m := modelsOf(l); m != nil {
		fields = settings.Of(m.config)
	}
	if configured, ok := l.(configured); ok {
		if config := reflect.Indirect(reflect.ValueOf(configured.Config())); config.Kind() == reflect.Struct {
			own := reflect.New(config.Type()) // The method may return a pointer or a value.
			own.Elem().Set(config)
			fields = settings.Of(own.Interface())
		}
	}
	return slices.DeleteFunc(fields.FixedOnResume(), func(f settings.Field) bool {
		return slices.Contains([]string{"init", "log_std_init", "log_std_env_units", "ent_coef_init", "find_action_range"}, f.Key)
	})
}

func checkSettings(l Learner, checkpoint *store.Checkpoint) error {
	var theirs, own []string
	for _, field := range fixedSettings(l) {
		saved := checkpoint.Manifest.Settings[field.Key]
		if checkpoint.Has("run") { // A run's checkpoint may be older than the setting.
			saved = cmp.Or(saved, field.Old())
		}
		if saved != "" && saved != field.String() {
			theirs, own = append(theirs, field.Key+"="+saved), append(own, field.Key+"="+field.String())
		}
	}
	if len(own) > 0 {
		return fmt.Errorf("the saved learner has %s, and this one has %s; give it the same settings", strings.Join(theirs, " "), strings.Join(own, " "))
	}
	return nil
}

// policyDesign describes what a learner's code, and not only its settings, may choose of its policy.
// No setting has a space in its key.
func (m *Models) policyDesign() map[string]string {
	d := m.design
	network, _ := json.Marshal(policyfile.Describe(m.Agent.Module.Description)) // A policy file holds the same JSON.
	return map[string]string{
		"policy head":         string(d.Head),
		"policy atoms":        fmt.Sprintf("%d from %g to %g", d.Atoms, d.VMin, d.VMax),
		"policy use of masks": fmt.Sprint(!d.IgnoreMask),
		"policy network":      fmt.Sprintf("graph %.6x", sha256.Sum256(network)),
	}
}

func (m *Models) checkDesign(checkpoint *store.Checkpoint) error {
	if m == nil {
		return nil
	}
	design := m.policyDesign()
	for _, part := range slices.Sorted(maps.Keys(design)) {
		if saved, ok := checkpoint.Manifest.Settings[part]; ok && saved != design[part] {
			return fmt.Errorf("the saved learner has another %s: %s, where this one has %s; restore it into the same learner, with the same Options.Network", part, saved, design[part])
		}
	}
	return nil
}

func (m *Models) checkStreams(checkpoint *store.Checkpoint, entry string) error {
	if m == nil || m.collector == nil || checkpoint.Lacks(entry+".collector") { // checkEntries names what is missing.
		return nil
	}
	var streams streamState
	if err := checkpoint.Restore(State{entry + ".collector": &streams}); err != nil {
		return err
	}
	if len(streams.Tallies) != m.Streams {
		return fmt.Errorf("the saved learner has %d envs or streams, and this one has %d; give it as many", len(streams.Tallies), m.Streams)
	}
	var recorded recordedSteps
	if m.collector.vector.env != nil && checkpoint.Get(recordedEntry, &recorded) == nil && (recorded.waiting() || streams.Rollout != nil) {
		return errors.New("the saved learner has recorded steps that it has yet to learn from, and a learner with an env cannot take those; " +
			"restore it into a learner with an Experience, and give that one's Policy to this one as Options.From")
	}
	return nil
}

// checkEntries refuses a checkpoint that has more or less of a learner than its state.
func checkEntries(state State, checkpoint *store.Checkpoint) error {
	const advice = "restore it into the same kind of learner, with the same settings"
	extra := slices.DeleteFunc(checkpoint.Names(), func(name string) bool {
		return state[name] != nil || name == recordedEntry || !strings.HasPrefix(name, learnerEntry+".")
	})
	if len(extra) > 0 {
		return fmt.Errorf("the saved learner has %s, which this one lacks; %s", strings.Join(extra, ", "), advice)
	}
	if missing := slices.DeleteFunc(slices.Sorted(maps.Keys(state)), func(name string) bool { return !checkpoint.Lacks(name) }); len(missing) > 0 {
		return fmt.Errorf("the saved learner lacks %s, which this one has; %s", strings.Join(missing, ", "), advice)
	}
	return nil
}
