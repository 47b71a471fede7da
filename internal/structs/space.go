package structs

import "github.com/gymbridge/gymbridge/envs"

// space returns the space that f's type and tags declare.
func (f *field) space() (envs.Space, error) {
	if f.number != nil {
		return f.leafSpace()
	} else if f.item != nil {
		return f.sequenceSpace()
	}
	parts, byKey := make([]envs.Space, len(f.parts)), map[string]envs.Space{}
	for i, part := range f.parts {
		var err error
		if parts[i], err = part.space(); err != nil {
			return envs.Space{}, err
		}
		byKey[part.key] = parts[i]
	}
	if f.isStruct() {
		return envs.Dict(byKey), nil
	}
	return envs.Tuple(parts...), nil
}

// actionSpace is like space, but a struct around one array is that array, which
// more learners take than a Dict.
func (f *field) actionSpace() (envs.Space, error) {
	if arrays := f.arrays(); len(arrays) == 1 {
		return arrays[0].space()
	}
	return f.space()
}

func (f *field) leafSpace() (envs.Space, error) {
	isScalar := len(f.shape) == 0
	switch {
	case f.number.isBool() && isScalar:
		return envs.Discrete(2), nil
	case f.number.isBool():
		return envs.MultiBinary(f.shape...), nil
	case f.isChoice && isScalar:
		return envs.Space{Kind: envs.KindDiscrete, DType: "int64", Low: f.low, High: f.high}, nil
	case f.isChoice:
		return envs.Space{Kind: envs.KindMultiDiscrete, DType: "int64", Shape: f.shape, Low: f.low, High: f.high}, nil
	case !f.hasBounds() && !f.number.isFloat() && (f.number.dtype != "uint8" || isScalar):
		return envs.Space{}, f.errorf(`is of type %v, whose range is unknown; tag a choice as gym:"n=3" `+
			`or a quantity as gym:"low=0,high=100", or give the space in the Spec`, f.typ)
	}
	low, high, shape := f.low, f.high, f.shape
	if low == nil {
		low = envs.Bounds{f.number.low}
	}
	if high == nil {
		high = envs.Bounds{f.number.high}
	}
	if isScalar {
		shape = []int{1} // few Python libraries take a Box without an axis
	}
	if f.number.dtype == "float32" {
		return envs.Box(low, high, shape...), nil
	}
	return envs.Space{Kind: envs.KindBox, DType: f.number.dtype, Shape: shape, Low: low, High: high}, nil
}
