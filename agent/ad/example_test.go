package ad_test

import (
	"fmt"
	"log"

	"github.com/gymbridge/gymbridge/agent/ad"
)

// Gradient descent on a line through three points.
func Example() {
	x, y := []float32{0, 1, 2}, []float32{1, 3, 5}
	line := ad.NewParams(make([]float32, 2))
	plan, err := ad.Trace(nil, func(g *ad.Graph) {
		slope, intercept := g.Param(line, 0, 1, 1), g.Param(line, 1, 1, 1)
		prediction := ad.Add(ad.Mul(slope, g.Input(&x, 1)), intercept)
		ad.Backward(ad.MSE(prediction, g.Input(&y, 1)), line)
	})
	for step := 0; step < 300 && err == nil; step++ {
		err = plan.Run()
		for i, gradient := range line.Grads {
			line.Values[i] -= 0.1 * gradient
		}
	}
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("y = %.2f·x + %.2f\n", line.Values[0], line.Values[1])
	// Output: y = 2.00·x + 1.00
}

// Grad differentiates by an input. One plan serves batches of any length.
func ExampleGrad() {
	var x []float32
	var slope ad.Result
	plan, err := ad.Trace(nil, func(g *ad.Graph) {
		in := g.Input(&x, 1)
		slope = ad.Keep(ad.Grad(ad.Sum(ad.Square(in)), in))
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, x = range [][]float32{{3}, {-1, 0.5, 4}} {
		if err := plan.Run(); err != nil {
			log.Fatal(err)
		}
		fmt.Println(slope.Floats())
	}
	// Output:
	// [6]
	// [-2 1 8]
}
