package bridge_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/gymbridge/gymbridge/bridge"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/vecenv"
)

func TestGroupsStepApartAsTheyWouldTogether(t *testing.T) {
	const steps = 30
	opts := bridge.Options{Env: zoo("Walk"), Envs: 3, Workers: 2}
	together, apart := open(t, opts), open(t, opts)
	if sizes := vecenv.AsAsync(apart).Groups(); !slices.Equal(sizes, []int{1, 2}) {
		t.Fatalf("the groups are %v", sizes)
	}
	must(t, run(t.Context(), together, 0))
	must(t, run(t.Context(), apart, 0))
	size := together.Spec().Action.Size()
	var want, got [2]string
	for range steps {
		results, err := together.Step(t.Context(), make([]float64, 3*size))
		must(t, err)
		want[0], want[1] = want[0]+fmt.Sprint(results[:1]), want[1]+fmt.Sprint(results[1:])
	}
	var groups sync.WaitGroup
	for group, n := range apart.Groups() {
		groups.Go(func() {
			for range steps {
				results, err := apart.StepGroup(t.Context(), group, make([]float64, n*size))
				got[group] += fmt.Sprint(results)
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	if groups.Wait(); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
	_, err := apart.StepGroup(t.Context(), 2, nil)
	wantText(t, fmt.Sprint(err), "no group 2")
}

func TestTheEnvsStepWhileTheCallerWorks(t *testing.T) {
	d := newDiary(t)
	v := open(t, bridge.Options{Env: zoo("Faulty"), Args: envs.Args{"log": string(d)}, StepTimeout: 2 * time.Second})
	// With this seed, the env notes its third step.
	_, err := v.Reset(t.Context(), []uint64{2})
	action := make([]float64, v.Spec().Action.Size())
	for i := 0; i < 2 && err == nil; i++ {
		_, err = v.Step(t.Context(), action)
	}
	must(t, err)
	_, err = v.StepWhile(t.Context(), action, func() {
		d.await(t, "fault", 1)
		time.Sleep(2100 * time.Millisecond) // the step's timeout does not count this
	})
	must(t, err)
}
