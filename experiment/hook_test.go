package experiment_test

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/experiment"
)

func TestHookGetsEachRowAndEvaluation(t *testing.T) {
	var events []experiment.Event
	result := must(experiment.Train(t.Context(), tinyConfig(t, "ppo"), experiment.Options{Dir: t.TempDir(), Hook: func(e experiment.Event) error {
		if written := rows(t, e.Run); len(written) != len(events) {
			t.Errorf("at event %d, metrics.csv has %d rows", len(events), len(written))
		}
		events = append(events, e)
		return nil
	}}))(t)
	var evaluatedAt []int
	for i, row := range rows(t, result.Run) {
		e := events[i]
		cells := map[string]string{"step": strconv.Itoa(e.Step)}
		for name, value := range e.Metrics {
			if !strings.HasPrefix(name, "time/") && name != "charts/SPS" { // as in rows
				cells[name] = strconv.FormatFloat(value, 'g', 8, 64)
			}
		}
		if !maps.Equal(cells, row) {
			t.Errorf("the row %v gave the event %v", row, cells)
		}
		if e.Evaluation != nil {
			evaluatedAt = append(evaluatedAt, e.Step)
			if e.Evaluation.Mean != e.Metrics["eval/episodic_return"] || len(e.Evaluation.Returns) != 2 {
				t.Errorf("step %d has the evaluation %+v and the metrics %v", e.Step, e.Evaluation, e.Metrics)
			}
		}
	}
	if !reflect.DeepEqual(evaluatedAt, []int{200, 400, 600}) || result.Stopped {
		t.Errorf("evaluations came at %v, and the result is %+v", evaluatedAt, result)
	}
}

func TestRunEndedByItsHookResumesToTheSameBytes(t *testing.T) {
	mine := errors.New("my own error")
	for _, algo := range []string{"ppo", "sac"} {
		whole, _ := train(t, tinyConfig(t, algo))
		for _, c := range []struct {
			step   int
			answer error
		}{{100, experiment.ErrStop}, {200, experiment.ErrStop}, {200, mine}, {600, mine}} {
			dir, last := t.TempDir(), 0
			result, err := experiment.Train(t.Context(), tinyConfig(t, algo), experiment.Options{Dir: dir, Hook: func(e experiment.Event) error {
				if e.Evaluation != nil {
					e.Evaluation.Mean = 1e9 // which must not reach the run
				}
				if last = e.Step; e.Step >= c.step {
					return c.answer
				}
				return nil
			}})
			if errors.Is(c.answer, mine) {
				if !errors.Is(err, mine) {
					t.Fatalf("%s: got the error %v, want the hook's", algo, err)
				}
				expectError(t, err, false, "saved at step "+strconv.Itoa(last)+"; continue")
			} else if err != nil || !result.Stopped || result.Steps != last || last >= c.step+50 {
				t.Fatalf("%s, stopped at %d: got %+v, %v", algo, last, result, err)
			}
			result, _, err = resume(t.Context(), dir)
			if err != nil || result.Stopped || *result.EvalReturnMean != *whole.EvalReturnMean {
				t.Fatalf("%s, resumed from %d: got %+v, %v", algo, last, result, err)
			}
			for _, name := range []string{"policy.safetensors", "best.safetensors"} {
				if !bytes.Equal(readFile(t, dir, name), readFile(t, whole.Run, name)) {
					t.Errorf("%s, resumed from %d: %s differs", algo, last, name)
				}
			}
			if !reflect.DeepEqual(rows(t, dir), rows(t, whole.Run)) {
				t.Errorf("%s, resumed from %d: the metrics differ", algo, last)
			}
		}
	}
}

func TestStopAtTheLastRowFinishesTheRun(t *testing.T) {
	result := must(experiment.Train(t.Context(), tinyConfig(t, "ppo"), experiment.Options{Dir: t.TempDir(), Hook: func(e experiment.Event) error {
		if e.Step == 600 {
			return experiment.ErrStop
		}
		return nil
	}}))(t)
	if result.Stopped || len(readFile(t, result.Run, "result.json")) == 0 {
		t.Errorf("got %+v", result)
	}
}

func TestBestPathHoldsThePolicyOfTheBestEvaluation(t *testing.T) {
	var best *experiment.Event
	result := must(experiment.Train(t.Context(), tinyConfig(t, "sac"), experiment.Options{Dir: t.TempDir(), Hook: func(e experiment.Event) error {
		if e.Evaluation != nil && (best == nil || e.Evaluation.Mean > best.Evaluation.Mean) {
			best = &e
		}
		return nil
	}}))(t)
	then := must(experiment.Train(t.Context(), tinyConfig(t, "sac"), experiment.Options{Dir: t.TempDir(), Hook: func(e experiment.Event) error {
		if e.Step == best.Step {
			return experiment.ErrStop
		}
		return nil
	}}))(t)
	if !bytes.Equal(must(os.ReadFile(result.BestPath()))(t), must(os.ReadFile(then.PolicyPath()))(t)) {
		t.Errorf("%s is not the policy of step %d", result.BestPath(), best.Step)
	}
}
