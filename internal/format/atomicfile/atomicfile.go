// Package atomicfile replaces files so that a crash or a full disk leaves
// either the old content or the new, never a mix.
package atomicfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/rogpeppe/go-internal/robustio"
)

// Write replaces path with what fill writes, unless fill fails. Of several
// writers at once, the last to finish leaves its content, whole.
func Write(path string, fill func(io.Writer) error) error {
	return write(path, newWriter(), fill, replace)
}

// WriteOwned is [Write] for a caller that is the file's only writer. Its temporary
// file has a fixed name, so that it reclaims the space of one that a killed process left.
func WriteOwned(path string, fill func(io.Writer) error) error { return write(path, "", fill, replace) }

// Create is [Write] for a file that must be new. Of several writers at once,
// only the first to finish succeeds. The others' errors match [fs.ErrExist].
func Create(path string, fill func(io.Writer) error) error {
	return write(path, newWriter(), fill, add)
}

// newWriter returns what sets a temporary file apart from those of other writers.
func newWriter() string { return fmt.Sprintf(".%x", rand.Uint64()) }

func write(path, writer string, fill func(io.Writer) error, publish func(partial, path string) error) error {
	partial := filepath.Join(filepath.Dir(path), fmt.Sprintf(".%.50s%s.partial", filepath.Base(path), writer))
	err := writeSynced(partial, fill)
	if err == nil {
		err = publish(partial, path)
	}
	if err != nil {
		_ = os.Remove(partial)
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}

// Move replaces path with the finished file at from, which must be on the same file system.
func Move(from, path string) error {
	file, err := os.OpenFile(from, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if err := errors.Join(file.Sync(), file.Close()); err != nil {
		return err
	}
	return replace(from, path)
}

// replace retries on Windows, since a virus scanner or a viewer may hold the file.
func replace(partial, path string) error { return robustio.Rename(partial, path) }

func add(partial, path string) error {
	if os.Link(partial, path) == nil {
		_ = os.Remove(partial) // the content is safe under its name
		return nil
	}
	// Either the name is taken, or the file system has no hard links and an empty file must reserve it.
	reserved, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return fs.ErrExist
	} else if err != nil {
		return err
	}
	return errors.Join(reserved.Close(), replace(partial, path))
}

// Check tells, before any work, why a file that a user named cannot be written.
func Check(path string) error {
	if folder, err := os.Stat(filepath.Dir(path)); err != nil || !folder.IsDir() {
		return fmt.Errorf("cannot write %s: there is no folder %s", path, filepath.Dir(path))
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return fmt.Errorf("cannot write %s: it is a folder; name a file", path)
	}
	return nil
}

// WriteBytes replaces path with data.
func WriteBytes(path string, data []byte) error { return Write(path, Bytes(data)) }

// Bytes returns a fill function that writes data.
func Bytes(data []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}
}

func writeSynced(path string, fill func(io.Writer) error) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	buffered := bufio.NewWriterSize(file, 1<<16)
	if err := fill(buffered); err != nil {
		return err
	}
	if err := buffered.Flush(); err != nil {
		return err
	}
	return file.Sync()
}
