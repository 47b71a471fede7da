package runner

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gymbridge/gymbridge/study/internal/values"
)

func TestNamesAreSafeAndDistinct(t *testing.T) {
	safe := regexp.MustCompile(`^ppo-[\w.=+-]{1,170}$`)
	planner := &Planner{Options: Options{Out: t.TempDir()}}
	rapid.Check(t, func(t *rapid.T) {
		seen := map[string]string{}
		for _, env := range []string{"Maze", "a/maze.py:Maze", "b/maze.py:Maze", "../..:..", strings.Repeat("é", 300)} {
			for _, value := range rapid.SliceOfDistinct(rapid.StringMatching(`[aAx1_/ ,$\[\]]{1,3}|\[1, 1\]`), rapid.ID).Draw(t, "values") {
				name := strings.ToLower(filepath.Base(planner.Stem("ppo", env, values.Point{"env_args.k": value})))
				if !safe.MatchString(name) || seen[name] != "" {
					t.Fatalf("%q is the name of %s %s, and of %q", name, env, value, seen[name])
				}
				seen[name] = env + " " + value
			}
		}
	})
}
