package cli

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gymbridge/gymbridge/cli/internal/card"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/format/digits"
	"github.com/gymbridge/gymbridge/internal/settings/envname"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// taskFlags would change the task in ways that a card does not state.
var taskFlags = []string{"wrapper", "reset-option", "frame-stack", "eval-env-arg"}

type cardCall struct {
	eval       evalCall
	out, video string
	force      bool
}

func cardCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "card RUN --out DIR",
		Short: "Write a folder to upload to the Hugging Face Hub",
		Long: `Write a run's policy, config and curve, a video, and a model card with the Hub's
metadata. The card's figure comes from a fresh evaluation. The folder has none
of this machine's paths or servers, and nothing is uploaded.`,
		Example: "  gymbridge card runs/first --best --out ppo-CartPole-v1\n  hf upload ppo-CartPole-v1 ppo-CartPole-v1",
		Args:    expect(cobra.ExactArgs(1)),
	}
	call := cardCall{eval: evalCall{episodes: count{text{value: "100"}}}}
	cmd.Flags().StringVar(&call.out, "out", "", "`DIR` to write")
	addBestFlag(cmd, &call.eval.best)
	cmd.Flags().Var(&call.eval.episodes, "episodes", "episodes to evaluate on")
	cmd.Flags().StringVar(&call.video, "video", "", "`FORMAT` of the video: mp4, gif or none (default mp4, or gif without ffmpeg)")
	cmd.Flags().BoolVar(&call.force, "force", false, "replace the files of an earlier card in DIR, README.md among them")
	cmd.Flags().StringVar(&call.eval.env, "env", "", "`ENV` of the run, if its file or module has moved")
	call.eval.flags = addSettingFlags(cmd, "seed", "eval_max_steps")
	cmd.Flags().Lookup("seed").Usage = "seed of the episodes (default the run's plus 1, for episodes that it has not seen)"
	for _, name := range taskFlags {
		cmd.Flags().Lookup(name).Hidden = true
	}
	report := addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		r, err := call.run(cmd, args[0])
		if err != nil {
			return err
		}
		return report(r, func(w io.Writer) error { return printCard(w, r) })
	}
	return cmd
}

func (c *cardCall) run(cmd *cobra.Command, run string) (*card.Report, error) {
	played, err := c.check(cmd, run)
	if err != nil {
		return nil, err
	}
	path, _, err := policyPath(run, c.eval.best)
	if err != nil {
		return nil, err
	}
	content := card.Content{Run: run, Best: c.eval.best, Played: played, Program: cmd.Root().Name()}
	if content.Policy, err = os.ReadFile(path); err != nil {
		return nil, err
	}
	if content.Evaluation, err = c.eval.run(cmd, run); err != nil {
		return nil, err
	}
	scratch, err := os.MkdirTemp("", "gymbridge-card-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	if c.video != "none" {
		content.Video, err = replay(cmd, c.eval, run, scratch, c.video)
		if cmd.Context().Err() != nil {
			return nil, cmd.Context().Err()
		} else if err != nil {
			content.Notes = append(content.Notes, fmt.Sprintf("the card has no video: %v", err))
		}
	}
	if now, _ := os.ReadFile(path); !slices.Equal(now, content.Policy) {
		return nil, fmt.Errorf("%s changed while it was evaluated; wait for the run to end, or stop it", path)
	}
	return card.Write(c.out, content, c.force)
}

// check refuses a wrong call before any work, and returns the config to evaluate with.
func (c *cardCall) check(cmd *cobra.Command, run string) (*experiment.Config, error) {
	if c.out == "" {
		return nil, usage.Errorf("name the folder to write, as in --out my-model")
	}
	if i := slices.IndexFunc(taskFlags, cmd.Flags().Changed); i >= 0 {
		return nil, usage.Errorf("a card reports on the run's own task; leave out --%s, or use %s eval", taskFlags[i], usage.Program())
	}
	switch usual := usualVideoFormat(); {
	case c.video == "":
		c.video = usual
	case !slices.Contains([]string{"mp4", "gif", "none"}, c.video):
		return nil, usage.Errorf("--video is %q; give mp4, gif or none", c.video)
	case c.video == "mp4" && usual != "mp4":
		return nil, usage.Errorf("--video mp4 needs ffmpeg on the PATH; install it, or give --video gif")
	}
	config, err := experiment.RunConfig(run)
	if err != nil {
		return nil, err
	}
	if c.eval.env != "" && envname.Short(c.eval.env) != envname.Short(config.Env) {
		return nil, usage.Errorf("a card reports on the run's own env, %s; --env can only say where that has moved", envname.Short(config.Env))
	}
	// The run's own episodes chose its best policy, and would flatter it.
	if !cmd.Flags().Changed("seed") {
		if err := cmd.Flags().Set("seed", strconv.FormatUint(config.Seed+1, 10)); err != nil {
			return nil, err
		}
	}
	if err := c.eval.flags.applyTo(config); err != nil {
		return nil, err
	}
	return config, card.CheckFree(c.out, c.force)
}

func printCard(w io.Writer, r *card.Report) error {
	var out strings.Builder
	fmt.Fprintf(&out, "Return on %s: %s (episodes: %d)\n", r.Env, digits.Spread(r.Mean, r.Std), r.Episodes)
	fmt.Fprintf(&out, "Wrote %s in %s\n", strings.Join(r.Files, ", "), r.Out)
	for _, note := range r.Notes {
		fmt.Fprintln(&out, "note:", note)
	}
	_, err := io.WriteString(w, out.String())
	return err
}
