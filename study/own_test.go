package study_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/ppo"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
)

// ownVariable makes the command a user's program, with a learner and an env of its own.
const ownVariable = "GYMBRIDGE_TEST_OWN"

type chattyConfig struct {
	ppo.Config
	Note string `key:"note" sweep:"free"`
}

func init() {
	if os.Getenv(ownVariable) == "" {
		return
	}
	fmt.Println("a banner")
	envs.Register("Own-v0", func(envs.Args) (envs.Env, error) { return envs.Make("CartPole-v1", nil) })
	err := experiment.Register(experiment.Algo[chattyConfig]{
		Name: "chatty", Heads: []agent.Head{agent.Categorical}, Default: func() chattyConfig { return chattyConfig{Config: ppo.Default()} },
		New: func(env envs.Vector, c chattyConfig, opts algos.Options) (algos.Learner, error) {
			if _, err := env.Reset(context.Background(), make([]uint64, env.Len())); err != nil {
				return nil, err
			}
			fmt.Printf("the note is <%s>\n%s", c.Note, strings.Repeat("more than a pipe holds ", 5000))
			return ppo.New(env, c.Config, opts)
		},
	})
	if err != nil {
		panic(err)
	}
}

func TestAProgramsOwnLearnerAndEnv(t *testing.T) {
	dir := t.TempDir()
	const args = "sweep --out s --algos chatty,ppo --env-ids Own-v0 --seeds 1" + tiny
	for _, more := range []string{"--steps 64", "--steps 128 --set note=#1"} {
		c := command(t, dir, args+more)
		c.Env = append(c.Env, ownVariable+"=1")
		c.ends(0)
	}
	log := read(t, dir, "s", "chatty-Own-v0-seed1", "train.log")
	for _, want := range []string{"a banner", "the note is <>", "the note is <#1>", "Resuming at step 64"} {
		if !strings.Contains(log, want) {
			t.Errorf("the log lacks %q", want)
		}
	}

	command(t, dir, args).ends(2, `unknown learner "chatty"`, "use that program")
	command(t, dir, strings.Replace(args, "chatty,", "", 1)+"--python no-such-python").ends(2, "Own-v0 is a Go env of the program that trained")
	if out := command(t, dir, "compare s").ends(0).stdout.String(); !strings.Contains(out, "\nchatty ") {
		t.Errorf("compare gives\n%s", out)
	}
}
