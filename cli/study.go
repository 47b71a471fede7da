package cli

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/study"
)

// studyFlags are the flags that sweep and tune share.
type studyFlags struct {
	study.Options
	jobs     count
	settings *settingFlags
	report   reporter
}

func addStudyFlags(cmd *cobra.Command, out, outHelp, configHelp string) *studyFlags {
	f := &studyFlags{}
	cmd.Flags().StringVar(&f.Out, "out", out, "`DIR` for "+outHelp)
	cmd.Flags().Var(&f.jobs, "jobs", "number of concurrent runs (default one per core)")
	cmd.Flags().StringVar(&f.Ray, "ray", "", "`ADDRESS` of a Ray cluster to run on, such as auto or ray://head:10001")
	cmd.Flags().StringVar(&f.ConfigFile, "config", "", "YAML `FILE` of settings "+configHelp)
	f.settings, f.report = addSettingFlags(cmd, trainingKeys...).addSet(), addJSONFlag(cmd)
	return f
}

// runStudy calls run with the flags' options, which give each run a process of its own. It shows
// the progress in the given unit, and prints the result, which may come with an error.
func runStudy[Result any](f *studyFlags, unit string, run func(study.Options) (*Result, error)) (err error) {
	cmd := f.settings.cmd
	if f.Out == "" || f.Ray == "" && cmd.Flags().Changed("ray") {
		return usage.Errorf("--out and --ray cannot be empty; give a value, or leave the flag out")
	}
	if f.Changes, err = f.settings.changes(); err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	display := newDisplay(cmd)
	f.Jobs, f.Worker, f.Log = f.jobs.or(0), []string{self, "sweep", "job"}, display
	f.Progress = func(p study.Progress) {
		display.show(p.Steps, p.Total, p.StepsPerSecond, fmt.Sprintf("%d of %d %s", p.Ended, p.Count, unit))
	}
	result, err := run(f.Options)
	display.finish()
	if result == nil {
		return err
	} else if errors.Is(err, errInterrupted) {
		err = fmt.Errorf("%w; give the same command again to continue", err)
	}
	return errors.Join(f.report(result, printf("%s", result)), err)
}

// addMeasureFlags adds the flags that say what runs are judged by.
func addMeasureFlags(cmd *cobra.Command, m *study.Measure) {
	cmd.Flags().StringVar(&m.By, "by", "return", "`MEASURE` to rank runs by: return, auc, success_rate, or the steps or seconds to reach --target")
	cmd.Flags().Func("target", "`RETURN` that a run must reach, for --by steps and --by seconds", func(text string) error {
		target, err := strconv.ParseFloat(text, 64)
		m.Target = &target
		return err
	})
}

var rangeSign = regexp.MustCompile(`\s*(-|–|\.\.)\s*`)

// parseSeeds reads lists such as "1-5,9", and returns the seeds in order.
func parseSeeds(flag string, lists []string) (seeds []uint64, err error) {
	const mostSeeds = 10_000
	text := rangeSign.ReplaceAllString(strings.Join(lists, ","), "-")
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		from, to, isRange := strings.Cut(strings.ReplaceAll(item, "_", ""), "-")
		if !isRange {
			to = from
		}
		first, err1 := strconv.ParseUint(from, 10, 64)
		last, err2 := strconv.ParseUint(to, 10, 64)
		switch {
		case err1 != nil || err2 != nil:
			return nil, usage.Errorf("%s has %q; give whole numbers from 0 up, and ranges, as in 1-5,9", flag, item)
		case first > last:
			return nil, usage.Errorf("%s has %q, which runs backwards; write %d-%d", flag, item, last, first)
		}
		for i := range min(last-first, mostSeeds) + 1 {
			seeds = append(seeds, first+i)
		}
		slices.Sort(seeds)
		if seeds = slices.Compact(seeds); len(seeds) > mostSeeds {
			return nil, usage.Errorf("%s has over %d seeds, the limit of runs in a sweep; give fewer", flag, mostSeeds)
		}
	}
	if len(seeds) == 0 {
		return nil, usage.Errorf("%s is empty; give some, as in 1-5", flag)
	}
	return seeds, nil
}
