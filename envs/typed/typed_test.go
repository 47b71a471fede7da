package typed_test

import (
	"errors"
	"fmt"
	"image"
	"io"
	"reflect"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/envs/envtest"
	"github.com/gymbridge/gymbridge/envs/typed"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
	"github.com/gymbridge/gymbridge/internal/vecenv"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type (
	question struct {
		Wanted int     `gym:"n=3,start=-1"`
		Noise  float32 `gym:"low=0,high=1"`
		Legal  [3]bool `gym:"mask"`
	}
	answer struct {
		Choice int `gym:"n=3,start=-1"`
	}
)

// quiz pays for repeating what is wanted, and forbids one of the wrong answers.
type quiz struct {
	random envs.Rand
	asked  question
	info   map[string]float64
}

func newQuiz(args envs.Args) (envs.Env, error) {
	if err := args.Read(nil); err != nil {
		return nil, err
	}
	return typed.Wrap(&quiz{info: map[string]float64{}}, envs.Spec{MaxSteps: 10})
}

func (q *quiz) Seed(seed uint64) { q.random.Seed(seed) }

func (q *quiz) Reset() (question, error) {
	i := int(q.random.Uniform(0, 3))
	q.asked = question{Wanted: i - 1, Noise: float32(q.random.Uniform(0, 1)), Legal: [3]bool{true, true, true}}
	q.asked.Legal[(i+1)%3] = false
	return q.asked, nil
}

func (q *quiz) Step(a answer) (step typed.Step[question], err error) {
	if !q.asked.Legal[a.Choice+1] {
		return step, errors.New("that answer is forbidden")
	}
	if a.Choice == q.asked.Wanted {
		step.Reward = 1
	}
	q.info["choice"], step.Info = float64(a.Choice), q.info
	step.Observation, err = q.Reset()
	return step, err
}

func TestAWrappedEnvKeepsTheContract(t *testing.T) { envtest.Check(t, newQuiz, nil) }

func TestTrainOnStructsAndActOnThem(t *testing.T) {
	envs.Register("Quiz-v0", newQuiz)
	config := must(experiment.NewConfig("ppo", "Quiz-v0", "steps=4096", "envs=4", "n_steps=64", "gamma=0", "threads=1"))
	policy := must(agent.Load(must(experiment.Train(t.Context(), config, experiment.Options{Dir: t.TempDir()})).PolicyPath()))

	actor, plain := must(agent.NewTypedActor[question, answer](policy, 1)), policy.Actor(1)
	var q quiz
	for range 100 {
		asked := must(q.Reset())
		flat := envs.Observation{Values: []float64{float64(asked.Noise), float64(asked.Wanted)}, Mask: asked.Legal[:]}
		if got := must(actor.Act(asked)).Choice; got != asked.Wanted || float64(got) != must(plain.Act(flat))[0] {
			t.Fatalf("%+v gets %d, and %v from the plain actor", asked, got, must(plain.Act(flat)))
		}
	}
}

// scripted gives the step and the error that it holds.
type scripted[O any] struct {
	step   typed.Step[O]
	err    error
	seed   uint64
	action int
}

func (s *scripted[O]) Seed(seed uint64)  { s.seed = seed }
func (s *scripted[O]) Reset() (O, error) { return s.step.Observation, s.err }
func (s *scripted[O]) Step(action int) (typed.Step[O], error) {
	s.action = action
	return s.step, s.err
}

var threeActions = envs.Spec{Action: envs.Discrete(3), MaxSteps: 7, RenderFPS: 30}

func TestWrapPassesEverythingOn(t *testing.T) {
	inner := &scripted[[2]float32]{}
	env := must(typed.Wrap(inner, threeActions))
	if spec := env.Spec(); spec.MaxSteps != 7 || spec.RenderFPS != 30 || spec.Observation.Size() != 2 {
		t.Errorf("the spec is %+v", spec)
	}
	env.Seed(5)
	for _, terminated := range []bool{true, false} {
		info := map[string]float64{"cost": 3}
		inner.step = typed.Step[[2]float32]{Observation: [2]float32{1, 2}, Reward: 4, Terminated: terminated, Truncated: !terminated, Info: info}
		want := envs.Step{Observation: envs.Observation{Values: []float64{1, 2}, Pixels: []uint8{}}, Reward: 4, Terminated: terminated, Truncated: !terminated, Info: info}
		if got := must(env.Step([]float64{2})); !reflect.DeepEqual(got, want) || inner.action != 2 || inner.seed != 5 {
			t.Errorf("got %+v from %+v", got, inner)
		}
	}
	if _, err := env.Step([]float64{3}); err == nil || inner.action != 2 {
		t.Errorf("an action outside the space gives %v, and the env has %d", err, inner.action)
	}
	inner.err = errors.New("broken")
	_, resetErr := env.Reset()
	if _, err := env.Step([]float64{0}); !errors.Is(err, inner.err) || !errors.Is(resetErr, inner.err) {
		t.Errorf("got %v and %v", err, resetErr)
	}
}

type (
	saves   struct{ state []byte }
	draws   struct{}
	teaches struct{ at int }
	closes  struct{}
)

func (s *saves) Snapshot() ([]byte, error)  { return s.state, nil }
func (s *saves) Restore(state []byte) error { s.state = state; return nil }
func (draws) Draw() image.Image             { return image.NewGray(image.Rect(0, 0, 3, 3)) }
func (t *teaches) SetTrainingStep(step int) { t.at = step }
func (closes) Close() error                 { return io.ErrClosedPipe }

func TestWrapKeepsOptionalMethods(t *testing.T) {
	type bare = scripted[float32]
	all := &struct {
		bare
		saves
		draws
		teaches
		closes
	}{}
	for i, c := range []struct {
		inner        typed.Env[float32, int]
		saves, draws bool
	}{
		{&bare{}, false, false},
		{&struct {
			bare
			saves
		}{}, true, false},
		{&struct {
			bare
			draws
		}{}, false, true},
		{all, true, true},
	} {
		env := must(typed.Wrap(c.inner, threeActions))
		snapshotter, saves := env.(envs.Snapshotter)
		drawer, draws := env.(envs.Drawer)
		if saves != c.saves || draws != c.draws {
			t.Fatalf("env %d: Snapshotter is %v, and Drawer is %v", i, saves, draws)
		}
		if saves && (snapshotter.Restore([]byte("state")) != nil || string(must(snapshotter.Snapshot())) != "state") {
			t.Errorf("env %d loses its state", i)
		}
		if draws && drawer.Draw().Bounds().Dx() != 3 {
			t.Errorf("env %d draws another picture", i)
		}
		env.(envs.Curriculum).SetTrainingStep(10 + i)
		vector := must(envs.NewVector(env))
		if got := vecenv.HasCurriculum(vector); got != (c.inner == all) {
			t.Errorf("env %d: HasCurriculum is %v", i, got)
		}
		if err := vector.Close(); (err != nil) != (c.inner == all) {
			t.Errorf("closing env %d gives %v", i, err)
		}
	}
	if all.at != 13 {
		t.Errorf("the env was told of step %d", all.at)
	}
}

func TestSteppingAllocatesNothing(t *testing.T) {
	type view struct {
		Screen [210][160][3]uint8
		Lives  int `gym:"n=5"`
	}
	for _, env := range []envs.Env{must(newQuiz(nil)), must(typed.Wrap(&scripted[view]{}, threeActions))} {
		action := make([]float64, 1)
		if n := testing.AllocsPerRun(20, func() {
			obs := must(env.Reset())
			if action[0] = 0; obs.Mask != nil {
				action[0] = obs.Values[1]
			}
			must(env.Step(action))
		}); n != 0 {
			t.Errorf("%v allocations in a step of %v", n, env.Spec().Observation)
		}
	}
}

func TestAStructActsForAPolicyFromPython(t *testing.T) {
	config := must(experiment.NewConfig("ppo", "testdata/sign.py:Sign", "python="+testenv.Python(t),
		"steps=4096", "envs=4", "workers=1", "n_steps=64", "threads=1"))
	policy := must(agent.Load(must(experiment.Train(t.Context(), config, experiment.Options{Dir: t.TempDir()})).PolicyPath()))
	type reading struct {
		TargetValue float64
		Decoy       float32 `gym:"decoy/0"`
	}
	actor := must(agent.NewTypedActor[reading, int](policy, 0))
	for _, sign := range []int{-1, 1} {
		obs := reading{TargetValue: 0.7 * float64(sign), Decoy: -0.7 * float32(sign)}
		if got := must(actor.Act(obs)); got != sign {
			t.Errorf("%+v gets %d", obs, got)
		}
	}
}

type (
	target struct {
		Side  int `gym:"n=2"`
		Legal struct {
			Weapon  [3]bool
			Shields [2][2]bool
		} `gym:"mask"`
	}
	order struct {
		Weapon  int     `gym:"n=3,start=1"`
		Aim     float32 `gym:"low=-1,high=1"`
		Shields [2]bool
	}
)

// duel pays for aiming at a side, and for raising its shield. It allows only the side's weapon.
type duel struct {
	random envs.Rand
	side   int
}

func facing(side int) (t target) {
	t.Side, t.Legal.Weapon[side] = side, true
	t.Legal.Shields[side], t.Legal.Shields[1-side] = [2]bool{true, true}, [2]bool{true, false}
	return t
}

func (d *duel) Seed(seed uint64) { d.random.Seed(seed) }

func (d *duel) Reset() (target, error) {
	d.side = int(d.random.Uniform(0, 2))
	return facing(d.side), nil
}

func (d *duel) Step(o order) (typed.Step[target], error) {
	step := typed.Step[target]{Observation: facing(d.side), Reward: float64(o.Aim) * float64(2*d.side-1), Terminated: true}
	if o.Weapon != d.side+1 || o.Shields[1-d.side] {
		return step, fmt.Errorf("%+v is forbidden", o)
	}
	if o.Shields[d.side] {
		step.Reward++
	}
	return step, nil
}

func TestTrainOnAStructOfActionsWithMasks(t *testing.T) {
	newDuel := func(envs.Args) (envs.Env, error) { return typed.Wrap(&duel{}, envs.Spec{}) }
	envtest.Check(t, newDuel, nil)
	envs.Register("Duel-v0", newDuel)
	config := must(experiment.NewConfig("ppo", "Duel-v0", "steps=4096", "envs=4", "n_steps=64", "threads=1"))
	policy := must(agent.Load(must(experiment.Train(t.Context(), config, experiment.Options{Dir: t.TempDir()})).PolicyPath()))

	actor := must(agent.NewTypedActor[target, order](policy, 0))
	for side, o := range must(actor.ActBatch([]target{facing(0), facing(1)})) {
		if step, err := (&duel{side: side}).Step(o); err != nil || step.Reward < 1.5 {
			t.Errorf("side %d gets %+v, which pays %v (%v)", side, o, step.Reward, err)
		}
	}
}

func TestAnEnvThatCannotDrawIsNamedByItsOwnType(t *testing.T) {
	_, err := must(envs.NewVector(must(newQuiz(nil)))).(envs.Renderer).Render(t.Context())
	if err == nil || !strings.HasPrefix(err.Error(), "*typed_test.quiz cannot draw") {
		t.Errorf("got %v", err)
	}
}
