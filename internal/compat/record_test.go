package compat_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

var (
	recordFrom = flag.String("record", "", "the `binary` of a release, whose runs and interface to store")
	recordInto = flag.String("into", "", "the new `folder` in testdata for them")
)

const (
	tiny      = " --seed 1 --envs 2 --workers 1 --threads 1 --eval-episodes 4 --set net_arch=8,6 --set log_every=200 --set lr_schedule=constant --set learning_rate=0.01"
	rollouts  = " --set n_steps=100"
	replay    = " --set learning_starts=100 --set batch_size=32 --set buffer_size="
	pendulum  = " Pendulum-v1 --env-arg max_episode_steps=20 --set gamma=0.9 --set log_every=1000"
	cartPole  = " CartPole-v1 --env-arg max_episode_steps=60 --set gamma=0.9 --set log_every=1000"
	oneLayer  = " --set cnn_net_arch=8"
	scaled    = " --set normalize_obs=true --set normalize_reward=true --set scale_free=true" // as the tuned preset has for a user's env
	offPolicy = pendulum + replay + "60 --steps 1000" + scaled
	moreSteps = 20
)

// A recipe makes a stored run. One with breakAt ends where a copy of its env
// raises, and one with signal at a SIGTERM after its first checkpoint.
type recipe struct {
	name, args string
	breakAt    int
	signal     bool
}

// recipes are those of the latest stored release. The runs of earlier releases cover other cases.
var recipes = []recipe{
	{name: "reinforce", args: "reinforce" + cartPole + " --steps 2000"},
	{name: "vpg", args: "vpg" + pendulum + rollouts + scaled + " --steps 2000 --set vf_learning_rate=0.01"},
	{name: "trpo", args: "trpo" + pendulum + rollouts + scaled + " --steps 2000"},
	{name: "ppo", args: "ppo" + pendulum + rollouts + scaled + " --steps 4000 --set n_epochs=2"},
	{name: "dqn", args: "dqn" + cartPole + replay + "60 --steps 3000 --set target_update_interval=400 --set dueling=true --set prioritized_replay=true" + scaled},
	{name: "c51", args: "c51" + cartPole + replay + "60 --steps 3000 --set target_update_interval=400 --set n_atoms=11 --set v_min=0 --set v_max=10" + scaled},
	{name: "sac", args: "sac" + offPolicy},
	{name: "td3", args: "td3" + offPolicy},
	{name: "tqc", args: "tqc" + offPolicy + " --set n_quantiles=5"},
	{name: "crossq", args: "crossq" + offPolicy},
	{name: "td7", args: "td7" + offPolicy + " --set embedding_size=6 --set target_update_interval=150"},

	{name: "ppo-lstm", args: "ppo" + pendulum + scaled + " --steps 2048 --set recurrent=lstm --set lstm_hidden_size=4 --set n_steps=64 --set batch_size=64 --set n_epochs=2"},
	{name: "dqn-hindsight", args: "dqn BitFlipping-v0 --env-arg n_bits=3" + replay + "60 --steps 3000 --set target_update_interval=400 --set log_every=1000"},
	{name: "sac-warm", args: "sac" + offPolicy + " --env-arg g=12.0 --init-from runs/td3"},
	{name: "clone", args: "Pendulum-v1 --env-arg max_episode_steps=20 --data " + demos + " --steps 4096 --threads 1 --eval-episodes 4 --set net_arch=8,6 --set lr_schedule=constant"},

	{name: "ppo-signalled", args: "ppo" + cartPole + " --steps 30000 --checkpoint-every 1000 --set n_steps=1000 --set n_epochs=1", signal: true},

	{name: "dqn-states-broken", args: "dqn stored_envs:States" + replay + "200 --steps 500 --set gamma=0 --set train_freq=1", breakAt: 125},
	{name: "sac-goals-broken", args: "sac stored_envs:Goals --env-arg scale=50.0 --env-arg mode=easy --set cnn=none" + replay + "120 --steps 300", breakAt: 105},
	{name: "ppo-dict-images", args: "ppo stored_envs:Camera --wrapper gymnasium.wrappers:ClipAction" + oneLayer + rollouts + " --steps 600"},
}

// demos is the file that the clone learns from. It is stored beside the runs, since the clone needs it to resume.
const demos = "demos.npz"

// sweepArgs leave most settings to the presets. The sweep is stopped in its third run of four.
const sweepArgs = "sweep --out sweep --algos dqn,ppo --env-ids CartPole-v1 --seeds 1-2 --jobs 1 --steps 16384 --eval-episodes 1 --checkpoint-every 2000 " +
	"--grid env_args.max_episode_steps=60 --grid net_arch=[4,4] --set buffer_size=100 --set log_every=4000"

// studyArgs make a study that is stopped in its third trial of four.
const studyArgs = "tune ppo CartPole-v1 --out study --trials 4 --finalists 1 --final-seeds 1001-1002 --jobs 1 --threads 1 --steps 8192 --eval-episodes 1 --checkpoint-every 2000 " +
	"--env-arg max_episode_steps=60 --set net_arch=4 --set log_every=4000 --search-only --search learning_rate=log(1e-4,1e-2) --no-prune"

// continued is the checkpoint that a release wrote when it trained a finished run for moreSteps.
const continued = "continued.safetensors"

// record is what a release made of one of its runs.
type record struct {
	// Steps is where the run stands, and Total where it is to end.
	Steps, Total int
	// Returns are those of eval, and BestReturns those of eval --best.
	Returns, BestReturns []float64
	// Values are the metrics that show what the critic held, when the run went on.
	Values map[string]float64 `json:",omitempty"`
}

func TestRecord(t *testing.T) {
	if *recordFrom == "" {
		t.Skip("only for a new release")
	}
	testenv.Python(t)
	// Runs store absolute paths, so they are made in a folder whose name says nothing about this machine.
	const dir = "/tmp/gymbridge"
	check(os.Mkdir(dir, 0o777))
	defer os.RemoveAll(dir)
	check(os.CopyFS(dir, os.DirFS(newShell(t).dir)))
	s := shell{t: t, binary: must(filepath.Abs(*recordFrom)), dir: dir}
	check(os.Mkdir(*recordInto, 0o777))
	var folders []string
	for _, recipe := range recipes {
		s.recordRun(recipe)
		folders = append(folders, s.path("runs", recipe.name))
	}
	actions(t, "record", folders)
	s.stop(sweepArgs, "sweep/dqn-*-seed2")
	s.stop(studyArgs, "study/trials/trial-3-seed1")
	for _, name := range []string{"runs", "sweep", "study", demos} {
		s.store(name)
	}
	for name, text := range map[string]string{"sweep.txt": sweepArgs, "study.txt": studyArgs, "interface.txt": strings.Join(s.surface(), "\n")} {
		check(os.WriteFile(filepath.Join(*recordInto, name), []byte(text+"\n"), 0o666))
	}
}

// store copies a file or a folder into testdata.
func (s shell) store(name string) {
	check(filepath.WalkDir(s.path(name), func(path string, entry fs.DirEntry, err error) error {
		ext := filepath.Ext(path)
		if err != nil || entry.IsDir() || ext == ".png" || ext == ".pdf" || ext == ".onnx" { // these are large, and never read
			return err
		}
		data := must(os.ReadFile(path))
		if bytes.Contains(data, []byte(testenv.Python(s.t))) {
			s.t.Errorf("%s holds a path of this machine", path)
		}
		target := filepath.Join(*recordInto, must(filepath.Rel(s.dir, path)))
		check(os.MkdirAll(filepath.Dir(target), 0o777))
		return os.WriteFile(target, data, 0o666)
	}))
}

func (s shell) recordRun(recipe recipe) {
	name, run := recipe.name, "runs/"+recipe.name
	switch args := "train" + tiny + " " + recipe.args + " --out " + run; {
	case name == "clone":
		s.run(0, "eval runs/ppo --episodes 10 --record "+demos)
		s.run(0, "imitate "+recipe.args+" --out "+run)
	case recipe.signal:
		s.stop(args, run)
	case recipe.breakAt > 0:
		broken := s
		broken.env = []string{"BREAK_AT=" + strconv.Itoa(recipe.breakAt)}
		broken.run(1, args)
	default:
		s.run(0, args)
	}
	r := record{Returns: s.returns(run)}
	if exists(s.path(run, "best.safetensors")) {
		r.BestReturns = s.returns(run + " --best")
	}
	s.run(0, "export "+run+" --onnx "+run+"/model.onnx")

	check(os.CopyFS(s.path("copies", name), os.DirFS(s.path(run))))
	var result struct{ Steps int }
	log := s.runJSON("resume copies/"+name, &result)
	r.Steps, r.Total = must(strconv.Atoi(regexp.MustCompile(`at step (\d+)`).FindStringSubmatch(log)[1])), result.Steps
	if !strings.Contains(recipe.args, "stored_envs") && r.Steps == r.Total {
		s.run(0, "resume copies/"+name+" --steps "+strconv.Itoa(r.Total+moreSteps))
		r.Values = values(s.path("copies", name))
		check(os.Rename(s.path("copies", name, "checkpoint.safetensors"), s.path(run, continued)))
	}
	check(os.WriteFile(s.path(run, "record.json"), must(json.Marshal(r)), 0o666))
}

// stop sends SIGTERM once a run has a checkpoint.
func (s shell) stop(args, run string) {
	cmd := s.command(args)
	check(cmd.Start())
	for len(must(filepath.Glob(s.path(run, "checkpoint.safetensors")))) == 0 {
		time.Sleep(time.Millisecond)
	}
	check(cmd.Process.Signal(syscall.SIGTERM))
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 130 {
		s.t.Fatalf("gymbridge %s was not stopped: %v", args, cmd.ProcessState)
	}
}
