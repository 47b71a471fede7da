package conformance

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/gymbridge/gymbridge/envs"
)

// Report is what [Check] found. A nil pointer means that it could not tell.
type Report struct {
	// Spec has the spaces and the step limit.
	Spec envs.Spec `json:"spec"`
	// Violations would stop a run or spoil it. Warnings may only hinder it.
	Violations []string `json:"violations"`
	Warnings   []string `json:"warnings"`
	// Notes are traits that many sound envs have, but that are bugs in others.
	Notes []string `json:"notes"`

	// Deterministic means that the same seed and actions gave the same results.
	Deterministic *bool `json:"deterministic"`
	// SeedsMatter means that another seed gave other results.
	SeedsMatter *bool `json:"seeds_matter"`
	// SnapshotExact means that a new env, restored from a snapshot, went on as
	// the original did. It is nil for an env without snapshots too.
	SnapshotExact *bool `json:"snapshot_exact"`

	// Masked means that the env gave action masks.
	Masked   bool     `json:"masked"`
	InfoKeys []string `json:"info_keys"`

	// The rest describes one play with random actions. In a game, a step is one agent's action.
	Steps          int      `json:"steps"`
	Episodes       int      `json:"episodes"`
	RandomReturn   *float64 `json:"random_return"`
	StepsPerSecond float64  `json:"steps_per_second"`

	// These help to diagnose a run. The sizes are absolute values, and leave images out.
	Random             Baseline `json:"-"`
	LargestObservation float64  `json:"-"`
	LargestReward      float64  `json:"-"`
	// Suspects are the Warnings that few sound envs get.
	Suspects []string `json:"-"`
	// TruncatedAt is the length of the longest truncated episode, which shows a limit that the env keeps itself.
	TruncatedAt int `json:"-"`
	// Uncontrolled means that other actions gave other rewards, but the same observations.
	Uncontrolled bool `json:"-"`
}

// newReport starts its lists empty, which JSON shows as [] and not as null.
func newReport(spec envs.Spec) Report {
	return Report{Spec: spec, Violations: []string{}, Warnings: []string{}, Notes: []string{}, InfoKeys: []string{}}
}

func (r *Report) warn(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}

func (r *Report) suspect(format string, args ...any) {
	r.warn(format, args...)
	r.Suspects = append(r.Suspects, r.Warnings[len(r.Warnings)-1])
}

func (r *Report) violate(format string, args ...any) {
	r.Violations = append(r.Violations, fmt.Sprintf(format, args...))
}

func (r *Report) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// Print writes the report for a person. Each of the extra rows, a label and a
// text, joins the table above the findings.
func (r Report) Print(w io.Writer, extra ...[2]string) error {
	var out strings.Builder
	row := func(label, format string, args ...any) {
		fmt.Fprintf(&out, "%-14s %s\n", label, fmt.Sprintf(format, args...))
	}
	verdict := func(label string, value *bool, yes, no string) {
		if value != nil && *value {
			row(label, "%s", yes)
		} else if value != nil {
			row(label, "%s", no)
		}
	}
	if r.Spec.ID != "" {
		row("env", "%s", r.Spec.ID)
	}
	returnOf := ""
	if r.Spec.IsGame() {
		row("game", "%s", DescribeGame(r.Spec))
		returnOf = " and of their agents"
	}
	for _, team := range Teams(r.Spec) {
		if team.Agents != nil {
			row("agents", "%v", team)
		}
		row("observation", "%v", team.Spec.Observation)
		row("action", "%v", team.Spec.Action)
	}
	if r.Spec.State != nil {
		row("state", "%v", r.Spec.State)
	}
	if r.Masked {
		row("action masks", "%s", cmp.Or(map[string]string{envs.MaskFromMethod: "from action_masks()", envs.MaskFromObservation: "in the observation"}[r.Spec.MaskSource], "yes"))
	}
	if r.Spec.MaxSteps > 0 {
		row("step limit", "%d", r.Spec.MaxSteps)
	} else {
		row("step limit", "none")
	}
	if r.Spec.RewardThreshold != nil {
		row("solved at", "%g", *r.Spec.RewardThreshold)
	}
	if r.RandomReturn != nil {
		row("random return", "%.4g (mean of %d episodes%s)", *r.RandomReturn, r.Episodes, returnOf)
	}
	if r.StepsPerSecond > 0 {
		row("speed", "%.1f steps/s (over %d steps)", r.StepsPerSecond, r.Steps)
	}
	if len(r.InfoKeys) > 0 {
		row("info", "%s", strings.Join(r.InfoKeys, ", "))
	}
	verdict("same seed", r.Deterministic, "same results", "other results")
	verdict("other seed", r.SeedsMatter, "other results", "same results: the env showed no randomness")
	verdict("snapshots", r.SnapshotExact, "exact", "not exact")
	for _, pair := range extra {
		row(pair[0], "%s", pair[1])
	}

	out.WriteString("\n")
	for _, text := range r.Notes {
		fmt.Fprintf(&out, "note: %s\n", text)
	}
	for _, text := range r.Warnings {
		fmt.Fprintf(&out, "warning: %s\n", text)
	}
	for _, text := range r.Violations {
		fmt.Fprintf(&out, "violation: %s\n", text)
	}
	if len(r.Violations) == 0 {
		out.WriteString("No contract violations.\n")
	}
	_, err := io.WriteString(w, out.String())
	return err
}
