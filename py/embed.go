// Package py carries the Python worker inside Go programs, so that an
// interpreter needs only gymnasium and msgpack to host envs.
package py

import (
	"cmp"
	"embed"
	"encoding/json"
	"fmt"
	"os"
	"strings"
)

//go:embed gymbridge/_boot.py gymbridge/_protocol.py gymbridge/_wire.py
//go:embed gymbridge/_spaces.py gymbridge/_loader.py gymbridge/_worker.py
var files embed.FS

// Worker returns the arguments that make an interpreter a worker, and the line
// that it must then read on standard input. Nothing is written to disk.
func Worker() (args []string, line []byte) {
	sources := map[string]string{}
	entries, _ := files.ReadDir("gymbridge")
	for _, entry := range entries {
		source, _ := files.ReadFile("gymbridge/" + entry.Name())
		sources[strings.TrimSuffix(entry.Name(), ".py")] = string(source)
	}
	literal, _ := json.Marshal(sources) // also a Python dict
	line = fmt.Appendf(nil, "s = %s; boot = {'__name__': 'boot'}; exec(s['_boot'], boot); boot['main'](s)\n", literal)
	return []string{"-u", "-c", "import sys; exec(sys.stdin.buffer.readline())", "gymbridge-worker"}, line
}

// Interpreter returns the Python to run: the user's choice, else
// $GYMBRIDGE_PYTHON, else python3.
func Interpreter(choice string) string {
	return cmp.Or(choice, os.Getenv("GYMBRIDGE_PYTHON"), "python3")
}
