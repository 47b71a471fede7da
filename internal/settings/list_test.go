package settings

import (
	"slices"
	"testing"
)

func TestSplitListKeepsBracketsAndQuotes(t *testing.T) {
	got := SplitList(`{a: "x,]", b: [1,2]},'c,d', it's,e`, "e,,f")
	if want := []string{`{a: "x,]", b: [1,2]}`, `'c,d'`, "it's", "e", "f"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
