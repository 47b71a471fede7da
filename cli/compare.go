package cli

import (
	"github.com/spf13/cobra"

	"github.com/gymbridge/gymbridge/study"
)

func compareCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "compare DIR...",
		Short: "Set groups of runs side by side, in tables and charts",
		Long: `Find the runs in and below the folders, Stable-Baselines3's monitor files too.
Group those that differ only in their seed, and tell which groups differ by
more than the noise.`,
		Example: "  gymbridge compare runs/sweep sb3-logs --out report\n  gymbridge compare runs/sweep --by steps --target 475",
		Args:    expect(cobra.MinimumNArgs(1)),
	}
	var config study.CompareConfig
	var frameSkip count
	cmd.Flags().StringVar(&config.Out, "out", "", "`DIR` to write Markdown, CSV and charts to")
	addMeasureFlags(cmd, &config.Measure)
	cmd.Flags().Var(&frameSkip, "frame-skip", "frames that make a step in the monitor files of Atari games: 4 for the defaults of make_atari_env")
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
