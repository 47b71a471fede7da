//go:build unix

package cli_test

import (
	"bufio"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// watchedRun returns a run that never ends by itself, a pipe for its output, and a check that it saves and exits.
func watchedRun(t *testing.T, flag string) (cmd *exec.Cmd, reader, writer *os.File, expectSaved func()) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	cmd = exec.CommandContext(ctx, "gymbridge", strings.Fields("train ppo CartPole-v1 --steps 1e12 --checkpoint-every 0 --threads 1 --envs 1 "+
		"--set n_steps=8 --set batch_size=8 --set log_every=1 --set net_arch=4 --out . "+flag)...)
	cmd.Dir = t.TempDir()
	reader, writer, err := os.Pipe()
	if _, stdinErr := cmd.StdinPipe(); errors.Join(err, stdinErr) != nil {
		t.Fatal(err, stdinErr)
	}
	t.Cleanup(func() { cancel(); reader.Close(); writer.Close() })
	return cmd, reader, writer, func() {
		_ = cmd.Wait() // the status says it all
		if _, err := os.Stat(filepath.Join(cmd.Dir, "checkpoint.safetensors")); err != nil || cmd.ProcessState.ExitCode() != 130 {
			t.Errorf("the run ended with %v, and its checkpoint: %v", cmd.ProcessState, err)
		}
	}
}

func TestASignalSavesARunWhoseReaderHasStalled(t *testing.T) {
	cmd, _, writer, expectSaved := watchedRun(t, "--events")
	cmd.Stdout, cmd.Stderr = writer, writer
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	for before := int64(-1); ; time.Sleep(300 * time.Millisecond) { // until the full pipe holds the run up
		if info, err := os.Stat(filepath.Join(cmd.Dir, "metrics.csv")); err == nil && info.Size() > 1000 {
			if info.Size() == before {
				break
			}
			before = info.Size()
		}
	}
	_ = cmd.Process.Signal(syscall.SIGTERM)
	expectSaved()
}

func TestAwaitEndsWhenItsReaderLeaves(t *testing.T) {
	cmd, reader, writer, expectSaved := watchedRun(t, "--await")
	cmd.Stdout = writer
	if err := errors.Join(cmd.Start(), writer.Close()); err != nil {
		t.Fatal(err)
	}
	for lines := bufio.NewScanner(reader); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), `{"event":"metrics"`) {
			break
		}
	}
	reader.Close()
	expectSaved()
}

func TestAwaitEndsWithoutStdout(t *testing.T) {
	cmd, _, _, expectSaved := watchedRun(t, "--await")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	expectSaved()
}
