package bridge_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/bridge"
	"github.com/gymbridge/gymbridge/envs"
)

// quoting is a Go env whose step fails with the arguments that it was given.
type quoting struct {
	nested
	args envs.Args
}

func init() {
	envs.Register("Quoting-v0", func(args envs.Args) (envs.Env, error) { return &quoting{args: args}, nil })
}

func (q *quoting) Step(action []float64) (envs.Step, error) {
	if len(q.args) > 0 {
		panic(fmt.Sprint("cannot log in with ", q.args))
	}
	return q.nested.Step(action)
}

func TestAGoServerRevealsNoSecret(t *testing.T) {
	url, _ := serveGo(t, bridge.ServeOptions{
		Envs:     []string{"Quoting-v0"},
		Args:     envs.Args{"api_key": "marmot", "conn": "Server=db;Pwd=marmot", "goal": []any{1, 2}},
		EvalArgs: envs.Args{"argv": []any{"--token=marmot2"}},
	})
	want := envs.Args{"api_key": "REDACTED", "conn": "REDACTED", "argv": "REDACTED", "goal": []any{1, 2}}
	// A client may repeat a value, with any type tags, or send what a policy file has in its place.
	for _, args := range []envs.Args{nil, want, {"api_key": "marmot", "goal": map[string]any{"$tuple": []any{1, 2}}}} {
		v := open(t, bridge.Options{Env: "Quoting-v0", Remotes: []string{url}, Args: args, Evaluation: true})
		if got := v.Spec().Args; !reflect.DeepEqual(got, want) {
			t.Errorf("the client got %v", got)
		}
		err := run(t.Context(), v, 1)
		if text := fmt.Sprint(err); !strings.Contains(text, "cannot log in with") || strings.Contains(text, "marmot") {
			t.Errorf("the client got the error %v", err)
		}
	}
}
