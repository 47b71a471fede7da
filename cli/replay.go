package cli

import (
	"os/exec"
	"path/filepath"

	"github.com/spf13/cobra"
)

// usualVideoFormat prefers MP4, which is far smaller than a GIF but needs ffmpeg.
func usualVideoFormat() string {
	if _, err := exec.LookPath("ffmpeg"); err != nil {
		return "gif"
	}
	return "mp4"
}

// replay films the first episode of a call's evaluation of a run, and returns the file, which is in dir.
func replay(cmd *cobra.Command, call evalCall, run, dir, format string) (string, error) {
	call.video, call.episodes = filepath.Join(dir, "replay."+format), count{}
	if _, err := call.run(cmd, run); err != nil {
		return "", err
	}
	return call.video, nil
}
