package nn

import "github.com/gymbridge/gymbridge/agent/ad"

// pass runs a [Module] by hand, one plan for each method. Those that
// differentiate are traced on first use, so that an actor pays for none of them.
type pass struct {
	network *Module
	params  *ad.Params

	inputs, dOutputs, direction []float32
	x, y                        ad.Value
	forward, tangent            run
	backward                    map[wanted]run
}

type run struct {
	*ad.Plan
	result ad.Result
}

// wanted says which gradients a Backward asks for.
type wanted struct {
	params bool
	inputs int // the last ones
}

// must is for plans that cannot fail unless the caller breaks the contract of
// [Pass]: the network has been checked, and each of its primitives has derivatives.
func must(err error) {
	if err != nil {
		panic("nn: " + err.Error())
	}
}

// Bind implements [Network]. Unless the module is opaque, its pass is a [TangentPass].
func (m *Module) Bind(params []float32, pool *ad.Pool) Pass {
	_, _, size := m.Shape()
	if m.opaque != nil {
		return m.opaque.Bind(params[:size], pool)
	}
	p := &pass{network: m, params: &ad.Params{Values: params[:size]}}
	var err error
	p.forward.Plan, err = ad.Trace(pool, func(g *ad.Graph) {
		p.x = g.Input(&p.inputs, m.Inputs)
		p.y, _ = m.Trace(p.x, p.params, false)
		p.forward.result = ad.Keep(p.y)
	})
	must(err)
	return p
}

func (p *pass) Forward(inputs []float32) []float32 {
	p.inputs = inputs
	must(p.forward.Run())
	return p.forward.result.Floats()
}

func (p *pass) Backward(grads, dInputs, dOutputs []float32) {
	rows := len(p.inputs) / p.network.Inputs
	w := wanted{grads != nil, len(dInputs) / max(rows, 1)}
	r, ok := p.backward[w]
	if !ok {
		r = p.traceBackward(w)
	}
	p.dOutputs = dOutputs[:rows*p.network.Outputs]
	must(r.Run())
	if copy(grads, p.params.Grads); w.inputs > 0 {
		copy(dInputs, r.result.Floats())
	}
}

func (p *pass) traceBackward(w wanted) (r run) {
	if p.backward == nil {
		p.backward, p.params.Grads = map[wanted]run{}, make([]float32, len(p.params.Values))
	}
	var err error
	r.Plan, err = p.forward.Then(func(g *ad.Graph) {
		loss := ad.Sum(ad.Mul(p.y, g.Input(&p.dOutputs, p.network.Outputs)))
		if w.params {
			ad.Backward(loss, p.params)
		}
		if n := p.network.Inputs; w.inputs > 0 {
			r.result = ad.Keep(ad.Columns(ad.Grad(loss, p.x), n-w.inputs, n))
		}
	})
	must(err)
	must(p.forward.Run()) // It now keeps what the backward pass reads.
	p.backward[w] = r
	return r
}

func (p *pass) Tangent(direction []float32) []float32 {
	if p.tangent.Plan == nil {
		p.direction = make([]float32, len(p.params.Values))
		var err error
		p.tangent.Plan, err = p.forward.Then(func(*ad.Graph) { p.tangent.result = ad.Keep(ad.Tangent(p.y, p.params, p.direction)) })
		must(err)
		must(p.forward.Run()) // It now keeps what the tangent reads.
	}
	copy(p.direction, direction)
	must(p.tangent.Run())
	return p.tangent.result.Floats()
}
