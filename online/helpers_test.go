package online_test

import (
	"io"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/decisionlog"
	"github.com/gymbridge/gymbridge/online"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var choice = envs.Spec{Observation: envs.Box([]float64{-1}, []float64{1}), Action: envs.Discrete(3)}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func at(x float64) envs.Observation { return envs.Observation{Values: []float64{x}} }

func with(algo string, settings ...string) online.Config {
	return online.Config{Algo: algo, Settings: settings, Log: io.Discard}
}

func open(t *testing.T, dir string, spec envs.Spec, config online.Config) *online.Learner {
	t.Helper()
	l, err := online.Open(dir, spec, config)
	check(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

// play makes n single decisions, at a pace that the learner can follow. It returns the mean reward of the last 200.
func play(t *testing.T, l *online.Learner, n int, pay func(x float64, action []float64) float64) (mean float64) {
	t.Helper()
	for i := range n {
		x := float64(i%2*2 - 1)
		d := must(l.Decide("", at(x)))
		reward := pay(x, d.Action)
		if check(t, l.Reward(d.ID, reward)); i%100 == 99 {
			_ = l.Wait(t.Context())
		}
		if i >= n-200 {
			mean += reward / 200
		}
	}
	return mean
}

// paysMatch pays for the action 0 at -1, and for 2 at 1.
func paysMatch(x float64, action []float64) float64 {
	if action[0] == x+1 {
		return 1
	}
	return 0
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%s did not happen", what)
		}
	}
}

func logOf(dir string) *decisionlog.Log {
	log, _ := decisionlog.Find(dir)
	return must(decisionlog.Load(log))
}
