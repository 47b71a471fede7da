package store

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/gofrs/flock"

	"github.com/gymbridge/gymbridge/internal/format/atomicfile"
	"github.com/gymbridge/gymbridge/internal/settings/envname"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// The lock turns a second writer away. Where it cannot, because the folder was
// deleted or the file system has no locks, the owner file stops the first writer.
const lockFile, ownerFile = ".lock", ".owner"

// ErrLost marks a folder that is no longer the one that was claimed.
var ErrLost = errors.New("is no longer this run's folder")

// Writer is a run folder that this process has locked.
type Writer struct {
	Run
	// LockErr is why the folder is open without its lock, if it is.
	LockErr error

	lock  *flock.Flock
	token string // the content of the owner file, once the folder is claimed
}

var unsafeInName = regexp.MustCompile(`[^\w.=+-]+`)

// Name returns a folder name for a run, which any shell and file system accepts.
func Name(algo, env string, seed uint64) string {
	return fmt.Sprintf("%s-%.60s-seed%d", algo, unsafeInName.ReplaceAllString(envname.Short(env), "_"), seed)
}

// CheckFree refuses a folder in which a new run would overwrite a file.
func (r Run) CheckFree() error {
	if r.Dir == "" {
		return nil
	}
	if info, err := os.Stat(r.Dir); err == nil && !info.IsDir() {
		return usage.Errorf("%s is a file; give a folder for the run", r.Dir)
	}
	if r.Has(ConfigFile) {
		return usage.Errorf("%s already holds a run (it has %s); choose another --out, or continue it with: %s resume %s", r.Dir, ConfigFile, usage.Program(), usage.Quote(r.Dir))
	}
	tracked, _ := fs.Glob(os.DirFS(r.Dir), TrackingFile("*")) // The pattern is valid.
	for _, name := range append([]string{MetricsFile, PolicyFile, BestFile, CheckpointFile, CurveFile, VersionsFile, HealthFile, ResultFile}, tracked...) {
		if r.Has(name) {
			return usage.Errorf("%s already holds a run's %s; choose another --out, or move that file away", r.Dir, name)
		}
	}
	return nil
}

// Create makes and locks the folder of a new run. If dir is empty, it takes
// the first that is free of runs/name, runs/name-2 and so on.
func Create(dir, name string) (*Writer, error) {
	var err error
	if dir == "" {
		dir, err = makeNumbered(filepath.Join("runs", name))
	} else {
		err = os.MkdirAll(dir, 0o777)
	}
	if err != nil {
		return nil, usage.Errorf("cannot make the run folder: %w; choose another with --out", err)
	}
	w, err := lock(dir)
	if err != nil {
		return nil, err
	}
	if err := w.CheckFree(); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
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

// Lock locks the folder of an existing run.
func Lock(dir string) (*Writer, error) {
	if err := At(dir).Check(); err != nil {
		return nil, err
	}
	return lock(dir)
}

// lock takes a lock that the system releases when its process dies.
func lock(dir string) (*Writer, error) {
	// Whoever can read the file can lock it, so a teammate can take the run over.
	w := &Writer{Run: At(dir), lock: flock.New(filepath.Join(dir, lockFile), flock.SetPermissions(0o644))}
	locked, err := w.lock.TryLock()
	if w.LockErr = err; err == nil && !locked {
		return nil, usage.Errorf("another process is writing the run in %s; wait for it, or stop it", dir)
	}
	return w, nil
}

// Claim marks the folder as this run's until Close, for [Writer.CheckOwner].
func (w *Writer) Claim() error {
	if w.token != "" {
		return w.CheckOwner()
	}
	token := rand.Text()
	if err := atomicfile.WriteBytes(w.Path(ownerFile), []byte(token)); err != nil {
		return usage.Errorf("cannot write to the run folder: %w", err)
	}
	w.token = token
	return nil
}

// CheckOwner returns an [ErrLost] if a claimed folder has since been deleted,
// moved or claimed by another process.
func (w *Writer) CheckOwner() error {
	if w.token == "" {
		return nil
	}
	token, err := os.ReadFile(w.Path(ownerFile))
	if errors.Is(err, fs.ErrNotExist) || err == nil && string(token) != w.token {
		return fmt.Errorf("%s %w: it was deleted or moved, or another run has taken it over; this one has stopped, and writes nothing more", w.Dir, ErrLost)
	}
	return nil // A read that fails in another way proves nothing.
}

// Write replaces one of the run's files atomically.
func (w *Writer) Write(name string, data []byte) error {
	if err := w.CheckOwner(); err != nil {
		return err
	}
	return atomicfile.WriteOwned(w.Path(name), atomicfile.Bytes(data))
}

// WriteJSON replaces one of the run's files atomically with value as JSON.
func (w *Writer) WriteJSON(name string, value any) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return fmt.Errorf("writing %s: %w", w.Path(name), err)
	}
	return w.Write(name, append(text, '\n'))
}

// Remove deletes one of the run's files, if it exists.
func (w *Writer) Remove(name string) error {
	if err := w.CheckOwner(); err != nil {
		return err
	}
	if err := os.Remove(w.Path(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Close gives up the claim and the lock.
func (w *Writer) Close() error {
	if w.token != "" {
		_ = w.Remove(ownerFile) // The next claim replaces an owner file that stays.
	}
	return w.lock.Close()
}
