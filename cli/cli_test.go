package cli_test

import (
	"errors"
	"fmt"
	"image/gif"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/gymbridge/gymbridge/cli"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"gymbridge": func() { os.Exit(cli.Main(os.Args[1:])) }})
}

// runScripts gives the scripts no Python but the one named, and a command
// `status N ARGS…`, which runs gymbridge and checks its exit status.
func runScripts(t *testing.T, dir, python string) {
	testscript.Run(t, testscript.Params{
		Dir: dir,
		Setup: func(env *testscript.Env) error {
			env.Setenv("GYMBRIDGE_PYTHON", python)
			env.Setenv("ENVS_PYTHON", os.Getenv("GYMBRIDGE_TEST_ENVS_PYTHON"))
			env.Setenv("FULL_PYTHON", os.Getenv("GYMBRIDGE_TEST_FULL_PYTHON"))
			cache, _ := os.UserCacheDir() // Without one, each Python worker compiles its modules anew.
			env.Setenv("XDG_CACHE_HOME", cache)
			env.Setenv("ROOT", testenv.Root())
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"delays": printDelays,
			"status": func(ts *testscript.TestScript, _ bool, args []string) {
				got, exit := 0, &exec.ExitError{}
				if err := ts.Exec("gymbridge", args[1:]...); errors.As(err, &exit) {
					got = exit.ExitCode()
				} else {
					ts.Check(err)
				}
				if strconv.Itoa(got) != args[0] {
					ts.Fatalf("the exit status is %d", got)
				}
			},
		},
	})
}

// printDelays prints how long a GIF shows each frame, in hundredths of a second.
func printDelays(ts *testscript.TestScript, _ bool, args []string) {
	film, err := gif.DecodeAll(strings.NewReader(ts.ReadFile(args[0])))
	ts.Check(err)
	fmt.Fprintln(ts.Stdout(), film.Delay)
}

func TestWithoutPython(t *testing.T) { runScripts(t, "testdata/native", "no-such-python") }

func TestWithPython(t *testing.T) { runScripts(t, "testdata/python", testenv.Python(t)) }
