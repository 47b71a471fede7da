package envs

import (
	"context"
	"errors"
	"fmt"
	"image"
	"io"
)

// member is what an [Env] and a [Game] have in common.
type member interface {
	Spec() Spec
	Seed(seed uint64)
}

// copies holds the envs or the games of a vector, and does all that does not depend on how they step.
type copies[E member] struct {
	spec    Spec
	envs    []E
	started bool
	elapsed []int    // steps in each copy's episode
	seeds   []uint64 // the latest of each copy

	opts         VectorOptions
	makeCopy     func(i int) (E, error)
	trainingStep *int
}

func newCopies[E member](spec Spec, envs []E, opts VectorOptions, makeCopy func(i int) (E, error)) copies[E] {
	return copies[E]{spec: spec, envs: envs, elapsed: make([]int, len(envs)), seeds: make([]uint64, len(envs)), opts: opts, makeCopy: makeCopy}
}

func (c *copies[E]) Spec() Spec { return c.spec }
func (c *copies[E]) Len() int   { return len(c.envs) }

// resetAll seeds each copy, if there are seeds, and calls reset on it.
func (c *copies[E]) resetAll(ctx context.Context, seeds []uint64, reset func(i int) error) error {
	if seeds != nil && len(seeds) != len(c.envs) {
		return fmt.Errorf("got %d seeds for %d envs", len(seeds), len(c.envs))
	}
	for i := range c.envs {
		if err := ctx.Err(); err != nil {
			return err
		}
		if seeds != nil {
			c.seed(i, seeds[i])
		}
		if err := c.restart(i, reset(i), reset); err != nil {
			return err
		}
	}
	c.started = true
	return nil
}

// ready reports why no step can be taken.
func (c *copies[E]) ready(ctx context.Context) error {
	if ctx.Err() == nil && !c.started {
		return errors.New("call Reset before Step")
	}
	return ctx.Err()
}

func (c *copies[E]) seed(i int, seed uint64) {
	if c.seeds[i] = seed; c.opts.SeedRange > 0 {
		seed %= uint64(c.opts.SeedRange)
	}
	c.envs[i].Seed(seed)
}

// restart replaces copy i after a failure, if it may, and begins an episode in the new one.
func (c *copies[E]) restart(i int, failure error, reset func(i int) error) error {
	for failure != nil && c.opts.Restart != nil && c.opts.Restart(failure) {
		_ = closeAll(c.envs[i : i+1]) // Its failure is known already.
		env, err := c.makeCopy(i)
		if c.envs[i] = env; err != nil {
			failure = fmt.Errorf("env %d, restart: %w", i, err)
			continue
		}
		c.seed(i, Seeds(c.seeds[i], "restart", 1)[0]) // The old seed would replay the failure.
		c.tell(env)
		failure = reset(i)
	}
	return failure
}

func (c *copies[E]) HasCurriculum() bool {
	_, ok := c.FirstEnv().(Curriculum) // The wrapper of a typed env always has the method.
	return ok
}

// SetTrainingStep tells each copy that is a [Curriculum].
func (c *copies[E]) SetTrainingStep(_ context.Context, step int) error {
	if c.HasCurriculum() {
		c.trainingStep = new(step)
		for _, env := range c.envs {
			c.tell(env)
		}
	}
	return nil
}

func (c *copies[E]) tell(env any) {
	if curriculum, ok := optional[Curriculum](env); ok && c.trainingStep != nil {
		curriculum.SetTrainingStep(*c.trainingStep)
	}
}

// authored returns an env or a game as its author wrote it, without the wrapper of package typed.
func authored(env any) any {
	if wrapper, ok := env.(interface{ TypedEnv() any }); ok {
		return wrapper.TypedEnv()
	}
	return env
}

// optional returns an env or a game as a T, if it is one or if the one inside its wrapper is.
func optional[T any](env any) (found T, ok bool) {
	if found, ok = env.(T); !ok {
		found, ok = authored(env).(T)
	}
	return found, ok
}

// FirstEnv returns the first copy as its author wrote it.
func (c *copies[E]) FirstEnv() any { return authored(c.envs[0]) }

func (c *copies[E]) Render(context.Context) (image.Image, error) {
	if drawer, ok := c.FirstEnv().(Drawer); ok {
		return drawer.Draw(), nil
	}
	return nil, fmt.Errorf("%T cannot draw itself; give it a Draw method (see envs.Drawer)", c.FirstEnv())
}

func (c *copies[E]) Close() error { return closeAll(c.envs) }

func closeAll[E member](envs []E) error {
	var errs []error
	for _, env := range envs {
		if closer, ok := optional[io.Closer](env); ok {
			errs = append(errs, closer.Close())
		}
	}
	return errors.Join(errs...)
}
