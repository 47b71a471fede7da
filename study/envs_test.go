package study_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

// seated holds a file for its number while it is open, as a simulator holds a port.
type seated struct {
	envs.Env
	seat string
}

func (s seated) Close() error { return os.Remove(s.seat) }

func init() {
	envs.Register("Seated-v0", func(args envs.Args) (envs.Env, error) {
		seat, isJob := fmt.Sprint("seat-", args["seat"]), slices.Equal(os.Args[1:], []string{"sweep", "job"})
		err := os.Mkdir(seat, 0o777)
		if isJob { // it waits for another job, so that the two overlap
			_ = os.WriteFile(fmt.Sprint("job-", os.Getpid()), nil, 0o666)
			for jobs := []string{}; len(jobs) < 2; time.Sleep(time.Millisecond) {
				jobs, _ = filepath.Glob("job-*")
			}
		}
		if err != nil {
			return nil, err
		}
		env, err := envs.Make("CartPole-v1", nil)
		return seated{env, seat}, err
	})
}

func TestJobsSideBySideShareNoNumber(t *testing.T) {
	dir := t.TempDir()
	runs := command(t, dir, "sweep --json --out s --algos ppo --env-ids Seated-v0 --seeds 1-3 --jobs 2 --steps 64 --env-arg seat={index}"+tiny).
		ends(0).reports(finished, finished, finished)
	firsts := map[string]bool{}
	for _, r := range runs {
		_, rest, _ := strings.Cut(read(t, dir, r.Dir, "config.yaml"), "first_index: ")
		firsts[strings.Fields(rest)[0]] = true
	}
	if len(firsts) != 2 || !firsts["0"] || !firsts["3"] {
		t.Errorf("the runs' numbers begin at %v, want 0 and 3", firsts)
	}
}

func TestTheSameCommandFinishesASweepOfWrappersOrOfAVector(t *testing.T) {
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS("testdata")))
	base := "sweep --json --algos ppo --seeds 1 --steps 64 --python " + testenv.Python(t) + tiny + oneProcess
	for _, args := range []string{"--env-ids layers.py:three --out vector", "--env-ids CartPole-v1 --wrapper layers.py:Bonus --frame-stack 2 --out wrapped"} {
		command(t, dir, base+args).ends(0).reports(finished)
		command(t, dir, base+args).ends(0).reports(skipped)
	}
	command(t, dir, base+"--env-ids CartPole-v1 --frame-stack 2 --out wrapped").ends(1, "layers.py:Bonus", ", not []").reports(failed)
	command(t, dir, base+"--env-ids CartPole-v1 --eval-env-arg wind=1").ends(2, "with eval_env_args", "wind")

	command(t, dir, base+"--env-ids CartPole-v1 --frame-stack 2 --grid wrappers=none,layers.Bonus --out grid").ends(0).reports(finished, finished)
	out := command(t, dir, "compare grid wrapped").ends(0).stdout.String()
	for _, want := range []string{" wrappers=[] ", " wrappers=[layers:Bonus] ", " wrappers=[layers.py:Bonus] ", "different wrappers"} {
		if !strings.Contains(out, want) {
			t.Errorf("no %q in\n%s", want, out)
		}
	}
}
