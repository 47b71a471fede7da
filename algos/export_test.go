package algos

import (
	"context"
	"reflect"
)

// BytesPerStep estimates what a step of a rollout takes.
func (m *Models) BytesPerStep() float64 { return m.bytesPerStep() }

// ActorGradient returns that of the latest update.
func (m *Models) ActorGradient() []float32 { return m.actors[0].Params.Grads }

// LoopOf returns the loop that a built-in off-policy learner holds.
func LoopOf(l Learner) *OffPolicy {
	return (*OffPolicy)(reflect.ValueOf(l).Elem().FieldByName("loop").UnsafePointer())
}

// SampleInHindsight fills the loop's batch, with no trial of the env.
func (o *OffPolicy) SampleInHindsight(ctx context.Context) error {
	err := o.her.draw(ctx, 1, o.nSteps)
	o.her.sample(&o.Batch)
	return err
}

// Settings returns those that the loop reads.
func (o *OffPolicy) Settings() OffPolicySettings { return *o.settings }

// PendingSteps counts those of an interrupted iteration.
func (m *Models) PendingSteps() int { return m.pendingSteps() }
