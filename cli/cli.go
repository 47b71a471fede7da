// Package cli is the gymbridge command.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/gymbridge/gymbridge/internal/compute/kernel"
	"github.com/gymbridge/gymbridge/internal/compute/sysmem"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
)

// The exit statuses.
const (
	success     = 0
	failure     = 1
	wrongCall   = 2
	interrupted = 130
)

var errInterrupted = errors.New("interrupted")

// Main runs the command and returns its exit status. A program's own main may
// call it with os.Args[1:], once it has registered its envs (envs.Register) and
// learners (experiment.Register).
func Main(args []string) (status int) {
	defer func() {
		if cause := recover(); cause != nil {
			reportPanic(os.Stderr, args, cause, debug.Stack())
			status = failure
		}
	}()
	sysmem.LimitHeap()
	ctx := interruptible()
	called := false // cobra's own errors come before the command is called
	root := rootCommand()
	nameProgram(root)
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		called = true
		return usage.Mark(errors.Join(kernel.Err(), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups()))
	}
	stderr := &output{ctx: ctx, file: os.Stderr}
	root.SetOut(&output{ctx: ctx, file: os.Stdout})
	root.SetErr(stderr)
	root.SetFlagErrorFunc(explainFlag)
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return success
	}
	if ctx.Err() != nil && !errors.Is(err, errInterrupted) && errors.Is(err, context.Canceled) {
		err = errInterrupted
	}
	if write, ok := errors.AsType[*os.PathError](err); ok && write.Path == os.Stdout.Name() && errors.Is(write, syscall.EPIPE) {
		return failure // the reader has had enough, as with `| head`
	}
	fmt.Fprintln(stderr, "gymbridge:", err)
	switch {
	case ctx.Err() != nil || errors.Is(err, errInterrupted):
		return interrupted
	case !called:
		fmt.Fprintf(stderr, "See `%s --help`.\n", cmd.CommandPath())
		return wrongCall
	case errors.Is(err, usage.Err):
		return wrongCall
	}
	return failure
}

// reportPanic keeps the stack in a file, or else prints it.
func reportPanic(w io.Writer, args []string, cause any, stack []byte) {
	summary, _, _ := strings.Cut(fmt.Sprint(cause), "\n")
	fmt.Fprintln(w, "gymbridge: internal error:", summary)
	details := fmt.Sprintf("gymbridge %s\narguments: %q\npanic: %v\n\n%s", store.Version(), args, cause, stack)
	file, err := os.CreateTemp("", "gymbridge-panic-*.txt")
	if err == nil {
		_, err = file.WriteString(details)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		fmt.Fprintf(w, "Please report this, with these details:\n%s", details)
		return
	}
	fmt.Fprintln(w, "Please report this, with the details in", file.Name())
}

// interruptible ends its context at the first signal. Only a person's second
// Ctrl-C then ends the process: a terminal that closes, and timeout(1), send
// their signal twice in a row, and the run must still be saved.
func interruptible() context.Context {
	const echoTime = time.Second
	ctx, cancel := context.WithCancelCause(context.Background())
	interrupts, others := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	signal.Notify(others, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(others, syscall.SIGHUP)
	}
	// Ctrl-C ends a `| tee log` first, and a word to it must not be fatal before the save.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	go func() {
		<-others
		cancel(errInterrupted)
	}()
	go func() {
		<-interrupts
		cancel(errInterrupted)
		time.Sleep(echoTime)
		signal.Stop(interrupts)
	}()
	return ctx
}

func rootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:     "gymbridge",
		Short:   "Deep reinforcement learning in Go, on any Gymnasium env",
		Example: "  gymbridge train ppo CartPole-v1 --out runs/first\n  gymbridge eval runs/first --video first.gif",
		Version: store.Version(),

		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(
		trainCommand(), resumeCommand(), imitateCommand(), evalCommand(), estimateCommand(), checkCommand(), diagnoseCommand(),
		sweepCommand(), tuneCommand(), compareCommand(), exportCommand(), cardCommand(), serveCommand(), learnCommand(), listCommand(), versionCommand(), forwardCommand(),
	)
	for _, cmd := range root.Commands() {
		cmd.Flags().SortFlags = false
	}
	return root
}

// expect checks the number of arguments, and shows the usage if it is wrong.
func expect(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if check(cmd, args) != nil {
			hint := ""
			if len(args) > 0 && strings.Contains(args[len(args)-1], "=") {
				hint = "; give --set or --env-arg again for each KEY=VALUE"
			}
			return fmt.Errorf("got the arguments %q, but the usage is: %s%s", args, cmd.UseLine(), hint)
		}
		return nil
	}
}

// reporter prints what a command found, for a person or with --json for a program.
type reporter func(value any, show func(w io.Writer) error) error

func addJSONFlag(cmd *cobra.Command) reporter {
	asJSON := cmd.Flags().Bool("json", false, "print one JSON object on stdout")
	return func(value any, show func(io.Writer) error) error {
		if *asJSON {
			return json.NewEncoder(cmd.OutOrStdout()).Encode(value)
		}
		return show(cmd.OutOrStdout())
	}
}

// printf is a reporter's show for one formatted text.
func printf(format string, args ...any) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := fmt.Fprintf(w, format, args...)
		return err
	}
}
