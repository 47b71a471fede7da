package cli

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

func TestSeedLists(t *testing.T) {
	if got, err := parseSeeds("--seeds", []string{"9, 2 - 3", "0,2..3"}); !slices.Equal(got, []uint64{0, 2, 3, 9}) {
		t.Errorf("got %v, %v", got, err)
	}
	for list, cause := range map[string]string{"5-1": "write 1-5", "-1": `"-1"`, ",": "--seeds is empty", "0-18446744073709551615": "over 10000 seeds"} {
		if _, err := parseSeeds("--seeds", []string{list}); !errors.Is(err, usage.Err) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want %q", list, err, cause)
		}
	}
}
