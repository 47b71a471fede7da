package classic

import (
	"math"

	"github.com/gymbridge/gymbridge/envs"
)

// pendulum is a rod of mass and length 1, to be swung up and held there by a
// motor too weak to lift it.
type pendulum struct{ gravity float64 }

// pendulumState measures Angle from upright. Torque is kept for the picture.
type pendulumState struct{ Angle, Spin, Torque float64 }

const maxSpin, maxTorque = 8, 2

func newPendulum(args envs.Args) (envs.Env, error) {
	p := &pendulum{gravity: 10}
	return newEnv(p, envs.Spec{
		Observation: symmetricBox(1, 1, maxSpin), Action: symmetricBox(maxTorque), MaxSteps: 200, RenderFPS: 30,
	}, args, map[string]any{"g": &p.gravity})
}

func (*pendulum) start(random *envs.Rand) pendulumState {
	return pendulumState{Angle: random.Uniform(-pi, pi), Spin: random.Uniform(-1, 1)}
}

// advance rounds the terms made from the torque to float32, the action's type.
func (p *pendulum) advance(s *pendulumState, action float64) (float64, bool) {
	const dt = 0.05
	s.Torque = clip(action, -maxTorque, maxTorque)

	turned := math.Mod(s.Angle+pi, 2*pi)
	if turned < 0 {
		turned += 2 * pi
	}
	tilt := turned - pi
	cost := mul(tilt, tilt) + mul(0.1, s.Spin*s.Spin) + single(single(0.001)*single(s.Torque*s.Torque))

	spinRate := mul(3*p.gravity/2, sin(s.Angle)) + single(3*s.Torque)
	s.Spin = clip(s.Spin+mul(spinRate, dt), -maxSpin, maxSpin)
	s.Angle += mul(s.Spin, dt)
	return -cost, false
}

func (*pendulum) observe(values []float64, s *pendulumState) {
	values[1], values[0] = sincos(s.Angle)
	values[2] = s.Spin
}
