package runner

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/gymbridge/gymbridge/internal/format/atomicfile"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
	"github.com/gymbridge/gymbridge/study/internal/seq"
)

const (
	inputsFile = ".inputs.json"
	// writtenByRuns stands for the digest of a file that has turned out to be an env's output.
	writtenByRuns = "written by the runs"
)

// ErrInputChanged matches the error of a run whose code or data differ from those of the folder's earlier runs.
var ErrInputChanged = errors.New("an input has changed")

// inputs holds the runs of a folder to the same code and data, by a digest of each file that they read.
// It is safe for concurrent use.
type inputs struct {
	out string

	mu      sync.Mutex
	digests map[string]string // by path, as in inputsFile
	// verified has the state in which each file last matched its digest, which spares reading it again.
	verified map[string]fs.FileInfo
}

// readInputs returns the record of a folder that is locked. Until a run has trained, any file may change.
func readInputs(out string) (*inputs, error) {
	in := &inputs{out: out, digests: map[string]string{}, verified: map[string]fs.FileInfo{}}
	text, err := os.ReadFile(in.path())
	if errors.Is(err, fs.ErrNotExist) || !hasTrained(out) {
		return in, nil
	}
	if err == nil {
		err = json.Unmarshal(text, &in.digests)
	}
	if err != nil || in.digests == nil {
		return nil, usage.Errorf("%s is damaged; put the file back as it was, or choose another --out", in.path())
	}
	return in, nil
}

func (in *inputs) path() string { return filepath.Join(in.out, inputsFile) }

// hasTrained reports whether a run of a sweep or a study has logged a row.
func hasTrained(out string) bool {
	return slices.ContainsFunc(append(glob(out, "*/"+store.MetricsFile), glob(out, "*/*/"+store.MetricsFile)...), func(path string) bool {
		metrics, err := store.At(filepath.Dir(path)).Metrics()
		return err != nil || len(metrics.Rows) > 0
	})
}

// recorded returns every file that a run of the folder has read.
func (in *inputs) recorded() []source {
	return seq.Map(slices.Sorted(maps.Keys(in.digests)), func(path string) source { return source{path: path, role: "an input"} })
}

// check refuses files that have changed, and records the files that are new.
func (in *inputs) check(sources []source) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	digests := maps.Clone(in.digests)
	for _, s := range sources {
		info, err := os.Stat(s.path)
		before := in.verified[s.path]
		if err != nil || !info.Mode().IsRegular() || digests[s.path] == writtenByRuns || before != nil && before.Size() == info.Size() && before.ModTime().Equal(info.ModTime()) {
			continue
		}
		digest, err := digestOf(s.path)
		switch recorded := digests[s.path]; {
		case err != nil:
			return usage.Errorf("cannot read %s: %w", s.role, err)
		case recorded == "" || recorded == digest:
			digests[s.path], in.verified[s.path] = digest, info
		case s.mayBeOutput && before != nil: // The file has changed while the runs went on.
			digests[s.path] = writtenByRuns
		default:
			return usage.As(ErrInputChanged, usage.Errorf("%s (%s) has changed since the runs in %s began, so new runs would not be comparable with them; "+
				"put it back, or choose another --out. If the change cannot affect a result, delete %s", s.path, s.role, in.out, in.path()))
		}
	}
	if maps.Equal(digests, in.digests) {
		return nil
	}
	in.digests = digests
	text, err := json.MarshalIndent(digests, "", " ")
	if err != nil {
		return err
	}
	return atomicfile.WriteBytes(in.path(), append(text, '\n'))
}

func digestOf(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return fmt.Sprintf("sha256:%x", hash.Sum(nil)), err
}
