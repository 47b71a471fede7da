package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/conformance"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

type listing struct {
	Learners []listedLearner `json:"learners"`
	Envs     []listedEnv     `json:"envs,omitempty"`
}

type listedLearner struct {
	Name     string          `json:"name"`
	Summary  string          `json:"summary"`
	Actions  string          `json:"actions"`
	Settings []listedSetting `json:"settings"`
}

// listedSetting gives its values as they would be typed.
type listedSetting struct {
	Key       string `json:"key"`
	Tuned     string `json:"tuned"`
	Reference string `json:"reference"`
	Allowed   string `json:"allowed"`
	Help      string `json:"help"`

	ofRun bool
}

type listedEnv struct {
	ID          string `json:"id"`
	Observation string `json:"observation"`
	Action      string `json:"action"`
	MaxSteps    int    `json:"max_steps"`
	// Agents names those of a game, whose spaces above are the first agent's.
	Agents []string `json:"agents,omitempty"`
	// Error is why it does not open without arguments.
	Error string `json:"error,omitempty"`

	spec envs.Spec
}

func listCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list [ALGO [ENV]]",
		Short:   "List the learners, their settings and the native envs",
		Long:    "List the learners and the native envs, or one learner's settings in both presets.",
		Example: "  gymbridge list\n  gymbridge list ppo CartPole-v1",
		Args:    expect(cobra.MaximumNArgs(2)),
	}
	report := addJSONFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			all, err := listAll()
			if err != nil {
				return err
			}
			return report(all, all.print)
		}
		algo, err := catalog.Find(args[0])
		if err != nil {
			return err
		}
		learner, err := listLearner(algo, append(args, anyEnv)[1])
		if err != nil {
			return err
		}
		return report(listing{Learners: []listedLearner{learner}}, learner.print)
	}
	return cmd
}

// anyEnv has no entry in a preset, so it gets the general settings.
const anyEnv = "ENV"

func listAll() (all listing, err error) {
	for _, algo := range catalog.All {
		learner, err := listLearner(algo, anyEnv)
		if err != nil {
			return all, err
		}
		all.Learners = append(all.Learners, learner)
	}
	for _, id := range envs.IDs() {
		all.Envs = append(all.Envs, listEnv(id))
	}
	return all, nil
}

func listEnv(id string) listedEnv {
	env, err := envs.MakeVector(id, nil, 1)
	if err != nil {
		return listedEnv{ID: id, Error: err.Error()}
	}
	defer env.Close()
	spec := env.Spec()
	listed := listedEnv{ID: id, Observation: spec.Observation.String(), Action: spec.Action.String(), MaxSteps: spec.MaxSteps, spec: spec}
	for _, agent := range spec.Agents {
		listed.Agents = append(listed.Agents, agent.Name)
	}
	return listed
}

func listLearner(algo catalog.Algo, env string) (listedLearner, error) {
	learner := listedLearner{Name: algo.Name, Summary: algo.Summary, Actions: algo.Actions()}
	var presets []settings.Fields
	for _, preset := range []string{"tuned", "reference"} {
		config, err := experiment.NewConfig(algo.Name, env, "preset="+preset)
		if err != nil {
			return learner, err
		}
		presets = append(presets, settings.Of(config.Learner, config))
	}
	own := len(settings.Of(algo.Default()))
	for i, f := range presets[0] {
		if f.Key != "algo" && f.Key != "env" {
			learner.Settings = append(learner.Settings, listedSetting{f.Key, f.String(), presets[1][i].String(), f.Allowed(), f.Help, i >= own})
		}
	}
	return learner, nil
}

func (all listing) print(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "LEARNER\tWHAT IT IS\tACTIONS")
	for _, l := range all.Learners {
		fmt.Fprintf(table, "%s\t%s\t%s\n", l.Name, l.Summary, l.Actions)
	}
	fmt.Fprintln(table, "\nNATIVE ENV\tSTEP LIMIT\tACTION\tOBSERVATION")
	for _, e := range all.Envs {
		if e.Error != "" {
			fmt.Fprintf(table, "%s\t-\t-\tit does not open without arguments: %s\n", e.ID, e.Error)
		} else if e.Agents == nil {
			fmt.Fprintf(table, "%s\t%d\t%s\t%s\n", e.ID, e.MaxSteps, e.Action, e.Observation)
		}
	}
	fmt.Fprintln(table, "\nNATIVE GAME\tAGENTS\tACTION\tOBSERVATION")
	for _, e := range all.Envs {
		for i, team := range conformance.Teams(e.spec) {
			if e.Agents != nil {
				fmt.Fprintf(table, "%s\t%v\t%v\t%v\n", map[int]string{0: e.ID}[i], team, team.Spec.Action, team.Spec.Observation)
			}
		}
	}
	fmt.Fprintf(table, "\n`%s list ALGO [ENV]` shows a learner's settings. Any other Gymnasium or PettingZoo env runs through Python.\n", usage.Program())
	return table.Flush()
}

func (l listedLearner) print(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%s: %s. Actions: %s.\n", l.Name, cmp.Or(l.Summary, "a learner of this program"), l.Actions)
	firstOfRun := slices.IndexFunc(l.Settings, func(s listedSetting) bool { return s.ofRun })
	for i, s := range l.Settings {
		if heading := map[int]string{0: "LEARNER", firstOfRun: "RUN"}[i]; heading != "" {
			fmt.Fprintf(table, "\n%s SETTING\tTUNED\tREFERENCE\tMEANING\n", heading)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", s.Key, s.Tuned, s.Reference, s.Help)
	}
	return table.Flush()
}
