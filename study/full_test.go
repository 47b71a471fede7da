//go:build full && linux

package study_test

import (
	"crypto/rand"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gymbridge/gymbridge/internal/store"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

const isolated = "GYMBRIDGE_TEST_ISOLATED"

// TestFullRay runs itself again in namespaces of its own, where Ray has only
// loopback to listen on, and where all its processes end with the test.
func TestFullRay(t *testing.T) {
	python := testenv.FullPython(t)
	if os.Getenv(isolated) == "" {
		inner := exec.CommandContext(t.Context(), "unshare", "-rn", "--pid", "--kill-child", "--mount-proc",
			"sh", "-c", `ip link set lo up && "$@"`, "sh", os.Args[0], "-test.run=^TestFullRay$", "-test.v")
		inner.Env = append(os.Environ(), isolated+"=1", "RAY_USAGE_STATS_ENABLED=0", "RAY_AUTH_MODE=token", "RAY_AUTH_TOKEN="+rand.Text())
		output, err := inner.CombinedOutput()
		t.Logf("%s", output)
		check(t, err)
		return
	}
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS("testdata")))
	startRay(t, python, dir)
	const direct, client = " --ray 127.0.0.1:6379", " --ray ray://127.0.0.1:10001"
	common := tiny + "--json --algos ppo --python " + python

	t.Run("folders come back as if trained here", func(t *testing.T) {
		args := "sweep --env-ids CartPole-v1,corridor.py:Corridor --seeds 1" + common
		for _, steps := range []string{" --steps 256", " --steps 512"} {
			command(t, dir, args+steps+" --out here").ends(0)
			command(t, dir, args+steps+" --out there"+direct).ends(0).reports(finished, finished)
			samePolicies(t, 2, filepath.Join(dir, "there"), filepath.Join(dir, "here"))
		}
		for _, r := range command(t, dir, args+" --steps 512 --out there").ends(0).reports(skipped, skipped) {
			if read(t, dir, r.Dir, store.ConfigFile) != read(t, dir, "here", filepath.Base(r.Dir), store.ConfigFile) {
				t.Errorf("the config of %s differs", r.Dir)
			}
			events, _ := filepath.Glob(filepath.Join(dir, r.Dir, "*tfevents*"))
			if log := read(t, dir, r.Dir, "train.log"); !strings.Contains(log, "Resuming at step 256") || len(events) != 2 {
				t.Errorf("%s has the events %v, and the log:\n%s", r.Dir, events, log)
			}
			command(t, dir, "eval "+r.Dir).ends(0)
		}
	})
	t.Run("wrappers travel, from any folder", func(t *testing.T) {
		other := t.TempDir() // with a namesake of the env's file
		check(t, os.WriteFile(filepath.Join(other, "corridor.py"), []byte(read(t, dir, "layers.py")), 0o666))
		args := "sweep --env-ids corridor.py:Corridor --seeds 1 --wrapper layers:Bonus --wrapper " + other + "/corridor.py:Bonus" + common
		for _, steps := range []string{" --steps 64", " --steps 128"} {
			command(t, dir, args+steps+" --out wrapped-here").ends(0)
			command(t, dir, args+steps+" --out wrapped"+direct).ends(0).reports(finished)
		}
		samePolicies(t, 1, filepath.Join(dir, "wrapped"), filepath.Join(dir, "wrapped-here"))
		command(t, dir, args+" --steps 128 --out wrapped").ends(0).reports(skipped)
	})
	t.Run("one failure leaves the others, through Ray's client", func(t *testing.T) {
		command(t, dir, "sweep --out broken --env-ids corridor:Corridor --seeds 1 --steps 64 --grid env_args.breaks=True,False"+common+client).
			ends(1, "the floor gave way", "train.log").reports(failed, finished)
	})
	t.Run("a study pauses, resumes and diverges as it does here", func(t *testing.T) {
		args := "tune ppo CartPole-v1 --steps 128 --eval-every 64 --search-only --search learning_rate=3e-4,1e38 --finalists 0 --jobs 1 --python " + python + tiny
		command(t, dir, args+"--out study-here").ends(0)
		command(t, dir, args+"--out study"+direct).ends(0, "diverged (")
		if got, want := read(t, dir, "study", "trials.csv"), read(t, dir, "study-here", "trials.csv"); got != want {
			t.Errorf("the trials are\n%s\nwant\n%s", got, want)
		}
		if log := read(t, dir, "study", "trials", "trial-1-seed1", "train.log"); !strings.Contains(log, "Resuming at step 64") {
			t.Errorf("the first trial did not pause:\n%s", log)
		}
	})
	t.Run("a study's PyTorch module travels without its code", func(t *testing.T) {
		const source = "from torch import nn\n\ndef make(space, width):\n    return nn.Linear(4, width)\n"
		check(t, os.WriteFile(filepath.Join(dir, "nets.py"), []byte(source), 0o666))
		args := "tune ppo CartPole-v1 --steps 128 --eval-every 64 --search-only --search network_args.width=3,5 --finalists 0 --jobs 1 --python " + python + tiny
		command(t, dir, args+"--network nets.py:make --set network_args.width=3 --out modules"+direct).ends(0)
		if log := read(t, dir, "modules", "trials", "trial-1-seed1", "train.log"); !strings.Contains(log, "matches PyTorch") || !strings.Contains(log, "Resuming at step 64") {
			t.Errorf("the first trial has no module, or did not pause:\n%s", log)
		}
	})
	const endless = "sweep --env-ids CartPole-v1 --seeds 1-3 --jobs 3 --steps 1e12 --eval-every 500"
	t.Run("Ctrl-C brings the runs back", func(t *testing.T) {
		c := command(t, dir, endless+" --out stopped --checkpoint-every 0"+common+direct).start()
		for training := 0; training < 2; time.Sleep(50 * time.Millisecond) {
			logs, _ := filepath.Glob(filepath.Join(dir, "stopped", "*", "train.log"))
			training = 0
			for _, log := range logs {
				training += min(strings.Count(read(t, log), "evaluation return"), 1)
			}
		}
		check(t, c.Process.Signal(os.Interrupt))
		c.ends(130).reports(unfinished, unfinished, unfinished)
		await(t, 2, dir, "stopped", "*", store.CheckpointFile)
	})
	for name, c := range map[string]struct {
		flags, warning string
		most           int
	}{
		"a task keeps its CPU":                   {"--seeds 1-3", "", 2},
		"a task declares its memory":             {"--seeds 1-2 --set buffer_size=8e6", "", 1},
		"a task larger than any node still runs": {"--seeds 1-2 --set buffer_size=2e7", "the largest node offers 1.0 GB", 1},
	} {
		t.Run(name, func(t *testing.T) {
			log := filepath.Join(t.TempDir(), "log")
			command(t, dir, "sweep --env-ids crowd.py:Crowd --algos dqn --jobs 3 --steps 1 --eval-episodes 0 --envs 1 "+c.flags+
				" --env-arg log="+log+" --out "+t.TempDir()+" --python "+python+direct).ends(0, c.warning)
			if most := mostAtOnce(read(t, log)); most > c.most {
				t.Errorf("%d runs went at a time", most)
			}
		})
	}
	t.Run("a killed sweep keeps its last copy, and frees the cluster", func(t *testing.T) {
		c := command(t, dir, strings.Replace(endless, "1-3", "1", 1)+" --out killed --threads 2 --checkpoint-every 5000"+common+direct).start()
		await(t, 1, dir, "killed", "*", store.CheckpointFile)
		check(t, c.Process.Kill())
		c.ends(-1)
		command(t, dir, "sweep --out next --env-ids CartPole-v1 --seeds 1 --steps 64"+common+direct).ends(0).reports(finished)
		for deadline := time.Now().Add(time.Minute); exec.Command("pgrep", "-f", "gymbridge sweep job").Run() == nil; time.Sleep(100 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("a job outlived its sweep")
			}
		}
	})
}

// mostAtOnce reads the log of crowd.py.
func mostAtOnce(log string) (most int) {
	for i := range log {
		most = max(most, strings.Count(log[:i], "+")-strings.Count(log[:i], "-"))
	}
	return most
}

// startRay starts a cluster that cannot see dir.
func startRay(t *testing.T, python, dir string) {
	t.Helper()
	interfaces, err := net.Interfaces()
	check(t, err)
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 {
			t.Fatalf("%s is up; Ray must have only loopback", i.Name)
		}
	}
	scratch, err := os.MkdirTemp("", "ray") //nolint:usetesting // its sockets need a short path
	check(t, err)
	t.Cleanup(func() {
		logs, _ := filepath.Glob(filepath.Join(scratch, "session_latest", "logs", "ray_client_server*.err"))
		for _, log := range logs {
			if t.Failed() {
				t.Logf("%s:\n%s", log, read(t, log))
			}
		}
		_ = os.RemoveAll(scratch)
	})
	ray := exec.Command("unshare", "--mount", "sh", "-c", `mount -t tmpfs none "$0" && exec "$@"`, dir,
		python, "-m", "ray.scripts.scripts", "start", "--head", "--node-ip-address=127.0.0.1", "--port=6379", "--ray-client-server-port=10001",
		"--num-cpus=2", "--memory=1000000000", "--object-store-memory=400000000", "--include-dashboard=false", "--disable-usage-stats", "--temp-dir="+scratch)
	// With gRPC's fork handlers, Ray's proxy now and then fails to start a client's server.
	ray.Env = append(os.Environ(), "TMPDIR="+scratch, "GRPC_ENABLE_FORK_SUPPORT=0")
	ray.Dir, ray.Stdout, ray.Stderr = "/", os.Stderr, os.Stderr
	check(t, ray.Run())
}
