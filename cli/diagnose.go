package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/format/digits"
)

func diagnoseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diagnose RUN",
		Short: "Tell why a run does not learn, and what to try",
		Long: `Look for the reasons why a run learns badly, in its metrics, its settings and
its env, and draw its returns, losses and time in one figure. The run may have
finished, have failed, or still be training.

The env is opened and gets random actions for a few seconds, as in check, so
give --no-env for a real system. The exit status is 0 also if there are problems.`,
		Example: "  gymbridge diagnose runs/first\n  gymbridge diagnose runs/first --no-env --out first.pdf",
		Args:    expect(cobra.ExactArgs(1)),
	}
	var opts experiment.DiagnoseOptions
	cmd.Flags().StringVar(&opts.Figure, "out", "", "`FILE` for the figure: .png or .pdf (default RUN/diagnosis.png)")
	cmd.Flags().BoolVar(&opts.NoEnv, "no-env", false, "do not open the env")
	cmd.Flags().String("env", "", "`ENV` of the run, if its file or module has moved")
	cmd.Flags().String("python", "", "`PATH` of the interpreter that runs the env (default the run's)")
	cmd.MarkFlagsMutuallyExclusive("no-env", "env")
	report := addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		for _, key := range []string{"env", "python"} {
			if flag := cmd.Flags().Lookup(key); flag.Changed {
				opts.Changes = append(opts.Changes, key+"="+flag.Value.String())
			}
		}
		d, err := experiment.Diagnose(cmd.Context(), args[0], opts)
		if err != nil {
			return err
		}
		return report(d, func(w io.Writer) error { return printDiagnosis(w, d) })
	}
	return cmd
}

func printDiagnosis(w io.Writer, d *experiment.Diagnosis) error {
	var out strings.Builder
	row := func(label, text string) {
		if text != "" {
			fmt.Fprintf(&out, "%-14s %s\n", label, text)
		}
	}
	row("run", fmt.Sprintf("%s on %s, %s, at step %d", d.Algo, cmp.Or(d.Env, "logged data"), d.Status, d.Steps))
	var returns []string
	for i, value := range []*float64{d.TrainReturn, d.EvalReturn, d.RandomReturn} {
		if value != nil {
			returns = append(returns, []string{"training ", "evaluation ", "random play "}[i]+digits.Return(*value))
		}
	}
	row("return", strings.Join(returns, ", "))
	row("versus random", d.VersusRandom)
	if shares := d.TimeShares; shares != nil {
		row("time", fmt.Sprintf("env %.0f%%, acting %.0f%%, updates %.0f%%", 100*shares["env"], 100*shares["act"], 100*shares["update"]))
	}
	row("figure", d.Figure)
	out.WriteString("\n")
	for _, text := range d.Problems {
		fmt.Fprintf(&out, "problem: %s\n", text)
	}
	for _, text := range d.Notes {
		fmt.Fprintf(&out, "note: %s\n", text)
	}
	if len(d.Problems) == 0 {
		out.WriteString("No problems found.\n")
	}
	_, err := io.WriteString(w, out.String())
	return err
}
