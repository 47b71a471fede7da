package wire

import (
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/envs"
)

func TestASequenceTravelsWithoutItsPadding(t *testing.T) {
	space := func(limit int) envs.Space {
		return envs.Tuple(envs.Sequence(envs.Tuple(envs.Image(1, 2), envs.Discrete(3)), limit), envs.Image(1, 1))
	}
	sender := newLayout(space(3), true)
	data := sender.encode(nil, []float64{2, 1, 2, 3, 4, 9, 9, 1, 2, 9}, []uint8{7})
	if len(data) != 8+2*(2+8)+1 {
		t.Fatalf("two items took %d bytes", len(data))
	}
	for limit, want := range map[int][]float64{1: {2, 1, 2, 1}, 3: {2, 1, 2, 3, 4, 0, 0, 1, 2, 0}} {
		receiver, got := newLayout(space(limit), true), envs.Observation{}
		if err := receiver.decode(&got, data, 1, "it"); err != nil || !slices.Equal(got.Values, want) || !slices.Equal(got.Pixels, []uint8{7}) {
			t.Errorf("with the limit %d, got %v and %v", limit, got, err)
		}
		if err := envs.NewChecker(envs.Spec{Observation: space(limit), Action: envs.Discrete(1)}).Observation(got); (err == nil) != (limit > 1) {
			t.Errorf("with the limit %d, two items gave the error %v", limit, err)
		}
	}
	huge := slices.Concat([]byte{0, 0, 0, 0, 0, 0, 0, 1}, data[8:])
	for _, bad := range [][]byte{nil, data[:7], data[:len(data)-1], append(slices.Clone(data), 0), huge} {
		if sender.decode(&envs.Observation{}, bad, 1, "it") == nil {
			t.Errorf("%v was accepted", bad)
		}
	}
}
