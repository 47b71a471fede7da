package card

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/runs/runfolder"
	"github.com/gymbridge/gymbridge/internal/settings"
)

const redacted = "REDACTED"

const pathStart = `(~\w*/|/|[A-Za-z]:[\\/]|\\\\)[^\s/]`

var (
	wholePath = regexp.MustCompile(`^` + pathStart)
	innerPath = regexp.MustCompile(`[\s=,;:'"(\[]` + pathStart)
	address   = regexp.MustCompile(`://|\b\d{1,3}(\.\d{1,3}){3}\b|[A-Za-z][\w.-]*:\d{4,5}\b`)
)

// scrubber takes out what tells of the author's machine, and notes each change.
type scrubber struct{ notes []string }

// config clears the settings that say where a run went, and scrubs all the others.
func (s *scrubber) config(c *experiment.Config) error {
	c.Env, c.EnvArgs, c.Python, c.Remote = withoutFolder(c.Env), s.args(c.EnvArgs), "", nil
	c.Wrappers = s.wrappers(c.Wrappers)
	for _, field := range settings.Of(c, c.Learner) {
		var value any
		if err := yaml.Unmarshal([]byte(field.String()), &value); err != nil {
			return err
		}
		public := s.value(field.Key, value, isSecret(field.Key, value))
		if reflect.DeepEqual(public, value) {
			continue
		}
		text, err := json.Marshal(envs.Args{field.Key: public}) // which is YAML, and keeps 3.0 apart from 3
		if err != nil {
			return err
		}
		entries, err := settings.ReadYAML(bytes.NewReader(text))
		if err != nil {
			return err
		}
		if err := field.SetNode(entries[0].Value); err != nil {
			return err
		}
	}
	return nil
}

// spec scrubs all that a policy file says of its env, but the spaces, by which the policy acts.
func (s *scrubber) spec(env envs.Spec) (public envs.Spec, err error) {
	env.ID, env.Args, env.Wrappers = withoutFolder(env.ID), s.args(env.Args), s.wrappers(env.Wrappers)
	var fields envs.Args
	if err := convert(env, &fields); err != nil {
		return public, err
	}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if key != "observation" && key != "action" {
			fields[key] = s.value(key, fields[key], false)
		}
	}
	err = convert(fields, &public)
	return public, err
}

func convert(from, to any) error {
	text, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, to)
}

func (s *scrubber) args(args envs.Args) envs.Args {
	return s.value("env_args", map[string]any(args), false).(map[string]any)
}

// wrappers shortens their files as the env's is. The page has a note for each file.
func (s *scrubber) wrappers(wrappers []envs.Wrapper) []envs.Wrapper {
	public := slices.Clone(wrappers)
	for i, w := range wrappers {
		args := s.value("wrappers."+runfolder.EnvName(w.Name), map[string]any(w.Args), false)
		public[i] = envs.Wrapper{Name: withoutFolder(w.Name), Args: args.(map[string]any)}
	}
	return public
}

// value returns a scrubbed copy of the value of the setting called name.
func (s *scrubber) value(name string, value any, secret bool) any {
	switch value := value.(type) {
	case map[string]any:
		public := maps.Clone(value)
		for _, key := range slices.Sorted(maps.Keys(value)) {
			delete(public, key)
			isArgument := name != "wrappers" // whose keys name classes
			public[s.text("a key in "+name, key)] = s.value(name+"."+key, value[key], secret || isArgument && isSecret(key, value[key]))
		}
		return public
	case []any:
		public := slices.Clone(value)
		for i, item := range value {
			public[i] = s.value(name, item, secret)
		}
		return public
	}
	text, isText := value.(string)
	switch {
	case value == nil || isText && (text == "" || text == redacted):
		return value
	case secret && !isText && !strings.Contains(name, "."): // a learner's setting, whose type cannot hold text
		zero := reflect.Zero(reflect.TypeOf(value)).Interface()
		if value != zero {
			s.note(name, "a secret", fmt.Sprint(zero))
		}
		return zero
	case secret:
		return s.note(name, "a secret", redacted)
	case isText:
		return s.text(name, text)
	}
	return value
}

func (s *scrubber) text(name, text string) string {
	switch {
	case address.MatchString(text):
		return s.note(name, "an address", redacted)
	case wholePath.MatchString(text):
		return s.note(name, "a path", withoutFolder(text))
	case innerPath.MatchString(text):
		return s.note(name, "a path", redacted)
	}
	return text
}

// note tells once that public stands in for a value, and returns it.
func (s *scrubber) note(name, why, public string) string {
	if note := fmt.Sprintf("%s looks like %s, so the card's files have %q in its place", name, why, public); !slices.Contains(s.notes, note) {
		s.notes = append(s.notes, note)
	}
	return public
}

// withoutFolder shortens a path of any system to its last name, and leaves an id such as ALE/Pong-v5 whole.
func withoutFolder(text string) string {
	path, name := text, ""
	if i := envFileEnd(text); i >= 0 {
		path, name = text[:i], text[i:]
	} else if !wholePath.MatchString(text) {
		return text
	}
	path = strings.TrimRight(path, `/\`)
	return path[strings.LastIndexAny(path, `/\`)+1:] + name
}

// envFileEnd returns the place of the colon in file.py:Name, or -1 for any other env.
func envFileEnd(env string) int {
	i := strings.LastIndex(env, ":")
	if i < 0 || !strings.HasSuffix(strings.ToLower(env[:i]), ".py") {
		return -1
	}
	return i
}
