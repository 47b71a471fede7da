package sweep

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
)

// local runs jobs as children of this process.
type local struct {
	binary string
	// cores is each job's share. Threads and workers both go by GOMAXPROCS.
	cores int
	track []string
}

func (l local) run(ctx context.Context, r *Run, log *os.File, progress func(steps int)) error {
	cmd := exec.CommandContext(ctx, l.binary, JobArgs...)
	cmd.Env = append(os.Environ(), fmt.Sprint("GOMAXPROCS=", max(l.cores, r.config.Threads)))
	cmd.Stderr = log
	input, err1 := cmd.StdinPipe()
	output, err2 := cmd.StdoutPipe()
	ordered := make(chan struct{})
	cmd.Cancel = func() error {
		<-ordered
		_, _ = io.WriteString(input, "stop\n")
		return os.ErrProcessDone // a run that finishes all the same has not failed
	}
	if err := cmp.Or(err1, err2); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	o := newOrder(r.Dir, r.config, l.track)
	o.Until = r.until
	_ = json.NewEncoder(input).Encode(o) // Wait tells why the job has left
	close(ordered)
	var cause error
	for lines := bufio.NewReader(output); ; {
		var e event
		if line, _ := lines.ReadBytes('\n'); len(line) == 0 {
			break
		} else if json.Unmarshal(line, &e) != nil {
			_, _ = log.Write(line)
		} else if e.Error != "" {
			cause = e.cause()
		} else {
			progress(e.Steps)
		}
	}
	if err := cmd.Wait(); err != nil {
		return cmp.Or(cause, fmt.Errorf("its process died (%w)", err))
	}
	return nil
}
