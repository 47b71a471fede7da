package settings

import "strings"

// SplitList returns the distinct items of comma-separated lists. A comma within
// brackets or quotes belongs to its item.
func SplitList(lists ...string) (items []string) {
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
