package bridge

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/protocol/wire"
	"github.com/gymbridge/gymbridge/internal/settings/redact"
)

// offer is what a server lets its clients open.
type offer struct {
	ids            []string
	args, evalArgs envs.Args
	maxEnvs        int
	// trusted lets a client add env arguments. They can name files, so only
	// the process that started the server may.
	trusted bool
	numbers *numbers
}

// features are the optional keys of an open request that an offer honours.
var features = []string{"first_index", "multi_masks", "evaluation", "next_step_reset", "seed_range"}

// argsFor returns the server's own arguments, for training or for evaluation.
func (o offer) argsFor(evaluation bool) envs.Args {
	args := envs.Args{}
	if maps.Copy(args, o.args); evaluation {
		maps.Copy(args, o.evalArgs)
	}
	return args
}

// open returns the envs asked for, and the first of their numbers, to release once they are closed.
func (o offer) open(request wire.Open) (_ envs.Vector, first int, _ error) {
	if err := wire.CheckVersion(request.Protocol); err != nil {
		return nil, 0, err
	}
	if request.Env == "" && len(o.ids) == 1 {
		request.Env = o.ids[0]
	}
	if !slices.Contains(o.ids, request.Env) {
		return nil, 0, fmt.Errorf("%.100q is not served here; there are: %s", request.Env, strings.Join(o.ids, ", "))
	}
	if request.Envs < 1 || request.Envs > o.maxEnvs {
		return nil, 0, fmt.Errorf("%d envs were asked for, but a connection may have 1 to %d (--max-envs)", request.Envs, o.maxEnvs)
	}
	asked, err := wire.Args(request.Args)
	if err != nil {
		return nil, 0, err
	}
	args, flag := o.argsFor(request.Evaluation), "--env-arg"
	if request.Evaluation {
		flag += " or --eval-env-arg"
	}
	if o.trusted {
		maps.Copy(args, asked)
	}
	own := args.Plain()
	for name, value := range redact.Restore(asked, args).Plain() { // a policy file has no withheld values
		if fixed, ok := own[name]; !ok || !reflect.DeepEqual(value, fixed) {
			return nil, 0, fmt.Errorf("env arguments are fixed when a server starts, and its %.100q differs; give it to the server with %s", name, flag)
		}
	}
	first = o.numbers.take(*cmp.Or(request.FirstIndex, new(0)), request.Envs)
	vector, err := envs.MakeVectorWith(request.Env, args, request.Envs, envs.VectorOptions{FirstIndex: &first, NextStepReset: request.NextStepReset, SeedRange: request.SeedRange})
	if err != nil {
		o.numbers.release(first)
	}
	return vector, first, err
}

// redact returns a message for a client, without the private values that the env has quoted.
func (o offer) redact(message string) string {
	if o.trusted {
		return message
	}
	return redact.Text(message, o.args, o.evalArgs)
}

// numbers keeps the copies of all of a server's clients from sharing an "{index}".
type numbers struct {
	mu    sync.Mutex
	taken map[int]int // from the first of a range to its end
}

// take returns first, or a later number if any from there on is in use.
func (n *numbers) take(first, count int) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	first = min(max(first, 0), 1<<30)
	for _, start := range slices.Sorted(maps.Keys(n.taken)) {
		if start < first+count && first < n.taken[start] {
			first = n.taken[start]
		}
	}
	n.taken[first] = first + count
	return first
}

func (n *numbers) release(first int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.taken, first)
}
