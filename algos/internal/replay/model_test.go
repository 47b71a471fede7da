package replay

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/internal/store"
)

// modelStep is a step as the naive model keeps it, in a list of the latest ones.
type modelStep struct {
	Step
	stream, record int
	priority       float32
}

// window returns up to n steps of an episode, from the first of the list on.
func window(steps []modelStep, n int) []modelStep {
	found := []modelStep{steps[0]}
	for _, step := range steps[1:] {
		if step.stream != steps[0].stream {
			continue
		}
		if last := found[len(found)-1]; len(found) == n || last.Terminated || last.Truncated || step.First {
			break
		}
		found = append(found, step)
	}
	return found
}

// An observation is a number and then a stack of frames, of two pixels each.
const modelStack, modelFeatures = 3, 1 + 2*modelStack

// modelStreams makes up steps. Streams end episodes in both ways, and abandon some.
type modelStreams struct {
	rng   *rand.Rand
	shown map[int][]float32
}

func (m modelStreams) after(features []float32) []float32 {
	pixel := func() float32 { return float32(m.rng.IntN(256)) / 255 }
	return slices.Concat([]float32{m.rng.Float32()}, features[3:], []float32{pixel(), pixel()})
}

func (m modelStreams) step(stream int) Step {
	step := Step{Features: m.shown[stream], Action: []float32{m.rng.Float32()}, Reward: m.rng.Float32()}
	if step.First = step.Features == nil || m.rng.IntN(40) == 0; step.First {
		step.Features = m.after(m.after(m.after(make([]float32, modelFeatures))))
	}
	step.NextFeatures, step.NextMask = m.after(step.Features), []bool{m.rng.IntN(2) == 0, true}
	step.Terminated, step.Truncated = m.rng.IntN(40) == 0, m.rng.IntN(40) == 0
	if m.shown[stream] = step.NextFeatures; step.Terminated || step.Truncated {
		delete(m.shown, stream)
	}
	return step
}

func newUneven(t *testing.T, streams, size int) (*Store, *Prioritized) {
	t.Helper()
	image := nn.Tower{Offset: 1, Planes: modelStack, Height: 1, Width: 2, Depth: 1}
	s, err := NewStore(Layout{Envs: streams, Uneven: true, Features: modelFeatures, Actions: 1, Masks: 2, Images: []nn.Tower{image}}, size)
	if err != nil {
		t.Fatal(err)
	}
	return s, NewPrioritized(s)
}

// copyState passes a state through a checkpoint.
func copyState(to, from store.State) error {
	var file bytes.Buffer
	if err := store.WriteCheckpoint(&file, store.Manifest{}, from); err != nil {
		return err
	}
	checkpoint, err := store.ReadCheckpoint(bytes.NewReader(file.Bytes()), int64(file.Len()), "the copy")
	if err != nil {
		return err
	}
	return checkpoint.Restore(to)
}

func TestUnevenStreamsMatchANaiveModel(t *testing.T) {
	for seed := range uint64(40) {
		rng := rand.New(rand.NewPCG(seed, 1))
		streams, size := []int{1, 2, 5, 40, 300}[seed%5], []int{1, 2, 7, 97}[seed%4]
		for name, pick := range map[string]func(time int) int{
			"one":     func(int) int { return streams - 1 },
			"in turn": func(time int) int { return time % streams },
			"skewed":  func(int) int { return int(float64(streams) * math.Pow(rng.Float64(), 4)) },
			"bursts":  func(time int) int { return time / (size + 3) % min(streams, 3) },
		} {
			t.Run(fmt.Sprintf("seed %d, %d streams, size %d, %s", seed, streams, size, name), func(t *testing.T) {
				rng = rand.New(rand.NewPCG(seed, 1))
				followModel(t, rng, streams, size, pick)
			})
		}
	}
}

func followModel(t *testing.T, rng *rand.Rand, streams, size int, pick func(time int) int) {
	s, p := newUneven(t, streams, size)
	source := modelStreams{rng, map[int][]float32{}}
	var kept []modelStep
	for time := range 30 + 5*size {
		if rng.IntN(10+size) == 0 {
			restored, priorities := newUneven(t, streams, size)
			for _, err := range []error{copyState(restored.State(), s.State()), copyState(priorities.State(), p.State())} {
				if err != nil {
					t.Fatal(err)
				}
			}
			s, p = restored, priorities
		}
		stream := pick(time)
		step := modelStep{Step: source.step(stream), stream: stream, priority: float32(1 + rng.IntN(4))}
		step.record = s.Add(stream, step.Step)
		p.Set(step.record, step.priority)
		kept = append(kept, step)[max(0, len(kept)+1-size):]

		// With no gaps, a draw takes one random number.
		if s.Len() != len(kept) || s.Extent() != len(kept) {
			t.Fatalf("at time %d it holds %d steps in %d records, want %d", time, s.Len(), s.Extent(), len(kept))
		}
		for i := range kept {
			checkWindow(t, s, kept[i:], 1+rng.IntN(5))
		}
		checkFrames(t, s.images[0], kept)
	}
	records := make([]int, 20_000)
	s.Draw(records, rng)
	checkChances(t, records, kept, func(modelStep) float64 { return 1 })
	p.Draw(records, s, rng)
	checkChances(t, records, kept, func(step modelStep) float64 { return float64(step.priority) })
}

func checkWindow(t *testing.T, s *Store, steps []modelStep, n int) {
	const gamma = 0.5
	steps = window(steps, n)
	first, final := steps[0], steps[len(steps)-1]
	wantReward, wantDiscount := 0.0, 1.0
	for _, step := range steps {
		wantReward, wantDiscount = wantReward+wantDiscount*float64(step.Reward), wantDiscount*gamma
	}
	if final.Terminated {
		wantDiscount = 0
	}
	last, reward, discount := s.NStep(first.record, n, gamma)
	if last != final.record || reward != wantReward || discount != wantDiscount || s.StepsBetween(first.record, last) != len(steps)-1 {
		t.Fatalf("%d steps from record %d end at %d with the reward %g and the discount %g, want %d, %g and %g",
			n, first.record, last, reward, discount, final.record, wantReward, wantDiscount)
	}
	observed, followed := make([]float32, modelFeatures), make([]float32, modelFeatures)
	s.Observed(observed, first.record)
	s.Followed(followed, last)
	if !slices.Equal(observed, first.Features) || !slices.Equal(followed, final.NextFeatures) {
		t.Fatalf("record %d leads from %v to %v, want %v and %v", first.record, observed, followed, first.Features, final.NextFeatures)
	}
	if !slices.Equal(s.Action(first.record), first.Action) || !slices.Equal(s.AppendNextMask(nil, last), final.NextMask) {
		t.Fatalf("record %d has another step's action or mask", first.record)
	}
}

// checkFrames allows a frame for each step, a stack for each episode, and two partial chunks for each stream that has steps.
func checkFrames(t *testing.T, image *imageStore, kept []modelStep) {
	held, most, seen := 0, 0, map[int]bool{}
	for _, log := range image.logs {
		held += len(log.chunks) * image.perChunk
	}
	for _, step := range kept {
		if most++; step.First {
			most += modelStack
		}
		if !seen[step.stream] {
			most, seen[step.stream] = most+modelStack+2*(image.perChunk-1), true
		}
	}
	if held > most {
		t.Fatalf("%d steps hold %d frames, want at most %d", len(kept), held, most)
	}
}

// checkChances allows five standard deviations.
func checkChances(t *testing.T, drawn []int, kept []modelStep, weight func(modelStep) float64) {
	t.Helper()
	counts, total := map[int]float64{}, 0.0
	for _, record := range drawn {
		counts[record]++
	}
	for _, step := range kept {
		total += weight(step)
	}
	for _, step := range kept {
		if want := float64(len(drawn)) * weight(step) / total; math.Abs(counts[step.record]-want) > 5*math.Sqrt(want) {
			t.Errorf("record %d is drawn %g times, want about %.0f", step.record, counts[step.record], want)
		}
	}
}

func TestNeitherKindOfStoreRestoresTheOther(t *testing.T) {
	uneven, _ := newUneven(t, 3, 9)
	layout := uneven.Layout
	layout.Uneven = false
	vector, err := NewStore(layout, 9)
	if err != nil {
		t.Fatal(err)
	}
	if copyState(vector.State(), uneven.State()) == nil || copyState(uneven.State(), vector.State()) == nil {
		t.Error("a store takes records that are laid out in the other way")
	}
}

// The streams step in turn, so both layouts have room for the same steps.
func TestRearrangingKeepsTheStepsAndTheirPriorities(t *testing.T) {
	const streams, size = 3, 60
	rng := rand.New(rand.NewPCG(1, 2))
	s, p := newUneven(t, streams, size)
	source := modelStreams{rng, map[int][]float32{}}
	var kept []modelStep
	for time := range 10 * size {
		step := modelStep{Step: source.step(time % streams), stream: time % streams, priority: float32(1 + time)}
		p.Set(s.Add(step.stream, step.Step), step.priority)
		if kept = append(kept, step)[max(0, len(kept)+1-size):]; time%(7*streams) != streams-1 {
			continue
		}
		uneven := !s.Uneven
		if err := s.Rearrange(uneven, p); err != nil || s.Uneven != uneven || s.Len() != len(kept) {
			t.Fatalf("at time %d it holds %d steps, want %d; the error is %v", time, s.Len(), len(kept), err)
		}
		for i := range kept {
			if kept[i].record = slices.Index(p.priorities(), kept[i].priority); kept[i].record < 0 {
				t.Fatalf("at time %d no record has the priority %g", time, kept[i].priority)
			}
		}
		for i := range kept {
			checkWindow(t, s, kept[i:], 4)
		}
	}
}
