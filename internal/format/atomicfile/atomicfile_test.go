package atomicfile

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

// overlap has a second writer begin and end while the first is halfway. Each writes more than a buffer holds.
func overlap(t *testing.T, save func(string, func(io.Writer) error) error) (kept byte, first, second error) {
	t.Helper()
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	half := func(w io.Writer, b byte) error {
		_, err := w.Write(bytes.Repeat([]byte{b}, 1<<17))
		return err
	}
	first = save(path, func(w io.Writer) error {
		err := half(w, 1)
		second = save(path, func(w io.Writer) error { return errors.Join(half(w, 2), half(w, 2)) })
		return errors.Join(err, half(w, 1))
	})
	data, err := os.ReadFile(path)
	if err != nil || len(data) != 1<<18 || bytes.Count(data, data[:1]) != len(data) {
		t.Fatalf("the file is not one writer's whole content: %d bytes, %v", len(data), err)
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 1 {
		t.Errorf("the folder holds %v", entries)
	}
	return data[0], first, second
}

func TestTheLastOfTwoWritersReplacesTheFile(t *testing.T) {
	if kept, first, second := overlap(t, Write); first != nil || second != nil || kept != 1 {
		t.Errorf("got %v and %v, and the content of writer %d", first, second, kept)
	}
}

func TestOnlyOneOfTwoWritersCreatesTheFile(t *testing.T) {
	if kept, first, second := overlap(t, Create); !errors.Is(first, fs.ErrExist) || second != nil || kept != 2 {
		t.Errorf("got %v and %v, and the content of writer %d", first, second, kept)
	}
}
