package compare

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/internal/runs/runfolder"
)

// search finds runs. It follows links, and reads each folder once however often it is named.
type search struct {
	visited map[string]bool
	runs    []*Member
	notes   []string
	// anyUnreadable tells bad files from a wrong call, where no run is found.
	anyUnreadable bool
	// frameSkip is as in [Options], and atari has the monitor files that it is for.
	frameSkip int
	atari     []string
	// aliases has what stands in for each private value.
	aliases []alias
}

func (s *search) note(format string, args ...any) {
	s.notes = append(s.notes, fmt.Sprintf(format, args...))
}

// leaveOutIf notes a failure to read dir, so that one bad run does not stop the comparison.
func (s *search) leaveOutIf(dir string, err error) {
	if err != nil {
		s.anyUnreadable = true
		s.note("Left out %s: %v", dir, err)
	}
}

func (s *search) start(path string) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return s.walk(filepath.Clean(path))
	case isMonitor(path) || info.Name() == runfolder.Metrics:
		return s.walk(filepath.Dir(path))
	}
	s.note("Skipped %s: it is not a folder.", path)
	return nil
}

func (s *search) walk(dir string) error {
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	resolved, err := filepath.EvalSymlinks(absolute)
	if err != nil || s.visited[resolved] {
		return err
	}
	s.visited[resolved] = true
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	var files, folders []string
	for _, entry := range entries {
		switch path := filepath.Join(dir, entry.Name()); {
		case strings.HasPrefix(entry.Name(), "."):
		case entry.IsDir() || entry.Type()&fs.ModeSymlink != 0 && isDir(path):
			folders = append(folders, path)
		default:
			files = append(files, entry.Name())
		}
	}
	if slices.Contains(files, runfolder.Metrics) {
		s.leaveOutIf(dir, s.readRunFolder(dir))
	}
	if monitors := slices.DeleteFunc(files, func(name string) bool { return !isMonitor(name) }); len(monitors) > 0 {
		s.leaveOutIf(dir, s.readMonitors(dir, absolute, monitors))
	}
	for _, folder := range folders {
		s.leaveOutIf(folder, s.walk(folder))
	}
	return nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
