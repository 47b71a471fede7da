// Package store reads and writes run folders.
//
// A [Run] reads a folder, and never changes it. What an earlier release wrote is
// migrated in memory as it is read, by the files named migrate_*.go, so callers
// see only today's formats. A [Writer] is the one process that may change a folder.
package store

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/csvlog"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// The files of a run.
const (
	ConfigFile     = "config.yaml"
	MetricsFile    = "metrics.csv"
	PolicyFile     = "policy.safetensors"
	BestFile       = "best.safetensors"
	CheckpointFile = "checkpoint.safetensors"
	CurveFile      = "curve.png"
	VersionsFile   = "versions.json"
	// HealthFile has the return of random play, the learner's warnings, and why the run failed.
	HealthFile = "health.json"
	// DiagnosisFile is the figure of the diagnose command.
	DiagnosisFile = "diagnosis.png"
	// ResultFile exists once the run has finished.
	ResultFile = "result.json"
	// NetworkFile exists if a Go program gave the run its network. It maps the widths of each of
	// the learner's networks, such as "4 to 2", to an entry with these fields:
	//
	//   - params and outputs are the number of parameters, and up to 64 outputs for fixed pseudo-random
	//     weights and inputs. A network that resumes the run must match them to 0.1% of the largest output.
	//   - network is the netfile.Description from which any program can build the network. It is absent
	//     for a Gorgonia or hand-written network, for one whose training mode cannot be stored (as with
	//     ad.Map), and in runs of earlier releases. Only the run's own program can then resume the run.
	NetworkFile = "network.json"
	// NoCheckpointFile exists if the run has a policy but could not write a checkpoint.
	NoCheckpointFile = ".no-checkpoint"
)

// TrackingFile names the file by which a resumed run finds its run in a tracker.
func TrackingFile(tracker string) string { return "track-" + tracker + ".json" }

// Run is a run folder, for reading.
type Run struct{ Dir string }

// At returns the run in dir. [Run.Check] tells whether there is one.
func At(dir string) Run { return Run{dir} }

// Path returns the path of one of the run's files.
func (r Run) Path(name string) string { return filepath.Join(r.Dir, name) }

// Has reports whether one of the run's files exists.
func (r Run) Has(name string) bool {
	_, err := os.Stat(r.Path(name))
	return err == nil
}

// Check refuses a folder that holds no run.
func (r Run) Check() error {
	if !r.Has(ConfigFile) {
		return usage.Errorf("%s is not a run folder: there is no %s; give the folder that train wrote", r.Dir, r.Path(ConfigFile))
	}
	return nil
}

// ReadJSON decodes one of the run's files, such as [ResultFile], into target. A missing file is not an error.
func (r Run) ReadJSON(name string, target any) (found bool, err error) {
	text, err := csvlog.ReadText(r.Path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err == nil {
		err = json.Unmarshal(text, target)
	}
	if err != nil {
		return false, fmt.Errorf("reading %s: %w", r.Path(name), err)
	}
	return true, nil
}

// Versions maps each program and package that a run used to its version.
type Versions map[string]string

// Versions returns those that the run began with, or nil if they cannot be read.
func (r Run) Versions() (versions Versions) {
	_, _ = r.ReadJSON(VersionsFile, &versions) // Every caller can do without them.
	return versions
}

// GoEnv reports whether the run's env ran in Go.
func (v Versions) GoEnv() bool { return v["go"] != "" && v["python"] == "" }

// CheckGoEnv explains why the run's env cannot be opened, if it is a Go env that this program has not registered.
func (r Run) CheckGoEnv(env string) error {
	if !r.Versions().GoEnv() || slices.Contains(envs.IDs(), env) {
		return nil
	}
	return usage.Errorf("%s is a Go env of the program that trained %s, and this program does not have it; "+
		"use that program, or have it serve the env (its serve command, or bridge.Serve) and add --remote URL", env, r.Dir)
}

// FindPolicy returns the file that target stands for. Target is a policy file, or a
// run folder, of which best picks the best policy in place of the last.
func FindPolicy(target string, best bool) (string, error) {
	info, err := os.Stat(target)
	switch {
	case err != nil:
		return "", usage.Errorf("%w; give a run folder or a policy file", err)
	case !info.IsDir() && best:
		return "", usage.Errorf("--best picks from a run folder, but %s is a file; give its folder", target)
	case !info.IsDir():
		return target, nil
	}
	run, name, hint := At(target), PolicyFile, "the run has not saved one yet, so resume it or try --best"
	if best {
		name, hint = BestFile, "the run has had no evaluation, so leave out --best"
	}
	if !run.Has(name) {
		return "", cmp.Or(run.Check(), usage.Errorf("there is no %s; %s", run.Path(name), hint))
	}
	return run.Path(name), nil
}
