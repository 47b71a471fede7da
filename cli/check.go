package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gymbridge/gymbridge/bridge"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/conformance"
	"github.com/gymbridge/gymbridge/internal/goalenv"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/vecenv"
)

type checkReport struct {
	conformance.Report
	Backend  string   `json:"backend"`
	Learners []string `json:"learners"`
	// Hindsight is empty unless the observation has goals. It is "yes", or says why not.
	Hindsight string `json:"hindsight,omitempty"`
}

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check ENV",
		Short: "Try an env, and tell what is wrong with it and which learners fit",
		Long: `Play an env with random actions for a few seconds. Report its spaces, where it
breaks Gymnasium's contract, its likely bugs, whether seeds determine it, its
speed, and which learners fit.

The exit status is 1 after a violation: a breach of the contract, or a bug that
leaves nothing to learn, such as a frozen observation or an action that changes
nothing. A warning is a likely bug. A note is a trait that sound envs have too.`,
		Example: "  gymbridge check LunarLander-v3\n  gymbridge check maze.py:Maze --env-arg size=9",
		Args:    expect(cobra.ExactArgs(1)),
	}
	flags := addSettingFlags(cmd).addSet()
	cmd.Flags().Lookup("set").Usage = "`KEY=VALUE`, a setting of the env, such as mask_source=info; repeatable"
	var copies count
	cmd.Flags().Var(&copies, "envs", "`N` copies that training would open; with 1, no two are ever open at once")
	report := addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		source := experiment.NewSource(args[0])
		if err := flags.applyTo(&source); err != nil {
			return err
		}
		var found checkReport
		var warnings []string
		found.Report, err = conformance.Check(cmd.Context(), func() (envs.Vector, error) {
			env, err := source.Open(cmd.Context(), 1, experiment.OpenOptions{})
			if err == nil {
				found.Backend = vecenv.Backend(env)
				warnings = warningsOf(env)
			}
			return env, err
		})
		if err != nil {
			return err
		}
		if len(found.Violations) == 0 && copies.or(2) > 1 {
			warnings = append(warnings, tryCopies(cmd.Context(), source)...)
		}
		if len(found.Violations) == 0 && !found.Spec.IsGame() && goalenv.HasGoals(found.Spec) {
			found.Hindsight = "yes"
			if err := tryGoals(cmd.Context(), source); err != nil {
				reason, _, _ := strings.Cut(err.Error(), "\n")
				found.Hindsight = "no: " + reason
			}
		}
		for _, warning := range warnings {
			if !slices.Contains(found.Warnings, warning) {
				found.Warnings = append(found.Warnings, warning)
			}
		}
		found.Learners = catalog.Fitting(found.Spec.Action)
		for _, agent := range found.Spec.Agents {
			fitting := catalog.Fitting(agent.Action)
			found.Learners = slices.DeleteFunc(found.Learners, func(name string) bool { return !slices.Contains(fitting, name) })
		}
		if err := report(found, found.print); err != nil || len(found.Violations) == 0 {
			return err
		}
		return fmt.Errorf("%s breaks the contract; mend the violations before training on it", found.Spec.ID)
	}
	return cmd
}

func warningsOf(env envs.Vector) []string {
	if bridged := vecenv.As[vecenv.Bridged](env); bridged != nil {
		return bridged.Warnings()
	}
	return nil
}

// tryCopies opens two in one process, as training would, and returns what that shows.
func tryCopies(ctx context.Context, source experiment.Source) []string {
	source.Workers, source.Remote = 1, source.Remote[:min(len(source.Remote), 1)]
	env, err := source.Open(ctx, 2, experiment.OpenOptions{Stderr: io.Discard})
	if err != nil {
		lines := strings.Split(err.Error(), "\n")
		if errors.Is(err, vecenv.ErrOneCopy) {
			return []string{fmt.Sprintf("%s (%s)", lines[len(lines)-1], lines[0])}
		}
		if errors.Is(err, bridge.ErrSetup) {
			return []string{"training on several copies will be refused: " + lines[0]}
		}
		return []string{"a second copy cannot be opened, so train with --envs 1: " + lines[0]}
	}
	defer env.Close()
	return warningsOf(env)
}

// tryGoals has the env judge its first pair of goals, and an equal pair, as hindsight would.
func tryGoals(ctx context.Context, source experiment.Source) error {
	env, err := source.Open(ctx, 1, experiment.OpenOptions{Stderr: io.Discard})
	if err != nil {
		return err
	}
	defer env.Close()
	judge, err := goalenv.Of(env)
	if err != nil {
		return err
	}
	first, err := env.Reset(ctx, nil)
	if err != nil {
		return err
	}
	var pair goalenv.Pairs
	for _, leaf := range env.Spec().Observation.Leaves() {
		for key, goal := range map[string]*[]float64{goalenv.AchievedGoal: &pair.Achieved, goalenv.DesiredGoal: &pair.Desired} {
			for i := leaf.Offset; i < leaf.Offset+leaf.Size() && strings.HasPrefix(leaf.Path, `["`+key+`"]`); i++ {
				if leaf.IsImage() {
					*goal = append(*goal, float64(first[0].Pixels[i]))
				} else {
					*goal = append(*goal, first[0].Values[i])
				}
			}
		}
	}
	pair.Achieved, pair.Desired = slices.Repeat(pair.Achieved, 2), append(pair.Desired, pair.Achieved...)
	return judge.ComputeRewards(ctx, &pair)
}

func (r checkReport) print(w io.Writer) error {
	learners := cmp.Or(strings.Join(r.Learners, ", "), fmt.Sprint("none: ", catalog.All[0].Fits(r.Spec.Action)))
	rows := [][2]string{{"backend", r.Backend}, {"learners", learners}}
	if r.Hindsight != "" {
		rows = append(rows, [2]string{"hindsight", r.Hindsight})
	}
	return r.Print(w, rows...)
}
