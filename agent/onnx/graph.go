package onnx

import (
	"encoding/binary"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// These date from ONNX 1.12, so that older runtimes read the model too.
const irVersion, opset = 8, 17

// elementTypes maps NumPy's names to TensorProto.DataType.
var elementTypes = map[string]int{
	"float32": 1, "uint8": 2, "int8": 3, "uint16": 4, "int16": 5, "int32": 6,
	"int64": 7, "bool": 9, "float16": 10, "float64": 11, "uint32": 12, "uint64": 13,
}

// The field numbers of onnx.proto, a line for each message.
const (
	modelIRVersion, modelProducer, modelGraph, modelOpset, modelMetadata = 1, 2, 7, 8, 14
	graphNode, graphName, graphInitializer, graphInput, graphOutput      = 1, 2, 5, 11, 12
	nodeInput, nodeOutput, nodeName, nodeOp, nodeAttribute               = 1, 2, 3, 4, 5
	tensorDims, tensorType, tensorName, tensorData                       = 1, 2, 8, 9
	attributeName, attributeInt, attributeInts, attributeType            = 1, 3, 8, 20
	opsetDomain, opsetVersion                                            = 1, 2
	entryKey, entryValue                                                 = 1, 2
	valueName, valueType                                                 = 1, 2
	typeTensor                                                           = 1
	typeElement, typeShape                                               = 1, 2
	shapeDim                                                             = 1
	dimValue, dimParam                                                   = 1, 2
)

// message is an encoded protobuf message. Its methods append a field.
type message []byte

func (m message) number(field protowire.Number, n int) message {
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), uint64(n))
}

func (m message) bytes(field protowire.Number, data []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), data)
}

func (m message) text(field protowire.Number, s string) message { return m.bytes(field, []byte(s)) }

// value is the name of a tensor in a graph.
type value string

// attributes are those of an operator. Each is an int or an []int.
type attributes []struct {
	name  string
	value any
}

// graph is a GraphProto in the making.
type graph struct {
	body  message
	count int
}

func (g *graph) newName(kind string) string {
	g.count++
	return fmt.Sprintf("%s_%d", kind, g.count)
}

// declare adds an input: a batch of arrays of the given shape.
func (g *graph) declare(name, dtype string, shape []int) value {
	g.body = g.body.bytes(graphInput, describeBatch(name, dtype, shape))
	return value(name)
}

// output gives out the rows of x in the given dtype and shape.
func (g *graph) output(name string, x value, dtype string, shape []int) {
	g.node(name, "Identity", nil, g.cast(g.reshape(x, shape...), dtype))
	g.body = g.body.bytes(graphOutput, describeBatch(name, dtype, shape))
}

func describeBatch(name, dtype string, shape []int) message {
	dims := message{}.bytes(shapeDim, message{}.text(dimParam, "batch"))
	for _, n := range shape {
		dims = dims.bytes(shapeDim, message{}.number(dimValue, n))
	}
	tensor := message{}.number(typeElement, elementTypes[dtype]).bytes(typeShape, dims)
	return message{}.text(valueName, name).bytes(valueType, message{}.bytes(typeTensor, tensor))
}

// constant stores an array; without a shape it is a vector.
func constant[T float32 | float64 | int64](g *graph, values []T, shape ...int) value {
	if shape == nil {
		shape = []int{len(values)}
	}
	name := g.newName("constant")
	data, _ := binary.Append(nil, binary.LittleEndian, values) // fails only for other types
	tensor := message{}.text(tensorName, name).number(tensorType, elementTypes[fmt.Sprintf("%T", T(0))])
	for _, n := range shape {
		tensor = tensor.number(tensorDims, n)
	}
	g.body = g.body.bytes(graphInitializer, tensor.bytes(tensorData, data))
	return value(name)
}

func (g *graph) ints(values ...int) value {
	wide := make([]int64, len(values))
	for i, n := range values {
		wide[i] = int64(n)
	}
	return constant(g, wide)
}

func (g *graph) float(x float32) value { return constant(g, []float32{x}) }

func (g *graph) node(name, op string, attrs attributes, inputs ...value) value {
	const isInt, isInts = 2, 7 // AttributeProto.AttributeType
	node := message{}.text(nodeOutput, name).text(nodeName, name).text(nodeOp, op)
	for _, input := range inputs {
		node = node.text(nodeInput, string(input))
	}
	for _, a := range attrs {
		attribute := message{}.text(attributeName, a.name)
		switch value := a.value.(type) {
		case int:
			attribute = attribute.number(attributeType, isInt).number(attributeInt, value)
		case []int:
			attribute = attribute.number(attributeType, isInts)
			for _, n := range value {
				attribute = attribute.number(attributeInts, n)
			}
		}
		node = node.bytes(nodeAttribute, attribute)
	}
	g.body = g.body.bytes(graphNode, node)
	return value(name)
}

func (g *graph) op(op string, inputs ...value) value { return g.opWith(op, nil, inputs...) }

func (g *graph) opWith(op string, attrs attributes, inputs ...value) value {
	return g.node(g.newName(op), op, attrs, inputs...)
}

func (g *graph) cast(x value, dtype string) value {
	return g.opWith("Cast", attributes{{"to", elementTypes[dtype]}}, x)
}

// reshape gives each row of x a shape. To Reshape, 0 means the size it has.
func (g *graph) reshape(x value, shape ...int) value {
	return g.op("Reshape", x, g.ints(slices.Concat([]int{0}, shape)...))
}

func (g *graph) flatten(x value) value { return g.op("Flatten", x) }

func (g *graph) transpose(x value, axes ...int) value {
	return g.opWith("Transpose", attributes{{"perm", axes}}, x)
}

func (g *graph) columns(x value, from, to int) value {
	return g.op("Slice", x, g.ints(from), g.ints(to), g.ints(1))
}

func (g *graph) joinColumns(parts []value) value {
	if len(parts) == 1 {
		return parts[0]
	}
	return g.opWith("Concat", attributes{{"axis", 1}}, parts...)
}

func (g *graph) clip(x, low, high value) value { return g.op("Min", g.op("Max", x, low), high) }

// model returns the finished ModelProto.
func (g *graph) model(metadata [][2]string) message {
	model := message{}.number(modelIRVersion, irVersion).text(modelProducer, "gymbridge").
		bytes(modelOpset, message{}.text(opsetDomain, "").number(opsetVersion, opset))
	for _, entry := range metadata {
		model = model.bytes(modelMetadata, message{}.text(entryKey, entry[0]).text(entryValue, entry[1]))
	}
	return model.bytes(modelGraph, g.body.text(graphName, "policy"))
}
