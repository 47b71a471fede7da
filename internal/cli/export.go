package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/internal/onnx"
	"github.com/gymbridge/gymbridge/internal/usage"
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
	var best bool
	addBestFlag(cmd, &best)
	report := addJSONFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if *out == "" {
			return usage.Errorf("name the file to write, as in --onnx policy.onnx")
		}
		path, _, err := policyPath(args[0], best)
		if err != nil {
			return err
		}
		if sameFile(path, *out) {
			return usage.Errorf("%s is the policy itself; give --onnx another name, such as policy.onnx", *out)
		}
		if _, err := agent.Load(path); err != nil {
			return usage.Mark(err)
		}
		if err := onnx.Export(path, *out); err != nil {
			return err
		}
		return report(map[string]string{"policy": path, "onnx": *out}, printf("Wrote %s\n", *out))
	}
	return cmd
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
