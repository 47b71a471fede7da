package envs

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Kind names a family of spaces, as Gymnasium does.
type Kind string

// The kinds of space. All have values of a fixed size, since a Sequence is padded to its limit.
const (
	KindBox           Kind = "Box"
	KindDiscrete      Kind = "Discrete"
	KindMultiDiscrete Kind = "MultiDiscrete"
	KindMultiBinary   Kind = "MultiBinary"
	KindTuple         Kind = "Tuple"
	KindDict          Kind = "Dict"
	KindSequence      Kind = "Sequence"
)

// Space describes observations or actions. A Tuple or Dict has Parts, and a [Sequence]
// has its item as its one part. Every other kind is a leaf, an array of numbers between Low and High.
type Space struct {
	Kind Kind `json:"kind"`
	// DType is the NumPy name of a leaf's element type, such as "float32".
	DType string `json:"dtype,omitempty"`
	// Shape is empty for a scalar, and so for Discrete.
	Shape []int `json:"shape,omitempty"`
	// Low and High are inclusive: Discrete(3, start=-1) runs from -1 to 1.
	Low  Bounds `json:"low,omitempty"`
	High Bounds `json:"high,omitempty"`
	// Keys names the Parts of a Dict.
	Keys  []string `json:"keys,omitempty"`
	Parts []Space  `json:"parts,omitempty"`
	// Names, if set, has the text that each value of a Discrete stands for in a table of logged data.
	// For a space with one axis, it has the column of each element.
	Names []string `json:"names,omitempty"`
	// Entities makes a 2-D Box a [Set], with an entity in each row that is not all zero.
	Entities bool `json:"entities,omitempty"`
}

// Box returns a space of float32 arrays. Without a shape it is a vector as
// long as low; with one, low and high may each be a single shared bound.
func Box(low, high []float64, shape ...int) Space {
	if len(shape) == 0 {
		shape = []int{len(low)}
	}
	return Space{Kind: KindBox, DType: "float32", Shape: shape, Low: toFloat32(low), High: toFloat32(high)}
}

// Image returns a space of uint8 pictures.
func Image(shape ...int) Space {
	return Space{Kind: KindBox, DType: "uint8", Shape: shape, Low: Bounds{0}, High: Bounds{255}}
}

// Discrete returns the space of the integers 0 to n-1.
func Discrete(n int) Space {
	return Space{Kind: KindDiscrete, DType: "int64", Low: Bounds{0}, High: Bounds{float64(n - 1)}}
}

// MultiDiscrete returns a space of vectors whose element i runs from 0 to n[i]-1.
func MultiDiscrete(n ...int) Space {
	high := make(Bounds, len(n))
	for i, count := range n {
		high[i] = float64(count - 1)
	}
	return Space{Kind: KindMultiDiscrete, DType: "int64", Shape: []int{len(n)}, Low: Bounds{0}, High: high}
}

// MultiBinary returns a space of arrays of zeros and ones.
func MultiBinary(shape ...int) Space {
	return Space{Kind: KindMultiBinary, DType: "int8", Shape: shape, Low: Bounds{0}, High: Bounds{1}}
}

// Tuple returns the product of parts.
func Tuple(parts ...Space) Space {
	return Space{Kind: KindTuple, Parts: parts}
}

// Dict returns the product of named parts, in the order of their sorted keys.
func Dict(parts map[string]Space) Space {
	dict := Space{Kind: KindDict, Keys: slices.Sorted(maps.Keys(parts))}
	for _, key := range dict.Keys {
		dict.Parts = append(dict.Parts, parts[key])
	}
	return dict
}

func (s Space) isLeaf() bool {
	return s.Kind != KindTuple && s.Kind != KindDict && s.Kind != KindSequence
}

// IsImage reports whether s is a uint8 Box from 0 to 255 with at least two
// dimensions. Images travel in [Observation.Pixels].
func (s Space) IsImage() bool {
	return s.Kind == KindBox && s.DType == "uint8" && len(s.Shape) >= 2 && s.Low.all(0) && s.High.all(255)
}

// Size returns how many numbers one value of s holds.
func (s Space) Size() int {
	if s.Kind == KindSequence {
		return 1 + s.limit()*s.Parts[0].Size()
	}
	if !s.isLeaf() {
		total := 0
		for _, part := range s.Parts {
			total += part.Size()
		}
		return total
	}
	size := 1
	for _, n := range s.Shape {
		size *= n
	}
	return size
}

// Choices returns how many values element i of an integer leaf can take.
func (s Space) Choices(i int) int { return int(s.High.At(i)-s.Low.At(i)) + 1 }

// Options returns how many values each element of the leaves of s can take,
// leaving out the Boxes. An action mask has an entry for each of those values, as
// in sb3-contrib: so two for each bit of a MultiBinary.
func (s Space) Options() (counts []int) {
	for _, leaf := range s.Leaves() {
		for i := 0; leaf.Kind != KindBox && i < leaf.Size(); i++ {
			counts = append(counts, leaf.Choices(i))
		}
	}
	return counts
}

// Leaf is an array inside a possibly nested space.
type Leaf struct {
	Space
	// Path leads to the leaf, as in `["arm"][0]`. It is empty at the root.
	Path string
	// Offset is where the leaf starts: in Pixels for an image, else in Values.
	Offset int
	// Set is not nil on the first leaf of a set: a Box of entities, or the length of a Sequence.
	Set *Set
	// Padded marks an array of a Sequence's items. It has a row for each, and then padding.
	Padded bool
}

// IsImage is like [Space.IsImage], but no part of a Sequence is an image.
func (l Leaf) IsImage() bool { return !l.Padded && l.Space.IsImage() }

// Leaves lists the arrays of s depth first, the order in which an
// [Observation] holds them.
func (s Space) Leaves() []Leaf {
	var leaves []Leaf
	var values, pixels int
	var walk func(s Space, path, key string)
	walk = func(s Space, path, key string) {
		first := len(leaves)
		switch s.Kind {
		case KindTuple, KindDict:
			for i, part := range s.Parts {
				walk(part, path+s.pathTo(i), s.keyOf(i, key))
			}
			return
		case KindSequence:
			leaves = append(leaves, s.sequenceLeaves(path)...)
		default:
			leaves = append(leaves, Leaf{Space: s, Path: path})
		}
		leaves[first].Set = s.set(cmp.Or(key, wholeObservation))
	}
	walk(s, "", "")
	for i, leaf := range leaves {
		offset := &values
		if leaf.IsImage() {
			offset = &pixels
		}
		leaves[i].Offset, *offset = *offset, *offset+leaf.Size()
	}
	return leaves
}

func (s Space) pathTo(part int) string {
	if s.Kind == KindDict {
		return fmt.Sprintf("[%q]", s.Keys[part])
	}
	return fmt.Sprintf("[%d]", part)
}

// String describes s much as Gymnasium does.
func (s Space) String() string {
	switch s.Kind {
	case KindBox:
		if s.Entities {
			return fmt.Sprintf("Box(%v, %v, shape=%v, %s, entities)", s.Low, s.High, s.Shape, s.DType)
		}
		return fmt.Sprintf("Box(%v, %v, shape=%v, %s)", s.Low, s.High, s.Shape, s.DType)
	case KindDiscrete, KindMultiDiscrete:
		counts := make(Bounds, s.Size())
		for i := range counts {
			counts[i] = float64(s.Choices(i))
		}
		text := counts.String()
		if s.Kind == KindMultiDiscrete {
			text += fmt.Sprintf(", shape=%v", s.Shape)
		}
		if !s.Low.all(0) {
			text += fmt.Sprintf(", start=%v", s.Low)
		}
		return fmt.Sprintf("%s(%s)", s.Kind, text)
	case KindMultiBinary:
		return fmt.Sprintf("MultiBinary(%v)", s.Shape)
	}
	parts := make([]string, len(s.Parts))
	for i, part := range s.Parts {
		parts[i] = part.String()
		if s.Kind == KindDict {
			parts[i] = s.Keys[i] + ": " + parts[i]
		}
	}
	if s.Kind == KindSequence && s.limit() > 0 {
		parts = append(parts, fmt.Sprint("max=", s.limit()))
	}
	return fmt.Sprintf("%s(%s)", s.Kind, strings.Join(parts, ", "))
}
