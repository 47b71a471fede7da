package tensorboard

import (
	"bufio"
	"context"
	"errors"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// follow starts TensorBoard's reader on dir, and returns a check of what it shows.
func follow(t *testing.T, dir string) (expect func(want string)) {
	reader := exec.CommandContext(context.WithoutCancel(t.Context()), testenv.Python(t), "testdata/follow.py", dir)
	reader.Stderr = t.Output()
	requests, err := reader.StdinPipe()
	check(t, err)
	replies, err := reader.StdoutPipe()
	check(t, err)
	check(t, reader.Start())
	t.Cleanup(func() { requests.Close(); check(t, reader.Wait()) })
	lines := bufio.NewScanner(replies)
	return func(want string) {
		t.Helper()
		_, err := io.WriteString(requests, "\n")
		check(t, err)
		if lines.Scan(); lines.Text() != want {
			t.Errorf("TensorBoard read %q, want %q", lines.Text(), want)
		}
	}
}

func TestTensorBoardFollowsAnOpenFile(t *testing.T) {
	dir := t.TempDir()
	expect := follow(t, dir)
	w, err := Open(dir, math.MaxInt)
	check(t, err)
	defer w.Close()
	check(t, w.Add(0, time.UnixMilli(1500), Scalar{"a/b", -2.5}, Scalar{"c\xff", math.NaN()}))
	expect("a/b@0,1.5=-2.5 c?@0,1.5=nan")
	check(t, w.Add(5_000_000_000, time.Unix(2, 0), Scalar{"a/b", 7}))
	expect("a/b@0,1.5=-2.5 a/b@5000000000,2.0=7.0 c?@0,1.5=nan")
}

func TestTensorBoardFollowsARunThatRedoesSteps(t *testing.T) {
	dir := t.TempDir()
	w, err := Open(dir, 0)
	check(t, err)
	write := func(value float64, steps ...int) {
		for _, step := range steps {
			check(t, w.Add(step, time.Unix(1, 0), Scalar{"a", value}))
		}
		_, err = w.file.Write(frame([]byte("torn by a kill"))[:20])
		check(t, errors.Join(err, w.Close()))
	}
	trim := func(lastStep, want int) {
		t.Helper()
		if w, err = Open(dir, lastStep); err != nil || w.Kept() != want {
			t.Errorf("trimming at %d keeps up to %d, with %v; want %d", lastStep, w.Kept(), err, want)
		}
	}
	expect := follow(t, dir)
	write(1, 10, 20, 30)
	expect("a@10,1.0=1.0 a@20,1.0=1.0 a@30,1.0=1.0")
	trim(15, 10)
	write(2, 20)
	expect("a@10,1.0=1.0 a@20,1.0=2.0")
	trim(99, 20)
	write(3, 30)
	expect("a@10,1.0=1.0 a@20,1.0=2.0 a@30,1.0=3.0")
	trim(0, 0)
	write(4, 10)
	expect("a@10,1.0=4.0")
}

func TestTrimLeavesOtherFiles(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "run[1]*")
	const theirs = "events.out.tfevents.1700000000.laptop.1.0"
	check(t, os.Mkdir(dir, 0o755))
	check(t, os.WriteFile(filepath.Join(dir, theirs), []byte("torn"), 0o644))
	for range 2 {
		w, err := Open(dir, math.MaxInt)
		check(t, err)
		check(t, w.Add(1, time.Now(), Scalar{"a", 1}))
		check(t, w.Close())
	}
	w, err := Open(dir, 1)
	if check(t, err); w.Kept() != 1 {
		t.Error("the folder's name was taken for a pattern")
	}
	_, err = Open(dir, 0)
	check(t, err)
	if left, _ := os.ReadFile(filepath.Join(dir, theirs)); string(left) != "torn" {
		t.Errorf("left %q", left)
	}
}
