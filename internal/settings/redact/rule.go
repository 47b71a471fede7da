package redact

import (
	_ "embed"
	"encoding/json"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// ruleFile has a copy, py/gymbridge/_redact.json, which a test keeps identical.
//
//go:embed rule.json
var ruleFile []byte

// patterns are those of rule.json, which the Python package applies in the same way.
// The patterns for names match the result of words.
type patterns struct {
	// Under a SecretName, only booleans and null are allowed.
	SecretName *regexp.Regexp `json:"secret_name"`
	// Under a PrivateName, small numbers are allowed too, as in keys=3.
	PrivateName *regexp.Regexp `json:"private_name"`
	// A private name that is a QuantityName too, such as server_rate, allows larger numbers.
	QuantityName *regexp.Regexp `json:"quantity_name"`
	// An OrdinaryName, such as filter_keys, is harmless although it looks private.
	OrdinaryName *regexp.Regexp `json:"ordinary_name"`
	// Text must match PlainText, or consist of PlainWords. One word may be a CodeWord, such as UR5e.
	PlainText *regexp.Regexp `json:"plain_text"`
	PlainWord *regexp.Regexp `json:"plain_word"`
	CodeWord  *regexp.Regexp `json:"code_word"`
	// Before a FileExtension, that word may also be a FileWord, such as prices2020.
	FileWord      *regexp.Regexp `json:"file_word"`
	FileExtension *regexp.Regexp `json:"file_extension"`
	// A file name, or text with a CommonWord, is unlikely to be a passphrase, so it may be as long as LongestPhrase.
	CommonWord *regexp.Regexp `json:"common_word"`
	// The key of a map must match PlainKey.
	PlainKey *regexp.Regexp `json:"plain_key"`
	// No text or key may match SecretText, or have a run of Consonants, in which a Digraph counts as one.
	SecretText *regexp.Regexp `json:"secret_text"`
	Consonants *regexp.Regexp `json:"consonants"`
	Digraph    *regexp.Regexp `json:"digraph"`
	// A Placeholder stands in a config for a pickled Python object.
	Placeholder *regexp.Regexp `json:"placeholder"`
	// The name of an argument must be an Identifier.
	Identifier *regexp.Regexp `json:"identifier"`

	LongestText            int     `json:"longest_text"`
	MostWords              int     `json:"most_words"`
	LongestPhrase          int     `json:"longest_phrase"`
	LargestPrivateNumber   float64 `json:"largest_private_number"`
	LargestPrivateQuantity float64 `json:"largest_private_quantity"`
	LargestInteger         float64 `json:"largest_integer"`
}

var rule = sync.OnceValue(func() (p patterns) {
	if err := json.Unmarshal(ruleFile, &p); err != nil {
		panic(err) // the file is embedded
	}
	return p
})

var (
	wordStart = regexp.MustCompile(`[A-Z][a-z]`)
	word      = regexp.MustCompile(`[A-Z]?[a-z]+|[A-Z]+`)
	separator = regexp.MustCompile(`[_ -]`)
)

// words splits snake_case, camelCase and APIKey alike. It returns the words in
// lower case, with a space before and after each.
func words(name string) string {
	return strings.ToLower(" " + strings.Join(word.FindAllString(wordStart.ReplaceAllString(name, " $0"), -1), " ") + " ")
}

// exposure is how much a value's name lets it show.
type exposure int

const (
	harmless exposure = iota
	quantity
	private
	secret
)

// within returns the exposure of a value called name, inside one that has e.
func (e exposure) within(name string) exposure {
	r, name := rule(), words(name)
	switch {
	case e == secret || r.SecretName.MatchString(name):
		return secret
	case e != harmless || !r.PrivateName.MatchString(name) || r.OrdinaryName.MatchString(name):
		return e
	case r.QuantityName.MatchString(name):
		return quantity
	}
	return private
}

// Allows reports whether the value of the argument called name may leave the run's
// config. A list or a map is allowed only if everything in it is.
func Allows(name string, value any) bool { return harmless.within(name).allows(value) }

func (e exposure) allows(value any) bool {
	switch value := value.(type) {
	case nil, bool:
		return true
	case int:
		return e.allowsNumber(float64(value), true)
	case float64:
		return e.allowsNumber(value, false)
	case string:
		return value == "" || e == harmless && isPlain(value)
	case []any:
		next := e
		for _, item := range value {
			if !next.allows(item) {
				return false
			}
			if label, ok := item.(string); ok { // as in [user, alice]
				next = e.within(label)
			}
		}
		return true
	case map[string]any:
		for key, item := range value {
			if len(value) == 1 && (key == "$list" || key == "$tuple") { // a type tag
				return e.allows(item)
			}
			if e != harmless || !rule().PlainKey.MatchString(key) || looksSecret(key) || !e.within(key).allows(item) {
				return false
			}
		}
		return true
	}
	plain, ok := viaJSON(value) // a Go program may give an int64 or a []float64
	return ok && e.allows(plain)
}

func (e exposure) allowsNumber(x float64, isInteger bool) bool {
	switch e {
	case secret:
		return false
	case private:
		return math.Abs(x) <= rule().LargestPrivateNumber
	case quantity:
		return math.Abs(x) <= rule().LargestPrivateQuantity
	}
	return !isInteger || math.Abs(x) <= rule().LargestInteger
}

func looksSecret(text string) bool {
	r := rule()
	return r.SecretText.MatchString(text) || r.Consonants.MatchString(r.Digraph.ReplaceAllString(text, "t"))
}

func isPlain(text string) bool {
	r := rule()
	if looksSecret(text) {
		return false
	}
	return r.Placeholder.MatchString(text) || r.PlainText.MatchString(text) || isWords(text) && !r.SecretName.MatchString(words(text))
}

// isWords reports whether text is a few words, or the name of a data file.
func isWords(text string) bool {
	r := rule()
	stem := r.FileExtension.ReplaceAllString(text, "")
	parts, isFile := separator.Split(stem, -1), stem != text
	isShort := len(parts) <= r.MostWords && len(text) <= r.LongestText
	isPhrase := len(text) <= r.LongestPhrase && (isFile || r.CommonWord.MatchString(words(text)))
	others := slices.DeleteFunc(parts, r.PlainWord.MatchString)
	if len(others) > 1 || !isShort && !isPhrase {
		return false
	}
	return len(others) == 0 || r.CodeWord.MatchString(others[0]) || isFile && r.FileWord.MatchString(others[0])
}
