//go:build full

package cli_test

import (
	"testing"

	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

func TestFullSharing(t *testing.T) { runScripts(t, "testdata/sharing", testenv.FullPython(t)) }
