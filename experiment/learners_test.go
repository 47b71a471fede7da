package experiment

import (
	"testing"

	"github.com/gymbridge/gymbridge/internal/runs/catalog"
)

func TestBuiltInLearnersPassTheChecksOfRegister(t *testing.T) {
	for _, algo := range append([]catalog.Algo{catalog.Cloning}, catalog.All...) {
		algo.Name += "_copy"
		if err := checkAlgo(algo, algo.Search); err != nil {
			t.Errorf("%s: %v", algo.Name, err)
		}
	}
}
