package runner

import (
	"io"
	"log"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/experiment"
)

func plan(t *testing.T, algo string, changes ...string) *Setup {
	t.Helper()
	planner, err := NewPlanner(Options{Out: t.TempDir(), Log: log.New(io.Discard, "", 0)})
	if err != nil {
		t.Fatal(err)
	}
	setup, err := planner.Plan(t.Context(), algo, "CartPole-v1", changes)
	if err != nil {
		t.Fatal(err)
	}
	return setup
}

func TestJobsLeaveRoomForThreadsAndWorkers(t *testing.T) {
	for changes, want := range map[string]int{"envs=4": 8, "threads=2": 4, "envs=8 workers=4": 2, "envs=1 workers=4": 8, "threads=99": 1} {
		runs := slices.Repeat([]*Setup{plan(t, "ppo", strings.Fields(changes)...)}, 20)
		if got := (&Pool{memoryBytes: math.Inf(1)}).jobsFor(runs, 8); got != want {
			t.Errorf("%s: %d at a time on 8 cores, want %d", changes, got, want)
		}
	}
}

func TestARunKnowsTheSizeOfItsReplay(t *testing.T) {
	runs := []*Setup{plan(t, "dqn", "buffer_size=1000"), plan(t, "dqn", "buffer_size=1001000")}
	// A step of CartPole holds two observations of four float32s, and little more.
	if perStep := (runs[1].bufferBytes - runs[0].bufferBytes) / 1e6; perStep < 16 || perStep > 100 {
		t.Errorf("a step more counts as %v bytes", perStep)
	}
}

func TestJobsAreFittedToMemory(t *testing.T) {
	const cores, memory = 4, 25e9
	for _, c := range []struct {
		gigabytes   []float64
		asked, want int
		warning     string
	}{
		{[]float64{21, 21}, 2, 1, "2 runs at a time would need 42.2 GB, but there are 25.0 GB"},
		{[]float64{1, 10, 1, 10, 10}, 0, 2, "2 at a time, not 4"},
		{[]float64{21, 1, 1, 1, 1}, 0, 4, ""},
		{[]float64{25}, 0, 1, ""},
		{[]float64{0, 0, 0, 0, 0, 0}, 5, 5, ""},
	} {
		var runs []*Setup
		for _, size := range c.gigabytes {
			runs = append(runs, &Setup{Config: &experiment.Config{}, bufferBytes: size * 1e9})
		}
		var text strings.Builder
		got := (&Pool{Options: Options{Jobs: c.asked, Log: log.New(&text, "", 0)}, memoryBytes: memory}).jobsFor(runs, cores)
		if got != c.want || !strings.Contains(text.String(), c.warning) || c.warning == "" && text.Len() > 0 {
			t.Errorf("%+v: got %d jobs and %q", c, got, &text)
		}
	}
}
