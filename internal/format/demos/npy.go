package demos

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gymbridge/gymbridge/internal/format/half"
)

const magic = "\x93NUMPY"

// array is one .npy file: numbers in row-major order, as they were stored.
//
// The library npyio (v0.14) cannot replace this file. It panics on a truncated
// header, unpickles arrays of objects, and does not reorder arrays in Fortran order.
type array struct {
	name  string
	shape []int
	kind  byte // NumPy's: b, i, u, f, or U for text
	width int  // bytes of a number, or letters of a text to write
	data  []byte
}

var (
	descrField = regexp.MustCompile(`'descr': '([<>|])(?:([biuf])([1248])|U(\d{1,8}))'`)
	shapeField = regexp.MustCompile(`'shape': \(([\d, ]*)\)`)
)

var errNotNumbers = errors.New("holds objects or text, not plain numbers; join the episodes into one array, and give each key of a Dict its own")

// readArray reads a file of that size. It takes only plain numbers and text, and so never a pickle.
func readArray(name string, r io.Reader, size int64) (*array, error) {
	data := make([]byte, size)
	if _, err := io.ReadFull(r, data); err != nil {
		return nil, err
	}
	if _, err := r.Read(make([]byte, 1)); !errors.Is(err, io.EOF) { // a zip checks its sum at the end
		return nil, errors.Join(errors.New("is damaged"), err)
	}
	if len(data) < 12 || string(data[:6]) != magic {
		return nil, errors.New("is no NumPy array")
	}
	start, length := 10, int64(binary.LittleEndian.Uint16(data[8:]))
	if data[6] > 1 {
		start, length = 12, int64(binary.LittleEndian.Uint32(data[8:]))
	}
	if length > size-int64(start) {
		return nil, errors.New("is cut short")
	}
	header := string(data[start:][:length])
	descr, shape := descrField.FindStringSubmatch(header), shapeField.FindStringSubmatch(header)
	if descr == nil || shape == nil || descr[2]+descr[3] == "f1" {
		return nil, errNotNumbers
	}
	a, count := &array{name: name, kind: 'U', width: 4, data: data[start+len(header):]}, 1.0
	if letters, err := strconv.Atoi(descr[4]); err == nil {
		count = float64(letters)
	} else {
		a.kind, a.width = descr[2][0], int(descr[3][0]-'0')
	}
	for _, text := range strings.Fields(strings.ReplaceAll(shape[1], ",", " ")) {
		n, _ := strconv.Atoi(text) // one that overflows is the largest int
		a.shape, count = append(a.shape, n), count*float64(n)
	}
	if count*float64(a.width) != float64(len(a.data)) {
		return nil, errors.New("is cut short")
	}
	if descr[1] == ">" {
		for number := range slices.Chunk(a.data, a.width) {
			slices.Reverse(number)
		}
	}
	if strings.Contains(header, "'fortran_order': True") && a.kind != 'U' { // as NumPy saves what pandas gives
		a.toRowMajor()
	}
	return a, nil
}

func (a *array) toRowMajor() {
	sorted, count := make([]byte, len(a.data)), len(a.data)/a.width
	for from := range count {
		to, rest := 0, from
		for _, n := range a.shape {
			to, rest = to*n+rest%n, rest/n
		}
		copy(sorted[to*a.width:], a.data[from*a.width:][:a.width])
	}
	a.data = sorted
}

func (a *array) rows() int {
	if len(a.shape) == 0 {
		return 0
	}
	return a.shape[0]
}

func (a *array) at(i int) float64 {
	var padded [8]byte
	copy(padded[:], a.data[i*a.width:][:a.width])
	bits, unused := binary.LittleEndian.Uint64(padded[:]), 64-8*a.width
	switch {
	case a.kind == 'i':
		return float64(int64(bits<<unused) >> unused)
	case a.kind != 'f':
		return float64(bits)
	case a.width == 8:
		return math.Float64frombits(bits)
	case a.width == 4:
		return float64(math.Float32frombits(uint32(bits)))
	}
	return half.Float(uint16(bits))
}

// newArray returns one without rows, whose type holds every value of a space's dtype.
func newArray(name, dtype string, shape []int) *array {
	a := &array{name: name, shape: append([]int{0}, shape...), kind: 'f', width: 4}
	switch {
	case dtype == "float64":
		a.width = 8
	case dtype == "bool", dtype == "uint8":
		a.kind, a.width = dtype[0], 1
	case strings.Contains(dtype, "int"):
		a.kind, a.width = 'i', 8
	}
	return a
}

// newText returns what NumPy makes of one string.
func newText(name, text string) *array {
	a := &array{name: name, kind: 'U'}
	for _, letter := range text {
		a.width, a.data = a.width+1, binary.LittleEndian.AppendUint32(a.data, uint32(letter))
	}
	return a
}

// text returns the string in an array of kind U that was read.
func (a *array) text() string {
	var letters []rune
	for letter := range slices.Chunk(a.data, 4) {
		letters = append(letters, rune(binary.LittleEndian.Uint32(letter)))
	}
	return strings.TrimRight(string(letters), "\x00")
}

func (a *array) addRow(values ...float64) {
	a.shape[0]++
	for _, x := range values {
		bits := uint64(int64(x))
		if a.kind == 'f' && a.width == 4 {
			bits = uint64(math.Float32bits(float32(x)))
		} else if a.kind == 'f' {
			bits = math.Float64bits(x)
		}
		a.data = binary.LittleEndian.AppendUint64(a.data, bits)[:len(a.data)+a.width]
	}
}

func (a *array) write(w io.Writer) error {
	header := fmt.Sprintf("{'descr': '<%c%d', 'fortran_order': False, 'shape': %s, }", a.kind, a.width, tuple(a.shape))
	header += strings.Repeat(" ", 63-(10+len(header))%64) + "\n"
	if _, err := w.Write(append(binary.LittleEndian.AppendUint16([]byte(magic+"\x01\x00"), uint16(len(header))), header...)); err != nil {
		return err
	}
	_, err := w.Write(a.data)
	return err
}

// tuple writes a shape as Python does.
func tuple(shape []int) string {
	text := strings.ReplaceAll(strings.Trim(fmt.Sprint(shape), "[]"), " ", ", ")
	if len(shape) == 1 {
		text += ","
	}
	return "(" + text + ")"
}
