package compare

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// groupRuns gathers and labels the runs on one env.
func groupRuns(runs []*Member) []*Group {
	for _, part := range partition(runs, (*Member).groupKey) {
		splitSameSeeds(part)
	}
	parts := partition(runs, (*Member).groupKey)
	firsts := collect(parts, func(part []*Member) *Member { return part[0] })
	return collect(parts, func(part []*Member) *Group {
		if part[0].algo == "" {
			return &Group{Label: monitorLabel(part[0], firsts), Runs: part}
		}
		return &Group{Label: settingsLabel(part[0], firsts), Runs: part}
	})
}

// splitSameSeeds makes an ignored setting count among the runs of a group, if two with one
// seed differ in it and trained differently. Those are no two seeds of the same settings.
func splitSameSeeds(runs []*Member) {
	for _, twins := range partition(runs, func(r *Member) string { return r.Seed }) {
		for _, other := range twins[1:] {
			if other.Seed == "" || other.Unfinished || twins[0].Unfinished || other.repeats(twins[0]) {
				continue
			}
			for key, value := range other.ignored {
				if first := twins[0].ignored[key]; value != first && value != "" && first != "" && key != "first_index" {
					for _, r := range runs {
						r.settings[key] = r.ignored[key]
					}
				}
			}
		}
	}
}

func (r *Member) groupKey() string { return fmt.Sprintf("%q %q %q", r.algo, r.family, r.settings) }

// settingsLabel names the learner, and what sets run apart from the other
// groups. A preset stands for all the settings that come with it.
func settingsLabel(run *Member, others []*Member) string {
	differing := map[string]bool{}
	for _, other := range others {
		sameAlgo := other.algo == run.algo
		samePreset := sameAlgo && other.settings["preset"] == run.settings["preset"]
		for _, key := range slices.AppendSeq(slices.Collect(maps.Keys(run.settings)), maps.Keys(other.settings)) {
			telling := samePreset || sameAlgo && key == "preset"
			if telling && run.settings[key] != other.settings[key] {
				differing[key] = true
			}
		}
	}
	label := run.algo
	for _, key := range slices.Sorted(maps.Keys(differing)) {
		label += fmt.Sprintf(" %s=%s", key, cmp.Or(run.settings[key], "unset"))
	}
	return label
}

// monitorLabel is the shortest end of run's path that no other group's shares.
func monitorLabel(run *Member, others []*Member) string {
	ending := func(r *Member, n int) string {
		names := slices.DeleteFunc(strings.Split(r.family, "/"), func(name string) bool { return name == "" || name == r.env })
		return strings.Join(names[max(0, len(names)-n):], "/")
	}
	for n := 1; n <= strings.Count(run.family, "/"); n++ {
		label := ending(run, n)
		if slices.ContainsFunc(others, func(other *Member) bool { return other != run && ending(other, n) == label }) {
			continue
		}
		if strings.HasPrefix(strings.ToLower(label), "sb3") {
			return label
		}
		return "SB3 " + label
	}
	return "SB3 " + run.family
}
