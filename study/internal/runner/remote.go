package runner

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/format/atomicfile"
	"github.com/gymbridge/gymbridge/internal/store"
	"github.com/gymbridge/gymbridge/internal/traced"
	"github.com/gymbridge/gymbridge/study/internal/values"
)

const (
	maxCodeBytes = 32 << 20
	eventFiles   = "*tfevents*"
)

// remoteRun is a run that trains on a node. There it lies in run/, and works in
// code/ beside that. Its folder on this machine stays locked.
type remoteRun struct {
	folder *store.Writer
	// local has the env, the wrappers and the opponent as this machine names them.
	local   *experiment.Config
	request request
	// files maps paths on the node to those on this machine.
	files map[string]string
	// inbox is where the copies of the run arrive.
	inbox string
	// roots are the folders of code that have been added.
	roots []string
}

// newRemoteRun lists the code that a job needs, and the files that it resumes from.
func newRemoteRun(j job) (r *remoteRun, err error) {
	r = &remoteRun{local: j.config, files: map[string]string{}, inbox: j.Folder.Path(".incoming")}
	config := *j.config
	config.Python, config.Wrappers = "", slices.Clone(config.Wrappers)
	config.Env, err = r.addCode(config.Env)
	for i := 0; err == nil && i < len(config.Wrappers); i++ {
		config.Wrappers[i].Name, err = r.addCode(config.Wrappers[i].Name)
	}
	if err == nil {
		config.EvalOpponent, err = r.addOpponent(config.EvalOpponent)
	}
	if err != nil {
		return nil, err
	}
	if j.Folder.Has(traced.File) {
		r.files["run/"+traced.File] = j.Folder.Path(traced.File)
	}
	r.request = job{j.Run, &config}.request()
	r.request.Dir = "../run"
	if j.Folder.Has(store.ConfigFile) {
		r.folder, err = store.Lock(j.Folder.Dir)
	} else {
		r.folder, err = store.Create(j.Folder.Dir, "")
	}
	if err != nil {
		return nil, err
	}
	if err = cmp.Or(os.RemoveAll(r.inbox), os.Mkdir(r.inbox, 0o777)); err == nil && j.Folder.Has(store.ConfigFile) {
		for _, pattern := range []string{"versions*.json", eventFiles, store.MetricsFile, store.CheckpointFile, store.ResultFile} {
			for _, path := range glob(j.Folder.Dir, pattern) {
				r.files["run/"+filepath.Base(path)] = path
			}
		}
		r.files["run/"+store.ConfigFile] = filepath.Join(r.inbox, store.ConfigFile)
		err = copyConfig(j.Folder.Dir, r.inbox, &config)
	}
	if err != nil {
		r.close()
	}
	return r, err
}

// copyConfig writes a run's config into a folder, with another machine's paths.
func copyConfig(from, to string, paths *experiment.Config) error {
	config, err := experiment.RunConfig(from)
	if err != nil {
		return err
	}
	config.Env, config.Wrappers, config.Python = paths.Env, paths.Wrappers, paths.Python
	config.EvalOpponent = paths.EvalOpponent
	return atomicfile.WriteBytes(filepath.Join(to, store.ConfigFile), values.Of(config).YAML())
}

func (r *remoteRun) close() {
	_ = os.RemoveAll(r.inbox)
	_ = r.folder.Close()
}

// addOpponent adds the policy or the code of eval_opponent, and returns its name on the node.
func (r *remoteRun) addOpponent(name string) (_ string, err error) {
	const there = "opponent.safetensors"
	if !filepath.IsAbs(name) || !exists(name) {
		return r.addCode(name)
	}
	r.files["code/"+there], err = store.FindPolicy(name, false)
	return there, err
}

// addCode adds the user's code behind an env or a wrapper, and returns its name on the node.
// That code is the .py files in the folder that it is imported from, and in the packages there.
func (r *remoteRun) addCode(env string) (string, error) {
	root, file, name := locate(env)
	if root == "" {
		return env, nil
	}
	// Modules are imported from the working directory. Other folders are kept apart, since their files may have the same names.
	place := ""
	if working, _ := os.Getwd(); root != "." && root != working {
		r.roots = append(r.roots, root)
		place = fmt.Sprintf("folder-%d/", slices.Index(r.roots, root))
	}
	var size int64
	return place + name, fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		here := filepath.Join(root, path)
		if err != nil || entry.IsDir() {
			if path != "." && !isPackage(here) && !strings.HasPrefix(file, path+"/") {
				return fs.SkipDir
			}
			return err
		}
		if info, err := os.Stat(here); err == nil && info.Mode().IsRegular() && (filepath.Ext(path) == ".py" || path == file) {
			r.files["code/"+place+path] = here
			if size += info.Size(); size > maxCodeBytes {
				return fmt.Errorf("%s has over %d MiB of Python to send; move %s to a folder of its own", root, maxCodeBytes>>20, file)
			}
		}
		return nil
	})
}

// locate returns the folder that an env is imported from, its file below that,
// and its name for a process that works there. All are empty for an installed env.
func locate(env string) (root, file, name string) {
	colon := strings.LastIndex(env, ":")
	if path, err := filepath.Abs(env[:max(colon, 0)]); err == nil && isFileEnv(env) && exists(path) {
		root = importRoot(path)
		file, _ = filepath.Rel(root, path) // The root lies above the path.
		return root, filepath.ToSlash(file), filepath.ToSlash(file) + env[colon:]
	}
	module := strings.ReplaceAll(env[:max(colon, 0)], ".", "/")
	for _, file := range []string{module + ".py", module + "/__init__.py"} {
		if colon > 0 && !isFileEnv(env) && filepath.IsLocal(file) && exists(file) {
			return ".", file, env
		}
	}
	return "", "", ""
}

// makeAbsolute names an env and its wrappers as a run stores them, without opening them.
func makeAbsolute(source *experiment.Source) {
	absolute := func(name string) string {
		if root, file, there := locate(name); root != "" && isFileEnv(name) {
			return filepath.Join(root, file) + strings.TrimPrefix(there, file)
		}
		return name
	}
	source.Env = absolute(source.Env)
	for i, wrapper := range source.Wrappers {
		if dot := strings.LastIndex(wrapper.Name, "."); dot >= 0 && !strings.Contains(wrapper.Name, ":") { // It is module.Name.
			wrapper.Name = wrapper.Name[:dot] + ":" + wrapper.Name[dot+1:]
		}
		source.Wrappers[i].Name = absolute(wrapper.Name)
	}
}

// receive moves a copy that came back into the folder, with this machine's paths. The
// order of the files leaves a run to resume if the process is killed between any two.
func (r *remoteRun) receive(copied store.Run, log io.Writer) error {
	defer os.RemoveAll(copied.Dir)
	if !copied.Has(store.ConfigFile) {
		return nil // The run never began.
	}
	result := readResult(copied)
	entries, err := os.ReadDir(copied.Dir)
	if err = cmp.Or(err, copyConfig(copied.Dir, copied.Dir, r.local)); err != nil {
		return err
	}
	if err := r.folder.Remove(store.ResultFile); err != nil {
		return err
	}
	rank := map[string]int{store.ConfigFile: -1, store.CheckpointFile: 1}
	slices.SortStableFunc(entries, func(a, b fs.DirEntry) int { return rank[a.Name()] - rank[b.Name()] })
	for _, entry := range entries {
		from, to := copied.Path(entry.Name()), r.folder.Path(entry.Name())
		if isEvents, _ := filepath.Match(eventFiles, entry.Name()); isEvents {
			if err := overwrite(from, to); err != nil {
				fmt.Fprintf(log, "warning: bringing back the events for TensorBoard: %v\n", err)
			}
		} else if entry.Name() != store.ResultFile {
			if err := atomicfile.Move(from, to); err != nil {
				return err
			}
		}
	}
	if result == nil {
		return nil
	}
	result.Run, result.Env = r.folder.Dir, r.local.Env
	if result.EvalMatch != nil {
		result.EvalMatch.Opponent = cmp.Or(r.local.EvalOpponent, result.EvalMatch.Opponent)
	}
	return r.folder.WriteJSON(store.ResultFile, result)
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
