package compare

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"path/filepath"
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
	// FrameSkip is not Monitor's. A user may add it, to say how many units of l make a step.
	FrameSkip *int `json:"frame_skip"`
	episodes  [][]float64
}

// checkFrameSkip asks for the frame skip where the steps depend on it. A Monitor inside
// AtariWrapper counts the skipped frames, one outside does not, and their files look alike.
func (s *search) checkFrameSkip() error {
	switch {
	case s.frameSkip == 0 && len(s.atari) > 0:
		return wrongCall(fmt.Sprintf("%s is of an Atari game, and does not say whether it counts frames or steps; give --frame-skip 4 for the defaults of make_atari_env, "+
			"or --frame-skip 1 if that had frame_skip=1 or the Monitor lay outside the skip\n"+
			`If the runs differ in this, add "frame_skip": N to the first line of each file`, s.atari[0]))
	case s.frameSkip > 0 && len(s.atari) == 0:
		return wrongCall("--frame-skip is for the monitor files of Atari games that do not state their own, and there are none; leave it out")
	}
	return nil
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
	if m.FrameSkip == nil && catalog.IsAtari(m.Env) && len(m.episodes) > 0 {
		m.FrameSkip, s.atari = new(max(s.frameSkip, 1)), append(s.atari, path)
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
		run := &Member{Dir: dir, env: files[0].Env, family: filepath.ToSlash(absolute)}
		start := slices.Min(collect(files, func(m monitor) float64 { return m.Start }))
		type episode struct{ steps, seconds, value, success float64 }
		var episodes []episode
		for _, m := range files {
			frames := *cmp.Or(m.FrameSkip, new(1))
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
