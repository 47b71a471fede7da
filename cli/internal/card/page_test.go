package card

import (
	"reflect"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/redact"
)

func TestAConfigKeepsNoPlace(t *testing.T) {
	type own struct {
		Demonstrations string `key:"demonstrations"`
		Pin            int    `key:"pin"`
	}
	config := &experiment.Config{
		Source:  experiment.Source{Env: `C:\me\maze.py:Maze`, Python: "/opt/python", Remote: []string{"ws://127.0.0.1:1"}},
		Learner: &own{"/home/me/demos.npz", 1234}, EvalOpponent: "/home/me/bot.py:play",
	}
	settings.Of(config, config.Learner).Redact()
	want := &experiment.Config{Source: experiment.Source{Env: "maze.py:Maze"}, Learner: &own{redact.Mark, 0}, EvalOpponent: "bot.py:play"}
	if !reflect.DeepEqual(config, want) {
		t.Errorf("got %+v with %+v", config, config.Learner)
	}
}

func TestNoBuiltInSettingIsWithheld(t *testing.T) {
	for _, algo := range catalog.All {
		config, err := experiment.NewConfig(algo.Name, "Pendulum-v1", "seed=18446744073709551615", "steps=1e12")
		if err != nil {
			t.Fatal(err)
		}
		if withheld := settings.Of(config, config.Learner).Redact(); len(withheld) > 0 {
			t.Errorf("%s loses %v", algo.Name, withheld)
		}
	}
}

func TestACardSaysWhereItsPolicyCameFrom(t *testing.T) {
	for _, c := range []struct {
		config     experiment.Config
		want, lack string
	}{
		{experiment.Config{Algo: "ppo"}, "a run of 10 env steps", "not counted"},
		{experiment.Config{Algo: "bc", Demos: "/home/me/expert.npz"}, "clone of the demonstrations `expert.npz`", "env steps"},
		{experiment.Config{Algo: "sac", Demos: "mujoco/hopper/expert-v0"}, "also learned from the demonstrations `mujoco/hopper/expert-v0`", "clone"},
		{experiment.Config{Algo: "ppo", InitFrom: "/home/me/runs/first"}, "weights of an earlier policy, `first`", "/home"},
	} {
		c.config.Learner = &struct{}{}
		p := &page{Config: &c.config, Played: &c.config, Policy: &policyfile.Policy{}, Evaluation: &experiment.Evaluation{}, Steps: 10}
		p.redact()
		readme, err := p.render()
		if text := string(readme); err != nil || !strings.Contains(text, c.want) || strings.Contains(text, c.lack) {
			t.Errorf("want %q and no %q in:\n%s%v", c.want, c.lack, text, err)
		}
	}
}

func TestACardDescribesEachPolicyOfAGame(t *testing.T) {
	listener := &policyfile.Policy{Env: envs.Spec{Action: envs.Discrete(5)}, Mask: policyfile.MaskUsed, Roster: policyfile.Roster{Name: "listener"}}
	policy := &policyfile.Policy{Env: envs.Spec{Action: envs.Discrete(3)}, Roster: policyfile.Roster{
		Name: "speaker", Others: []*policyfile.Policy{listener},
		Agents: []policyfile.Assignment{{Agent: "speaker_0", Policy: "speaker"}, {Agent: "listener_*", Policy: "listener"}},
	}}
	config := &experiment.Config{Algo: "ppo", Learner: &struct{}{}}
	readme, err := (&page{Config: config, Played: config, Policy: policy, Evaluation: &experiment.Evaluation{}}).render()
	for _, want := range []string{"`speaker`, for `speaker_0`", "for `listener_*`", "Discrete(3)", "Discrete(5)", "`listener` was trained with action masks", "agent=agent", "policy.For("} {
		if err != nil || !strings.Contains(string(readme), want) {
			t.Errorf("want %q in:\n%s%v", want, readme, err)
		}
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
	p := &page{Config: config, Played: config, Policy: &policyfile.Policy{}, Program: "mine", Evaluation: &experiment.Evaluation{}, Steps: 1}
	p.Policy.Env = envs.Spec{Wrappers: wrappers, Observation: envs.Discrete(2), Action: envs.Discrete(2)}
	p.redact()
	want := envs.Wrapper{Name: "keys.py:KeyDoor", Args: envs.Args{"by": 2, "map": redact.Mark, "db_pass": redact.Mark}}
	if !reflect.DeepEqual(config.Wrappers[0], want) || len(p.Withheld) != 2 {
		t.Errorf("got %v, which withholds %q", config.Wrappers[0], p.Withheld)
	}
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
