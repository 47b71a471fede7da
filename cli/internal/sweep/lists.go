package sweep

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// maxRuns is far above any sweep that ends, and far below a slip such as 1-1000000.
const maxRuns = 10_000

// Split returns the distinct items of comma-separated lists. A comma within
// brackets or quotes belongs to its item.
func Split(lists ...string) (items []string) {
	seen := map[string]bool{"": true}
	add := func(item string) {
		if item = strings.TrimSpace(item); !seen[item] {
			seen[item], items = true, append(items, item)
		}
	}
	for _, list := range lists {
		start, depth, quote, escaped := 0, 0, rune(0), false
		for i, r := range list {
			switch {
			case escaped || quote == '"' && r == '\\':
				escaped = !escaped
			case quote != 0:
				if r == quote {
					quote = 0
				}
			case (r == '"' || r == '\'') && (depth > 0 || strings.TrimSpace(list[start:i]) == ""):
				quote = r
			case strings.ContainsRune("[({", r):
				depth++
			case strings.ContainsRune("])}", r):
				depth--
			case r == ',' && depth <= 0:
				add(list[start:i])
				start = i + 1
			}
		}
		add(list[start:])
	}
	return items
}

var rangeSign = regexp.MustCompile(`\s*(-|–|\.\.)\s*`)

// ParseSeeds reads lists such as "1-5,9", and returns the seeds in order.
func ParseSeeds(flag string, lists []string) (seeds []uint64, err error) {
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
		for i := range min(last-first, maxRuns) + 1 {
			seeds = append(seeds, first+i)
		}
		slices.Sort(seeds)
		if seeds = slices.Compact(seeds); len(seeds) > maxRuns {
			return nil, usage.Errorf("%s has over %d seeds, the limit of runs in a sweep; give fewer", flag, maxRuns)
		}
	}
	if len(seeds) == 0 {
		return nil, usage.Errorf("%s is empty; give some, as in 1-5", flag)
	}
	return seeds, nil
}

// axis is one key of the grid, with its values as typed.
type axis struct {
	key    string
	values []string
}

// parseGrid reads KEY=A,B pairs, and returns the axes in the order of their keys.
func parseGrid(pairs []string) (grid []axis, err error) {
	for _, pair := range pairs {
		key, list, _ := strings.Cut(pair, "=")
		key = settings.Canonical(key)
		values := Split(list)
		if key == "" || len(values) == 0 {
			return nil, usage.Errorf("--grid %q lacks a key or values; write KEY=A,B, as in learning_rate=1e-3,3e-4", pair)
		}
		if i := slices.IndexFunc(grid, func(a axis) bool { return a.key == key }); i >= 0 {
			grid[i].values = append(grid[i].values, values...)
		} else {
			grid = append(grid, axis{key, values})
		}
	}
	slices.SortFunc(grid, func(a, b axis) int { return strings.Compare(a.key, b.key) })
	return grid, nil
}
