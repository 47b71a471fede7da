package logs

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math"
	"math/bits"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gymbridge/gymbridge/internal/format/csvlog"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/envname"
	"github.com/gymbridge/gymbridge/study/internal/seq"
)

const unknownEnv = "unknown env"

func isMonitor(name string) bool { return strings.HasSuffix(name, "monitor.csv") }

// monitor is what Stable-Baselines3's Monitor wrote for one env: a line of JSON, and then the return r,
// length l and end time t of each episode, and is_success if that is among its info_keywords.
type monitor struct {
	Start float64 `json:"t_start"`
	Env   string  `json:"env_id"`
	// FrameSkip is not written by Monitor. A user may add it, to say how many units of l make a step.
	// The frames include the no-ops and FIRE presses of resets, so the steps come out slightly high:
	// by 0.3% on Pong and 9% on Breakout under random play, and by less in longer games.
	FrameSkip *int `json:"frame_skip"`
	episodes  []episode
}

type episode struct{ steps, seconds, value, success float64 }

// readMonitors merges the files of a folder, which are the envs of one run.
func (c *Collection) readMonitors(dir, absolute string, names []string) error {
	var monitors []monitor
	for _, name := range names {
		if path := filepath.Join(dir, name); strings.Contains(strings.ToLower(name), "eval") {
			c.Notes.Add("Skipped %s: by its name it holds evaluation episodes.", path)
		} else if m, err := c.readMonitor(path); err != nil {
			return err
		} else if len(m.episodes) == 0 {
			c.Notes.Add("Skipped %s: it has no episodes.", path)
		} else {
			monitors = append(monitors, m)
		}
	}
	for _, files := range seq.GroupBy(monitors, func(m monitor) string { return m.Env }) {
		start := slices.Min(seq.Map(files, func(m monitor) float64 { return m.Start }))
		var episodes []episode
		for _, m := range files {
			for _, e := range m.episodes {
				episodes = append(episodes, episode{e.steps, m.Start - start + e.seconds, e.value, e.success})
			}
		}
		slices.SortStableFunc(episodes, func(a, b episode) int { return cmp.Compare(a.seconds, b.seconds) })
		run := &Run{Dir: dir, identity: identity{env: files[0].Env, family: filepath.ToSlash(absolute)}}
		for _, e := range episodes {
			run.Steps, run.Seconds = run.Steps+int(e.steps), e.seconds
			run.Training.add(Point{float64(run.Steps), e.seconds, e.value, 1}, e.success)
		}
		run.Training.conclude(ScoredEpisodes)
		c.runs = append(c.runs, run)
	}
	return nil
}

func (c *Collection) readMonitor(path string) (m monitor, err error) {
	table, err := csvlog.Read(path, false, "r", "l", "t")
	if err != nil {
		return m, err
	}
	rows, err := rowsOf(table, "r", "l", "t")
	if err = cmp.Or(err, m.readPreamble(path, table.Preamble)); err != nil {
		return m, err
	}
	if m.FrameSkip == nil && envname.IsAtari(m.Env) && len(rows) > 0 {
		m.FrameSkip, c.atari = new(max(c.frameSkip, 1)), append(c.atari, path)
	}
	frames, successes := float64(*cmp.Or(m.FrameSkip, new(1))), table.Texts("is_success")
	// With override_existing=False, a later sitting goes on in the same file, and its clock starts from zero.
	var offset, clock float64
	for i, row := range rows {
		value, length, seconds := row[0], row[1], row[2]
		if length < 1 || length != float64(int32(length)) {
			return m, fmt.Errorf("%s: episode %d has the length %v; l must be a count of steps", path, i+1, length)
		}
		if seconds+offset < clock {
			if offset == 0 {
				c.Notes.Add("Time runs backwards at episode %d of %s; took the rows in the order of the file.", i+1, path)
			}
			offset = clock
		}
		clock = seconds + offset
		m.episodes = append(m.episodes, episode{math.Ceil(length / frames), clock, value, parseFlag(successes[i])})
	}
	return m, nil
}

func (m *monitor) readPreamble(path string, lines []string) error {
	for _, line := range lines {
		if strings.HasPrefix(line, `"#`) { // A spreadsheet has quoted the pieces.
			reader := csv.NewReader(strings.NewReader(line))
			reader.LazyQuotes = true
			cells, _ := reader.Read() // Lazy quotes accept any line.
			line = strings.Join(cells, ",")
		}
		if rest, ok := strings.CutPrefix(line, "#"); ok && strings.Contains(rest, "t_start") {
			if err := json.NewDecoder(strings.NewReader(rest)).Decode(m); err != nil {
				return fmt.Errorf(`%s must start with a line like #{"t_start": 0, "env_id": "CartPole-v1"}: %w`, path, err)
			}
		}
	}
	if m.Env == "" || m.Env == "None" {
		m.Env = unknownEnv
	}
	if m.FrameSkip != nil && *m.FrameSkip < 1 {
		return fmt.Errorf("%s: frame_skip is %d; it must be at least 1", path, *m.FrameSkip)
	}
	return nil
}

// parseFlag reads one of Python's truth values, also as a NumPy array of one element. Anything else is NaN.
func parseFlag(cell string) float64 {
	switch strings.ToLower(strings.Trim(cell, "[] ")) {
	case "true", "1", "1.", "1.0":
		return 1
	case "false", "0", "0.", "0.0":
		return 0
	}
	return math.NaN()
}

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

// nameFamilies strips the seed and the env from the path of each monitor folder. A monitor
// file names neither learner nor seed, so its path is all there is to go by.
func (c *Collection) nameFamilies() {
	type numbered struct {
		run    *Run
		stem   string
		number int
	}
	var open []numbered
	for _, r := range c.runs {
		named := namedSeed.MatchString(path.Base(r.family)) // Any other number in the name is then a setting.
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
	for _, part := range seq.GroupBy(open, func(n numbered) string { return n.stem }) {
		word := lastWord.FindString(strings.ToLower(part[0].stem))
		numbers := seq.Distinct(seq.Map(part, func(n numbered) int { return n.number }))
		if !slices.Contains(words, word) && areSeeds(word, numbers) {
			for _, n := range part {
				n.run.family = n.stem
			}
		} else if len(numbers) > 1 {
			c.Notes.Add("Took the numbers that end %s and %s for values of a setting. If they are seeds, write them as in _seed%d.",
				part[0].run.Dir, part[1].run.Dir, part[0].number)
		}
	}
	for _, r := range c.runs {
		r.family = strings.Join(seq.Filter(strings.Split(r.family, "/"), func(name string) bool { return name != r.env }), "/")
	}
}

// areSeeds judges the sorted numbers that follow a word which names no setting. They are seeds if they
// count up, or if the word names a run and they do not look like sizes.
func areSeeds(word string, numbers []int) bool {
	first, last := numbers[0], numbers[len(numbers)-1]
	consecutive := last-first == len(numbers)-1 && (len(numbers) > 1 || first <= 1)
	sizes := first >= 8 && !slices.ContainsFunc(numbers, func(n int) bool { return bits.OnesCount(uint(n)) != 1 })
	return consecutive || runWord.MatchString(word) && !sizes
}
