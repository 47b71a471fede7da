package algos_test

import (
	"bytes"
	"reflect"
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
)

func TestALearnerEmbedsOnlyItsModels(t *testing.T) {
	forEach(t, all, func(t *testing.T, name string) {
		l, _ := withoutEnv(t, name, 1, 1, "")
		for _, field := range reflect.VisibleFields(reflect.TypeOf(l).Elem()) {
			if field.Anonymous && field.Type != reflect.TypeFor[*algos.Models]() {
				t.Errorf("it embeds %v", field.Type)
			}
		}
	})
}

// The critics learn meanwhile, and CrossQ's running statistics stand still with its weights.
func TestAnActorRateOfZeroHoldsThePolicyAlone(t *testing.T) {
	const held = 256
	forEach(t, slices.Concat(onPolicy, twins), func(t *testing.T, name string) {
		env := algotest.Task{Action: usualAction("sac"), Reward: aimsAtZero, Length: 4}.Open(t, 2)
		rate := func(steps int) float64 { return float64(min(steps/held, 1)) }
		l := makers[name].New(t, env, smallSettings(name, ""), algos.Options{Steps: 1000, Threads: 1, ActorRate: rate})
		weights := func(keys ...string) (values []float32) {
			for _, key := range keys {
				part, _ := l.State()[key].([]float32)
				values = append(values, part...)
			}
			return values
		}
		critics := []string{"q1.params", "value.params", "baseline.params"}
		policy, alpha, critic := policyBytes(t, l), weights("alpha.log"), weights(critics...)
		algotest.Train(t, l, held)
		if !bytes.Equal(policyBytes(t, l), policy) || !slices.Equal(weights("alpha.log"), alpha) {
			t.Error("the policy or α has moved while it was held")
		}
		if name != "reinforce" && slices.Equal(weights(critics...), critic) {
			t.Error("the critic was held too")
		}
		if algotest.Train(t, l, 2*held); bytes.Equal(policyBytes(t, l), policy) {
			t.Error("the policy has not moved since it was released")
		}
	})
}
