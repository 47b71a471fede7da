package card

import (
	"reflect"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
)

func TestOnlyWhatIsPrivateIsScrubbed(t *testing.T) {
	for _, c := range []struct {
		name         string
		value, wants any
	}{
		{"map", "/home/me/my maps/a.txt", "a.txt"},
		{"map", `C:\Users\me\a.txt`, "a.txt"},
		{"map", `\\server\share\a.txt`, "a.txt"},
		{"map", "~/maps/", "maps"},
		{"maps", []any{map[string]any{"/home/me/a": "/home/me/b"}, 3.0}, []any{map[string]any{"a": "b"}, 3.0}},
		{"flags", "--map=/home/me/a.txt -v", redacted},
		{"server", "wss://me:word@example.com", redacted},
		{"server", "127.0.0.1", redacted},
		{"server", "simulator:5555", redacted},
		{"API_KEY", "abc", redacted},
		{"hf_token", []any{"abc"}, []any{redacted}},
		{"auth", map[string]any{"user": "me", "word": "abc"}, map[string]any{"user": redacted, "word": redacted}},
		{"secret_key", "abc", redacted},
		{"wandb_key", "abc", redacted},
		{"db_pass", "abc", redacted},
		{"pin_password", 1234, redacted},
		{"password_2", 12.5, redacted},
		{"DBPass", "abc", redacted},
		{"tokenForHub", "abc", redacted},
		{"api_keys", []any{1, "b"}, []any{redacted, redacted}},
		{"max_api_key", "abc", redacted},
		{"use_token", "abc", redacted},
		{"has_key", false, false},
		{"token", nil, nil},
		{"n_tokens", 5, 5},
		{"num_keys", 2, 2},
		{"key_reward", 0.5, 0.5},
		{"passengers", 3, 3},
		{"monkey", "abc", "abc"},
		{"tokenizer", "bpe", "bpe"},
		{"max_tokens", "many", "many"},
		{"ghost", "red", "red"},
		{"map", "maps/a.txt", "maps/a.txt"},
		{"game", "ALE/Pong-v5", "ALE/Pong-v5"},
		{"rate", "1 / 2", "1 / 2"},
	} {
		var s scrubber
		if got := s.args(envs.Args{c.name: c.value})[c.name]; !reflect.DeepEqual(got, c.wants) {
			t.Errorf("%s: %v became %v, not %v", c.name, c.value, got, c.wants)
		}
		if changed := !reflect.DeepEqual(c.value, c.wants); changed != (len(s.notes) > 0) {
			t.Errorf("%s: %v has the notes %q", c.name, c.value, s.notes)
		}
	}
}

func TestAConfigKeepsNoPlace(t *testing.T) {
	type own struct {
		Demonstrations string `key:"demonstrations"`
		Pin            int    `key:"pin"`
	}
	config := &experiment.Config{
		Source:  experiment.Source{Env: `C:\me\maze.py:Maze`, Python: "/opt/python", Remote: []string{"ws://127.0.0.1:1"}},
		Learner: &own{"/home/me/demos.npz", 1234},
	}
	if err := new(scrubber).config(config); err != nil {
		t.Fatal(err)
	}
	want := &experiment.Config{Source: experiment.Source{Env: "maze.py:Maze"}, Learner: &own{"demos.npz", 0}}
	if !reflect.DeepEqual(config, want) {
		t.Errorf("got %+v with %+v", config, config.Learner)
	}
}

func TestTextCannotLeaveItsCodeSpan(t *testing.T) {
	for text, want := range map[string]string{
		"<b>*a*":      "`<b>*a*`",
		"a\n\n# b":    "`a  # b`",
		"`a`` [b](c)": "``` `a`` [b](c) ```",
	} {
		if got := code(text); got != want {
			t.Errorf("code(%q) = %q, not %q", text, got, want)
		}
	}
}

func TestACardSaysWhatItsCommandNeeds(t *testing.T) {
	wrappers := []envs.Wrapper{
		{Name: "/home/me/keys.py:KeyDoor", Args: envs.Args{"by": 2, "map": "/home/me/a.txt", "db_pass": 1234}},
		{Name: "/home/me/keys.py:Other"},
		{Name: "/home/me/env_0123456789ab.py:Wrapper"},
	}
	config := &experiment.Config{Source: experiment.Source{Env: "CartPole-v1", Wrappers: wrappers}, Learner: &struct{}{}}
	var s scrubber
	if err := s.config(config); err != nil {
		t.Fatal(err)
	}
	spec, err := s.spec(envs.Spec{Wrappers: wrappers, Observation: envs.Discrete(2), Action: envs.Discrete(2)})
	if err != nil {
		t.Fatal(err)
	}
	want := envs.Wrapper{Name: "keys.py:KeyDoor", Args: envs.Args{"by": 2, "map": "a.txt", "db_pass": redacted}}
	if !reflect.DeepEqual(config.Wrappers[0], want) || len(s.notes) != 2 {
		t.Errorf("got %v, with the notes %q", config.Wrappers[0], s.notes)
	}
	p := &page{Config: config, Played: config, Policy: &policyfile.Policy{}, Program: "mine", Evaluation: &experiment.Evaluation{}, Steps: 1}
	p.Policy.Env = spec
	readme, err := p.render()
	if err != nil {
		t.Fatal(err)
	}
	text := string(readme) + strings.Join(p.notes(), "\n")
	for _, want := range []string{
		"\nmine eval . ", "`mine train --config", "`mine` is the author's own program", "`REDACTED` in place of",
		"\n\nThat runs a wrapper's file, `keys.py`, which must be", "`env_0123456789ab.py`, which holds a pickle",
		"add keys.py and what it imports", "publish a wrapper's source",
	} {
		if strings.Count(text, want) != 1 {
			t.Errorf("%q is not once in:\n%s", want, text)
		}
	}
}
