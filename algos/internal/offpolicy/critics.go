package offpolicy

import (
	"fmt"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/algos"
)

// Critics are networks that value the same inputs, or the targets of such.
type Critics []*algos.Model

// NewCritics returns n of one design, and makes their mean the critic of the learner's policies.
func NewCritics(m *algos.Models, n int, design algos.ModelDesign) (Critics, error) {
	critics := make(Critics, n)
	for i := range critics {
		name := fmt.Sprint("critic number ", i+1)
		if i < 2 {
			name = [...]string{"first critic", "second critic"}[i]
		}
		var err error
		if critics[i], err = m.NewModel(name, design); err != nil {
			return nil, err
		}
	}
	m.SetQ(func(obs, action ad.Value) ad.Value { return critics.Mean(obs, action) })
	return critics, nil
}

func each[T any](c Critics, f func(*algos.Model) T) (results []T) {
	for _, m := range c {
		results = append(results, f(m))
	}
	return results
}

// NewTargets returns a target for each.
func (c Critics) NewTargets() Critics { return each(c, (*algos.Model).NewTarget) }

// Of returns [algos.Model.Of] for each.
func (c Critics) Of(inputs ...ad.Value) []ad.Value {
	return each(c, func(m *algos.Model) ad.Value { return m.Of(inputs...) })
}

// Train returns [algos.Model.Train] for each.
func (c Critics) Train(inputs ...ad.Value) []ad.Value {
	return each(c, func(m *algos.Model) ad.Value { return m.Train(inputs...) })
}

// Min returns the smallest of their values, which counters overestimation.
func (c Critics) Min(inputs ...ad.Value) ad.Value {
	values := c.Of(inputs...)
	for _, value := range values[1:] {
		values[0] = ad.Min(values[0], value)
	}
	return values[0]
}

// Mean returns the mean of all their outputs, for each row.
func (c Critics) Mean(inputs ...ad.Value) ad.Value {
	all := ad.Concat(c.Of(inputs...)...)
	return ad.Div(ad.RowSum(all), all.Cols())
}

// AddState includes them in a learner's state, as q1, q2 and so on.
func (c Critics) AddState(state algos.State) {
	for i, m := range c {
		if name := fmt.Sprint("q", i+1); m.Adam == nil {
			state[name+".target"] = m.Params.Values
		} else {
			state.Add(name, m.State())
		}
	}
}
