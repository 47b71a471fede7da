package policyfile

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gymbridge/gymbridge/internal/format/netfile"
)

// layers is a network as formats 1 and 2 hold it. They list the layers of the plain
// built-in network, as the kind "mlp" or "cnn", and Widths then has those between them too.
//
// The Activation, tanh or relu, follows every layer except the last. The tensors are
// layers.N.weight, of inputs × outputs, and layers.N.bias.
//
// A cnn has towers. A tower reads the inputs from its Offset on as an Image, and each of its
// convolutions is followed by a ReLU. The tensors are towers.T.convs.N.weight, of planes × height ×
// width × depth × filters, and towers.T.convs.N.bias. The layers take the towers' outputs, and then
// the inputs that are in no tower.
type layers struct {
	Network
	Activation string `json:"activation"`
	// Towers are convolutions over the images among the inputs. The dense layers take their results, and then the other inputs.
	Towers []struct {
		Offset int `json:"offset"`
		Image
		Convs []struct{ Filters, Height, Width, Stride int } `json:"convs"`
	} `json:"towers"`
}

func (n layers) listed() bool { return n.Kind == "mlp" || n.Kind == "cnn" }

// asGraph converts listed layers. It also returns their tensors, under the names and in the shapes that the file has.
func (n layers) asGraph(params *[]float32) (_ Network, stored []tensor, _ error) {
	if len(n.Widths) < 2 || (n.Kind == "cnn") != (len(n.Towers) > 0) || n.Activation != "tanh" && n.Activation != "relu" {
		return Network{}, nil, errors.New("its layers, their towers or their activation are impossible")
	}
	b, counts := &builder{}, map[string]int{}
	layer := func(op, storedName string, x value, cols int, args Args, shape ...int) value {
		name, last := fmt.Sprint(op, ".", counts[op]), len(shape)-1
		counts[op]++
		stored = append(stored, tensor{storedName + ".weight", params, shape}, tensor{storedName + ".bias", params, shape[last:]})
		return b.add(op, cols, args, x, b.tensor(name+".weight", size(shape[:last]...), shape[last]), b.tensor(name+".bias", 1, shape[last]))
	}
	input := b.add("input", n.Widths[0], Args{Cols: n.Widths[0]})
	var towers, plain []value
	read := 0
	passOn := func(upTo int) {
		if read != upTo { // towers that overlap give a range that is refused later
			plain = append(plain, b.columns(input, read, upTo))
		}
	}
	for i, t := range n.Towers {
		passOn(t.Offset)
		read = t.Offset + size(t.Planes, t.Height, t.Width, t.Depth)
		x, image := b.columns(input, t.Offset, read), t.Image
		for j, c := range t.Convs {
			if c.Stride < 1 {
				return Network{}, nil, errors.New("a convolution has no stride")
			}
			next := Image{1, (image.Height-c.Height)/c.Stride + 1, (image.Width-c.Width)/c.Stride + 1, c.Filters}
			args := Args{Image: image, Height: c.Height, Width: c.Width, Stride: c.Stride, Activation: "relu"}
			x = layer("conv", fmt.Sprintf("towers.%d.convs.%d", i, j), x, size(next.Height, next.Width, next.Depth), args, image.Planes, c.Height, c.Width, image.Depth, c.Filters)
			image = next
		}
		towers = append(towers, x)
	}
	passOn(input.cols)
	x := b.concat(slices.Concat(towers, plain)...)
	for i, width := range n.Widths[1:] {
		args := Args{Activation: n.Activation}
		if i == len(n.Widths)-2 {
			args = Args{}
		}
		x = layer("dense", fmt.Sprint("layers.", i), x, width, args, x.cols, width)
	}
	return Network{Stored, []int{input.cols, x.cols}, &netfile.Function{Nodes: b.Nodes, Outputs: []int{x.node}}}, stored, nil
}
