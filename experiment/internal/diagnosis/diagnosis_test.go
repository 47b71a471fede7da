package diagnosis

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/internal/conformance"
	"github.com/gymbridge/gymbridge/internal/store"
)

// logged returns a run with a row of 20 episodes for each value of the columns. Returns have the deviation 1, and random play scores 0.
func logged(t *testing.T, columns map[string][]float64) *Run {
	t.Helper()
	lines := []string{"step,time/train_seconds,charts/episodes,charts/episodic_return_std,eval/episodic_return_std"}
	for name, values := range columns {
		lines[0] += "," + name
		for i, value := range values {
			if i+1 == len(lines) {
				lines = append(lines, fmt.Sprintf("%d,%d,20,1,1", 1000*(i+1), i+1))
			}
			lines[i+1] += fmt.Sprint(",", value)
		}
	}
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, store.MetricsFile), []byte(strings.Join(lines, "\n")+"\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	run, err := Read(store.At(dir), 10)
	if err != nil {
		t.Fatal(err)
	}
	run.Random = &Random{conformance.Baseline{Return: sample{Std: 1, N: 100}, Reward: sample{Std: 0.1, N: 10}}, true, true}
	return run
}

func TestPatterns(t *testing.T) {
	type columns = map[string][]float64
	const train = store.ReturnColumn
	up, level := []float64{0, 5, 10, 10, 10}, []float64{0, 0, 0, 0, 0}
	for want, run := range map[string]columns{
		"":              {train: up, evalColumn: up, successColumn: {0, 0.5, 1, 1, 1}, lengthColumn: {50, 40, 20, 20, 20}},
		"and then fell": {train: {0, 10, 10, 2, 1}, evalColumn: {0, 10, 10, 2, 1}},
		"far below":     {train: up, evalColumn: level},
		"still rising":  {train: {0, 2, 4, 6, 8}},
		"other than":    {train: up, successColumn: {0.8, 0.4, 0.1, 0.1, 0.1}},
		"none of the":   {train: up, successColumn: level},
		"sooner":        {train: {-20, -10, -9, -9, -9}, lengthColumn: {20, 10, 9, 9, 9}},
		"step limit":    {train: up, lengthColumn: {20, 70, 100, 100, 100}},
		"never got":     {"online/decisions": {1000}, "online/missing_rewards": {500}, "online/late_rewards": {3}},
	} {
		r := logged(t, run)
		found := append(r.Losses(), r.Collapse(), r.Gap(), r.Rising(), r.WrongReward(), r.NoSuccess(), r.Quitting(), r.Stalling(100))
		if text := strings.Trim(strings.Join(found, "\n"), "\n"); !strings.Contains(text, want) || strings.Contains(text, "\n") || (want == "") != (text == "") {
			t.Errorf("want only %q, got %q", want, text)
		}
	}
}

func TestVersus(t *testing.T) {
	for _, c := range []struct {
		column string
		values []float64
		want   Verdict
	}{
		{store.ReturnColumn, []float64{0, 0.1}, NoBetter},
		{store.ReturnColumn, []float64{0, 1}, Better},
		{evalColumn, []float64{0.6}, Unknown},
		{evalColumn, []float64{5, -1}, NoBetter},
		{scoreColumn, []float64{0.5, 0.4, 0.6}, NoBetter},
		{scoreColumn, []float64{0.9, 0.9}, Better},
		{scoreColumn, []float64{0.7}, Unknown},
	} {
		if got, figures := logged(t, map[string][]float64{c.column: c.values}).Versus(); got != c.want {
			t.Errorf("%+v: got %s, since %s", c, got, figures)
		}
	}
	for reward, want := range map[float64]Verdict{0: NoBetter, 1: Better} {
		endless := logged(t, map[string][]float64{store.RewardColumn: {reward, reward, reward, reward, reward}})
		endless.Random.Return = sample{}
		if got, figures := endless.Versus(); got != want {
			t.Errorf("with no episodes and the reward %v: got %s, since %s", reward, got, figures)
		}
	}
}

func TestNoiseSeldomDecides(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(mean float64, n int) sample {
		values := make([]float64, n)
		for i := range values {
			values[i] = mean + random.NormFloat64()
		}
		return conformance.SampleOf(values)
	}
	wrong := 0
	for range 1000 {
		if compare(draw(0, 10), draw(0, 100)) == Better || compare(draw(1.5, 10), draw(0, 100)) == NoBetter {
			wrong++
		}
	}
	if wrong > 30 {
		t.Errorf("%d of 1000 verdicts are wrong", wrong)
	}
	if got := pool(conformance.SampleOf([]float64{1, 3}), conformance.SampleOf([]float64{8})); got.Mean != 4 || math.Abs(got.Std-math.Sqrt(26.0/3)) > 1e-9 {
		t.Errorf("pooled %+v", got)
	}
}
