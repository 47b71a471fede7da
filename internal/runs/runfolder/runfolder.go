// Package runfolder names the files of a run, and gives one process at a time
// the right to write them.
package runfolder

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gofrs/flock"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/atomicfile"
	"github.com/gymbridge/gymbridge/internal/runs/program"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// The files of a run. Result is there only once the run has finished.
const (
	Config     = "config.yaml"
	Metrics    = "metrics.csv"
	Policy     = "policy.safetensors"
	Best       = "best.safetensors"
	Checkpoint = "checkpoint.safetensors"
	Curve      = "curve.png"
	Versions   = "versions.json"
	Result     = "result.json"
	// Network is there if the run was given a network by a Go program.
	Network = "network.json"
	// NoCheckpoint is there if the run has a policy but could not write a checkpoint.
	NoCheckpoint = ".no-checkpoint"
)

// Tracking names the file by which a resumed run finds its run in a tracker.
func Tracking(tracker string) string { return "track-" + tracker + ".json" }

// Folder is a run folder that this process has opened.
type Folder struct {
	Dir string
	// LockErr is why the folder is open without its lock, if it is.
	LockErr error

	lock  *flock.Flock
	token string // in the owner file, once the folder is claimed
}

var unsafeInName = regexp.MustCompile(`[^\w.=+-]+`)

// Name returns a folder name for a run, which any shell and file system takes.
func Name(algo, env string, seed uint64) string {
	return fmt.Sprintf("%s-%.60s-seed%d", algo, unsafeInName.ReplaceAllString(EnvName(env), "_"), seed)
}

// EnvName leaves out an env's module or file, which may move.
func EnvName(env string) string { return env[strings.LastIndex(env, ":")+1:] }

// Quote returns a path as one word of a shell command.
func Quote(path string) string {
	if strings.HasPrefix(path, "-") {
		path = "./" + path
	}
	if !unsafeInName.MatchString(strings.ReplaceAll(filepath.ToSlash(path), "/", "")) {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}

// CheckFree refuses a dir in which a new run would overwrite a file.
func CheckFree(dir string) error {
	if dir == "" {
		return nil
	}
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return usage.Errorf("%s is a file; give a folder for the run", dir)
	}
	f := &Folder{Dir: dir}
	if f.Has(Config) {
		return usage.Errorf("%s already holds a run (it has %s); choose another --out, or continue it with: %s resume %s", dir, Config, program.Name(), Quote(dir))
	}
	tracked, _ := fs.Glob(os.DirFS(dir), Tracking("*")) // the pattern is sound
	for _, name := range append([]string{Metrics, Policy, Best, Checkpoint, Curve, Versions, Result}, tracked...) {
		if f.Has(name) {
			return usage.Errorf("%s already holds a run's %s; choose another --out, or move that file away", dir, name)
		}
	}
	return nil
}

// Check refuses a dir that holds no run.
func Check(dir string) error {
	if !(&Folder{Dir: dir}).Has(Config) {
		return usage.Errorf("%s is not a run folder: there is no %s; give the folder that train wrote", dir, filepath.Join(dir, Config))
	}
	return nil
}

// CheckGoEnv explains why the env of the run in dir cannot be opened, if it is
// a Go env that this program has not registered.
func CheckGoEnv(dir, env string) error {
	var versions map[string]string
	text, err := os.ReadFile(filepath.Join(dir, Versions))
	ranInGo := err == nil && json.Unmarshal(text, &versions) == nil && versions["go"] != "" && versions["python"] == ""
	if !ranInGo || slices.Contains(envs.IDs(), env) {
		return nil
	}
	return usage.Errorf("%s is a Go env of the program that trained %s, and this program does not have it; "+
		"use that program, or have it serve the env (its serve command, or bridge.Serve) and add --remote URL", env, dir)
}

// Create makes and locks the folder of a new run. If dir is empty, it takes
// the first that is free of runs/name, runs/name-2 and so on.
func Create(dir, name string) (*Folder, error) {
	var err error
	if dir == "" {
		dir, err = makeNumbered(filepath.Join("runs", name))
	} else {
		err = os.MkdirAll(dir, 0o777)
	}
	if err != nil {
		return nil, usage.Errorf("cannot make the run folder: %w; choose another with --out", err)
	}
	f, err := lock(dir)
	if err != nil {
		return nil, err
	}
	if err := CheckFree(dir); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func makeNumbered(base string) (string, error) {
	if err := os.MkdirAll(filepath.Dir(base), 0o777); err != nil {
		return "", err
	}
	for n, dir := 2, base; ; n, dir = n+1, fmt.Sprint(base, "-", n) {
		if err := os.Mkdir(dir, 0o777); !errors.Is(err, fs.ErrExist) {
			return dir, err
		}
	}
}

// Open locks the folder of an existing run.
func Open(dir string) (*Folder, error) {
	if err := Check(dir); err != nil {
		return nil, err
	}
	return lock(dir)
}

// Path returns the path of one of the run's files.
func (f *Folder) Path(name string) string { return filepath.Join(f.Dir, name) }

// Has reports whether a file exists.
func (f *Folder) Has(name string) bool {
	_, err := os.Stat(f.Path(name))
	return err == nil
}

// Write replaces a file atomically.
func (f *Folder) Write(name string, data []byte) error {
	if err := f.CheckOwner(); err != nil {
		return err
	}
	return atomicfile.WriteOwned(f.Path(name), func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// WriteJSON replaces a file atomically with value as JSON.
func (f *Folder) WriteJSON(name string, value any) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return fmt.Errorf("writing %s: %w", f.Path(name), err)
	}
	return f.Write(name, append(text, '\n'))
}

// Remove deletes a file, if it exists.
func (f *Folder) Remove(name string) error {
	if err := f.CheckOwner(); err != nil {
		return err
	}
	if err := os.Remove(f.Path(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
