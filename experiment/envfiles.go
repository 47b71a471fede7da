package experiment

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/gymbridge/gymbridge/internal/settings/envname"
	"github.com/gymbridge/gymbridge/internal/settings/redact"
)

// codeNames points to the names of the env, its wrappers and the opponent, each of which may be file.py:Name.
func (c *Config) codeNames() []*string {
	names := []*string{&c.Env, &c.EvalOpponent}
	for i := range c.Wrappers {
		names = append(names, &c.Wrappers[i].Name)
	}
	return names
}

// findMovedFiles looks in the run folder for each Python file of the config that is no
// longer at its path. For a pickled env, it also looks where a sweep, a study or a run
// without a folder of the user's choice keeps it.
func (c *Config) findMovedFiles(dir string) {
	if len(c.Remote) > 0 { // The paths are those of a server.
		return
	}
	for _, name := range c.codeNames() {
		findMovedFile(name, dir)
	}
}

func findMovedFile(name *string, dir string) {
	path, file := pythonFile(*name)
	if _, err := os.Stat(path); file == "" || err == nil {
		return
	}
	places := []string{"."}
	if envname.IsPickled(file) { // Its name is a digest, so a file of the same name holds the same env.
		places = append(places, "..", "../envs", "../..", "../../..")
	}
	for _, place := range places {
		candidate, _ := filepath.Abs(filepath.Join(dir, place, file))
		if _, err := os.Stat(candidate); err == nil {
			*name = candidate + strings.TrimPrefix(*name, path)
			return
		}
	}
}

// keepPickledFiles copies the pickled env and wrappers into the run folder, which can then be moved by itself.
func (r *run) keepPickledFiles() error {
	for _, name := range r.config.codeNames() {
		path, file := pythonFile(*name)
		if !envname.IsPickled(file) || r.folder.Has(file) || len(r.config.Remote) > 0 {
			continue
		}
		source, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if err := r.folder.Write(file, source); err != nil {
			return err
		}
	}
	return nil
}

// pythonFile returns the path in file.py:Name and its last element, or nothing for another kind of name.
func pythonFile(name string) (path, file string) {
	class := ":" + envname.Short(name)
	if path = strings.TrimSuffix(name, class); path == name || !strings.HasSuffix(strings.ToLower(path), ".py") {
		return "", ""
	}
	return path, strings.TrimSuffix(redact.Name(name), class)
}
