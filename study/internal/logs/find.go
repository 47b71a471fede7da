package logs

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
	"github.com/gymbridge/gymbridge/study/internal/report"
	"github.com/gymbridge/gymbridge/study/internal/seq"
)

// Collection is the runs in and below some folders.
type Collection struct {
	Tasks []*Task
	// Notes tell what was left out, and what had to be assumed.
	Notes report.Notes

	runs    []*Run
	visited map[string]bool
	fields  map[string]settings.Fields
	// anyUnreadable tells damaged files from a wrong call, if no run is found.
	anyUnreadable bool
	// frameSkip is as given to [Find], and atari lists the monitor files that need it.
	frameSkip int
	atari     []string
	aliases   []alias
}

// Find reads the runs in and below the paths. It follows links, and reads each folder once. The
// frameSkip is the number of frames in a step of the monitor files of Atari games, or 0 if that is unknown.
func Find(ctx context.Context, paths []string, frameSkip int) (*Collection, error) {
	c := &Collection{visited: map[string]bool{}, fields: map[string]settings.Fields{}, frameSkip: frameSkip}
	for _, path := range paths {
		info, err := os.Stat(path)
		switch {
		case err != nil:
			err = usage.Mark(err)
		case info.IsDir():
			err = c.search(ctx, filepath.Clean(path))
		case isMonitor(path) || info.Name() == store.MetricsFile:
			err = c.search(ctx, filepath.Dir(path))
		default:
			c.Notes.Add("Skipped %s: it is not a folder.", path)
		}
		if err = cmp.Or(context.Cause(ctx), err); err != nil {
			return nil, err
		}
	}
	switch notes := strings.Join(append([]string{""}, c.Notes...), "\n"); {
	case frameSkip == 0 && len(c.atari) > 0:
		// A Monitor inside AtariWrapper counts the skipped frames, one outside does not, and their files look alike.
		return nil, usage.Errorf("%s is of an Atari game, and does not say whether it counts frames or steps; give --frame-skip 4 for the defaults of make_atari_env, "+
			"or --frame-skip 1 if that had frame_skip=1 or the Monitor lay outside the skip\n"+
			`If the runs differ in this, add "frame_skip": N to the first line of each file`, c.atari[0])
	case frameSkip > 0 && len(c.atari) == 0:
		return nil, usage.Errorf("--frame-skip is for the monitor files of Atari games that do not state their own, and there are none; leave it out")
	case len(c.runs) == 0 && c.anyUnreadable:
		return nil, fmt.Errorf("no run in %q can be read%s", paths, notes)
	case len(c.runs) == 0:
		return nil, usage.Errorf("found no runs in %q; name folders that hold gymbridge runs (%s and %s) or Stable-Baselines3 monitor.csv files%s",
			paths, store.ConfigFile, store.MetricsFile, notes)
	}
	c.nameFiles()
	c.nameFamilies()
	for _, runs := range seq.GroupBy(c.runs, func(r *Run) string { return r.env }) {
		c.Tasks = append(c.Tasks, tasksOf(runs)...)
	}
	return c, nil
}

// folder is one that a search has come to. Its err tells why some of it cannot be listed.
type folder struct {
	dir, absolute string
	files         []string
	err           error
}

// search reads the run folders in and below dir side by side, and then takes them in order.
func (c *Collection) search(ctx context.Context, dir string) error {
	folders := c.walk(ctx, nil, dir)
	if len(folders) > 0 && folders[0].err != nil {
		return folders[0].err
	}
	runs := seq.ParallelMap(folders, func(f folder) stored {
		if ctx.Err() != nil || !slices.Contains(f.files, store.MetricsFile) {
			return stored{}
		}
		return readStored(store.At(f.dir))
	})
	for i := 0; i < len(folders) && ctx.Err() == nil; i++ {
		f, s := folders[i], runs[i]
		if s.run != nil {
			c.addRun(s.run, s.config)
		} else if s.skipped != "" {
			c.Notes.Add("Skipped %s.", s.skipped)
		}
		c.leaveOutIf(f.dir, s.err)
		c.leaveOutIf(f.dir, c.readMonitors(f.dir, f.absolute, seq.Filter(f.files, isMonitor)))
		c.leaveOutIf(f.dir, f.err)
	}
	return nil
}

// walk appends dir and the folders below it, unless they have been visited.
func (c *Collection) walk(ctx context.Context, found []folder, dir string) []folder {
	absolute, err := filepath.Abs(dir)
	resolved, linkErr := filepath.EvalSymlinks(absolute)
	if err = cmp.Or(err, linkErr); err != nil {
		return append(found, folder{dir: dir, err: err})
	} else if c.visited[resolved] || ctx.Err() != nil {
		return found
	}
	c.visited[resolved] = true
	entries, err := os.ReadDir(dir)
	var files, below []string
	for _, entry := range entries {
		switch path := filepath.Join(dir, entry.Name()); {
		case strings.HasPrefix(entry.Name(), "."):
		case !entry.Type().IsRegular() && isFolder(path):
			below = append(below, path)
		default:
			files = append(files, entry.Name())
		}
	}
	found = append(found, folder{dir, absolute, files, err})
	for _, path := range below {
		found = c.walk(ctx, found, path)
	}
	return found
}

// isFolder follows links.
func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// leaveOutIf notes a failure to read dir, so that one bad run does not stop a comparison.
func (c *Collection) leaveOutIf(dir string, err error) {
	if err != nil {
		c.anyUnreadable = true
		c.Notes.Add("Left out %s: %v", dir, err)
	}
}
