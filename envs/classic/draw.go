package classic

import (
	"image"
	"image/color"
	"math"
	"math/cmplx"
)

var (
	paper  = color.RGBA{250, 250, 247, 255}
	ground = color.RGBA{222, 228, 222, 255}
	ink    = color.RGBA{44, 52, 64, 255}
	blue   = color.RGBA{52, 120, 190, 255}
	orange = color.RGBA{235, 140, 52, 255}
	green  = color.RGBA{60, 160, 110, 255}
)

func (e *env[S]) Draw() image.Image { return e.physics.draw(&e.state).picture }

func (*cartPole) draw(s *cartPoleState) *canvas {
	c := newCanvas(600, 300, 0.7i, 5.6)
	c.polygon(ground, -3, 3, 3-1i, -3-1i)
	c.rod(ink, -3, 3, 0.008)
	for _, limit := range []point{-trackLimit, trackLimit} {
		c.rod(ink, limit, limit-0.12i, 0.012)
	}
	cart := complex(s.X, 0.22)
	c.rod(blue, cart-0.22, cart+0.22, 0.13)
	c.joint(cart-0.2-0.135i, 0.08)
	c.joint(cart+0.2-0.135i, 0.08)
	hinge := cart + 0.1i
	c.rod(orange, hinge, hinge+cmplx.Rect(2*halfPole, math.Pi/2-s.Angle), 0.04)
	c.joint(hinge, 0.05)
	return c
}

func (acrobot) draw(s *acrobotState) *canvas {
	c := newCanvas(480, 480, 0, 4.5)
	for x := -2.15; x < 2.2; x += 0.2 {
		c.rod(green, complex(x, 1), complex(x+0.1, 1), 0.012)
	}
	elbow := cmplx.Rect(1, s.Angle1-math.Pi/2)
	tip := elbow + cmplx.Rect(1, s.Angle1+s.Angle2-math.Pi/2)
	c.rod(blue, 0, elbow, 0.085)
	c.rod(orange, elbow, tip, 0.085)
	c.joint(0, 0.1)
	c.joint(elbow, 0.1)
	return c
}

func (v *valley) draw(s *carState) *canvas {
	c := newCanvas(600, 400, -0.3+0.6i, 2)
	road := func(x float64) point { return complex(x, 0.55+0.45*math.Sin(3*x)) }
	hill := []point{0.8 - 0.2i, -1.4 - 0.2i}
	for x := -1.4; x < 0.8; x += 0.02 {
		hill = append(hill, road(x))
	}
	c.polygon(ground, hill...)
	for i := 3; i < len(hill); i++ {
		c.rod(ink, hill[i-1], hill[i], 0.004)
	}
	top := road(v.goal) + 0.17i
	c.polygon(green, top, top+0.1-0.03i, top-0.06i)
	c.rod(ink, road(v.goal), top, 0.004)

	heading := cmplx.Rect(1, math.Atan(1.35*math.Cos(3*s.Position)))
	onCar := func(p point) point { return road(s.Position) + heading*p }
	c.rod(orange, onCar(-0.025+0.075i), onCar(0.01+0.075i), 0.025)
	c.rod(blue, onCar(-0.052+0.05i), onCar(0.052+0.05i), 0.024)
	c.joint(onCar(-0.04+0.024i), 0.02)
	c.joint(onCar(0.04+0.024i), 0.02)
	return c
}

func (*pendulum) draw(s *pendulumState) *canvas {
	c := newCanvas(480, 480, 0, 2.6)
	c.polygon(ground, append(arc(0, 1.005, 0, math.Pi), arc(0, 0.995, math.Pi, -math.Pi)...)...)
	c.polygon(ground, append(arc(0, 1.005, 0, -math.Pi), arc(0, 0.995, -math.Pi, math.Pi)...)...)
	c.polygon(green, 1.12i, 0.06+1.22i, -0.06+1.22i)

	// The arrow around the hinge grows with the torque.
	up := math.Pi/2 + s.Angle
	if sweep := s.Torque / maxTorque * math.Pi; math.Abs(sweep) > 0.05 {
		start := up + math.Pi - sweep/2
		c.polygon(orange, append(arc(0, 0.27, start, sweep), arc(0, 0.23, start+sweep, -sweep)...)...)
		end := start + sweep
		c.polygon(orange, cmplx.Rect(0.31, end), cmplx.Rect(0.19, end), cmplx.Rect(0.26, end+math.Copysign(0.4, sweep)))
	}
	c.rod(blue, 0, cmplx.Rect(1, up), 0.07)
	c.joint(0, 0.085)
	return c
}
