//go:build full

package cli_test

import (
	"testing"

	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

func TestFullScripts(t *testing.T) {
	testenv.EnvsPython(t)
	runScripts(t, "testdata/full", testenv.Python(t))
}
