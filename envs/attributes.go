package envs

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"reflect"
	"sync"
)

// The search for attributes stops at this depth, and takes a longer list as one value.
const deepestAttribute, longestAttributeList = 8, 16

// digestKey keeps a server's clients from guessing a value by its digest.
var digestKey = sync.OnceValue(rand.Text)

// Attributes returns a digest of each field of the first env, by its path. Digests compare only within a process.
func (c *copies[E]) Attributes(context.Context) (map[string]string, error) {
	digests := map[string]string{}
	addAttributes(digests, "env", reflect.ValueOf(c.envs[0]), 0, map[pointer]bool{})
	return digests, nil
}

// pointer has a type, since a struct and its first field have one address.
type pointer struct {
	address uintptr
	kind    reflect.Type
}

func addAttributes(digests map[string]string, path string, value reflect.Value, depth int, seen map[pointer]bool) {
	add := func(name any, part reflect.Value) {
		addAttributes(digests, fmt.Sprint(path, ".", name), part, depth+1, seen)
	}
	switch kind := value.Kind(); {
	case depth > deepestAttribute || !value.IsValid():
	case kind == reflect.Interface:
		addAttributes(digests, path, value.Elem(), depth, seen)
	case kind == reflect.Pointer:
		if p := (pointer{value.Pointer(), value.Type()}); !seen[p] {
			seen[p] = true
			addAttributes(digests, path, value.Elem(), depth, seen)
		}
	case kind == reflect.Struct:
		for i := range value.NumField() {
			add(value.Type().Field(i).Name, value.Field(i))
		}
	case kind == reflect.Map:
		for key, item := range value.Seq2() {
			add(digest(key), item)
		}
	case (kind == reflect.Slice || kind == reflect.Array) && value.Len() <= longestAttributeList:
		for i := range value.Len() {
			add(i, value.Index(i))
		}
	default:
		digests[path] = digest(value)
	}
}

func digest(value reflect.Value) string {
	hash := hmac.New(sha256.New, []byte(digestKey()))
	fmt.Fprint(hash, value)
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}
