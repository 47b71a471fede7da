package cheader

import (
	_ "embed"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// identifier makes a C name of any text: its ASCII words in lower case, joined by underscores.
// The word first goes in front if the name would not begin with a letter.
func identifier(text, first string) string {
	words := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
	if len(words) == 0 || words[0][0] < 'a' {
		words = slices.Insert(words, 0, first)
	}
	return strings.Join(words, "_")
}

// reserved has the keywords of C and C++, and the lower-case macros of their libraries and of common platforms.
var reserved = strings.Fields(`alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return
	co_yield compl concept const const_cast consteval constexpr constinit continue decltype default delete do double dynamic_cast else
	enum explicit export extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr
	operator or or_eq private protected public register reinterpret_cast requires restrict return short signed sizeof static
	static_assert static_cast struct switch template this thread_local throw true try typedef typeid typename typeof typeof_unqual
	union unsigned using virtual void volatile while xor xor_eq
	complex imaginary noreturn errno stdin stdout stderr linux unix i386 mips sun near far small pascal interface signals slots emit`)

// memberName makes a name for a member of a struct, which differs from those taken.
func memberName(text string, taken map[string]bool) string {
	base := identifier(text, "value")
	name := base
	if slices.Contains(reserved, base) || strings.HasSuffix(base, "_t") {
		name += "_"
	}
	for n := 2; taken[name]; n++ {
		name = fmt.Sprint(base, "_", n)
	}
	taken[name] = true
	return name
}

// comment spells out each character of a user's text that could end a comment or its line, form a trigraph, or stand for the prefix.
func comment(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if r < ' ' || r > '~' || strings.ContainsRune("*?$@", r) {
			fmt.Fprintf(&safe, "<U+%04X>", r)
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

// scalar is a C type, and the range of it that a float64 can hold.
type scalar struct {
	cType     string
	low, high float64
}

// scalars has the type for each of NumPy's.
var scalars = map[string]scalar{
	"float16": float, "float32": float, "float64": double, "bool": {"bool", 0, 1},
	"int8": {"int8_t", math.MinInt8, math.MaxInt8}, "uint8": {"uint8_t", 0, math.MaxUint8},
	"int16": {"int16_t", math.MinInt16, math.MaxInt16}, "uint16": {"uint16_t", 0, math.MaxUint16},
	"int32": {"int32_t", math.MinInt32, math.MaxInt32}, "uint32": {"uint32_t", 0, math.MaxUint32},
	"int64": {"int64_t", math.MinInt64, math.Nextafter(1<<63, 0)}, "uint64": {"uint64_t", 0, math.Nextafter(1<<64, 0)},
}

var float, double = scalar{"float", -math.MaxFloat32, math.MaxFloat32}, scalar{"double", -math.MaxFloat64, math.MaxFloat64}

func (s scalar) limit(x float64) float64 { return min(max(x, s.low), s.high) }

// literal writes the nearest finite number that the type has.
func (s scalar) literal(x float64) string {
	switch x = s.limit(x); {
	case s == float:
		return withPoint(strconv.FormatFloat(float64(float32(x)), 'g', -1, 32)) + "f"
	case s == double:
		return withPoint(strconv.FormatFloat(x, 'g', -1, 64))
	case x == math.MinInt64:
		return "INT64_MIN"
	case s.cType == "uint32_t" || s.cType == "uint64_t":
		return strconv.FormatUint(uint64(x), 10) + "u"
	}
	return strconv.FormatInt(int64(x), 10)
}

func withPoint(number string) string {
	if strings.ContainsAny(number, ".e") {
		return number
	}
	return number + ".0"
}

// initializer writes an array of that shape, or one number if the shape is empty.
func initializer[T float32 | float64](s scalar, values []T, shape ...int) string {
	if len(shape) == 0 {
		return s.literal(float64(values[0]))
	}
	var text strings.Builder
	line := 0
	for part := range slices.Chunk(values, len(values)/shape[0]) {
		if text.Len()-line > 100 {
			text.WriteString(",\n    ")
			line = text.Len()
		} else if text.Len() > 0 {
			text.WriteString(", ")
		}
		text.WriteString(initializer(s, part, shape[1:]...))
	}
	return "{" + text.String() + "}"
}

//go:embed source/kernels.h
var kernels string

// call matches the name of a function where it is called or defined, apart from any width at its end.
var call = regexp.MustCompile(`\$(dense|\w+)(WIDTH|\d*)\(`)

// kernelsOf returns the functions of source/kernels.h that the code needs.
func kernelsOf(code string) (text string) {
	widths := map[string][]string{}
	note := func(code string) {
		for _, m := range call.FindAllStringSubmatch(code, -1) {
			widths[m[1]] = append(widths[m[1]], m[2])
		}
	}
	note(code)
	paragraphs := strings.Split(strings.TrimSpace(strings.ReplaceAll(kernels, "\r", "")), "\n\n")
	for _, kernel := range slices.Backward(paragraphs[1:]) {
		used := slices.Compact(slices.Sorted(slices.Values(widths[call.FindStringSubmatch(kernel)[1]])))
		for _, width := range used {
			text = strings.ReplaceAll(kernel, "WIDTH", width) + "\n\n" + text
			note(kernel)
		}
	}
	return text
}
