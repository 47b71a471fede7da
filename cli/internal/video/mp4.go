package video

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

const scratchName = "video.mp4"

// mp4Encoder pipes raw frames to ffmpeg, which writes under a fixed name in a
// scratch folder. So it never gets to read a user's path as an option or a URL.
type mp4Encoder struct {
	ctx     context.Context
	ffmpeg  string
	fps     float64
	scratch string
	process *exec.Cmd
	frames  io.WriteCloser
	stderr  strings.Builder
}

// UsualFormat prefers mp4, which is far smaller than gif but needs ffmpeg.
func UsualFormat() string {
	if _, err := exec.LookPath("ffmpeg"); err != nil {
		return "gif"
	}
	return "mp4"
}

func newMP4(ctx context.Context, fps float64) (*mp4Encoder, error) {
	ffmpeg, err := exec.LookPath("ffmpeg")
	if err != nil {
		return nil, errors.New("an MP4 needs ffmpeg on PATH; install it, or name a .gif")
	}
	return &mp4Encoder{ctx: ctx, ffmpeg: ffmpeg, fps: fps}, nil
}

func (m *mp4Encoder) start(size image.Point) (err error) {
	if m.scratch, err = os.MkdirTemp("", "gymbridge-video"); err != nil {
		return err
	}
	process := exec.CommandContext(m.ctx, m.ffmpeg, "-loglevel", "error",
		"-f", "rawvideo", "-pixel_format", "rgba", "-video_size", fmt.Sprintf("%dx%d", size.X, size.Y),
		"-framerate", strconv.FormatFloat(m.fps, 'f', -1, 64), "-i", "pipe:0",
		// Players want yuv420p, and that wants even sides.
		"-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2", "-pix_fmt", "yuv420p", "-movflags", "+faststart", scratchName)
	process.Dir, process.Stderr = m.scratch, &m.stderr
	if m.frames, err = process.StdinPipe(); err != nil {
		return err
	}
	if err := process.Start(); err != nil {
		return err
	}
	m.process = process
	return nil
}

func (m *mp4Encoder) add(frame *image.RGBA) error {
	if m.process == nil {
		if err := m.start(frame.Rect.Size()); err != nil {
			return err
		}
	}
	if _, err := m.frames.Write(frame.Pix); err != nil {
		return cmp.Or(m.wait(), err)
	}
	return nil
}

func (m *mp4Encoder) wait() error {
	m.frames.Close()
	err := m.process.Wait()
	m.process = nil
	if err != nil {
		return cmp.Or(m.ctx.Err(), fmt.Errorf("ffmpeg failed (%w): %s", err, strings.TrimSpace(m.stderr.String())))
	}
	return nil
}

func (m *mp4Encoder) finish(w io.Writer) error {
	if err := m.wait(); err != nil {
		return err
	}
	file, err := os.Open(filepath.Join(m.scratch, scratchName))
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(w, file)
	return err
}

func (m *mp4Encoder) release() {
	if m.process != nil {
		_ = m.process.Process.Kill()
		_ = m.wait()
	}
	_ = os.RemoveAll(m.scratch)
}
