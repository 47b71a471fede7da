package settingspage

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

var update = flag.Bool("update", false, "rewrite docs/settings.md")

const command = "go test ./internal/testing/settingspage -update"

const introduction = "<!-- Generated from the settings' tags and the presets. To rewrite it, run: " + command + " -->\n" + `
# Settings

Change a setting with ~--set KEY=VALUE~, in a [config file](runs.md#settings), or with a keyword argument in Python.

The defaults below are those of the ~tuned~ preset on an env of your own. Well-known envs, games and some options change them;
~gymbridge list ALGO ENV~ shows the values for one env. A † marks a fixed setting, which ~resume~ cannot change.
`

// row describes one setting, for the learners that give it the same meaning.
type row struct {
	key, meaning string
	fixed, ofRun bool
	learners     []string
	defaults     map[string]string // the tuned value, by learner
}

// commonDefault returns the default if all the row's learners have the same one.
func (r *row) commonDefault() (value string, ok bool) {
	value = r.defaults[r.learners[0]]
	return value, !slices.ContainsFunc(r.learners, func(name string) bool { return r.defaults[name] != value })
}

func preset(t *testing.T, learner, name string) (all, own settings.Fields) {
	config, err := experiment.NewConfig(learner, "ENV", "preset="+name) // No preset has an entry for this env.
	if err != nil {
		t.Fatal(err)
	}
	all = slices.DeleteFunc(settings.Of(config, config.Learner), func(f settings.Field) bool { return f.Key == "algo" || f.Key == "env" })
	return all, settings.Of(config.Learner)
}

func collectRows(t *testing.T, learners []catalog.Algo) (rows []*row) {
	for _, learner := range learners {
		all, own := preset(t, learner.Name, "tuned")
		fixed, ofLearner := all.FixedOnResume().Texts(), own.Texts()
		for _, f := range all {
			meaning := strings.NewReplacer("|", `\|`, "*", `\*`, "<", `\<`, "$", `\$`).Replace(f.Help)
			if choices, ok := strings.CutPrefix(f.Allowed(), "one of "); ok {
				meaning += " (`" + strings.ReplaceAll(choices, ", ", "`, `") + "`)"
			}
			_, isFixed := fixed[f.Key]
			_, isOwn := ofLearner[f.Key]
			i := slices.IndexFunc(rows, func(r *row) bool { return r.key == f.Key && r.meaning == meaning && r.fixed == isFixed })
			if i < 0 {
				i, rows = len(rows), append(rows, &row{key: f.Key, meaning: meaning, fixed: isFixed, ofRun: !isOwn, defaults: map[string]string{}})
			}
			rows[i].learners = append(rows[i].learners, learner.Name)
			rows[i].defaults[learner.Name] = f.String()
		}
	}
	return rows
}

// table returns the rows that keep selects, or nothing if it selects none.
func table(rows []*row, keep func(*row) bool) string {
	var lines strings.Builder
	for _, r := range rows {
		if !keep(r) {
			continue
		}
		value, common := r.commonDefault()
		if value = "`" + value + "`"; !common {
			value = "[varies](#learners)"
		}
		fmt.Fprintf(&lines, "| `%s`%s | %s | %s |\n", r.key, map[bool]string{true: "†"}[r.fixed], value, r.meaning)
	}
	if lines.Len() == 0 {
		return ""
	}
	return "\n| Setting | Default | Meaning |\n|---|---|---|\n" + lines.String()
}

func render(t *testing.T) string {
	learners := append(slices.Clone(catalog.All), catalog.Cloning)
	rows := collectRows(t, learners)
	var page strings.Builder
	page.WriteString(strings.ReplaceAll(introduction, "~", "`"))
	page.WriteString("\n## Settings of a run\n" + table(rows, func(r *row) bool { return r.ofRun }))

	page.WriteString("\n## Settings that learners share\n")
	var groups [][]string
	for _, r := range rows {
		if !r.ofRun && len(r.learners) > 1 && !slices.ContainsFunc(groups, func(g []string) bool { return slices.Equal(g, r.learners) }) {
			groups = append(groups, r.learners)
		}
	}
	for _, group := range groups {
		title := strings.Join(group, ", ")
		if len(group) == len(learners) {
			title = "All learners"
		}
		fmt.Fprintf(&page, "\n### %s\n%s", title, table(rows, func(r *row) bool { return !r.ofRun && slices.Equal(r.learners, group) }))
	}

	page.WriteString("\n## Learners\n")
	for _, learner := range learners {
		fmt.Fprintf(&page, "\n### %s\n%s", learner.Name, table(rows, func(r *row) bool { return slices.Equal(r.learners, []string{learner.Name}) }))
		var varying, changed []string
		for _, r := range rows {
			if _, common := r.commonDefault(); !common && slices.Contains(r.learners, learner.Name) {
				varying = append(varying, "`"+r.key+"="+r.defaults[learner.Name]+"`")
			}
		}
		tuned, _ := preset(t, learner.Name, "tuned")
		reference, _ := preset(t, learner.Name, "reference")
		for i, f := range reference {
			if f.Key != "preset" && f.String() != tuned[i].String() {
				changed = append(changed, "`"+f.Key+"="+f.String()+"`")
			}
		}
		fmt.Fprintf(&page, "\n**Defaults of shared settings:** %s.\n", strings.Join(varying, ", "))
		fmt.Fprintf(&page, "\n**Differences in the `reference` preset:** %s.\n", strings.Join(changed, ", "))
	}
	return page.String()
}

func TestThePageIsCurrent(t *testing.T) {
	path, want := filepath.Join(testenv.Root(), "docs", "settings.md"), render(t)
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("docs/settings.md does not match the settings' tags and presets; run: %s", command)
	}
}
