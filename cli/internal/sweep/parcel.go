package sweep

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/natefinch/atomic"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/format/atomicfile"
	"github.com/gymbridge/gymbridge/internal/runs/runfolder"
)

const (
	maxCodeBytes = 32 << 20
	eventFiles   = "*tfevents*"
)

// parcel is a run that is away on a node. There it lies in run/, and works in
// code/ beside it. Its folder here stays locked.
type parcel struct {
	run    *Run
	folder *runfolder.Folder
	order  order
	files  map[string]string
	inbox  string
	// roots are the folders of code that have been added.
	roots []string
}

func pack(r *Run) (p *parcel, err error) {
	p = &parcel{run: r, files: map[string]string{}, inbox: filepath.Join(r.Dir, ".incoming")}
	config := r.config
	config.Python, config.Wrappers = "", slices.Clone(config.Wrappers)
	config.Env, err = p.addCode(config.Env)
	for i := 0; err == nil && i < len(config.Wrappers); i++ {
		config.Wrappers[i].Name, err = p.addCode(config.Wrappers[i].Name)
	}
	if err != nil {
		return nil, err
	}
	p.order = newOrder("../run", config, nil)
	p.order.Until = r.until
	if runfolder.Check(r.Dir) == nil {
		p.folder, err = runfolder.Open(r.Dir)
	} else {
		p.folder, err = runfolder.Create(r.Dir, "")
	}
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(os.RemoveAll(p.inbox), os.Mkdir(p.inbox, 0o777), p.addRun(config.Source)); err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

// addRun adds what a run resumes from, if it has begun.
func (p *parcel) addRun(there experiment.Source) error {
	if !p.folder.Has(runfolder.Config) {
		return nil
	}
	versions, _ := fs.Glob(os.DirFS(p.run.Dir), "versions*.json")
	events, _ := fs.Glob(os.DirFS(p.run.Dir), eventFiles)
	for _, name := range slices.Concat(versions, events, []string{runfolder.Metrics, runfolder.Checkpoint, runfolder.Result}) {
		if p.folder.Has(name) {
			p.files["run/"+name] = p.folder.Path(name)
		}
	}
	p.files["run/"+runfolder.Config] = filepath.Join(p.inbox, runfolder.Config)
	return copyConfig(p.run.Dir, p.inbox, there)
}

// copyConfig writes a run's config into a folder, with another machine's paths.
func copyConfig(from, to string, paths experiment.Source) error {
	config, err := experiment.RunConfig(from)
	if err != nil {
		return err
	}
	config.Env, config.Wrappers, config.Python = paths.Env, paths.Wrappers, paths.Python
	return atomicfile.WriteBytes(filepath.Join(to, runfolder.Config), fieldsOf(config).YAML())
}

func (p *parcel) close() {
	_ = os.RemoveAll(p.inbox)
	_ = p.folder.Close()
}

// addCode adds the user's code behind an env or a wrapper, and returns its name on the
// node. That is the .py files in the folder that it is imported from, and in the
// packages there.
func (p *parcel) addCode(env string) (string, error) {
	root, file, name := locate(env)
	if root == "" {
		return env, nil
	}
	place := p.placeOf(root)
	var size int64
	err := fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		here := filepath.Join(root, path)
		if err != nil || entry.IsDir() {
			if path != "." && !isPackage(here) && !strings.HasPrefix(file, path+"/") {
				return fs.SkipDir
			}
			return err
		}
		if info, err := os.Stat(here); err == nil && info.Mode().IsRegular() && (filepath.Ext(path) == ".py" || path == file) {
			p.files["code/"+place+path] = here
			if size += info.Size(); size > maxCodeBytes {
				return fmt.Errorf("%s has over %d MiB of Python to send; move %s to a folder of its own", root, maxCodeBytes>>20, file)
			}
		}
		return nil
	})
	return place + name, err
}

// placeOf returns where a folder's code lies below code/. Modules are imported from
// the working directory. Other folders are kept apart, since their files may have the same names.
func (p *parcel) placeOf(root string) string {
	if working, _ := os.Getwd(); root == "." || root == working {
		return ""
	}
	if !slices.Contains(p.roots, root) {
		p.roots = append(p.roots, root)
	}
	return fmt.Sprintf("folder-%d/", slices.Index(p.roots, root))
}

// locate returns the folder that an env is imported from, its file below that,
// and its name for a process that works there. All are empty for an installed env.
func locate(env string) (root, file, name string) {
	colon := strings.LastIndex(env, ":")
	if colon < 0 {
		return "", "", ""
	}
	where := env[:colon]
	if !isFileEnv(env) {
		module := strings.ReplaceAll(where, ".", "/")
		for _, file := range []string{module + ".py", module + "/__init__.py"} {
			if filepath.IsLocal(file) && exists(file) {
				return ".", file, env
			}
		}
	}
	where, err := filepath.Abs(where)
	if err != nil || !isFileEnv(env) || !exists(where) {
		return "", "", ""
	}
	for root, file = filepath.Dir(where), filepath.Base(where); isPackage(root) && root != filepath.Dir(root); root = filepath.Dir(root) {
		file = filepath.Base(root) + "/" + file
	}
	return root, file, file + env[colon:]
}

func isFileEnv(env string) bool { return strings.Contains(strings.ToLower(env), ".py:") }

func isPackage(dir string) bool { return exists(filepath.Join(dir, "__init__.py")) }

// unpack moves a copy that came back into the folder, in an order that leaves a
// run to resume if we are killed between any two files.
func (p *parcel) unpack(dir string, log io.Writer) error {
	defer os.RemoveAll(dir)
	if !exists(filepath.Join(dir, runfolder.Config)) {
		return nil // it never began
	}
	entries, err := os.ReadDir(dir)
	if err = cmp.Or(err, p.bringHome(dir)); err != nil {
		return err
	}
	rank := map[string]int{runfolder.Config: -1, runfolder.Checkpoint: 1, runfolder.Result: 2}
	slices.SortStableFunc(entries, func(a, b fs.DirEntry) int { return rank[a.Name()] - rank[b.Name()] })
	if err := p.folder.Remove(runfolder.Result); err != nil {
		return err
	}
	for _, entry := range entries {
		from, to := filepath.Join(dir, entry.Name()), p.folder.Path(entry.Name())
		if isEvents, _ := filepath.Match(eventFiles, entry.Name()); isEvents {
			if err := overwrite(from, to); err != nil {
				fmt.Fprintf(log, "warning: bringing back the events for TensorBoard: %v\n", err)
			}
		} else if err := syncAndMove(from, to); err != nil {
			return err
		}
	}
	return nil
}

// overwrite copies a file onto an earlier state of itself. A running TensorBoard
// holds that one open, and would never see a replacement.
func overwrite(from, to string) error {
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return cmp.Or(err, file.Truncate(int64(len(data))), file.Close())
}

func syncAndMove(from, to string) error {
	file, err := os.OpenFile(from, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if err := cmp.Or(file.Sync(), file.Close()); err != nil {
		return err
	}
	return atomic.ReplaceFile(from, to)
}

// bringHome puts this machine's paths in place of the node's.
func (p *parcel) bringHome(dir string) error {
	copied := &runfolder.Folder{}
	copied.Dir = dir
	err := copyConfig(dir, dir, p.run.config.Source)
	if result := readResult(dir); result != nil {
		result.Run, result.Env = p.run.Dir, p.run.Env
		err = cmp.Or(err, copied.WriteJSON(runfolder.Result, result))
	}
	return err
}
