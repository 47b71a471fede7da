package typed_test

import (
	"context"
	"fmt"
	"log"
	"math"
	"os"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/envs/typed"
	"github.com/gymbridge/gymbridge/experiment"
)

// Room is what a thermostat observes.
type Room struct {
	Degrees    float32 `gym:"low=10,high=30"`
	WindowOpen bool
}

// Dial is what it sets: cool, off or heat.
type Dial struct {
	Power int `gym:"n=3,start=-1"`
}

// Thermostat pays for keeping the room near 20 degrees.
type Thermostat struct {
	random envs.Rand
	room   Room
}

func (t *Thermostat) Seed(seed uint64) { t.random.Seed(seed) }

func (t *Thermostat) Reset() (Room, error) {
	t.room = Room{Degrees: float32(t.random.Uniform(10, 30)), WindowOpen: t.random.Uniform(0, 1) < 0.5}
	return t.room, nil
}

func (t *Thermostat) Step(dial Dial) (typed.Step[Room], error) {
	change := float32(dial.Power)
	if t.room.WindowOpen {
		change -= 0.5
	}
	t.room.Degrees = min(max(t.room.Degrees+change, 10), 30)
	return typed.Step[Room]{Observation: t.room, Reward: -math.Abs(float64(t.room.Degrees-20)) / 10}, nil
}

// Train on an env of structs, and act on the same structs.
func Example() {
	envs.Register("Thermostat-v0", func(args envs.Args) (envs.Env, error) {
		if err := args.Read(nil); err != nil { // it takes none
			return nil, err
		}
		return typed.Wrap(&Thermostat{}, envs.Spec{MaxSteps: 20})
	})

	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	config, err := experiment.NewConfig("ppo", "Thermostat-v0", "steps=10_000", "n_steps=64", "gamma=0.9", "normalize_obs=true")
	if err != nil {
		log.Fatal(err)
	}
	result, err := experiment.Train(context.Background(), config, experiment.Options{Dir: dir})
	if err != nil {
		log.Fatal(err)
	}

	policy, err := agent.Load(result.PolicyPath())
	if err != nil {
		log.Fatal(err)
	}
	actor, err := agent.NewTypedActor[Room, Dial](policy, 0)
	if err != nil {
		log.Fatal(err)
	}
	for _, room := range []Room{{Degrees: 13, WindowOpen: true}, {Degrees: 27}} {
		dial, err := actor.Act(room)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%+v: %+v\n", room, dial)
	}
	// Output:
	// {Degrees:13 WindowOpen:true}: {Power:1}
	// {Degrees:27 WindowOpen:false}: {Power:-1}
}
