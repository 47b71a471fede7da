package classic

import (
	"image"
	"math"
	"math/cmplx"

	"github.com/gymbridge/gymbridge/envs/internal/canvas"
)

func (e *env[S]) Draw() image.Image { return e.physics.draw(&e.state).Picture }

func (*cartPole) draw(s *cartPoleState) *canvas.Canvas {
	c := canvas.New(600, 300, 0.7i, 5.6)
	c.Polygon(canvas.Ground, -3, 3, 3-1i, -3-1i)
	c.Rod(canvas.Ink, -3, 3, 0.008)
	for _, limit := range []canvas.Point{-trackLimit, trackLimit} {
		c.Rod(canvas.Ink, limit, limit-0.12i, 0.012)
	}
	cart := complex(s.X, 0.22)
	c.Rod(canvas.Blue, cart-0.22, cart+0.22, 0.13)
	c.Joint(cart-0.2-0.135i, 0.08)
	c.Joint(cart+0.2-0.135i, 0.08)
	hinge := cart + 0.1i
	c.Rod(canvas.Orange, hinge, hinge+cmplx.Rect(2*halfPole, math.Pi/2-s.Angle), 0.04)
	c.Joint(hinge, 0.05)
	return c
}

func (acrobot) draw(s *acrobotState) *canvas.Canvas {
	c := canvas.New(480, 480, 0, 4.5)
	for x := -2.15; x < 2.2; x += 0.2 {
		c.Rod(canvas.Green, complex(x, 1), complex(x+0.1, 1), 0.012)
	}
	elbow := cmplx.Rect(1, s.Angle1-math.Pi/2)
	tip := elbow + cmplx.Rect(1, s.Angle1+s.Angle2-math.Pi/2)
	c.Rod(canvas.Blue, 0, elbow, 0.085)
	c.Rod(canvas.Orange, elbow, tip, 0.085)
	c.Joint(0, 0.1)
	c.Joint(elbow, 0.1)
	return c
}

func (v *valley) draw(s *carState) *canvas.Canvas {
	c := canvas.New(600, 400, -0.3+0.6i, 2)
	road := func(x float64) canvas.Point { return complex(x, 0.55+0.45*math.Sin(3*x)) }
	hill := []canvas.Point{0.8 - 0.2i, -1.4 - 0.2i}
	for x := -1.4; x < 0.8; x += 0.02 {
		hill = append(hill, road(x))
	}
	c.Polygon(canvas.Ground, hill...)
	for i := 3; i < len(hill); i++ {
		c.Rod(canvas.Ink, hill[i-1], hill[i], 0.004)
	}
	top := road(v.goal) + 0.17i
	c.Polygon(canvas.Green, top, top+0.1-0.03i, top-0.06i)
	c.Rod(canvas.Ink, road(v.goal), top, 0.004)

	heading := cmplx.Rect(1, math.Atan(1.35*math.Cos(3*s.Position)))
	onCar := func(p canvas.Point) canvas.Point { return road(s.Position) + heading*p }
	c.Rod(canvas.Orange, onCar(-0.025+0.075i), onCar(0.01+0.075i), 0.025)
	c.Rod(canvas.Blue, onCar(-0.052+0.05i), onCar(0.052+0.05i), 0.024)
	c.Joint(onCar(-0.04+0.024i), 0.02)
	c.Joint(onCar(0.04+0.024i), 0.02)
	return c
}

func (*pendulum) draw(s *pendulumState) *canvas.Canvas {
	c := canvas.New(480, 480, 0, 2.6)
	c.Polygon(canvas.Ground, append(canvas.Arc(0, 1.005, 0, math.Pi), canvas.Arc(0, 0.995, math.Pi, -math.Pi)...)...)
	c.Polygon(canvas.Ground, append(canvas.Arc(0, 1.005, 0, -math.Pi), canvas.Arc(0, 0.995, -math.Pi, math.Pi)...)...)
	c.Polygon(canvas.Green, 1.12i, 0.06+1.22i, -0.06+1.22i)

	// The arrow around the hinge grows with the torque.
	up := math.Pi/2 + s.Angle
	if sweep := s.Torque / maxTorque * math.Pi; math.Abs(sweep) > 0.05 {
		start := up + math.Pi - sweep/2
		c.Polygon(canvas.Orange, append(canvas.Arc(0, 0.27, start, sweep), canvas.Arc(0, 0.23, start+sweep, -sweep)...)...)
		end := start + sweep
		c.Polygon(canvas.Orange, cmplx.Rect(0.31, end), cmplx.Rect(0.19, end), cmplx.Rect(0.26, end+math.Copysign(0.4, sweep)))
	}
	c.Rod(canvas.Blue, 0, cmplx.Rect(1, up), 0.07)
	c.Joint(0, 0.085)
	return c
}
