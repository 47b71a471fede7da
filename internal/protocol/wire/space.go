package wire

import (
	"encoding/binary"
	"math"

	"github.com/gymbridge/gymbridge/envs"
)

// node is one space of a tree that travels as a list, parents first, so that
// a deep space does not make a deep message.
type node struct {
	Kind  envs.Kind `msgpack:"kind"`
	DType string    `msgpack:"dtype,omitempty"`
	Shape []int     `msgpack:"shape,omitempty"`
	Low   []byte    `msgpack:"low,omitempty"`
	High  []byte    `msgpack:"high,omitempty"`
	Parts int       `msgpack:"parts,omitempty"`
	Keys  []string  `msgpack:"keys,omitempty"`
}

func flatten(nodes []node, s envs.Space) []node {
	nodes = append(nodes, node{
		Kind: s.Kind, DType: s.DType, Shape: s.Shape, Low: pack(nil, s.Low), High: pack(nil, s.High),
		Parts: len(s.Parts), Keys: s.Keys,
	})
	for _, part := range s.Parts {
		nodes = flatten(nodes, part)
	}
	return nodes
}

func unflatten(dst *envs.Space, nodes []node) (err error) {
	if *dst, err = takeSpace(&nodes, 0); err == nil && len(nodes) > 0 {
		return malformed("a space has parts left over")
	}
	return err
}

func takeSpace(nodes *[]node, depth int) (envs.Space, error) {
	if depth > MaxNesting {
		return envs.Space{}, malformed("a space is nested more than %d deep", MaxNesting)
	}
	if len(*nodes) == 0 {
		return envs.Space{}, malformed("a space lacks parts that it declares")
	}
	n := (*nodes)[0]
	*nodes = (*nodes)[1:]
	if len(n.Low)%8 != 0 || len(n.High)%8 != 0 {
		return envs.Space{}, malformed("the bounds of a space are not whole float64s")
	}
	s := envs.Space{Kind: n.Kind, DType: n.DType, Shape: n.Shape, Low: unpackBounds(n.Low), High: unpackBounds(n.High), Keys: n.Keys}
	for range n.Parts {
		part, err := takeSpace(nodes, depth+1)
		if err != nil {
			return s, err
		}
		s.Parts = append(s.Parts, part)
	}
	return s, nil
}

func unpackBounds(data []byte) (bounds envs.Bounds) {
	for ; len(data) > 0; data = data[8:] {
		bounds = append(bounds, math.Float64frombits(binary.LittleEndian.Uint64(data)))
	}
	return bounds
}

func (l *leaf) isLength() bool { return l.Set != nil && !l.Entities }

// sent returns how many of the leaf's elements travel, if the latest Sequence has that many items.
func (l *leaf) sent(items int) int {
	if l.Padded {
		return l.count / l.Shape[0] * min(max(items, 0), l.Shape[0])
	}
	return l.count
}
