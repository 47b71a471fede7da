package ad_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/internal/testing/gradcheck"
)

// sequences is a loss on a recurrent layer. Its parameters are the input's
// weights, the cell's weights, and the cell's bias.
type sequences struct {
	lstm                bool
	steps, units, gates int

	params                *ad.Params
	x, first, keep, slope []float32
	outputs, loss         ad.Result
}

const sequenceInputs = 3

func newSequences(lstm bool, samples, steps, units int) *sequences {
	s := &sequences{lstm: lstm, steps: steps, units: units, gates: 3 * units}
	if lstm {
		s.gates += units
	}
	rng := rand.New(rand.NewPCG(1, 2))
	s.params = ad.NewParams(gradcheck.Normal(rng, (sequenceInputs+units+1)*s.gates, 0.3))
	s.x, s.slope = gradcheck.Normal(rng, samples*steps*sequenceInputs, 1), gradcheck.Normal(rng, samples*steps*units, 1)
	s.first = gradcheck.Normal(rng, samples*(s.gates-2*units), 0.5)
	for i := range samples * steps {
		s.keep = append(s.keep, float32(min(1, (i+3)%7)))
	}
	return s
}

// cell gives the outputs of all steps, side by side.
type cell func(in ad.Sequences, weights, bias ad.Value) ad.Value

func (s *sequences) fused(in ad.Sequences, weights, bias ad.Value) ad.Value {
	in.LSTM = s.lstm
	return ad.Reshape(ad.Recur(in, weights, bias), s.steps*s.units)
}

func (s *sequences) unrolled(in ad.Sequences, weights, bias ad.Value) ad.Value {
	part := func(x ad.Value, i, width int) ad.Value { return ad.Columns(x, i*width, (i+1)*width) }
	var outputs []ad.Value
	state, n := in.First, s.units
	for t := range s.steps {
		state = ad.Mul(state, part(ad.Reshape(in.Keep, s.steps), t, 1))
		h := part(state, 0, n)
		fromX, fromH := part(ad.Reshape(in.Gates, s.steps*s.gates), t, s.gates), ad.Add(ad.MatMul(h, weights), bias)
		gate := func(i int) ad.Value { return ad.Sigmoid(part(ad.Add(fromX, fromH), i, n)) }
		if s.lstm {
			c := ad.Add(ad.Mul(gate(1), part(state, 1, n)), ad.Mul(gate(0), ad.Tanh(part(ad.Add(fromX, fromH), 2, n))))
			state = ad.Concat(ad.Mul(gate(3), ad.Tanh(c)), c)
		} else {
			candidate := ad.Tanh(ad.Add(part(fromX, 2, n), ad.Mul(gate(0), part(fromH, 2, n))))
			state = ad.Add(ad.Mul(ad.Sub(1, gate(1)), candidate), ad.Mul(gate(1), h))
		}
		outputs = append(outputs, part(state, 0, n))
	}
	return ad.Concat(outputs...)
}

func (s *sequences) formula(c cell) func(*ad.Graph) {
	return func(g *ad.Graph) {
		x := ad.Reshape(g.Input(&s.x, s.steps*sequenceInputs), sequenceInputs)
		in := ad.Sequences{
			Gates: ad.MatMul(x, g.Param(s.params, 0, sequenceInputs, s.gates)),
			First: g.Input(&s.first, s.gates-2*s.units), Keep: ad.Reshape(g.Input(&s.keep, s.steps), 1),
		}
		y := c(in, g.Param(s.params, sequenceInputs*s.gates, s.units, s.gates), g.Param(s.params, (sequenceInputs+s.units)*s.gates, 1, s.gates))
		loss := ad.Sum(ad.Mul(y, g.Input(&s.slope, s.steps*s.units)))
		ad.Backward(loss, s.params)
		s.outputs, s.loss = ad.Keep(y), ad.Keep(loss)
	}
}

// run returns the outputs and the gradient. It runs twice, since scratch space is not clean the second time.
func (s *sequences) run(t *testing.T, c cell, threads int) (outputs, gradient []float32) {
	plan, err := ad.TraceSplit(threads, s.formula(c))
	must(t, err)
	must(t, plan.Run())
	must(t, plan.Run())
	return slices.Clone(s.outputs.Floats()), slices.Clone(s.params.Grads)
}

func eachRecurrence(t *testing.T, test func(*testing.T, *sequences)) {
	for _, name := range []string{"lstm", "gru"} {
		for _, size := range [][3]int{{1, 1, 1}, {1, 9, 5}, {5, 4, 16}, {41, 3, 19}} {
			t.Run(fmt.Sprint(name, size), func(t *testing.T) { test(t, newSequences(name == "lstm", size[0], size[1], size[2])) })
		}
	}
}

func TestARecurrenceEqualsItsUnrolledCellOnAnyThreads(t *testing.T) {
	ad.ShareEverything(t)
	eachRecurrence(t, func(t *testing.T, s *sequences) {
		outputs, gradient := s.run(t, s.fused, 1)
		wantOutputs, wantGradient := s.run(t, s.unrolled, 1)
		gradcheck.Close(t, "outputs", outputs, gradcheck.Widen(wantOutputs), 1e-5)
		gradcheck.Close(t, "gradient", gradient, gradcheck.Widen(wantGradient), 1e-5)
		for _, threads := range []int{2, 3, 7} {
			if y, g := s.run(t, s.fused, threads); !slices.Equal(y, outputs) || !slices.Equal(g, gradient) {
				t.Errorf("%d threads give other numbers than 1", threads)
			}
		}
	})
}

func TestARecurrenceHasTheSlopeOfFiniteDifferences(t *testing.T) {
	eachRecurrence(t, func(t *testing.T, s *sequences) {
		_, gradient := s.run(t, s.fused, 1)
		plan, err := alone(s.formula(s.fused))
		must(t, err)
		const h = 0.01
		var got []float32
		var want []float64
		for i := 0; i < len(gradient); i += 1 + len(gradient)/100 {
			start := s.params.Values[i]
			lossAt := func(x float32) float64 {
				s.params.Values[i] = x
				must(t, plan.Run())
				return s.loss.Float()
			}
			got, want = append(got, gradient[i]), append(want, (lossAt(start+h)-lossAt(start-h))/(2*h))
			s.params.Values[i] = start
		}
		gradcheck.Close(t, "gradient", got, want, 1e-3)
	})
}

func TestARecurrenceAllocatesNothing(t *testing.T) {
	eachRecurrence(t, func(t *testing.T, s *sequences) {
		plan, err := alone(s.formula(s.fused))
		must(t, err)
		if n := testing.AllocsPerRun(5, func() { must(t, plan.Run()) }); n > 0 && !underRaceDetector() {
			t.Errorf("a run allocates %g times", n)
		}
	})
}

func TestARecurrenceRefusesTheShapesOfTheOtherCell(t *testing.T) {
	s := newSequences(true, 1, 2, 4)
	for want, c := range map[string]cell{
		"a cell with 3 gates cannot have weights": ad.Recur,
		"a first state of batch×4": func(in ad.Sequences, weights, bias ad.Value) ad.Value {
			in.LSTM, in.First = true, ad.Columns(in.First, 0, 4)
			return ad.Recur(in, weights, bias)
		},
	} {
		if _, err := alone(s.formula(c)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
