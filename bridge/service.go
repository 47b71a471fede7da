package bridge

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/protocol/wire"
	"github.com/gymbridge/gymbridge/internal/settings/redact"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// service decides which envs a server's clients may open, and opens them.
type service struct {
	ids            []string
	args, evalArgs envs.Args
	maxEnvs        int
	learner        wire.Learner // If it is not nil, there are no envs.
	// trusted lets a client add env arguments. They can name files, so only
	// the process that started the server may.
	trusted bool

	// taken keeps the copies of all clients from sharing an "{index}". It maps
	// the first index of each range that is in use to the end of that range.
	taken map[int]int
	mu    sync.Mutex
}

func newService(opts ServeOptions, usualMaxEnvs int) (*service, error) {
	if opts.MaxEnvs < 0 || opts.MaxConnections < 0 {
		return nil, usage.Errorf("the caps on connections and envs cannot be negative")
	} else if opts.Learner != nil {
		return newLearnerService(opts)
	}
	sv := &service{ids: opts.Envs, args: opts.Args, evalArgs: opts.EvalArgs, maxEnvs: cmp.Or(opts.MaxEnvs, usualMaxEnvs), taken: map[int]int{}}
	if len(sv.ids) == 0 {
		sv.ids = envs.IDs()
	}
	if len(sv.ids) == 0 {
		return nil, usage.Errorf("there is no env to serve; call envs.Register, or import envs/classic")
	}
	return sv, usage.Mark(cmp.Or(wire.NormalizeArgs(&sv.args), wire.NormalizeArgs(&sv.evalArgs)))
}

// checkEnvs opens each env once, so that a wrong id or argument shows before the first client comes.
func (sv *service) checkEnvs() error {
	for _, id := range sv.ids {
		for _, evaluation := range slices.Compact([]bool{false, len(sv.evalArgs) > 0}) {
			opened, err := envs.MakeVectorWith(id, sv.argsFor(evaluation), 1, envs.VectorOptions{FirstIndex: new(0)})
			if err != nil {
				return usage.Mark(err)
			}
			if err := opened.Close(); err != nil {
				return err
			}
		}
	}
	return nil
}

// features are the optional keys of an open request that a Go server honours.
var features = []string{"first_index", "multi_masks", "evaluation", "next_step_reset", "seed_range", "games"}

// argsFor returns the server's own arguments, for training or for evaluation.
func (sv *service) argsFor(evaluation bool) envs.Args {
	args := envs.Args{}
	if maps.Copy(args, sv.args); evaluation {
		maps.Copy(args, sv.evalArgs)
	}
	return args
}

// open returns the envs asked for, and their first index, which the caller releases once they are closed.
func (sv *service) open(request wire.Open) (_ envs.Vector, first int, _ error) {
	if err := wire.CheckVersion(request.Protocol); err != nil {
		return nil, 0, err
	}
	if request.Learner {
		return nil, 0, errors.New("this server has envs, and no learner; start one with gymbridge learn")
	}
	if request.Env == "" && len(sv.ids) == 1 {
		request.Env = sv.ids[0]
	}
	if !slices.Contains(sv.ids, request.Env) {
		return nil, 0, fmt.Errorf("%.100q is not served here; there are: %s", request.Env, strings.Join(sv.ids, ", "))
	}
	if request.Envs < 1 || request.Envs > sv.maxEnvs {
		return nil, 0, fmt.Errorf("%d envs were asked for, but a connection may have 1 to %d (--max-envs)", request.Envs, sv.maxEnvs)
	}
	asked := envs.Args(request.Args)
	if err := wire.NormalizeArgs(&asked); err != nil {
		return nil, 0, err
	}
	args, flag := sv.argsFor(request.Evaluation), "--env-arg"
	if request.Evaluation {
		flag += " or --eval-env-arg"
	}
	if sv.trusted {
		maps.Copy(args, asked)
	}
	own := args.Plain()
	for name, value := range redact.Restore(asked, args).Plain() { // A policy file asks with its private values redacted.
		if fixed, ok := own[name]; !ok || !reflect.DeepEqual(value, fixed) {
			return nil, 0, fmt.Errorf("env arguments are fixed when a server starts, and its %.100q differs; give it to the server with %s", name, flag)
		}
	}
	first = sv.take(*cmp.Or(request.FirstIndex, new(0)), request.Envs)
	opened, err := envs.MakeVectorWith(request.Env, args, request.Envs, envs.VectorOptions{FirstIndex: &first, NextStepReset: request.NextStepReset, SeedRange: request.SeedRange})
	if err != nil {
		sv.release(first)
	}
	return opened, first, err
}

// redact returns a message for a client, without the private values that the env has quoted.
func (sv *service) redact(message string) string {
	if sv.trusted {
		return message
	}
	return redact.Text(message, sv.args, sv.evalArgs)
}

// take reserves count indices. They begin at first, or later if any of those is in use.
func (sv *service) take(first, count int) int {
	sv.mu.Lock()
	defer sv.mu.Unlock()
	first = min(max(first, 0), 1<<30)
	for _, start := range slices.Sorted(maps.Keys(sv.taken)) {
		if start < first+count && first < sv.taken[start] {
			first = sv.taken[start]
		}
	}
	sv.taken[first] = first + count
	return first
}

func (sv *service) release(first int) {
	sv.mu.Lock()
	defer sv.mu.Unlock()
	delete(sv.taken, first)
}
