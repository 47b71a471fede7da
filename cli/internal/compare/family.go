package compare

import (
	"fmt"
	"math/bits"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/settings"
)

var (
	namedSeed = regexp.MustCompile(`(?i)[-_ ]?seed[-_= ]?\d+`)
	// lastNumber splits a path that ends in a number, but not that of td3, v1, 0.01 or 3e-4.
	lastNumber = regexp.MustCompile(`(?i)^(?:(.*)[/_ ]|(.*(?:[^e]|\De))-)((?:run|trial|rep)[-_= ]?|s)?(\d+)$`)
	// lastWord is what a number may be the value of.
	lastWord = regexp.MustCompile(`[a-z][a-z\d]*$`)
	// runWord matches a name whose number counts runs: that of a learner, an env's version, or a word for a run.
	runWord = regexp.MustCompile(`^(\w*(ppo|dqn)|a2c|trpo|sac|td3|ddpg|tqc|crossq|ars|sb3|v\d+|(seed|run|trial|rep|log|monitor)s?)$`)
)

// settingWords returns the words in the names of settings, with some that people use for them.
func settingWords() []string {
	words := strings.Fields("bs nsteps nenvs envs env lr layers depth width units neurons stack frames skip level horizon n k h")
	for _, algo := range catalog.All {
		for _, field := range settings.Of(algo.Default()) {
			if parts := strings.Split(field.Key, "_"); strings.Contains(field.Allowed(), "number") {
				words = append(words, parts[len(parts)-1], strings.Join(parts, ""))
			}
		}
	}
	return append(words, "batch", "buffer", "hidden", "net", "ent", "clip", "epoch")
}

// nameFamilies strips the seed from the path of each monitor folder. A monitor
// file names neither learner nor seed, so its path is all there is to go by.
func nameFamilies(runs []*Member) (notes []string) {
	type numbered struct {
		run    *Member
		stem   string
		number int
	}
	var open []numbered
	for _, r := range runs {
		named := namedSeed.MatchString(path.Base(r.family)) // any other number in the name is then a setting
		r.family = namedSeed.ReplaceAllString(r.family, "")
		switch parts := lastNumber.FindStringSubmatch(r.family); {
		case parts == nil || named:
		case parts[3] != "":
			r.family = parts[1] + parts[2]
		default:
			number, _ := strconv.Atoi(parts[4])
			open = append(open, numbered{r, parts[1] + parts[2], number})
		}
	}
	words := settingWords()
	for _, part := range partition(open, func(n numbered) string { return n.stem }) {
		word := lastWord.FindString(strings.ToLower(part[0].stem))
		numbers := slices.Compact(slices.Sorted(slices.Values(collect(part, func(n numbered) int { return n.number }))))
		if !slices.Contains(words, word) && areSeeds(word, numbers) {
			for _, n := range part {
				n.run.family = n.stem
			}
		} else if len(numbers) > 1 {
			notes = append(notes, fmt.Sprintf("Took the numbers that end %s and %s for values of a setting. If they are seeds, write them as in _seed%d.",
				part[0].run.Dir, part[1].run.Dir, part[0].number))
		}
	}
	return notes
}

// areSeeds judges the sorted numbers that follow a word which names no setting. They are seeds if they
// count up, or if the word names a run and they do not look like sizes.
func areSeeds(word string, numbers []int) bool {
	first, last := numbers[0], numbers[len(numbers)-1]
	consecutive := last-first == len(numbers)-1 && (len(numbers) > 1 || first <= 1)
	sizes := first >= 8 && !slices.ContainsFunc(numbers, func(n int) bool { return bits.OnesCount(uint(n)) != 1 })
	return consecutive || runWord.MatchString(word) && !sizes
}
