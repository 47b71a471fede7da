package sweep

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/runs/runfolder"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

const (
	// A sweep holds sweepLock, and its jobs share jobsLock.
	sweepLock, jobsLock = ".sweep.lock", ".jobs.lock"
	logFile             = "train.log"
	lockPoll            = 20 * time.Millisecond
)

// newLock returns a lock that a teammate can take too, since whoever can read the file can lock it.
func newLock(out, name string) *flock.Flock {
	return flock.New(filepath.Join(out, name), flock.SetPermissions(0o644))
}

// claim locks the folder of a sweep, and waits for the jobs that a killed sweep
// left, which are saving their runs. Where there are no locks, it goes on without.
func claim(ctx context.Context, out string, log io.Writer) (*flock.Flock, error) {
	if runfolder.Check(out) == nil && exists(filepath.Join(out, runfolder.Metrics)) {
		return nil, usage.Errorf("%s is the folder of one run; give --out a folder for many", out)
	}
	if err := os.MkdirAll(out, 0o777); err != nil {
		return nil, usage.Errorf("cannot make the sweep's folder: %w; choose another with --out", err)
	}
	lock := newLock(out, sweepLock)
	if locked, err := lock.TryLock(); err != nil {
		fmt.Fprintf(log, "warning: cannot lock %s (%v); see that no other sweep writes there\n", out, err)
	} else if !locked {
		return nil, usage.Errorf("another sweep or study is writing %s; wait for it, or stop it", out)
	}
	jobs := newLock(out, jobsLock)
	defer jobs.Close()
	ctx, cancel := context.WithTimeout(ctx, 2*orphanGrace)
	defer cancel()
	if _, err := jobs.TryLockContext(ctx, lockPoll); err != nil && ctx.Err() != nil {
		return nil, errors.Join(fmt.Errorf("waiting for an earlier sweep's runs in %s to end: %w", out, err), lock.Close())
	}
	return lock, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// inspect finds what is left to do in the run's folder.
func (r *Run) inspect() error {
	if runfolder.Check(r.Dir) != nil {
		return nil //nolint:nilerr // it has yet to start
	}
	stored, err := experiment.RunConfig(r.Dir)
	if err != nil {
		return err
	}
	if r.unchecked { // it may be a vector env, which has a size of its own
		r.config.Envs = stored.Envs
	}
	if differences := differences(stored, &r.config); len(differences) > 0 {
		return fmt.Errorf("the folder holds a run with %s; ask for the same, or choose another --out", strings.Join(differences, " and "))
	}
	result := readResult(r.Dir)
	if result != nil && (r.config.Steps == stored.Steps || result.Steps >= r.config.Steps) {
		r.Status, r.Result = Skipped, result
	}
	return nil
}

// differences lists what a run has that is not asked for, extending it aside.
func differences(stored, asked *experiment.Config) (list []string) {
	allowed := slices.Collect(maps.Keys(fieldsOf(asked).FreeInSweep().Texts()))
	if asked.Steps > stored.Steps {
		allowed = append(allowed, "steps", "eval_every")
	}
	if asked.ScheduleSteps == 0 && stored.ScheduleSteps <= stored.Steps {
		allowed = append(allowed, "schedule_steps")
	}
	if stored.Algo != asked.Algo {
		return []string{"algo " + stored.Algo + ", not " + asked.Algo}
	}
	has := fieldsOf(stored)
	for i, field := range fieldsOf(asked) {
		if Portable(has[i].String()) != Portable(field.String()) && !slices.Contains(allowed, field.Key) {
			list = append(list, Difference(asked.Algo, field.Key, has[i].String(), field.String()))
		}
	}
	return list
}

// readResult returns nil unless the run is whole.
func readResult(dir string) *experiment.Result {
	var result experiment.Result
	text, err := os.ReadFile(filepath.Join(dir, runfolder.Result))
	if err != nil || json.Unmarshal(text, &result) != nil || result.Steps == 0 || !exists(filepath.Join(dir, runfolder.Policy)) {
		return nil
	}
	result.Run = dir
	return &result
}
