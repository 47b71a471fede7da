package curve

import (
	"bytes"
	"errors"
	"os"
	"testing"

	"github.com/gymbridge/gymbridge/internal/format/chart"
	"github.com/gymbridge/gymbridge/internal/store"
)

func TestTheRewardIsDrawnWhereTooFewEpisodesEnd(t *testing.T) {
	const header = "step,time/train_seconds,charts/episodic_return,charts/reward_per_step\n"
	steps, rewards := []float64{10, 20, 90}, []float64{1, 2, 3}
	for name, c := range map[string]struct {
		rows, label   string
		steps, values []float64
	}{
		"episodes throughout": {"10,1,5,1\n20,1,,2\n90,1,7,3\n", "Episode return", []float64{10, 90}, []float64{5, 7}},
		"only early episodes": {"10,1,5,1\n20,1,7,2\n90,1,,3\n", "Reward per step", steps, rewards},
		"no episodes":         {"10,1,,1\n20,1,,2\n90,1,,3\n", "Reward per step", steps, rewards},
	} {
		run := store.At(t.TempDir())
		if err := errors.Join(
			os.WriteFile(run.Path(store.MetricsFile), []byte(header+c.rows), 0o666),
			Draw(run, run.Path("got.png"), "title"),
			chart.Curve(run.Path("want.png"), "title", c.label, c.steps, c.values),
		); err != nil {
			t.Fatal(err)
		}
		got, _ := os.ReadFile(run.Path("got.png"))
		if want, _ := os.ReadFile(run.Path("want.png")); len(got) == 0 || !bytes.Equal(got, want) {
			t.Errorf("%s: the curve is not that of %q", name, c.label)
		}
	}
}
