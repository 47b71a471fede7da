package reward

import (
	"math"
	"math/rand/v2"
	"testing"
)

// play gives the offset episodes of the lengths in turn. A negative length is truncated.
func play(reward func(rng *rand.Rand, last bool) float64, lengths ...int) *Offset {
	o, rng := &Offset{}, rand.New(rand.NewPCG(1, 2))
	for episode := range 200 {
		length := lengths[episode%len(lengths)]
		for step := 1; step <= max(length, -length); step++ {
			o.Observe(reward(rng, step == length), step, step == length)
		}
	}
	return o
}

func TestOffsetIsRemovedOnlyWhereItCannotMatter(t *testing.T) {
	shifted := func(rng *rand.Rand, _ bool) float64 { return 100 + rng.Float64() }
	withLoss := func(rng *rand.Rand, last bool) float64 { return shifted(rng, last) - 1e4*float64(rng.IntN(50)/49) }
	finalScore := func(rng *rand.Rand, last bool) float64 {
		if last {
			return 90 + rng.Float64()
		}
		return 0
	}
	sparse := func(rng *rand.Rand, _ bool) float64 { return 100 + float64(rng.IntN(1500)/1499) }
	for name, c := range map[string]struct {
		offset      *Offset
		step, final float64
	}{
		"one length":                {play(shifted, 20), 100.5, 100.5},
		"only time limits":          {play(shifted, -20), 100.5, 100.5},
		"a rare loss":               {play(withLoss, 20), 100.5, 100.5},
		"a final score":             {play(finalScore, 20), 0, 90.5},
		"a rare success":            {play(sparse, -50), 100, 100},
		"lengths that differ":       {play(shifted, 20, 20, 19), 0, 0},
		"an end before the limit":   {play(shifted, -20, -20, 7), 0, 0},
		"an end at the limit":       {play(shifted, -20, 20), 0, 0},
		"an episode that was cut":   {play(shifted, 20, -5), 100.5, 100.5},
		"a constant":                {play(func(*rand.Rand, bool) float64 { return -1 }, -20), 0, 0},
		"an offset like the spread": {play(func(rng *rand.Rand, _ bool) float64 { return float64(rng.IntN(2)) }, 20), 0, 0},
	} {
		if o := c.offset; math.Abs(o.Step-c.step) > 0.3 || math.Abs(o.Final-c.final) > 0.3 {
			t.Errorf("%s: the offsets are %v and %v, want %v and %v", name, o.Step, o.Final, c.step, c.final)
		}
	}
}

func TestALateEarlyEndTakesTheOffsetBack(t *testing.T) {
	o := play(func(rng *rand.Rand, _ bool) float64 { return 100 + rng.Float64() }, 20)
	if changed := o.Observe(100, 7, true); !changed || o.Sum(3, true, 0.9) != 0 {
		t.Errorf("changed is %t, and the offset %+v", changed, o)
	}
}

func TestSumsOfOffsets(t *testing.T) {
	o := Offset{Step: 2, Final: 10, Horizon: 2}
	if got := [...]float64{o.Sum(3, false, 0.5), o.Sum(3, true, 0.5), o.Value(0.5)}; got != [...]float64{3.5, 5.5, 8.5} {
		t.Errorf("got %v", got)
	}
	if o.Horizon = 0; o.Value(0.5) != 4 {
		t.Errorf("without an end, the value is %v", o.Value(0.5))
	}
}

func TestTheOffsetFollowsRewardsThatMove(t *testing.T) {
	for _, to := range []float64{0, 500} {
		steps := 0
		o := play(func(rng *rand.Rand, _ bool) float64 {
			if steps++; steps < 2000 {
				return 100 + rng.NormFloat64()
			}
			return to + rng.NormFloat64()
		}, 20)
		if math.Abs(o.Step-to) > 0.5 || math.Abs(o.Final-to) > 1 {
			t.Errorf("the offsets are %v and %v, want %v", o.Step, o.Final, to)
		}
	}
}
