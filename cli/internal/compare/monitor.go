package compare

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/internal/runs/catalog"
)

const unknownEnv = "unknown env"

func isMonitor(name string) bool { return strings.HasSuffix(name, "monitor.csv") }

// monitor is what Stable-Baselines3's Monitor wrote for one env: a line of
// JSON, and then the return r, length l and end time t of each episode, and
// is_success if that is among its info_keywords.
type monitor struct {
	Start float64 `json:"t_start"`
	Env   string  `json:"env_id"`
	// FrameSkip is not Monitor's. A user may add it, where framesPerStep assumes wrongly.
	FrameSkip *int `json:"frame_skip"`
	episodes  [][]float64
}

// atariFrameSkip is the default of Stable-Baselines3's AtariWrapper.
const atariFrameSkip = 4

// framesPerStep returns how many units of l make a step of the learner. The Monitor
// of make_atari_env lies inside the AtariWrapper, and so counts the skipped frames too.
func (m monitor) framesPerStep() (frames int, assumed bool) {
	switch {
	case m.FrameSkip != nil:
		return *m.FrameSkip, false
	case catalog.IsAtari(m.Env) && !catalog.IsAtariRAM(m.Env):
		return atariFrameSkip, true
	}
	return 1, false
}

func (s *search) readMonitor(path string) (m monitor, err error) {
	var preamble []string
	if preamble, m.episodes, err = (layout{required: []string{"r", "l", "t"}, flags: []string{"is_success"}}).read(path); err != nil {
		return m, err
	}
	for _, line := range preamble {
		if strings.HasPrefix(line, `"#`) { // a spreadsheet has quoted the pieces
			line = strings.Join(splitLine(line), ",")
		}
		if rest, ok := strings.CutPrefix(line, "#"); ok && strings.Contains(rest, "t_start") {
			if err := json.NewDecoder(strings.NewReader(rest)).Decode(&m); err != nil {
				return m, fmt.Errorf(`%s must start with a line like #{"t_start": 0, "env_id": "CartPole-v1"}: %w`, path, err)
			}
		}
	}
	if m.FrameSkip != nil && *m.FrameSkip < 1 {
		return m, fmt.Errorf("%s: frame_skip is %d; it must be at least 1", path, *m.FrameSkip)
	}
	if m.Env == "" || m.Env == "None" {
		m.Env = unknownEnv
	}
	// With override_existing=False a later sitting goes on in the same file, its clock from zero.
	var offset, clock float64
	for i, episode := range m.episodes {
		if length := episode[1]; length < 1 || length != float64(int32(length)) {
			return m, fmt.Errorf("%s: episode %d has the length %v; l must be a count of steps", path, i+1, length)
		}
		if episode[2]+offset < clock {
			if offset == 0 {
				s.note("Time runs backwards at episode %d of %s; took the rows in the order of the file.", i+1, path)
			}
			offset = clock
		}
		episode[2] += offset
		clock = episode[2]
	}
	return m, nil
}

// readMonitors merges the files of a folder, which are the envs of one run.
func (s *search) readMonitors(dir, absolute string, names []string) error {
	isEvaluation := func(name string) bool { return strings.Contains(strings.ToLower(name), "eval") }
	var monitors []monitor
	for _, name := range names {
		if isEvaluation(name) {
			s.note("Skipped %s: by its name it holds evaluation episodes.", filepath.Join(dir, name))
			continue
		}
		m, err := s.readMonitor(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		if len(m.episodes) == 0 {
			s.note("Skipped %s: it has no episodes.", filepath.Join(dir, name))
			continue
		}
		monitors = append(monitors, m)
	}
	for _, files := range partition(monitors, func(m monitor) string { return m.Env }) {
		run := &Member{Dir: dir, env: files[0].Env, family: familyOf(absolute)}
		start := slices.Min(collect(files, func(m monitor) float64 { return m.Start }))
		type episode struct{ steps, seconds, value, success float64 }
		var episodes []episode
		for _, m := range files {
			frames, assumed := m.framesPerStep()
			run.assumedFrameSkip = run.assumedFrameSkip || assumed
			for _, row := range m.episodes {
				episodes = append(episodes, episode{math.Ceil(row[1] / float64(frames)), m.Start - start + row[2], row[0], row[3]})
			}
		}
		slices.SortStableFunc(episodes, func(a, b episode) int { return cmp.Compare(a.seconds, b.seconds) })
		for _, e := range episodes {
			run.Steps, run.Seconds = run.Steps+int(e.steps), e.seconds
			run.training.add(point{float64(run.Steps), e.seconds, e.value, 1})
			run.trainingSuccess.add(point{float64(run.Steps), e.seconds, e.success, 1})
		}
		run.trainingScore = run.training.finalScore()
		s.runs = append(s.runs, run)
	}
	return nil
}

var (
	namedSeed = regexp.MustCompile(`(?i)[-_ ]?seed[-_= ]?\d+`)
	// A number that ends a name, but not that of td3, v1, 0.01 or 3e-4.
	runNumber = regexp.MustCompile(`(?i)(?:[/_ ]|([^e]|\De)-)(?:run[-_= ]?|s)?\d+$`)
)

// familyOf strips the seed from a folder's path. A monitor file names neither
// learner nor seed, so its path is all there is to go by.
func familyOf(dir string) string {
	family := namedSeed.ReplaceAllString(filepath.ToSlash(dir), "")
	if namedSeed.MatchString(filepath.Base(dir)) {
		return family // any other number in the name is a setting
	}
	return runNumber.ReplaceAllString(family, "$1")
}
