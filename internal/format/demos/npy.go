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

// toRowMajor reorders an array whose first index varies fastest. It reads all of a row's places in step, so each is read in order.
func (a *array) toRowMajor() {
	if len(a.shape) < 2 || len(a.data) == 0 {
		return
	}
	rows := a.shape[0]
	starts := make([]int, len(a.data)/a.width/rows)
	for from := range starts {
		to, rest := 0, from
		for _, n := range a.shape[1:] {
			to, rest = to*n+rest%n, rest/n
		}
		starts[to] = from * rows
	}
	sorted := make([]byte, 0, len(a.data))
	for row := range rows {
		for _, start := range starts {
			sorted = append(sorted, a.data[(start+row)*a.width:][:a.width]...)
		}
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
	var bits uint64
	switch number := a.data[i*a.width:]; a.width {
	case 1:
		bits = uint64(number[0])
	case 2:
		bits = uint64(binary.LittleEndian.Uint16(number))
	case 4:
		bits = uint64(binary.LittleEndian.Uint32(number))
	default:
		bits = binary.LittleEndian.Uint64(number)
	}
	switch unused := 64 - 8*a.width; {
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

// appendRow appends a row's numbers to dst, where each row has that many.
func (a *array) appendRow(dst []float64, row, size int) []float64 {
	dst = slices.Grow(dst, size)[:len(dst)+size]
	numbers := dst[len(dst)-size:]
	if a.kind == 'f' && a.width == 4 { // Nearly all logged numbers have this type.
		for i, data := 0, a.data[row*size*4:]; i < len(numbers); i, data = i+1, data[4:] {
			numbers[i] = float64(math.Float32frombits(binary.LittleEndian.Uint32(data)))
		}
		return dst
	}
	for i := range numbers {
		numbers[i] = a.at(row*size + i)
	}
	return dst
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

// reserve makes room for that many more rows.
func (a *array) reserve(rows int) {
	size := a.width
	for _, n := range a.shape[1:] {
		size *= n
	}
	a.data = slices.Grow(a.data, rows*size)
}

func (a *array) addRow(values ...float64) {
	data := a.data
	for _, x := range values {
		switch {
		case a.width == 1:
			data = append(data, uint8(int64(x)))
		case a.kind != 'f':
			data = binary.LittleEndian.AppendUint64(data, uint64(int64(x)))
		case a.width == 4:
			data = binary.LittleEndian.AppendUint32(data, math.Float32bits(float32(x)))
		default:
			data = binary.LittleEndian.AppendUint64(data, math.Float64bits(x))
		}
	}
	a.shape[0], a.data = a.shape[0]+1, data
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
