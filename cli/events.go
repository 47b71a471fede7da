package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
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
	cmd.Flags().BoolVar(&s.await, "await", false, `like --events, but wait for "continue" or "stop" on stdin after each row of metrics`)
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
	if err := s.send(line); err != nil || !s.await {
		return err
	}
	for {
		line, err := s.read(s.cmd.Context())
		switch word := strings.TrimSpace(line); {
		case err != nil || word == "continue":
			return err
		case word == "stop":
			return experiment.ErrStop
		case !strings.HasPrefix(word, "{"):
			return fmt.Errorf(`--await takes a line with "continue" or "stop", not %.40q; a request is a JSON object`, line)
		}
		reply := map[string]any{"event": "reply", "error": nil}
		if err := serve(e, line); err != nil {
			reply["error"] = err.Error()
		}
		if err := s.send(reply); err != nil {
			return err
		}
	}
}

// send prints a line that must arrive.
func (s *eventStream) send(line any) error {
	if err := s.print(line); err != nil {
		return fmt.Errorf("%w: the events cannot be printed (%v)", errInterrupted, err) //nolint:errorlint // a broken pipe must not hide where the run is saved
	}
	return nil
}

// serve carries out a request to change settings or to log a value.
func serve(e experiment.Event, line string) error {
	var request struct {
		Set   []string `json:"set"`
		Log   *string  `json:"log"`
		Value *float64 `json:"value"`
	}
	decoder := json.NewDecoder(strings.NewReader(line))
	decoder.DisallowUnknownFields()
	sound := json.Valid([]byte(line)) && decoder.Decode(&request) == nil
	switch {
	case sound && request.Set != nil && request.Log == nil && request.Value == nil:
		return e.Set(request.Set...)
	case sound && request.Set == nil && request.Log != nil && request.Value != nil:
		return e.Log(*request.Log, *request.Value)
	}
	return errors.New(`a request is {"set": ["KEY=VALUE", ...]} or {"log": "NAME", "value": NUMBER}`)
}

// read returns the next line of stdin.
func (s *eventStream) read(ctx context.Context) (string, error) {
	if s.answers == nil {
		s.answers = bufio.NewReader(s.cmd.InOrStdin())
	}
	read := make(chan error, 1)
	var line string
	go func() {
		var err error
		switch line, err = s.answers.ReadString('\n'); {
		case err == io.EOF && line == "":
			read <- fmt.Errorf("%w: --await needs an answer, but stdin has ended", errInterrupted)
		case err != nil && err != io.EOF:
			read <- fmt.Errorf("--await cannot read its answer: %w", err)
		default:
			read <- nil
		}
	}()
	for {
		select {
		case err := <-read:
			return line, err
		case <-ctx.Done():
			return "", context.Cause(ctx)
		case <-time.After(readerPatience):
			if out, ok := s.cmd.OutOrStdout().(*output); ok && !out.hasReader() {
				return "", fmt.Errorf("%w: --await needs an answer, but nothing reads stdout", errInterrupted)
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
