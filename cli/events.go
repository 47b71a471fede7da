package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gymbridge/gymbridge/experiment"
)

// eventStream prints a run as JSON lines, which docs/events.md describes.
type eventStream struct {
	cmd       *cobra.Command
	on, await bool
	answers   *bufio.Reader
}

func addEventFlags(cmd *cobra.Command) *eventStream {
	s := &eventStream{cmd: cmd}
	cmd.Flags().BoolVar(&s.on, "events", false, "print progress, metrics and the result on stdout, as JSON lines")
	cmd.Flags().BoolVar(&s.await, "await", false, `as --events, and after each row of metrics read "continue" or "stop" from stdin`)
	return s
}

func (s *eventStream) wanted() bool { return s.on || s.await }

// attach adds the stream to those who watch a run.
func (s *eventStream) attach(opts *experiment.Options) {
	show := opts.Progress
	opts.Hook = s.row
	opts.Progress = func(p experiment.Progress) {
		show(p)
		_ = s.print(map[string]any{ // a reader that has left fails the next row
			"event": "progress", "step": p.Steps, "total": p.Total, "steps_per_second": p.StepsPerSecond, "train_return": p.TrainReturn, "reward_per_step": p.RewardPerStep,
		})
	}
}

func (s *eventStream) print(line any) error { return json.NewEncoder(s.cmd.OutOrStdout()).Encode(line) }

func (s *eventStream) row(e experiment.Event) error {
	line := struct {
		Kind string `json:"event"`
		experiment.Event
	}{"metrics", e}
	if e.Evaluation != nil {
		line.Kind = "evaluation"
	}
	if err := s.print(line); err != nil {
		return fmt.Errorf("%w: the events cannot be printed (%v)", errInterrupted, err) //nolint:errorlint // a broken pipe must not hide where the run is saved
	}
	if !s.await {
		return nil
	}
	return s.answer(s.cmd.Context())
}

func (s *eventStream) answer(ctx context.Context) error {
	if s.answers == nil {
		s.answers = bufio.NewReader(s.cmd.InOrStdin())
	}
	read := make(chan error, 1)
	go func() {
		switch line, err := s.answers.ReadString('\n'); {
		case strings.TrimSpace(line) == "continue":
			read <- nil
		case strings.TrimSpace(line) == "stop":
			read <- experiment.ErrStop
		case err == io.EOF && line == "":
			read <- fmt.Errorf("%w: --await needs an answer, but stdin has ended", errInterrupted)
		case err != nil && err != io.EOF:
			read <- fmt.Errorf("--await cannot read its answer: %w", err)
		default:
			read <- fmt.Errorf(`--await takes a line with "continue" or "stop", not %.40q`, line)
		}
	}()
	for {
		select {
		case err := <-read:
			return err
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(readerPatience):
			if out, ok := s.cmd.OutOrStdout().(*output); ok && !out.hasReader() {
				return fmt.Errorf("%w: --await needs an answer, but nothing reads stdout", errInterrupted)
			}
		}
	}
}

func (s *eventStream) result(r *experiment.Result) error {
	return s.print(struct {
		Kind string `json:"event"`
		*experiment.Result
	}{"result", r})
}
