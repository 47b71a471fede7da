package card

import (
	"reflect"
	"testing"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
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
	}
	config := &experiment.Config{
		Source:  experiment.Source{Env: `C:\me\maze.py:Maze`, Python: "/opt/python", Remote: []string{"ws://127.0.0.1:1"}},
		Learner: &own{"/home/me/demos.npz"},
	}
	if err := new(scrubber).config(config); err != nil {
		t.Fatal(err)
	}
	want := &experiment.Config{Source: experiment.Source{Env: "maze.py:Maze"}, Learner: &own{"demos.npz"}}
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
