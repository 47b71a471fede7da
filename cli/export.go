package cli

import (
	"github.com/spf13/cobra"

	"github.com/gymbridge/gymbridge/agent/onnx"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
)

func exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export RUN|POLICY --onnx FILE",
		Short: "Write a policy as an ONNX model",
		Long: `Write a policy as an ONNX model that takes a batch of raw observations and gives
the env's actions. Normalisation and action scaling are part of the model.`,
		Example: "  gymbridge export runs/first --best --onnx policy.onnx",
		Args:    expect(cobra.ExactArgs(1)),
	}
	out := cmd.Flags().String("onnx", "", "`FILE` to write")
	var opts onnx.Options
	cmd.Flags().StringVar(&opts.Agent, "agent", "", "`NAME` of the agent whose policy to write, if the agents of a game have different ones")
	cmd.Flags().BoolVar(&opts.Probabilities, "probabilities", false, "also give the chance of each discrete action")
	cmd.Flags().BoolVar(&opts.Values, "values", false, "also give the value of each action, for dqn and c51")
	cmd.Flags().IntVar(&opts.MaxEntities, "max-entities", 0, "`N` slots for each set of entities, in place of those in training")
	var best bool
	addBestFlag(cmd, &best)
	report := addJSONFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if *out == "" {
			return usage.Errorf("name the file to write, as in --onnx policy.onnx")
		}
		path, err := store.FindPolicy(args[0], best)
		if err != nil {
			return err
		}
		if err := onnx.ExportWith(path, *out, opts); err != nil {
			return err
		}
		return report(map[string]string{"policy": path, "onnx": *out}, printf("Wrote %s\n", *out))
	}
	return cmd
}
