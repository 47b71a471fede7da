package envs

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// The figures are numpy.random.PCG64(seed).random_raw(2) and
// numpy.random.default_rng(seed).uniform(-3, 0.7).
func TestRandIsNumPys(t *testing.T) {
	for _, c := range []struct {
		seed, first, second uint64
		uniform             float64
	}{
		{0, 11749869230777074271, 4976686463289251617, -0.6432417569106188},
		{42, 14276969152011380360, 8095878257575067585, -0.13636262034293534},
		{1 << 32, 16412783775159424549, 10277383025879800780, 0.29203352772909685},
		{math.MaxUint64, 12544278110101001871, 15593249672699323225, -0.48390128784173525},
	} {
		var r Rand
		if c.seed != 0 { // the zero value needs no seeding
			r.Seed(c.seed)
		}
		if first, second := r.Uint64(), rand.New(&r).Uint64(); first != c.first || second != c.second {
			t.Errorf("seed %d: got %d and %d", c.seed, first, second)
		}
		r.Seed(c.seed)
		if got := r.Uniform(-3, 0.7); got != c.uniform {
			t.Errorf("seed %d: got %v, want %v", c.seed, got, c.uniform)
		}
	}
}

func TestRandSavesItsPlace(t *testing.T) {
	var r, twin Rand
	r.Seed(7)
	r.Uint64()
	saved := must(r.MarshalBinary())
	if err := twin.UnmarshalBinary(saved); err != nil {
		t.Fatal(err)
	}
	if twin.UnmarshalBinary(saved[1:]) == nil || twin.UnmarshalBinary(append(saved, 0)) == nil {
		t.Error("accepted a wrong length")
	}
	if r.Uint64() != twin.Uint64() {
		t.Error("the streams differ")
	}
}

func TestSeedsAreStableSmallAndUnshared(t *testing.T) {
	if few, many := Seeds(1, "train", 2), Seeds(1, "train", 8); !slices.Equal(few, many[:2]) {
		t.Errorf("an env's seed depends on the number of envs: %v, %v", few, many)
	}
	all := slices.Concat(Seeds(0, "train", 64), Seeds(1, "train", 64), Seeds(0, "eval", 64))
	if slices.Sort(all); all[len(all)-1] >= 1<<32 || len(slices.Compact(all)) != 192 {
		t.Errorf("seeds repeat or are too large: %v", all)
	}
}
