package tensorfile

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"slices"
	"strconv"
	"unsafe"
)

// maxHeader is the limit that the safetensors format sets.
const maxHeader = 100_000_000

// File is an open file that has passed its checksum.
type File struct {
	// Version is that of the format, when the file was written.
	Version int

	data    *io.SectionReader
	entries map[string]entry
}

// Open checks the size bytes of r and decodes their manifest. Its errors read
// on from the name of the file.
func Open(r io.ReaderAt, size int64, format Format, manifest any) (*File, error) {
	foreign := fmt.Errorf("is not a %s file, or is damaged", format.Name)
	var prefix [9]byte
	if _, err := r.ReadAt(prefix[:], 0); errors.Is(err, io.EOF) {
		return nil, errTruncated
	} else if err != nil {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	length := binary.LittleEndian.Uint64(prefix[:])
	if length > maxHeader || prefix[8] != '{' {
		return nil, foreign
	}
	start := 8 + int64(length)
	if start > size {
		return nil, errTruncated
	}
	text := make([]byte, length)
	if _, err := r.ReadAt(text, 8); err != nil {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	var header map[string]fields
	var meta metadata
	if json.Unmarshal(text, &header) != nil ||
		!header[metadataKey].into("format", &meta.Format) || meta.Format != format.Name ||
		!header[metadataKey].into("format_version", &meta.Version) {
		return nil, foreign
	}
	version, err := strconv.Atoi(meta.Version)
	if version > format.Version {
		return nil, fmt.Errorf("has format version %d, but this gymbridge reads up to %d; upgrade gymbridge", version, format.Version)
	}
	if err != nil || version < 1 || !header[metadataKey].into("manifest", &meta.Manifest) || !header[metadataKey].into("crc32", &meta.CRC) {
		return nil, foreign
	}
	delete(header, metadataKey)
	f := &File{Version: version, data: io.NewSectionReader(r, start, size-start), entries: map[string]entry{}}
	for name, field := range header {
		var e entry
		if !field.into("dtype", &e.DType) || !field.into("shape", &e.Shape) || !field.into("data_offsets", &e.Offsets) || !e.isWhole() {
			return nil, Damaged(errors.New("a tensor's type, shape and size disagree"))
		}
		f.entries[name] = e
	}
	if err := f.verify(meta); err != nil {
		return nil, err
	}
	if err := json.Unmarshal([]byte(meta.Manifest), manifest); err != nil {
		return nil, Damaged(err)
	}
	return f, nil
}

// fields is a JSON object. Decoding into a struct would forgive a key in the
// wrong case, which no other reader of the format does.
type fields map[string]json.RawMessage

func (f fields) into(key string, target any) bool { return json.Unmarshal(f[key], target) == nil }

// isWhole reports whether the entry's bytes are just those of its shape.
func (e entry) isWhole() bool {
	size := map[string]float64{"F32": 4, "U8": 1}[e.DType] // a float cannot wrap around
	if size == 0 {
		return false
	}
	for _, n := range e.Shape {
		if n < 0 {
			return false
		}
		size *= float64(n)
	}
	return size == float64(e.Offsets[1]-e.Offsets[0])
}

var errTruncated = errors.New("is truncated; copy it again from its source")

// Damaged reports a file that is not as it was written.
func Damaged(cause error) error {
	return fmt.Errorf("is damaged (%w); copy it again from its source", cause)
}

func (f *File) verify(meta metadata) error {
	end := int64(0)
	for _, e := range slices.SortedFunc(maps.Values(f.entries), func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.Offsets[0], b.Offsets[0]), cmp.Compare(a.Offsets[1], b.Offsets[1]))
	}) {
		if e.Offsets[0] != end || e.Offsets[1] < end {
			return Damaged(errors.New("its tensors overlap or leave gaps"))
		}
		end = e.Offsets[1]
	}
	if end > f.data.Size() {
		return errTruncated
	}
	crc := crc32.NewIEEE()
	_, _ = io.WriteString(crc, meta.Manifest)
	if _, err := io.Copy(crc, f.data); err != nil {
		return fmt.Errorf("cannot be read: %w", err)
	}
	if strconv.FormatUint(uint64(crc.Sum32()), 10) != meta.CRC {
		return Damaged(errors.New("its checksum does not match"))
	}
	return nil
}

// Names returns those of the tensors, in order.
func (f *File) Names() []string { return slices.Sorted(maps.Keys(f.entries)) }

// Shape returns that of the tensor called name, or nil if there is none.
func (f *File) Shape(name string) []int { return f.entries[name].Shape }

// appendTensor appends the tensor called name to dst, whose elements are of that dtype.
func appendTensor[T byte | float32](f *File, dst []T, name, dtype string) ([]T, error) {
	e, ok := f.entries[name]
	if !ok || e.DType != dtype {
		return dst, Damaged(fmt.Errorf("it has no %s tensor %q", dtype, name))
	}
	start, count := len(dst), int(e.Offsets[1]-e.Offsets[0])/int(unsafe.Sizeof(dst[0]))
	dst = slices.Grow(dst, count)[:start+count]
	_, err := io.ReadFull(f.section(e), asBytes(dst[start:]))
	return dst, err
}

func (f *File) section(e entry) io.Reader {
	return io.NewSectionReader(f.data, e.Offsets[0], e.Offsets[1]-e.Offsets[0])
}

// AppendFloats appends the float32 tensor called name to dst.
func (f *File) AppendFloats(dst []float32, name string) ([]float32, error) {
	return appendTensor(f, dst, name, "F32")
}

// AppendBytes appends the uint8 tensor called name to dst.
func (f *File) AppendBytes(dst []byte, name string) ([]byte, error) {
	return appendTensor(f, dst, name, "U8")
}

// Rows returns the uint8 matrix called name, each row in memory of its own.
func (f *File) Rows(name string) (rows [][]byte, err error) {
	e := f.entries[name]
	if e.DType != "U8" || len(e.Shape) != 2 {
		return nil, Damaged(fmt.Errorf("it has no U8 matrix %q", name))
	}
	for data := f.section(e); err == nil && len(rows) < e.Shape[0] && e.Shape[1] > 0; {
		rows = append(rows, make([]byte, e.Shape[1]))
		_, err = io.ReadFull(data, rows[len(rows)-1])
	}
	return rows, err
}
