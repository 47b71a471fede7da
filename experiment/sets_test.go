package experiment_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/envs/typed"
	"github.com/gymbridge/gymbridge/experiment"
)

type (
	bid struct {
		Price float32
		Side  int `gym:"n=2,start=1"`
	}
	market struct {
		Bids   []bid
		Rivals []float32 `gym:"max=3"`
		Sign   float32
	}
)

// auction has episodes of one step, and gives no mask. A discrete action earns 1 for taking a bid on its own side,
// and 1 more if that bid has the highest price times the sign. A continuous one must guess the mean price.
type auction struct {
	slots, extra int
	random       envs.Rand
	now          market
}

func (a *auction) Seed(seed uint64) { a.random.Seed(seed) }

func (a *auction) Reset() (market, error) {
	rng := rand.New(&a.random)
	a.now = market{Rivals: make([]float32, rng.IntN(4)), Sign: float32(2*rng.IntN(2) - 1)}
	for range 1 + rng.IntN(a.slots) + a.extra {
		a.now.Bids = append(a.now.Bids, bid{100 + 10*(2*rng.Float32()-1), 1 + rng.IntN(2)})
	}
	return a.now, nil
}

func (a *auction) Step(action int) (typed.Step[market], error) {
	step, bids := typed.Step[market]{Terminated: true}, a.now.Bids // Its last observation has empty sets.
	if action/2 >= len(bids) {
		return step, fmt.Errorf("action %d chooses padding", action)
	}
	if chosen := bids[action/2]; chosen.Side == 1+action%2 {
		if step.Reward = 1; !slices.ContainsFunc(bids, func(b bid) bool { return a.now.Sign*(b.Price-chosen.Price) > 0 }) {
			step.Reward++
		}
	}
	return step, nil
}

type appraisal struct{ auction }

func (a *appraisal) Step(guess float32) (typed.Step[market], error) {
	mean := 0.0
	for _, b := range a.now.Bids {
		mean += float64(b.Price-100) / 10 / float64(len(a.now.Bids))
	}
	return typed.Step[market]{Reward: -math.Abs(float64(guess) - mean), Terminated: true}, nil
}

func marketSpace(slots int) envs.Space {
	number, side := envs.Box([]float64{math.Inf(-1)}, []float64{math.Inf(1)}), envs.Discrete(2)
	side.Low, side.High = envs.Bounds{1}, envs.Bounds{2}
	item := envs.Dict(map[string]envs.Space{"price": number, "side": side})
	return envs.Dict(map[string]envs.Space{"bids": envs.Sequence(item, slots), "rivals": envs.Sequence(number, 3), "sign": number})
}

func init() {
	for _, id := range []string{"Auction-v0", "Appraisal-v0"} {
		envs.Register(id, func(args envs.Args) (envs.Env, error) {
			a := auction{slots: 4}
			if err := args.Read(map[string]any{"slots": &a.slots, "extra": &a.extra}); err != nil {
				return nil, err
			}
			if id == "Appraisal-v0" {
				return typed.Wrap(&appraisal{a}, envs.Spec{Observation: marketSpace(a.slots), Action: envs.Box([]float64{-1}, []float64{1})})
			}
			return typed.Wrap(&a, envs.Spec{Observation: marketSpace(a.slots), Action: envs.Discrete(2 * a.slots)})
		})
	}
}

func trainOnSets(t *testing.T, config *experiment.Config) (dir string, policy *agent.Policy) {
	t.Helper()
	dir = t.TempDir()
	must(experiment.Train(t.Context(), config, experiment.Options{Dir: dir}))(t)
	return dir, must(agent.Load(filepath.Join(dir, "policy.safetensors")))(t)
}

// outputsFor returns a policy's probabilities, its values, or its action.
func outputsFor(t *testing.T, policy *agent.Policy, obs market) []float64 {
	t.Helper()
	if policy.Design().Env.ActionOver == "" {
		return []float64{float64(must(must(agent.NewTypedActor[market, float32](policy, 0))(t).Act(obs))(t))}
	}
	actor := must(agent.NewTypedActor[market, int](policy, 0))(t)
	outputs, err := actor.Probabilities(obs)
	if err != nil {
		outputs = must(actor.Values(obs))(t)
	}
	return outputs[:2*len(obs.Bids)]
}

var setRuns = []string{
	"ppo Auction-v0 action_over=bids", "ppo Auction-v0 action_over=bids entity_encoder=attention action_mask=false",
	"ppo Auction-v0 action_over=bids recurrent=gru", "trpo Auction-v0 action_over=bids", "vpg Auction-v0 action_over=bids",
	"reinforce Auction-v0 action_over=bids", "dqn Auction-v0 action_over=bids", "dqn Auction-v0 action_over=bids dueling=true",
	"c51 Auction-v0 action_over=bids dueling=true n_atoms=5 v_min=0 v_max=2", "ppo Appraisal-v0 use_sde=true", "sac Appraisal-v0",
	"td3 Appraisal-v0 entity_encoder=attention", "tqc Appraisal-v0", "crossq Appraisal-v0", "td7 Appraisal-v0", "xqc Appraisal-v0",
}

func TestOrderAndPaddingChangeNothing(t *testing.T) {
	obs := market{Bids: []bid{{95, 1}, {0, 1}, {108, 2}}, Rivals: []float32{0, 2}, Sign: -1}
	swapped := market{Bids: []bid{{108, 2}, {0, 1}, {95, 1}}, Rivals: []float32{2, 0}, Sign: -1}
	for _, words := range setRuns {
		t.Run(words, func(t *testing.T) {
			scaling := fmt.Sprint("normalize_reward=", strings.HasPrefix(words, "xqc")) // XQC always scales the rewards.
			dir, policy := trainOnSets(t, short(t, words+" steps=100 net_arch=[16,16] entity_net_arch=[16]", scaling))
			want, got := outputsFor(t, policy, obs), outputsFor(t, policy, swapped)
			if len(got) > 1 {
				got = slices.Concat(got[4:], got[2:4], got[:2])
			}
			if farthest(got, want) > 1e-5 || slices.Equal(want, outputsFor(t, policy, market{Bids: obs.Bids, Rivals: []float32{2}, Sign: -1})) {
				t.Errorf("the outputs are %v, and %v in another order; an item of zeros must count too", want, got)
			}
			if got := outputsFor(t, must(policy.Resize(9, "bids"))(t), obs); farthest(got, want) > 1e-5 {
				t.Errorf("the outputs are %v, and %v with more padding", want, got)
			}
			if critic, err := must(policy.Resize(9))(t).Critic(); err != nil && !errors.Is(err, agent.ErrNoCritic) {
				t.Errorf("the critic, %v, was not resized: %v", critic, err)
			}
			origins := []string{dir}
			if strings.Contains(words, "attention") || strings.Contains(words, "dueling") {
				origins = append(origins, filepath.Join(t.TempDir(), "alone.safetensors")) // Its settings are inferred.
				must(0, policy.Save(origins[1]))(t)
			}
			for _, origin := range origins {
				next, _ := begin(t, short(t, strings.Join(strings.Fields(words)[:2], " "), "init_from="+origin, "env_args={slots: 7}", scaling))
				if got := outputsFor(t, must(agent.Load(filepath.Join(next, "policy.safetensors")))(t), obs); farthest(got, want) > 1e-3 {
					t.Errorf("the outputs are %v, and %v in a run with more slots that starts from %s", want, got, origin)
				}
			}
		})
	}
}

func TestSlotsShareTheStatisticsOfRealItems(t *testing.T) {
	dir, _ := trainOnSets(t, short(t, "ppo Auction-v0 action_over=bids steps=600 critic_only=[rivals] n_epochs=1"))
	mean, scale := entry(t, dir, "agent.mean"), entry(t, dir, "agent.scale")
	for slot := range 4 { // A slot has the price, the side's code, and its presence.
		if !slices.Equal(mean[4*slot:][:4], mean[:4]) || !slices.Equal(scale[4*slot:][:4], []float32{scale[0], 1, 1, 1}) {
			t.Errorf("the means are %v, and the scales %v", mean, scale)
		}
	}
	if math.Abs(float64(mean[0])-100) > 1 || math.Abs(1/float64(scale[0])-10/math.Sqrt(3)) > 0.5 {
		t.Errorf("prices from 90 to 110 have the mean %v and the scale %v", mean[0], scale[0])
	}
}

func TestSetsGiveTheSameBytesOnAnyThreads(t *testing.T) {
	var files [][]byte
	for _, threads := range []string{"threads=1", "threads=2"} {
		dir, _ := trainOnSets(t, short(t, "ppo Auction-v0 action_over=bids entity_encoder=attention steps=512 n_steps=128 batch_size=256 n_epochs=2", threads))
		files = append(files, must(os.ReadFile(filepath.Join(dir, "policy.safetensors")))(t))
	}
	if !bytes.Equal(files[0], files[1]) {
		t.Error("the policies differ")
	}
}

func TestWhatSetsCannotDoIsRefusedByName(t *testing.T) {
	for words, want := range map[string]string{
		"ppo Auction-v0 action_over=sign":                    "not among the observation's sets (bids, rivals)",
		"ppo Auction-v0 action_over=rivals":                  "equally many actions for each of the 3 rows",
		"ppo Auction-v0 action_over=bids action_options=4":   "action_options is 4, but",
		"ppo Auction-v0 action_options=2":                    "does nothing without action_over",
		"ppo Auction-v0 action_over=bids critic_only=[bids]": "without the keys of critic_only, action_over",
		"ppo Auction-v0 frame_stack=2":                       "frame_stack is not supported for a set",
		"ppo Auction-v0 max_entities=9":                      "the env itself limits bids to 4",
		"ppo Appraisal-v0 action_over=bids":                  "needs a Discrete action",
		"ppo CartPole-v1 entities=[observation]":             "2-D Boxes",
		"ppo CartPole-v1 max_entities=3":                     "has no Sequence",
		"ppo CartPole-v1 entity_encoder=attention":           "entity_encoder=attention does nothing",
	} {
		_, err := experiment.Train(t.Context(), short(t, words), experiment.Options{Dir: t.TempDir()})
		expectError(t, err, true, want)
	}
	_, err := experiment.Train(t.Context(), short(t, "ppo Auction-v0 action_over=bids", "env_args={extra: 4}"), experiment.Options{Dir: t.TempDir()})
	expectError(t, err, false, "items, but its limit is 4")
}
