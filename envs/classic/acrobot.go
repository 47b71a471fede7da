package classic

import "github.com/gymbridge/gymbridge/envs"

// acrobot is the task of Sutton (1996): swing the tip of two hanging links
// above a line, with a motor at the elbow only. Each link has a length, mass
// and moment of inertia of 1, and its centre of mass half-way along.
type acrobot struct{}

// acrobotState measures Angle1 from straight down, and Angle2 from link 1.
type acrobotState struct{ Angle1, Angle2, Spin1, Spin2 float64 }

const maxSpin1, maxSpin2 = 4 * pi, 9 * pi

func newAcrobot(args envs.Args) (envs.Env, error) {
	return newEnv(acrobot{}, envs.Spec{
		Observation: symmetricBox(1, 1, 1, 1, maxSpin1, maxSpin2),
		Action:      envs.Discrete(3), MaxSteps: 500, RewardThreshold: new(-100.0), RenderFPS: 15,
	}, args, nil)
}

func (acrobot) start(random *envs.Rand) acrobotState {
	draw := func() float64 { return single(random.Uniform(-0.1, 0.1)) }
	return acrobotState{draw(), draw(), draw(), draw()}
}

// advance takes one fourth-order Runge-Kutta step.
func (acrobot) advance(s *acrobotState, action float64) (float64, bool) {
	const dt float64 = 0.2
	torque := action - 1
	k1 := s.rates(torque)
	k2 := s.plus(dt/2, k1).rates(torque)
	k3 := s.plus(dt/2, k2).rates(torque)
	k4 := s.plus(dt, k3).rates(torque)
	next := s.plus(dt/6, k1.plus(2, k2).plus(2, k3).plus(1, k4))
	*s = acrobotState{
		wrap(next.Angle1), wrap(next.Angle2),
		clip(next.Spin1, -maxSpin1, maxSpin1), clip(next.Spin2, -maxSpin2, maxSpin2),
	}
	if height := -cos(s.Angle1) - cos(s.Angle1+s.Angle2); height > 1 {
		return 0, true
	}
	return -1, false
}

// rates returns the time derivative of s, in the terms of Sutton and Barto's book.
func (s acrobotState) rates(torque float64) acrobotState {
	const gravity float64 = 9.8
	sine, cosine := sincos(s.Angle2)
	d1 := 0.25 + (1.25 + cosine) + 1 + 1
	d2 := 0.25 + mul(0.5, cosine) + 1
	phi2 := mul(0.5*gravity, cos(s.Angle1+s.Angle2-pi/2))
	phi1 := mul(-0.5*(s.Spin2*s.Spin2), sine) - mul(s.Spin2*s.Spin1, sine) + mul(1.5*gravity, cos(s.Angle1-pi/2)) + phi2
	rate2 := (torque + mul(d2/d1, phi1) - mul(0.5*(s.Spin1*s.Spin1), sine) - phi2) / (1.25 - d2*d2/d1)
	rate1 := -(mul(d2, rate2) + phi1) / d1
	return acrobotState{s.Spin1, s.Spin2, rate1, rate2}
}

// plus returns s + h·d.
func (s acrobotState) plus(h float64, d acrobotState) acrobotState {
	return acrobotState{
		s.Angle1 + mul(h, d.Angle1), s.Angle2 + mul(h, d.Angle2),
		s.Spin1 + mul(h, d.Spin1), s.Spin2 + mul(h, d.Spin2),
	}
}

// wrap brings an angle into [-π, π], a turn at a time.
func wrap(angle float64) float64 {
	for angle > pi {
		angle -= 2 * pi
	}
	for angle < -pi {
		angle += 2 * pi
	}
	return angle
}

func (acrobot) observe(values []float64, s *acrobotState) {
	values[1], values[0] = sincos(s.Angle1)
	values[3], values[2] = sincos(s.Angle2)
	values[4], values[5] = s.Spin1, s.Spin2
}
