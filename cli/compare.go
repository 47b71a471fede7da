package cli

import (
	"github.com/spf13/cobra"

	"github.com/gymbridge/gymbridge/study"
)

func compareCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "compare DIR...",
		Short: "Compare groups of runs, with tables and charts",
		Long: `Find the runs and the Stable-Baselines3 monitor files under the given folders.
Group the runs that differ only in their seed, and report which differences
between groups are statistically significant.`,
		Example: "  gymbridge compare runs/sweep sb3-logs --out report\n  gymbridge compare runs/sweep --by steps --target 475",
		Args:    expect(cobra.MinimumNArgs(1)),
	}
	var config study.CompareConfig
	var frameSkip count
	cmd.Flags().StringVar(&config.Out, "out", "", "`DIR` to write Markdown, CSV and charts to")
	addMeasureFlags(cmd, &config.Measure)
	cmd.Flags().Var(&frameSkip, "frame-skip", "frames per step in Atari monitor files; use 4 for make_atari_env's defaults")
	report := addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, dirs []string) error {
		config.Dirs, config.FrameSkip = dirs, frameSkip.or(0)
		result, err := study.Compare(cmd.Context(), config)
		if err != nil {
			return err
		}
		return report(result, printf("%s", result))
	}
	return cmd
}
