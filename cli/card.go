package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gymbridge/gymbridge/cli/internal/card"
	"github.com/gymbridge/gymbridge/internal/format/digits"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// taskFlags would change the task in ways that a card does not state.
var taskFlags = []string{"wrapper", "reset-option", "frame-stack", "eval-env-arg"}

func cardCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "card RUN --out DIR",
		Short: "Write a folder to upload to the Hugging Face Hub",
		Long: `Write a folder with a model card, a video, and the run's policy, config and
learning curve. The card's score comes from a new evaluation. Local paths and
server addresses are left out, and nothing is uploaded.`,
		Example: "  gymbridge card runs/first --best --out ppo-CartPole-v1\n  hf upload ppo-CartPole-v1 ppo-CartPole-v1",
		Args:    expect(cobra.ExactArgs(1)),
	}
	var opts card.Options
	episodes := count{text{value: "100"}}
	cmd.Flags().StringVar(&opts.Out, "out", "", "`DIR` to write")
	addBestFlag(cmd, &opts.Best)
	cmd.Flags().Var(&episodes, "episodes", "number of evaluation episodes")
	cmd.Flags().StringVar(&opts.Video, "video", "", "`FORMAT` of the video: mp4, gif or none (default mp4, or gif without ffmpeg)")
	cmd.Flags().BoolVar(&opts.Force, "force", false, "overwrite an earlier card in DIR, including its README.md")
	cmd.Flags().StringVar(&opts.Env, "env", "", "`ENV` of the run, if its file or module has moved")
	flags := addSettingFlags(cmd, "seed", "eval_max_steps")
	cmd.Flags().Lookup("seed").Usage = "seed of the episodes (default the run's plus 1, so that the episodes are new)"
	for _, name := range taskFlags {
		cmd.Flags().Lookup(name).Hidden = true
	}
	report := addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if i := slices.IndexFunc(taskFlags, cmd.Flags().Changed); i >= 0 {
			return usage.Errorf("a card evaluates the policy on the env that it trained on; leave out --%s, or use %s eval", taskFlags[i], usage.Program())
		}
		if opts.Changes, err = flags.changes(); err != nil {
			return err
		}
		opts.Target, opts.Episodes, opts.Program, opts.Log = args[0], episodes.or(0), cmd.Root().Name(), cmd.ErrOrStderr()
		r, err := card.Write(cmd.Context(), opts)
		if err != nil {
			return err
		}
		notes := strings.Join(append([]string{""}, r.Notes...), "\nnote: ")
		return report(r, printf("Return on %s: %s (episodes: %d)\nWrote %s in %s%s\n", r.Env, digits.Spread(r.Mean, r.Std), r.Episodes, strings.Join(r.Files, ", "), r.Out, notes))
	}
	return cmd
}
