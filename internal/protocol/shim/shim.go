// Package shim turns the embedded Python modules into programs for an interpreter.
package shim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path"
	"runtime"
	"strings"

	"github.com/gymbridge/gymbridge/py"
)

// Interpreter returns the Python to run: the user's choice, else
// $GYMBRIDGE_PYTHON, else the system's usual name for it.
func Interpreter(choice string) string {
	return cmp.Or(choice, os.Getenv("GYMBRIDGE_PYTHON"), usualName(runtime.GOOS))
}

func usualName(goos string) string {
	if goos == "windows" {
		return "python" // a venv has no python3, so that would be another Python, or the Store's stub
	}
	return "python3"
}

// Worker returns the arguments that make an interpreter a worker, and the line
// that it must then read on standard input. The sources are not written to disk.
func Worker() (args []string, line []byte) {
	return program("gymbridge-worker", "boot['main'](s)", "_worker/*.py")
}

// RayDriver is like [Worker], for the program that carries a sweep to Ray.
func RayDriver() (args []string, line []byte) {
	return script("ray", "print('gymbridge: ready'); main(*boot['take_channel']())")
}

// Tracker is like [Worker], for the program that mirrors a run to a tracker.
func Tracker() (args []string, line []byte) { return script("track", "main()") }

// Minari is like [Worker], for the program that writes a Minari dataset as an .npz.
// It takes the dataset and the file as two more arguments.
func Minari() (args []string, line []byte) { return script("minari", "main()") }

// script runs the module _NAME.py, and then the statements. Without the working
// directory on the path, a user's ray.py or wandb folder does no harm.
func script(name, statements string) (args []string, line []byte) {
	load := fmt.Sprintf("sys.path[:] = filter(None, sys.path); exec(compile(s['_%s'], '<gymbridge>/_%[1]s.py', 'exec')); ", name)
	return program("gymbridge-"+name, load+statements, "_worker/boot.py", "_"+name+".py")
}

// program runs statements once s maps the modules that match the patterns to
// their sources, and boot holds the names of boot.py.
func program(name, statements string, patterns ...string) (args []string, line []byte) {
	sources := map[string]string{}
	for _, pattern := range patterns {
		files, _ := fs.Glob(py.Sources, "gymbridge/"+pattern)
		for _, file := range files {
			source, _ := py.Sources.ReadFile(file)
			sources[strings.TrimSuffix(path.Base(file), ".py")] = string(source)
		}
	}
	literal, _ := json.Marshal(sources) // This JSON is also a Python dict.
	line = fmt.Appendf(nil, "s = %s; boot = {'__name__': 'boot'}; exec(s['boot'], boot); %s\n", literal, statements)
	return []string{"-u", "-c", "import sys; exec(sys.stdin.buffer.readline())", name}, line
}
