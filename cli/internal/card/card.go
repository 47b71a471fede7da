// Package card writes a run as a folder for the Hugging Face Hub.
package card

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/format/atomicfile"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
)

const readmeFile = "README.md"

// ownFiles are all that a card may have. With a run's names, it opens as a run folder does.
var ownFiles = []string{readmeFile, store.PolicyFile, store.ConfigFile, store.CurveFile, "replay.mp4", "replay.gif"}

// Content is what a card is made from.
type Content struct {
	// Run is the run folder, and Policy the bytes of its last policy or its Best.
	Run    string
	Policy []byte
	Best   bool
	// Evaluation is of Policy, with the settings of Played, which [Write] redacts.
	Evaluation *experiment.Evaluation
	Played     *experiment.Config
	// Video is a file named replay.mp4 or replay.gif, or empty.
	Video string
	// Program is the name of the running command, without its folder.
	Program string
	Notes   []string
}

// Report says what was written.
type Report struct {
	Out   string   `json:"out"`
	Files []string `json:"files"`
	experiment.Evaluation
	Seed uint64 `json:"seed"`
	// Notes are for the author, and are not in the folder.
	Notes []string `json:"notes"`
}

// CheckFree refuses a dir in which a card would replace a file, unless forced, or harm a run.
func CheckFree(dir string, force bool) error {
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return usage.Errorf("%s is a file; give a folder for the card", dir)
	}
	has := func(name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return err == nil
	}
	if slices.ContainsFunc([]string{store.CheckpointFile, store.MetricsFile, store.VersionsFile}, has) {
		return usage.Errorf("%s holds a run, whose files a card would replace; choose another --out", dir)
	}
	if i := slices.IndexFunc(ownFiles, has); i >= 0 && !force {
		return usage.Errorf("%s already has a %s; choose another --out, or add --force to replace the card's files there", dir, ownFiles[i])
	}
	return nil
}

// Write writes the card in dir, and leaves other files there alone.
func Write(dir string, c Content, force bool) (*Report, error) {
	p, err := newPage(c)
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{store.ConfigFile: settings.Of(p.Config, p.Config.Learner).YAML()}
	var policy bytes.Buffer
	if err := p.Policy.Write(&policy); err != nil {
		return nil, err
	}
	files[store.PolicyFile] = policy.Bytes()
	if c.Video != "" {
		p.Video = filepath.Base(c.Video)
		if files[p.Video], err = os.ReadFile(c.Video); err != nil {
			return nil, err
		}
	}
	notes := slices.Concat(c.Notes, p.notes())
	if !p.Cloned() { // a clone plays no episodes in training
		if curve, err := drawCurve(c.Run, p.Config.Algo+" on "+p.Name()); err != nil {
			notes = append(notes, fmt.Sprintf("the card has no curve: %v", err))
		} else {
			files[store.CurveFile], p.Curve = curve, store.CurveFile
		}
	}
	if files[readmeFile], err = p.render(); err != nil {
		return nil, err
	}
	if err := replace(dir, files, force); err != nil {
		return nil, err
	}
	report := &Report{dir, slices.Sorted(maps.Keys(files)), *c.Evaluation, c.Played.Seed, append([]string{}, notes...)}
	report.Env = p.Config.Env
	return report, nil
}

// newPage reads what the card tells of, less all that is private.
func newPage(c Content) (*page, error) {
	config, err := experiment.RunConfig(c.Run)
	if err != nil {
		return nil, err
	}
	policy, err := policyfile.Read(bytes.NewReader(c.Policy), int64(len(c.Policy)))
	if err != nil {
		return nil, fmt.Errorf("the policy %w", err)
	}
	p := &page{Config: config, Policy: policy, Program: c.Program, Best: c.Best, Evaluation: c.Evaluation, Played: c.Played}
	p.readRun(c.Run)
	p.redact()
	return p, nil
}

// replace also removes what an earlier card had and this one lacks, since that shows another policy.
func replace(dir string, files map[string][]byte, force bool) error {
	if err := CheckFree(dir, force); err != nil { // again, since an evaluation takes a while
		return err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return usage.Errorf("cannot make the card's folder: %w; choose another with --out", err)
	}
	for _, name := range slices.Backward(ownFiles) { // the README last, once all that it tells of is there
		path := filepath.Join(dir, name)
		if data, ok := files[name]; ok {
			if err := atomicfile.WriteBytes(path, data); err != nil {
				return err
			}
		} else if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
