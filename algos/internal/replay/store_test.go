package replay

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/agent/nn"
)

// Each env steps at a pace of its own. A step's feature and reward are its number in its env.
func TestEnvsNeedNotKeepPace(t *testing.T) {
	const envs, slots = 3, 5
	image := nn.Tower{Offset: 1, Planes: 1, Height: 1, Width: 2, Depth: 1}
	s, err := NewStore(Layout{Envs: envs, Features: 3, Actions: 1, Images: []nn.Tower{image}}, envs*slots)
	if err != nil {
		t.Fatal(err)
	}
	features := func(env, step int) []float32 {
		return []float32{float32(step), float32(step) / 255, float32(env) / 255}
	}
	rng, taken, records := rand.New(rand.NewPCG(1, 2)), [envs]int{}, make([]int, 300)
	for range 80 {
		env := []int{0, 1, 1, 2, 2, 2, 2}[rng.IntN(7)]
		step := taken[env]
		s.Add(env, Step{
			Features: features(env, step), NextFeatures: features(env, step+1), Action: []float32{float32(env)},
			Reward: float32(step), First: step%4 == 0, Terminated: step%4 == 3,
		})
		taken[env]++

		seen := map[int]bool{}
		s.Draw(records, rng)
		for _, record := range records {
			seen[record] = true
			env, step, got := int(s.Action(record)[0]), int(s.Reward(record)), make([]float32, 3)
			if s.Observed(got, record); !slices.Equal(got, features(env, step)) || step < taken[env]-slots {
				t.Fatalf("step %d of env %d, which has taken %d, reads %v", step, env, taken[env], got)
			}
			end := min(step|3, taken[env]-1)
			last, reward, discount := s.NStep(record, 9, 1)
			if s.Followed(got, last); !slices.Equal(got, features(env, end+1)) || reward != float64((step+end)*(end-step+1)/2) || (discount == 0) != (end%4 == 3) {
				t.Fatalf("from step %d of env %d: the reward is %g, the discount %g, and then comes %v", step, env, reward, discount, got)
			}
		}
		if want := min(taken[0], slots) + min(taken[1], slots) + min(taken[2], slots); s.Len() != want || len(seen) != want {
			t.Fatalf("it holds %d steps and gives %d, want %d", s.Len(), len(seen), want)
		}
	}
}
