package redact

import (
	_ "embed"
	"encoding/json"
	"math"
	"regexp"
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
	// A DescriptiveName, such as key_color, is harmless although it looks private.
	DescriptiveName *regexp.Regexp `json:"descriptive_name"`
	// Text must match PlainText and the key of a map PlainKey. Neither may match SecretText.
	PlainText  *regexp.Regexp `json:"plain_text"`
	PlainKey   *regexp.Regexp `json:"plain_key"`
	SecretText *regexp.Regexp `json:"secret_text"`
	// A Placeholder stands in a config for a pickled Python object.
	Placeholder *regexp.Regexp `json:"placeholder"`
	// The name of an argument must be an Identifier.
	Identifier *regexp.Regexp `json:"identifier"`

	LongestText           int     `json:"longest_text"`
	LargestPrivateInteger float64 `json:"largest_private_integer"`
	LargestInteger        float64 `json:"largest_integer"`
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
)

// words splits snake_case, camelCase and APIKey alike. It returns the words in
// lower case, with a space before and after each.
func words(name string) string {
	return strings.ToLower(" " + strings.Join(word.FindAllString(wordStart.ReplaceAllString(name, " $0"), -1), " ") + " ")
}

// exposure is how much a value's name lets it show.
type exposure int

const (
	descriptive exposure = iota
	harmless
	private
	secret
)

// within returns the exposure of a value called name, inside one that has e.
func (e exposure) within(name string) exposure {
	r, name := rule(), words(name)
	switch {
	case e == secret || r.SecretName.MatchString(name):
		return secret
	case e == private:
		return private
	case r.DescriptiveName.MatchString(name):
		return descriptive
	case r.PrivateName.MatchString(name):
		return private
	}
	return harmless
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
		return value == "" || e < private && isPlain(value)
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
			if e >= private || !rule().PlainKey.MatchString(key) || rule().SecretText.MatchString(key) || !e.within(key).allows(item) {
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
		return math.Abs(x) <= rule().LargestPrivateInteger
	}
	return e == descriptive || !isInteger || math.Abs(x) <= rule().LargestInteger
}

func isPlain(text string) bool {
	r := rule()
	if r.SecretText.MatchString(text) {
		return false
	}
	return r.Placeholder.MatchString(text) || len(text) <= r.LongestText && r.PlainText.MatchString(text) && !r.SecretName.MatchString(words(text))
}
