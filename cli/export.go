package cli

import (
	"github.com/spf13/cobra"

	"github.com/gymbridge/gymbridge/agent/cheader"
	"github.com/gymbridge/gymbridge/agent/onnx"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
)

func exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export RUN|POLICY --onnx FILE | --c FILE",
		Short: "Export a policy as an ONNX model or a C header",
		Long: `Write a policy as an ONNX model, or as one C99 header that needs no library and
no heap. Both take raw observations and return the env's actions, because they
include the normalization and the action scaling.`,
		Example: "  gymbridge export runs/first --best --onnx policy.onnx\n  gymbridge export runs/first --c policy.h",
		Args:    expect(cobra.ExactArgs(1)),
	}
	model := cmd.Flags().String("onnx", "", "`FILE` to write the ONNX model to")
	header := cmd.Flags().String("c", "", "`FILE` to write the C header to")
	var opts cheader.Options
	cmd.Flags().StringVar(&opts.Prefix, "prefix", "", "`NAME` that begins every name in the C header (default: the file's name)")
	cmd.Flags().StringVar(&opts.Agent, "agent", "", "`NAME` of the agent whose policy to write, if the agents of a game have different ones")
	cmd.Flags().BoolVar(&opts.Probabilities, "probabilities", false, "also output the probability of each discrete action")
	cmd.Flags().BoolVar(&opts.Values, "values", false, "also output the Q-value of each action, for dqn and c51")
	cmd.Flags().IntVar(&opts.MaxEntities, "max-entities", 0, "`N` slots for each set of entities, instead of the number used in training")
	var best bool
	addBestFlag(cmd, &best)
	report := addJSONFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		switch {
		case *model == "" && *header == "":
			return usage.Errorf("name the file to write, as in --onnx policy.onnx or --c policy.h")
		case *model != "" && *header != "":
			return usage.Errorf("--onnx and --c do not go together; run export once for each")
		case *header == "" && opts.Prefix != "":
			return usage.Errorf("--prefix names the functions of a C header; add --c policy.h, or leave it out")
		}
		path, err := store.FindPolicy(args[0], best)
		if err != nil {
			return err
		}
		format, out := "c", *header
		if *model != "" {
			format, out = "onnx", *model
			err = onnx.ExportWith(path, out, onnx.Options{Agent: opts.Agent, Probabilities: opts.Probabilities, Values: opts.Values, MaxEntities: opts.MaxEntities})
		} else {
			err = cheader.ExportWith(path, out, opts)
		}
		if err != nil {
			return err
		}
		return report(map[string]string{"policy": path, format: out}, printf("Wrote %s\n", out))
	}
	return cmd
}
