package cli

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gymbridge/gymbridge/bridge"
	"github.com/gymbridge/gymbridge/internal/format/spacesfile"
	"github.com/gymbridge/gymbridge/internal/protocol/wire"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/online"
)

func learnCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "learn ALGO --spaces FILE",
		Short: "Serve decisions to a running program, and learn from its rewards",
		Long: `Serve a learner over WebSocket, for a program that has its own loop and no env.
Clients ask for decisions, and send their rewards later. Python has gymbridge.Learner.

The run continues until you interrupt it, and the same command resumes it.
An address that is not loopback needs a token: $GYMBRIDGE_TOKEN, or --token-file.`,
		Example: "  gymbridge learn dqn --spaces spaces.yaml --listen 127.0.0.1:8765 --out runs/shop",
		Args:    expect(cobra.ExactArgs(1)),
	}
	var config online.Config
	var opts bridge.ServeOptions
	flags := cmd.Flags()
	spaces := flags.String("spaces", "", "YAML or JSON `FILE` with the observation and action spaces")
	out := flags.String("out", "", "`DIR` for the run, which resumes if it holds one (default runs/ALGO-online)")
	set := &settingFlags{cmd: cmd, keys: []string{"seed", "threads", "init_from"}}
	set.addSet().addKeys()
	flags.DurationVar(&config.RewardTimeout, "reward-timeout", 0, "`TIME` for which a decision waits for its reward (default 1h)")
	missing := flags.Float64("missing-reward", 0, "reward `R` for a decision that times out (default: do not learn from that decision)")
	flags.DurationVar(&config.StreamTimeout, "stream-timeout", 0, "`TIME` for which a stream stays open without a decision (default 1h)")
	flags.IntVar(&config.MaxPending, "max-pending", 0, "let at most `N` decisions wait for their rewards (default: about 256 MiB of them)")
	flags.Int64Var(&config.MaxLogBytes, "max-log-bytes", 0, "limit the decision log to about `N` bytes (default 1 GiB)")
	addServerFlags(cmd, &opts)
	stdio := flags.Bool("stdio", false, "serve the parent process on stdin and stdout, as gymbridge.Learner needs")
	for _, name := range []string{"listen", "token-file", "cert", "key", "max-connections"} {
		cmd.MarkFlagsMutuallyExclusive("stdio", name)
	}
	_ = cmd.MarkFlagRequired("spaces") // The flag exists.
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		for _, name := range []string{"reward-timeout", "stream-timeout", "max-pending", "max-log-bytes"} {
			if flag := flags.Lookup(name); flag.Changed && flag.Value.String() == flag.DefValue {
				return usage.Errorf("--%s cannot be 0; give a limit, or leave it out for the default", name)
			}
		}
		if config.Algo, config.Log = args[0], cmd.ErrOrStderr(); flags.Changed("missing-reward") {
			config.MissingReward = missing
		}
		if config.Settings, err = set.changes(); err != nil {
			return err
		}
		spec, err := spacesfile.Read(*spaces)
		if err != nil {
			return usage.Mark(err)
		}
		dir := cmp.Or(*out, filepath.Join("runs", strings.ToLower(config.Algo)+"-online"))
		l, err := online.Open(dir, spec, config)
		if err != nil {
			if *stdio { // The parent reports this line as the cause.
				fmt.Fprintln(cmd.OutOrStdout(), wire.Unable+strings.ReplaceAll(err.Error(), "\n", " "))
			}
			return err
		}
		if *stdio {
			return errors.Join(l.ServeStdio(cmd.Context()), l.Close())
		}
		opts.Ready = func(url string) { cmd.PrintErrf("Learning in %s, and serving on %s\n", dir, url) }
		if err := errors.Join(l.Serve(cmd.Context(), opts), l.Close()); err != nil {
			return err
		}
		return fmt.Errorf("%w\nThe run is saved at step %d; the same command continues it", errInterrupted, l.Stats().Steps)
	}
	return cmd
}
