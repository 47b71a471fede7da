//go:build soak

package algos_test

import (
	"math"
	"testing"
)

// The reference presets do not solve every one of these envs, which is no illness.
func TestSoakReferencePresetsGetNoWarning(t *testing.T) {
	anything := math.Inf(-1)
	for _, env := range []string{"CartPole-v1", "Acrobot-v1", "MountainCar-v0"} {
		for _, name := range discrete {
			healthyRun{name, env, "", 300_000, anything}.check(t)
		}
	}
	for _, name := range onPolicy {
		healthyRun{name, "Pendulum-v1", "", 300_000, anything}.check(t)
	}
	healthyRun{"sac", "Pendulum-v1", "", 8000, -400}.check(t)
	healthyRun{"td3", "Pendulum-v1", "", 35_000, anything}.check(t)
}
