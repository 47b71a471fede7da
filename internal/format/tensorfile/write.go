// Package tensorfile reads and writes the safetensors files that hold policies
// and checkpoints. Their metadata names the format and its version, and holds
// a manifest and a CRC-32 of the manifest followed by the tensor data.
package tensorfile

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"strconv"
	"unsafe"
)

// Format names a kind of file and its newest version.
type Format struct {
	Name    string
	Version int
}

// Tensor is a named array. It shares its memory with the slice that made it.
type Tensor struct {
	name, dtype string
	shape       []int
	pieces      [][]byte
}

// Floats returns a float32 tensor; without a shape it is a vector.
func Floats(name string, values []float32, shape ...int) Tensor {
	if shape == nil {
		shape = []int{len(values)}
	}
	return Tensor{name, "F32", shape, [][]byte{asBytes(values)}}
}

// Bytes returns a uint8 vector.
func Bytes(name string, data []byte) Tensor {
	return Tensor{name, "U8", []int{len(data)}, [][]byte{data}}
}

// Rows returns a uint8 matrix. The rows must be of one length.
func Rows(name string, rows [][]byte) Tensor {
	t := Tensor{name, "U8", []int{len(rows), 0}, rows}
	if len(rows) > 0 {
		t.shape[1] = len(rows[0])
	}
	return t
}

// asBytes spares a copy of a replay buffer. Every supported CPU is little-endian.
func asBytes[T byte | float32](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), int(unsafe.Sizeof(values[0]))*len(values))
}

type entry struct {
	DType   string   `json:"dtype"`
	Shape   []int    `json:"shape"`
	Offsets [2]int64 `json:"data_offsets"`
}

type metadata struct {
	Format   string `json:"format"`
	Version  string `json:"format_version"`
	Manifest string `json:"manifest"`
	CRC      string `json:"crc32"`
}

const metadataKey = "__metadata__"

// Write writes a file whose bytes depend on its arguments alone. The manifest
// is stored as JSON.
func Write(w io.Writer, format Format, manifest any, tensors []Tensor) error {
	manifestJSON, err := json.Marshal(manifest)
	if err != nil {
		return err
	}
	header := map[string]any{}
	crc, offset := crc32.ChecksumIEEE(manifestJSON), int64(0)
	var pieces [][]byte
	for _, t := range tensors {
		start := offset
		for _, piece := range t.pieces {
			crc, offset = crc32.Update(crc, crc32.IEEETable, piece), offset+int64(len(piece))
		}
		header[t.name], pieces = entry{t.dtype, t.shape, [2]int64{start, offset}}, append(pieces, t.pieces...)
	}
	header[metadataKey] = metadata{format.Name, strconv.Itoa(format.Version), string(manifestJSON), strconv.FormatUint(uint64(crc), 10)}
	text, err := json.Marshal(header)
	if err != nil {
		return err
	}
	for len(text)%8 != 0 { // aligns the data, for readers that map the file
		text = append(text, ' ')
	}
	if len(text) > maxHeader {
		return fmt.Errorf("its description takes %d bytes, and safetensors allows %d", len(text), maxHeader)
	}
	_, err = w.Write(append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...))
	for i := 0; err == nil && i < len(pieces); i++ {
		_, err = w.Write(pieces[i])
	}
	return err
}
