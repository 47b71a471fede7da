package classic

import (
	"math"

	"github.com/gymbridge/gymbridge/envs"
)

// cartPole is the task of Barto, Sutton and Anderson (1983): push a cart left
// or right to keep the pole on it upright.
type cartPole struct {
	suttonBartoReward bool // -1 for a fall and 0 otherwise, in place of 1 a step
}

type cartPoleState struct{ X, Velocity, Angle, Spin float64 }

const (
	trackLimit = 2.4
	angleLimit = 24 * pi / 360
	halfPole   = 0.5
)

func newCartPole(args envs.Args, maxSteps int, threshold float64) (envs.Env, error) {
	p := &cartPole{}
	return newEnv(p, envs.Spec{
		Observation: symmetricBox(2*trackLimit, math.Inf(1), 2*angleLimit, math.Inf(1)),
		Action:      envs.Discrete(2), MaxSteps: maxSteps, RewardThreshold: &threshold, RenderFPS: 50,
	}, args, map[string]any{"sutton_barto_reward": &p.suttonBartoReward})
}

func (*cartPole) start(random *envs.Rand) cartPoleState {
	draw := func() float64 { return random.Uniform(-0.05, 0.05) }
	return cartPoleState{draw(), draw(), draw(), draw()}
}

func (p *cartPole) advance(s *cartPoleState, action float64) (float64, bool) {
	const (
		gravity, dt    = 9.8, 0.02
		poleMass, mass = 0.1, 1.1
		poleMoment     = poleMass * halfPole
	)
	force := mul(20, action) - 10 // A branch on the action would be mispredicted half the time.
	sine, cosine := sincos(s.Angle)
	push := (force + mul(poleMoment*(s.Spin*s.Spin), sine)) / mass
	spinRate := (mul(gravity, sine) - mul(cosine, push)) / (halfPole * (4.0/3 - poleMass*(cosine*cosine)/mass))
	acceleration := push - poleMoment*spinRate*cosine/mass

	s.X += mul(dt, s.Velocity)
	s.Velocity += mul(dt, acceleration)
	s.Angle += mul(dt, s.Spin)
	s.Spin += mul(dt, spinRate)

	fell := math.Abs(s.X) > trackLimit || math.Abs(s.Angle) > angleLimit
	switch {
	case !p.suttonBartoReward:
		return 1, fell
	case fell:
		return -1, true
	}
	return 0, false
}

func (*cartPole) observe(values []float64, s *cartPoleState) {
	values[0], values[1], values[2], values[3] = s.X, s.Velocity, s.Angle, s.Spin
}
