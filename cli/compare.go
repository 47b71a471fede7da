package cli

import (
	"errors"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/gymbridge/gymbridge/cli/internal/compare"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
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
	out := cmd.Flags().String("out", "", "`DIR` to write Markdown, CSV and charts to")
	measure := addMeasureFlags(cmd)
	var frameSkip count
	cmd.Flags().Var(&frameSkip, "frame-skip", "frames that make a step in the monitor files of Atari games: 4 for the defaults of make_atari_env")
	report := addJSONFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, dirs []string) error {
		found, err := compare.Run(dirs, compare.Options{Measure: measure(), Out: *out, FrameSkip: frameSkip.or(0)})
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrInvalid) {
			return usage.Mark(err)
		} else if err != nil {
			return err
		}
		return report(found, found.Print)
	}
	return cmd
}

// addMeasureFlags adds the flags that say what runs are judged by.
func addMeasureFlags(cmd *cobra.Command) func() compare.Measure {
	by := cmd.Flags().String("by", compare.ByReturn, "`MEASURE` to judge by: return, auc, success_rate, or the steps or seconds to reach --target")
	target := cmd.Flags().Float64("target", 0, "the `RETURN` that --by steps and --by seconds count up to")
	return func() compare.Measure {
		if cmd.Flags().Changed("target") {
			return compare.Measure{By: *by, Target: target}
		}
		return compare.Measure{By: *by}
	}
}
