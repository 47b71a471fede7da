package cli

import (
	"github.com/spf13/cobra"

	"github.com/gymbridge/gymbridge/bridge"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve [ENV...]",
		Short: "Serve native envs to Python and to other machines",
		Long: `Serve the named native envs, or all of them, over WebSocket.
"python -m gymbridge serve" does the same for Python envs.

An address that is not loopback needs a token: $GYMBRIDGE_TOKEN, or --token-file.`,
		Example: "  gymbridge serve CartPole-v1 --listen 127.0.0.1:8765",
	}
	var opts bridge.ServeOptions
	var envArgs, evalArgs []string
	flags := cmd.Flags()
	addServerFlags(cmd, &opts)
	addEnvArgFlag(cmd, &envArgs)
	addEvalArgFlag(cmd, &evalArgs)
	flags.IntVar(&opts.MaxEnvs, "max-envs", 0, "at most `N` envs for a connection (default 256)")
	stdio := flags.Bool("stdio", false, "serve the parent process on stdin and stdout, as gymbridge.make needs")
	cmd.MarkFlagsMutuallyExclusive("stdio", "listen")
	cmd.RunE = func(cmd *cobra.Command, ids []string) (err error) {
		if opts.Args, err = settings.ParseArgs(envArgs); err == nil {
			opts.EvalArgs, err = settings.ParseArgs(evalArgs)
		}
		if err != nil {
			return usage.Mark(err)
		}
		opts.Envs = ids
		if *stdio {
			return bridge.ServeStdio(cmd.Context(), opts)
		}
		opts.Ready = func(url string) { cmd.PrintErrf("Serving on %s\n", url) }
		if err := bridge.Serve(cmd.Context(), opts); err != nil {
			return err
		}
		return cmd.Context().Err()
	}
	return cmd
}

// addServerFlags adds those that say where a server listens, and whom it admits.
func addServerFlags(cmd *cobra.Command, opts *bridge.ServeOptions) {
	flags := cmd.Flags()
	flags.StringVar(&opts.Listen, "listen", "", "`HOST:PORT` to listen on (default 127.0.0.1:8765)")
	flags.StringVar(&opts.TokenFile, "token-file", "", "`FILE` with the secret that clients must present")
	flags.StringVar(&opts.CertFile, "cert", "", "PEM `FILE` with a TLS certificate, to serve wss://")
	flags.StringVar(&opts.KeyFile, "key", "", "PEM `FILE` with the certificate's key")
	flags.IntVar(&opts.MaxConnections, "max-connections", 0, "at most `N` connections at once (default 16)")
}
