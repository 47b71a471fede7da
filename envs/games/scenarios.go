package games

import (
	"fmt"
	"math"

	"github.com/gymbridge/gymbridge/envs"
)

// maxSpread is the most agents in simple_spread, whose state grows with the square of their number.
const maxSpread = 1000

// newSpread returns simple_spread, in which the agents must cover the landmarks without colliding.
func newSpread(args envs.Args) (envs.Game, error) {
	n, localRatio, terminate := 3, 0.5, false
	judge := func(w *world, outcomes []envs.Outcome) {
		shared, covered := 0.0, true
		for _, target := range w.Targets {
			nearest := math.Inf(1)
			for _, place := range w.Places {
				nearest = min(nearest, place.minus(target).square())
			}
			nearest = math.Sqrt(nearest)
			shared, covered = shared-nearest, covered && nearest < 0.1
		}
		for i, place := range w.Places {
			own := 0.0
			for j, other := range w.Places {
				if j != i && other.minus(place).length() < 2*w.radius {
					own--
				}
			}
			outcomes[i].Reward, outcomes[i].Terminated = blend(shared, own, localRatio), terminate && covered
		}
	}
	observe := func(w *world, values []float64, agent int) []float64 {
		place := w.Places[agent]
		values = appendOffsets(place.appendTo(w.Speeds[agent].appendTo(values)), place, w.Targets)
		values = appendOffsets(appendOffsets(values, place, w.Places[:agent]), place, w.Places[agent+1:])
		return append(values, w.Messages[w.words:]...) // The others' messages are all zero, since no agent speaks.
	}
	return newWorld(args, map[string]any{"N": &n, "local_ratio": &localRatio, "terminate_on_success": &terminate}, func() (scenario, error) {
		s := scenario{landmarks: n, words: 2, radius: 0.15, collides: true, observe: observe, judge: judge}
		if n < 1 || n > maxSpread {
			return s, fmt.Errorf("the argument N is %d; give 1 to %d", n, maxSpread)
		}
		for i := range n {
			s.agents = append(s.agents, particle{name: fmt.Sprint("agent_", i), moves: true})
		}
		return s, checkRatio(localRatio)
	})
}

// newReference returns simple_reference, in which each of two agents knows the landmark that the other must reach.
func newReference(args envs.Args) (envs.Game, error) {
	localRatio := 0.5
	s := scenario{agents: []particle{{"agent_0", true, true}, {"agent_1", true, true}}, landmarks: 3, words: 10, goals: 2, radius: 0.05}
	s.judge = func(w *world, outcomes []envs.Outcome) {
		var own [2]float64
		for i := range own {
			own[i] = -w.Places[1-i].minus(w.Targets[w.Goals[i]]).length()
		}
		for i := range own {
			outcomes[i].Reward = blend((own[0]+own[1])/2, own[i], localRatio)
		}
	}
	s.observe = func(w *world, values []float64, agent int) []float64 {
		values = appendOffsets(w.Speeds[agent].appendTo(values), w.Places[agent], w.Targets)
		return append(appendColor(values, w.Goals[agent], 0.75, 0.25), w.message(1-agent)...)
	}
	return newWorld(args, map[string]any{"local_ratio": &localRatio}, func() (scenario, error) { return s, checkRatio(localRatio) })
}

// newSpeakerListener returns simple_speaker_listener, in which one agent knows the goal, and only the other can move.
func newSpeakerListener(args envs.Args) (envs.Game, error) {
	const speaker, listener = 0, 1
	s := scenario{agents: []particle{{name: "speaker_0", speaks: true}, {name: "listener_0", moves: true}}, landmarks: 3, words: 3, goals: 1, radius: 0.075}
	s.judge = func(w *world, outcomes []envs.Outcome) {
		reward := -w.Places[listener].minus(w.Targets[w.Goals[speaker]]).square()
		outcomes[speaker].Reward, outcomes[listener].Reward = reward, reward
	}
	s.observe = func(w *world, values []float64, agent int) []float64 {
		if agent == speaker {
			return appendColor(values, w.Goals[speaker], 0.65, 0.15)
		}
		return append(appendOffsets(w.Speeds[listener].appendTo(values), w.Places[listener], w.Targets), w.message(speaker)...)
	}
	return newWorld(args, map[string]any{}, func() (scenario, error) { return s, nil })
}

func checkRatio(localRatio float64) error {
	if !(localRatio >= 0 && localRatio <= 1) {
		return fmt.Errorf("local_ratio is %v; give 0 to 1", localRatio)
	}
	return nil
}

func blend(shared, own, localRatio float64) float64 {
	return float64(shared*(1-localRatio)) + float64(own*localRatio)
}

// appendOffsets appends where each of the points lies from an origin.
func appendOffsets(values []float64, origin vector, points []vector) []float64 {
	for _, point := range points {
		values = point.minus(origin).appendTo(values)
	}
	return values
}

// appendColor appends the colour of a landmark, whose own channel is bright.
func appendColor(values []float64, landmark int, bright, dark float64) []float64 {
	color := [3]float64{dark, dark, dark}
	color[landmark] = bright
	return append(values, color[:]...)
}
