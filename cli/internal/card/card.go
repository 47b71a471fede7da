// Package card writes a run as a folder for the Hugging Face Hub.
package card

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/gymbridge/gymbridge/cli/internal/play"
	"github.com/gymbridge/gymbridge/cli/internal/video"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/format/atomicfile"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/envname"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
	"github.com/gymbridge/gymbridge/internal/store/curve"
)

const readmeFile = "README.md"

// ownFiles are all that a card may have. With a run's names, it opens as a run folder does.
var ownFiles = []string{readmeFile, store.PolicyFile, store.ConfigFile, store.CurveFile, "replay.mp4", "replay.gif"}

// Options say what a card is made from. Their Target must be a run folder.
type Options struct {
	play.Options
	Episodes int
	// Out is the folder to write, and Force allows replacing an earlier card there.
	Out   string
	Force bool
	// Video is mp4, gif, none, or empty for the usual format.
	Video string
	// Program is the name of the running command, without its folder.
	Program string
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

// Write evaluates the policy afresh and writes its card. It leaves the folder's other files alone.
func Write(ctx context.Context, opts Options) (*Report, error) {
	config, err := opts.check()
	if err != nil {
		return nil, err
	}
	// The run's own episodes chose its best policy, and would flatter it.
	picking, _ := config.EvalSeeds()
	opts.Changes = append([]string{fmt.Sprint("seed=", picking+1)}, opts.Changes...)
	played, err := experiment.RunConfig(opts.Target, opts.Changes...)
	if err != nil {
		return nil, err
	}
	player, err := play.Open(opts.Options)
	if err != nil {
		return nil, err
	}
	run := store.At(opts.Target)
	p := &page{Config: config, Played: played, Policy: player.File, Program: opts.Program, Best: opts.Best, Versions: run.Versions()}
	if p.Evaluation, err = player.Play(ctx, play.Output{Episodes: opts.Episodes}); err != nil {
		return nil, err
	}
	var result experiment.Result
	_, _ = run.ReadJSON(store.ResultFile, &result) // Without a result, the run counts as unfinished.
	p.Steps = result.Steps
	p.redact()

	files, notes := map[string][]byte{store.ConfigFile: settings.Of(config, config.Learner).YAML()}, []string{}
	// addPicture returns the name of the file that draw makes, or notes why there is none.
	addPicture := func(what, name string, draw func(path string) error) string {
		data, err := inScratchFolder(name, draw)
		if err != nil {
			notes = append(notes, fmt.Sprintf("the card has no %s: %v", what, err))
			return ""
		}
		files[name] = data
		return name
	}
	if opts.Video != "none" {
		p.Video = addPicture("video", "replay."+cmp.Or(opts.Video, video.UsualFormat()), func(path string) error {
			_, err := player.Play(ctx, play.Output{Video: path})
			return err
		})
	}
	notes = append(notes, p.notes()...)
	if !p.Cloned() { // A clone plays no episodes in training.
		// The curve is drawn anew, since an unfinished run has none, and an old one may have the env's path in its title.
		p.Curve = addPicture("curve", store.CurveFile, func(path string) error { return curve.Draw(run, path, printable(config.Algo+" on "+p.Name())) })
	}
	var policy bytes.Buffer
	files[readmeFile], err = p.render()
	if err = cmp.Or(ctx.Err(), err, p.Policy.Write(&policy)); err != nil {
		return nil, err
	}
	files[store.PolicyFile] = policy.Bytes()
	report := &Report{opts.Out, slices.Sorted(maps.Keys(files)), *p.Evaluation, played.Seed, notes}
	report.Env = config.Env
	return report, opts.replace(files)
}

// inScratchFolder returns the content of the file that write makes.
func inScratchFolder(name string, write func(path string) error) ([]byte, error) {
	dir, err := os.MkdirTemp("", "gymbridge-card-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	if err := write(filepath.Join(dir, name)); err != nil {
		return nil, err
	}
	return os.ReadFile(filepath.Join(dir, name))
}

// check refuses a wrong call before any work, and returns the run's config.
func (o Options) check() (*experiment.Config, error) {
	switch {
	case o.Out == "":
		return nil, usage.Errorf("name the folder to write, as in --out my-model")
	case !slices.Contains([]string{"", "mp4", "gif", "none"}, o.Video):
		return nil, usage.Errorf("--video is %q; give mp4, gif or none", o.Video)
	case o.Video == "mp4" && video.UsualFormat() != "mp4":
		return nil, usage.Errorf("--video mp4 needs ffmpeg on the PATH; install it, or give --video gif")
	}
	config, err := experiment.RunConfig(o.Target)
	if err != nil {
		return nil, err
	}
	if own := envname.Short(config.Env); o.Env != "" && envname.Short(o.Env) != own {
		return nil, usage.Errorf("a card reports on the run's own env, %s; --env can only say where that has moved", own)
	}
	return config, o.checkFree()
}

// checkFree refuses a folder in which a card would harm a run, or replace a file without Force.
func (o Options) checkFree() error {
	if info, err := os.Stat(o.Out); err == nil && !info.IsDir() {
		return usage.Errorf("%s is a file; give a folder for the card", o.Out)
	}
	has := func(name string) bool {
		_, err := os.Lstat(filepath.Join(o.Out, name))
		return err == nil
	}
	if slices.ContainsFunc([]string{store.CheckpointFile, store.MetricsFile, store.VersionsFile}, has) {
		return usage.Errorf("%s holds a run, whose files a card would replace; choose another --out", o.Out)
	}
	if i := slices.IndexFunc(ownFiles, has); i >= 0 && !o.Force {
		return usage.Errorf("%s already has a %s; choose another --out, or add --force to replace the card's files there", o.Out, ownFiles[i])
	}
	return nil
}

// replace also removes what an earlier card had and this one lacks, since that shows another policy.
func (o Options) replace(files map[string][]byte) error {
	if err := o.checkFree(); err != nil { // The folder may have changed during the evaluation.
		return err
	}
	if err := os.MkdirAll(o.Out, 0o777); err != nil {
		return usage.Errorf("cannot make the card's folder: %w; choose another with --out", err)
	}
	for _, name := range slices.Backward(ownFiles) { // The README comes last, once all that it tells of is there.
		path := filepath.Join(o.Out, name)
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
