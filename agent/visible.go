package agent

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/envs"
)

// Visible returns the env as the policy sees it: without the keys that are CriticOnly.
func (d Design) Visible() (envs.Spec, error) {
	env, all := d.Env, d.Env.Observation
	if len(d.CriticOnly) == 0 {
		return env, nil
	}
	if all.Kind != envs.KindDict {
		return env, fmt.Errorf("critic_only names keys of a Dict observation, but this one is %v", all)
	}
	for _, key := range d.CriticOnly {
		if !slices.Contains(all.Keys, key) {
			return env, fmt.Errorf("critic_only has %q, but the observation's keys are: %s", key, strings.Join(all.Keys, ", "))
		}
	}
	env.Observation = without(all, d.CriticOnly)
	if env.Observation.Size() == 0 {
		return env, fmt.Errorf("critic_only leaves the policy nothing to see; leave out one of %s", strings.Join(d.CriticOnly, ", "))
	}
	if err := env.Validate(); err != nil {
		return env, fmt.Errorf("without the keys of critic_only, %w", err)
	}
	return env, nil
}

func without(dict envs.Space, keys []string) envs.Space {
	kept := envs.Space{Kind: dict.Kind}
	for i, key := range dict.Keys {
		if !slices.Contains(keys, key) {
			kept.Keys, kept.Parts = append(kept.Keys, key), append(kept.Parts, dict.Parts[i])
		}
	}
	return kept
}

// visible are the spans of an agent's features that its network takes. Nil means all.
type visible []nn.Span

func newVisible(all, seen encoder) (v visible) {
	for _, l := range all.leaves {
		isSeen := slices.ContainsFunc(seen.leaves, func(other featureLeaf) bool { return other.Path == l.Path })
		if isSeen && l.hi > l.lo && all.width > seen.width {
			v = append(v, nn.Span{Lo: l.lo, Hi: l.hi})
		}
	}
	return v
}

// append appends the visible part of one row.
func (v visible) append(dst, row []float32) []float32 {
	if v == nil || row == nil {
		return append(dst, row...)
	}
	for _, span := range v {
		dst = append(dst, row[span.Lo:span.Hi]...)
	}
	return dst
}

// Width returns that of a row of features. The network takes fewer if some are for critics only.
func (a *Agent) Width() int { return a.all.width }

// Visible returns the columns of x that the agent's network takes. X has rows
// of inputs, and after them any state.
func (a *Agent) Visible(x ad.Value) ad.Value {
	if a.visible == nil {
		return x
	}
	var parts []ad.Value
	for _, span := range a.visible {
		parts = append(parts, ad.Columns(x, span.Lo, span.Hi))
	}
	if x.Cols() > a.all.width {
		parts = append(parts, ad.Columns(x, a.all.width, x.Cols()))
	}
	return ad.Concat(parts...)
}
