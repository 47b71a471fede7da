package conformance

import (
	"encoding/binary"
	"hash/crc64"
	"iter"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/gymbridge/gymbridge/envs"
)

const (
	// fewEpisodes are too few to say what all episodes do.
	fewEpisodes = 5
	// keptValues is the size of the largest observation whose values a history keeps, and the most that it keeps of an action.
	keptValues = 32
)

// history has the steps of one env's random play, by episode. The last episode has not ended.
type history struct {
	episodes [][]moment // each starts with its reset
	buffer   []byte
}

// A moment is what a reset or a step returned.
type moment struct {
	observation uint64    // a checksum
	values      []float64 // of the observation, if it is small and has no image
	action      []float64

	reward                float64
	terminated, truncated bool
	success               bool
}

var checksumTable = crc64.MakeTable(crc64.ECMA)

func (h *history) momentOf(obs envs.Observation) (m moment) {
	h.buffer, _ = binary.Append(append(h.buffer[:0], obs.Pixels...), binary.LittleEndian, obs.Values) // It cannot fail on this type.
	if m.observation = crc64.Checksum(h.buffer, checksumTable); len(obs.Values) <= keptValues && len(obs.Pixels) == 0 {
		m.values = slices.Clone(obs.Values)
	}
	return m
}

func (h *history) begin(obs envs.Observation) {
	h.episodes = append(h.episodes, []moment{h.momentOf(obs)})
}

func (h *history) add(action []float64, result *envs.Result) {
	last := len(h.episodes) - 1
	if result.Skipped {
		h.episodes = h.episodes[:last]
	} else {
		m := h.momentOf(result.Observation)
		m.action, m.reward = slices.Clone(action[:min(len(action), keptValues)]), result.Reward
		m.terminated, m.truncated, m.success = result.Terminated, result.Truncated, result.Info["is_success"] > 0 || result.Info["success"] > 0
		h.episodes[last] = append(h.episodes[last], m)
	}
	if result.Done() {
		h.begin(result.Next)
	}
}

func (h *history) ended() [][]moment { return h.episodes[:max(len(h.episodes)-1, 0)] }

// pairs yields each two successive moments of an episode, from the moment with the index from on.
func (h *history) pairs(from int) iter.Seq2[*moment, *moment] {
	return func(yield func(a, b *moment) bool) {
		for _, episode := range h.episodes {
			for t := from + 1; t < len(episode); t++ {
				if !yield(&episode[t-1], &episode[t]) {
					return
				}
			}
		}
	}
}

// judge reports the bugs that show in one play.
func (h *history) judge(r *Report) {
	if len(h.episodes) == 0 {
		return
	}
	if h.isFrozen() {
		h.judgeFrozen(r)
	} else {
		h.judgeLag(r)
		h.judgeCoarseness(r)
		h.judgeIdleChoices(r)
		h.judgeElements(r)
		h.judgeHiddenState(r)
	}
	h.judgeResets(r)
	h.judgeEnds(r)
	h.judgeSuccesses(r)
	h.judgeRewardChanges(r)
}

// zScore returns how many standard errors the mean of some differences lies above 0.
func zScore(differences []float64) float64 {
	s := SampleOf(differences)
	if s.N < 20 || s.Mean == 0 {
		return 0
	}
	return s.Mean / s.Std * math.Sqrt(float64(s.N))
}

// correlation is 0 if either series is constant.
func correlation(x, y []float64) float64 {
	if isConstant(x) || isConstant(y) {
		return 0
	}
	return stat.Correlation(x, y, nil)
}
