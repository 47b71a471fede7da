package datafile

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/table"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/suggest"
)

// A role is what a table's columns can stand for.
type role struct {
	name string
	// usual are the names that it looks for if the user gives none.
	usual   string
	several bool
}

var allRoles = []role{
	{"observation", "observation observations obs state", true},
	{"action", "action actions", true},
	{"reward", "reward rewards", false},
	{"next_observation", "next_observation next_observations next_obs next_state", true},
	{"episode", "episode episode_id", false},
	{"step", "step timestep", false},
	{"terminated", "terminated terminations terminal terminals", false},
	{"truncated", "truncated truncations timeout timeouts", false},
	{"done", "done dones", false},
	{"probability", "probability probabilities propensity", false},
	{"mask", "action_mask action_masks mask", true},
	{"categories", "", true},
}

// roles has the columns of each role that has any.
type roles map[string][]*table.Column

// one returns the column of a role that has at most one, or nil.
func (r roles) one(role string) *table.Column {
	if len(r[role]) == 0 {
		return nil
	}
	return r[role][0]
}

func (r roles) String() string {
	var parts []string
	for _, role := range allRoles {
		if names := namesOf(r[role.name]); len(names) > 4 {
			parts = append(parts, fmt.Sprintf("%s=%s,…,%s", role.name, names[0], names[len(names)-1]))
		} else if len(names) > 0 {
			parts = append(parts, role.name+"="+strings.Join(names, ","))
		}
	}
	return strings.Join(parts, " ")
}

func namesOf(columns []*table.Column) (names []string) {
	for _, c := range columns {
		names = append(names, c.Name)
	}
	return names
}

// parseColumns returns the names that the setting gives each role. A role that is turned off has an empty list.
func parseColumns(setting envs.Args) (map[string][]string, error) {
	var known []string
	for _, role := range allRoles {
		known = append(known, role.name)
	}
	given, plain := map[string][]string{}, setting.Plain()
	for _, role := range slices.Sorted(maps.Keys(plain)) {
		if !slices.Contains(known, role) {
			return nil, fmt.Errorf("has no role %q for a column; the nearest is %s, and there are: %s", role, suggest.Nearest(role, known), strings.Join(known, ", "))
		}
		names := []string{}
		switch value := plain[role].(type) {
		case nil:
		case []any:
			for _, name := range value {
				names = append(names, fmt.Sprint(name))
			}
		default:
			if text := fmt.Sprint(value); text != "none" {
				names = append(names, settings.SplitList(text)...)
			}
		}
		given[role] = names
	}
	return given, nil
}

// header finds columns by their names.
type header struct {
	names, folded []string
	columns       []*table.Column
	roleOf        []string
}

var separators = regexp.MustCompile(`[\s\p{Z}_.\-]+`)

// fold gives one spelling to names that differ only in case, or in what parts their words.
func fold(name string) string {
	return separators.ReplaceAllString(strings.ToLower(strings.TrimSpace(name)), "_")
}

// pick gives each role its columns of a header: first those that the user has named, and then the usual ones that are left.
func (r roles) pick(names []string, given map[string][]string) ([]*table.Column, error) {
	h := header{names: names, columns: make([]*table.Column, len(names)), roleOf: make([]string, len(names))}
	for _, name := range names {
		h.folded = append(h.folded, fold(name))
	}
	clear(r)
	for _, role := range allRoles {
		for _, name := range given[role.name] {
			found := h.find(name)
			if len(found) == 0 {
				return nil, fmt.Errorf("has no column %q for the %s; %s", name, role.name, h)
			} else if err := r.take(&h, role, found); err != nil {
				return nil, err
			} else if h.folded[found[0]] == fold(name) { // A policy's keys then do not depend on the header's spelling.
				h.columns[found[0]].Name = name
			}
		}
	}
	for _, role := range allRoles {
		if _, named := given[role.name]; !named {
			if err := r.take(&h, role, r.findUsual(&h, role)); err != nil {
				return nil, err
			}
		}
	}
	for _, role := range []string{"action", "observation"} {
		if r[role] == nil {
			return nil, fmt.Errorf("has no column for the %s; name its columns, as in --column %[1]s=A,B; %s", role, h)
		}
	}
	if id := r.one("episode"); id != nil {
		id.KeepText = true
	}
	return h.columns, nil
}

func (h header) String() string {
	return fmt.Sprintf("its header has: %.400s", strings.Join(h.names, ", "))
}

func (r roles) findUsual(h *header, role role) []int {
	isFree := func(found []int) bool {
		return len(found) > 0 && !slices.ContainsFunc(found, func(i int) bool { return h.roleOf[i] != "" })
	}
	for name := range strings.FieldsSeq(role.usual) {
		if found := h.find(name); isFree(found) && (role.several || h.folded[found[0]] == name) {
			return found
		}
	}
	var next []int
	for _, c := range r["observation"] {
		if found := h.find("next_" + c.Name); role.name == "next_observation" && isFree(found) {
			next = append(next, found...)
		}
	}
	return next
}

func (r roles) take(h *header, role role, found []int) error {
	for _, i := range found {
		shared := role.name == "categories" || role.name == "step"
		switch {
		case slices.Index(h.names, h.names[i]) != i || slices.Contains(h.names[i+1:], h.names[i]):
			return fmt.Errorf("has several columns named %s; rename them", h.names[i])
		case h.roleOf[i] != "" && !shared:
			return fmt.Errorf("cannot have its column %s both as %s and as %s; name it once", h.names[i], h.roleOf[i], role.name)
		case h.roleOf[i] == "" && !shared:
			h.roleOf[i] = role.name
		}
		h.columns[i] = cmp.Or(h.columns[i], &table.Column{Name: h.names[i]})
		if r[role.name] = append(r[role.name], h.columns[i]); len(r[role.name]) > 1 && !role.several {
			return fmt.Errorf("has the columns %s for the %s; name one", strings.Join(namesOf(r[role.name]), " and "), role.name)
		}
	}
	return nil
}

var numbered = regexp.MustCompile(`^(.*?)[_\[]?(\d+)\]?$`)

// find returns the columns that a name stands for: itself, those that match it if it has a *, or else itself with
// a number, as in obs_0 and obs_1. Numbered columns of one name are in the order of their numbers.
func (h header) find(name string) (found []int) {
	if i := slices.Index(h.names, name); i >= 0 {
		return []int{i}
	}
	stem := strings.ReplaceAll(regexp.QuoteMeta(fold(name)), `\*`, ".*")
	for _, suffix := range []string{"", `[_\[]?\d+\]?`} {
		pattern, err := regexp.Compile("^" + stem + suffix + "$")
		for i := 0; err == nil && i < len(h.folded); i++ {
			if pattern.MatchString(h.folded[i]) {
				found = append(found, i)
			}
		}
		if len(found) > 0 {
			break
		}
	}
	numbers, stems := map[int]int{}, map[string]bool{}
	for _, i := range found {
		match := numbered.FindStringSubmatch(h.folded[i])
		if match == nil {
			return found
		}
		numbers[i], _ = strconv.Atoi(match[2]) // One that overflows is the largest int.
		stems[match[1]] = true
	}
	if len(stems) == 1 {
		slices.SortStableFunc(found, func(a, b int) int { return cmp.Compare(numbers[a], numbers[b]) })
	}
	return found
}
