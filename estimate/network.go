package estimate

import (
	"context"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
)

const (
	hidden = 64
	// rounds counts the Bellman backups. Each is followed by at most maxUpdates steps of Adam.
	rounds       = 30
	maxUpdates   = 200
	learningRate = 3e-3
	// lambda is that of the multi-step targets.
	lambda = 0.95
	// block is how many rows pass through the network at once.
	block = 512
)

// network is a Q function of one policy, trained on all folds but one.
type network struct {
	*log
	// taken has the policy's action in each row, and onPolicy how much the logged step resembles that, from 0 to 1.
	taken    []float32
	onPolicy []float64
	// Q is offset + unit × the network's output.
	offset, unit float64

	params                   *ad.Params
	inputs, targets, weights []float32
	update, forward          *ad.Plan
	basis                    ad.Result
	// size is the number of basis functions. The first is the network's output, and the second is 1.
	size int
}

func newNetwork(l *log, fold int, random *rand.Rand) (*network, error) {
	n := &network{log: l, taken: l.taken(fold), onPolicy: make([]float64, len(l.rows))}
	for i, r := range l.rows {
		if r.acted && l.odds != nil {
			n.onPolicy[i] = l.odds[i]
		} else if r.acted {
			n.onPolicy[i] = l.likeness(i, l.at(n.taken, i))
		}
	}
	actionWidth := l.encoder.Width
	inputs := l.width + 1 + 2*actionWidth
	module, err := nn.Define(func(layers *nn.Layers, x ad.Value, outputs int) ad.Value {
		first := ad.ReLU(layers.Dense(x, hidden))
		second := ad.ReLU(layers.Dense(first, hidden))
		layers.Features(ad.Concat(first, second))
		return layers.Dense(second, outputs)
	}).Build(inputs, 1)
	if err != nil {
		return nil, err
	}
	_, _, count := module.Shape()
	n.params = ad.NewParams(make([]float32, count))
	module.Init(n.params.Values, random)

	if n.update, err = ad.Trace(nil, func(g *ad.Graph) {
		q, _ := module.Trace(g.Input(&n.inputs, inputs), n.params, true)
		ad.Backward(ad.Mean(ad.Mul(g.Input(&n.weights, 1), ad.Square(ad.Sub(q, g.Input(&n.targets, 1))))), n.params)
	}); err != nil {
		return nil, err
	}
	n.forward, err = ad.Trace(nil, func(g *ad.Graph) {
		x := g.Input(&n.inputs, inputs)
		q, features := module.Trace(x, n.params, false)
		basis := ad.Concat(q, ad.Add(ad.Mul(q, 0.0), 1.0), features)
		// With these, the weights must cancel the log's departure from the policy's action, to the second order.
		if slices.Contains(l.continuous, true) {
			gap := ad.Columns(x, inputs-actionWidth, inputs)
			basis = ad.Concat(basis, gap, ad.Div(ad.RowSum(ad.Square(gap)), float64(actionWidth)))
		}
		n.basis, n.size = ad.Keep(basis), basis.Cols()
	})
	return n, err
}

// addInput appends a row's state, the policy's best action there, and how far one of the actions is from that.
func (n *network) addInput(row int, actions []float32) {
	best := n.at(n.best, row)
	n.inputs = append(append(append(n.inputs, n.state(row)...), 4*n.rows[row].time), best...)
	for j, x := range n.at(actions, row) {
		n.inputs = append(n.inputs, x-best[j])
	}
}

// bases returns the basis functions of the rows from lo to hi-1, for the logged actions
// and for the policy's. The second has one more row, which is arbitrary at the log's end.
func (n *network) bases(lo, hi int) (logged, policy []float32, err error) {
	n.inputs = n.inputs[:0]
	for i := lo; i < hi; i++ {
		n.addInput(i, n.logged)
	}
	for i := lo; i <= hi; i++ {
		n.addInput(min(i, len(n.rows)-1), n.taken)
	}
	if err := n.forward.Run(); err != nil {
		return nil, nil, err
	}
	all := n.basis.Floats()
	return all[:(hi-lo)*n.size], all[(hi-lo)*n.size:], nil
}

// train runs fitted Q evaluation on all but the rows from lo to hi-1. Its first targets are the logged returns.
func (n *network) train(ctx context.Context, lo, hi int, random *rand.Rand) error {
	targets := n.returnsToGo()
	if n.offset, n.unit = stat.PopMeanStdDev(targets, nil); n.unit == 0 {
		n.unit = 1
	}
	var rows []int
	for i, r := range n.rows {
		if r.acted && (i < lo || i >= hi) {
			rows = append(rows, i)
		}
	}
	adam := nn.NewAdam(len(n.params.Values), 1e-8, nil)
	batch := min(max(len(rows)/maxUpdates, 32), 256)
	for round := range rounds {
		if round > 0 {
			if err := n.backUp(ctx, targets); err != nil {
				return err
			}
		}
		random.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
		for rows := range slices.Chunk(rows[:min(len(rows), batch*maxUpdates)], batch) {
			n.inputs, n.targets, n.weights = n.inputs[:0], n.targets[:0], n.weights[:0]
			for _, i := range rows {
				n.addInput(i, n.logged)
				n.targets = append(n.targets, float32((targets[i]-n.offset)/n.unit))
				n.weights = append(n.weights, float32(0.1+n.onPolicy[i])) // Steps like the policy's own matter most.
			}
			if err := n.update.Run(); err != nil {
				return err
			}
			adam.Step(n.params.Values, n.params.Grads, learningRate*(1-float64(round)/rounds), 1)
		}
	}
	return nil
}

// backUp sets the targets of Tree Backup (Precup et al., 2000): they follow the logged
// steps for as long as those resemble the policy's, so one round carries rewards far.
func (n *network) backUp(ctx context.Context, targets []float64) error {
	next := 0.0 // This is the following row's value, corrected by its own target.
	for hi := len(n.rows); hi > 0 && ctx.Err() == nil; hi -= block {
		lo := max(0, hi-block)
		logged, policy, err := n.bases(lo, hi)
		if err != nil {
			return err
		}
		for i := hi - 1; i >= lo; i-- {
			q, v := n.value(logged[(i-lo)*n.size]), n.value(policy[(i-lo)*n.size])
			targets[i] = n.rows[i].reward + n.rows[i].discount*next
			next = v + lambda*n.onPolicy[i]*(targets[i]-q)
		}
	}
	return ctx.Err()
}

// value converts an output to the units of the rewards.
func (n *network) value(output float32) float64 { return n.offset + n.unit*float64(output) }
