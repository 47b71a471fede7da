package ad_test

import (
	"fmt"
	"testing"

	"github.com/gymbridge/gymbridge/agent/ad"
)

func TestSortProjectAndBlend(t *testing.T) {
	mass, start, step := []float32{4, 1, 2, 4, 1, 2, 4, 1, 2}, []float32{-1, 0.25, 2}, []float32{2, 0.5, 0}
	target, source := ad.NewParams([]float32{1, 1, 1}), ad.NewParams([]float32{5, 9})
	var sorted, projected, lost ad.Result
	plan, err := ad.Trace(nil, func(g *ad.Graph) {
		x := g.Input(&mass, 3)
		inside, outside := ad.Project(x, g.Input(&start, 1), g.Input(&step, 1))
		sorted, projected, lost = ad.Keep(ad.Sort(x)), ad.Keep(inside), ad.Keep(outside)
		ad.Blend(g.Param(target, 1, 1, 2), g.Param(source, 0, 1, 2), 0.25)
	})
	must(t, err)
	must(t, plan.Run())
	const want = "[1 2 4] [4 1 2 3.25 3.25 0.5 0 0 7] [4 2 0 0 0 0] [1 2 3]"
	if got := fmt.Sprint(sorted.Floats()[:3], projected.Floats(), lost.Floats(), target.Values); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
