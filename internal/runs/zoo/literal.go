package zoo

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// token matches a comment, a string, a number, a dotted name, or any other character.
var token = regexp.MustCompile(`#.*|'[^'\\\n]*'|"[^"\\\n]*"|[-+]?(?:\d[\d_]*\.?[\d_]*|\.\d+)(?:[eE][-+]?\d+)?|[A-Za-z_][\w.]*|\S`)

var identifier = regexp.MustCompile(`^[A-Za-z_]`)

// name is a name in Python source, such as nn.ReLU.
type name string

// literal reads a Python expression as data, in the types that YAML gives: numbers,
// strings, True, False, None, names, lists, tuples, {…} and dict(…). Nothing is evaluated.
func literal(source string) (any, error) {
	var p parser
	for _, t := range token.FindAllString(source, -1) {
		if t[0] != '#' {
			p.tokens = append(p.tokens, t)
		}
	}
	value, err := p.value(0)
	if err == nil && len(p.tokens) > 0 {
		err = unexpected(p.next())
	}
	return value, err
}

type parser struct{ tokens []string }

// next returns "" at the end.
func (p *parser) next() (t string) {
	if len(p.tokens) > 0 {
		t, p.tokens = p.tokens[0], p.tokens[1:]
	}
	return t
}

func (p *parser) skip(t string) bool {
	found := len(p.tokens) > 0 && p.tokens[0] == t
	if found {
		p.next()
	}
	return found
}

func unexpected(t string) error {
	if t == "" {
		return errors.New("it ends too soon; close each bracket")
	}
	return fmt.Errorf("%q is out of place, since this is read as data and never evaluated; write plain values, lists and dict(…)", t)
}

func (p *parser) value(depth int) (any, error) {
	const maxDepth = 16
	if depth > maxDepth {
		return nil, fmt.Errorf("it has brackets over %d deep", maxDepth)
	}
	switch t := p.next(); {
	case t == "[":
		return p.list("]", depth)
	case t == "(":
		return p.list(")", depth)
	case t == "{":
		return p.dict(":", "}", depth)
	case t == "dict" && p.skip("("):
		return p.dict("=", ")", depth)
	case t == "True" || t == "False":
		return t == "True", nil
	case t == "None":
		return nil, nil
	case isString(t):
		return t[1 : len(t)-1], nil
	case identifier.MatchString(t):
		if p.skip("(") {
			return nil, unexpected(t + "(")
		}
		return name(t), nil
	default:
		digits := strings.ReplaceAll(t, "_", "")
		if n, err := strconv.Atoi(digits); err == nil {
			return n, nil
		}
		if x, err := strconv.ParseFloat(digits, 64); err == nil {
			return x, nil
		}
		return nil, unexpected(t)
	}
}

func isString(t string) bool { return len(t) > 1 && (t[0] == '\'' || t[0] == '"') }

// items calls item for each of those up to the closing bracket.
func (p *parser) items(closing string, item func() error) error {
	for !p.skip(closing) {
		if err := item(); err != nil {
			return err
		}
		if p.skip(closing) {
			break
		}
		if !p.skip(",") {
			return unexpected(p.next())
		}
	}
	return nil
}

func (p *parser) list(closing string, depth int) (any, error) {
	list := []any{}
	err := p.items(closing, func() error {
		value, err := p.value(depth + 1)
		list = append(list, value)
		return err
	})
	return list, err
}

func (p *parser) dict(separator, closing string, depth int) (any, error) {
	dict := map[string]any{}
	err := p.items(closing, func() (err error) {
		key := p.next()
		switch {
		case separator == ":" && isString(key):
			key = key[1 : len(key)-1]
		case !identifier.MatchString(key):
			return unexpected(key)
		}
		if _, repeated := dict[key]; repeated {
			return fmt.Errorf("%s is there twice; keep one", key)
		}
		if !p.skip(separator) {
			return unexpected(p.next())
		}
		dict[key], err = p.value(depth + 1)
		return err
	})
	return dict, err
}
