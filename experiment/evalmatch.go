package experiment

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/experiment/internal/players"
	"github.com/gymbridge/gymbridge/internal/store"
)

const (
	defaultMatchGames = 200
	// A match in which each seat has given the same game this many times counts as deterministic.
	repeatsOfDeterministic = 5
)

// Tally counts the games that a policy has won, drawn and lost. It wins if its return is above the mean of the other agents'.
type Tally struct {
	Wins   int `json:"wins"`
	Draws  int `json:"draws"`
	Losses int `json:"losses"`
}

func (t Tally) games() int      { return t.Wins + t.Draws + t.Losses }
func (t Tally) points() float64 { return float64(t.Wins) + float64(t.Draws)/2 }

func (t *Tally) add(other Tally) {
	t.Wins, t.Draws, t.Losses = t.Wins+other.Wins, t.Draws+other.Draws, t.Losses+other.Losses
}

// Match is how a policy did against an opponent.
type Match struct {
	Opponent string `json:"opponent"`
	Tally
	// Score is the share of the games won, with a draw as half. Low and High are its 95% Wilson interval.
	Score float64 `json:"score"`
	Low   float64 `json:"low"`
	High  float64 `json:"high"`
	// WeightedScore counts each win and loss in proportion to its margin. It is above a half if the policy's mean
	// return is above the opponent's, and equals Score if all the margins are equal. Ratings rest on it.
	WeightedScore float64 `json:"weighted_score"`
	// Seats has the policy's results as each agent.
	Seats []Seat `json:"seats"`
	// RandomOpenings means that the two players only repeated one game from each
	// seat, so each game was begun with a few random actions, which both seats shared.
	RandomOpenings bool `json:"random_openings"`
	// DistinctGames counts the games that were no repeat of another.
	DistinctGames int `json:"distinct_games"`
}

// Seat is the part of a [Match] in which the policy played one agent.
type Seat struct {
	Agent string `json:"agent"`
	Tally
}

func distinct(episodes []episode) int {
	seen := map[[2]uint64]bool{}
	for _, e := range episodes {
		seen[[2]uint64{uint64(e.seat), e.course}] = true
	}
	return len(seen)
}

// addOpenings turns on random openings if the episodes so far show that the match is deterministic, and reports whether it did.
func (g *gamePlayer) addOpenings(played []episode, games int) bool {
	probe := repeatsOfDeterministic * g.seats()
	if g.openings > 0 || len(played) < probe || distinct(played[:probe]) > g.seats() {
		return false
	}
	shortest := slices.MinFunc(played, func(a, b episode) int { return a.length - b.length })
	if g.openingSteps = shortest.length / 2; g.openingSteps > 0 { // The players themselves must decide the game.
		g.openings = games
	}
	return g.openings > 0
}

func (g *gamePlayer) match(played []episode) *Match {
	m := &Match{Opponent: g.opponent.Name, RandomOpenings: g.openings > 0, DistinctGames: distinct(played)}
	for _, a := range g.spec.Agents {
		m.Seats = append(m.Seats, Seat{Agent: a.Name})
	}
	var lead, margins float64
	for _, e := range played {
		lead, margins = lead+e.lead, margins+math.Abs(e.lead)
		result := Tally{Draws: 1}
		if margin := 1e-9 * math.Abs(e.total); e.lead > margin {
			result = Tally{Wins: 1}
		} else if e.lead < -margin {
			result = Tally{Losses: 1}
		}
		m.add(result)
		m.Seats[e.seat].add(result)
	}
	m.Score, m.WeightedScore = m.points()/float64(m.games()), 0.5
	if decided := m.Wins + m.Losses; decided > 0 {
		m.WeightedScore += lead / margins * float64(decided) / float64(2*m.games())
	}
	m.Low, m.High = wilson(m.Score, float64(m.evidence()))
	return m
}

// evidence returns the number of games that the score rests on. A game between deterministic players counts once, however often it is played.
func (m *Match) evidence() int {
	if m.RandomOpenings || m.DistinctGames <= len(m.Seats) {
		return m.DistinctGames
	}
	return m.games()
}

// wilson returns the 95% interval of a share p of n trials.
func wilson(p, n float64) (low, high float64) {
	const z = 1.959964
	centre, radius := p+z*z/(2*n), z*math.Sqrt(p*(1-p)/n+z*z/(4*n*n))
	return min(max((centre-radius)/(1+z*z/n), 0), p), max(min((centre+radius)/(1+z*z/n), 1), p)
}

// The groups into which a run's matches fall.
const versusRandom, versusOpponent, versusSnapshots = "random", "opponent", "snapshots"

// tallies sums the matches of a run's evaluation by group.
func (e *Evaluation) tallies() map[string]Tally {
	tallies := map[string]Tally{versusOpponent: e.Match.Tally}
	if e.Match.Opponent == players.RandomName {
		tallies = map[string]Tally{versusRandom: e.Match.Tally}
	}
	for _, m := range e.OtherMatches {
		group := versusSnapshots
		if m.Opponent == players.RandomName {
			group = versusRandom
		}
		m.add(tallies[group])
		tallies[group] = m.Tally
	}
	return tallies
}

func (e *Evaluation) matchMetrics() (row []store.Metric) {
	if e.Rating == nil {
		return nil
	}
	row = append(row, store.Metric{Name: store.RatingColumn, Value: *e.Rating})
	for _, group := range []string{versusRandom, versusOpponent, versusSnapshots} {
		if t := e.tallies()[group]; t.games() > 0 {
			n := float64(t.games())
			row = append(row, store.Metric{Name: "eval/win_rate/" + group, Value: float64(t.Wins) / n}, store.Metric{Name: "eval/score/" + group, Value: t.points() / n})
		}
	}
	return row
}

func (e *Evaluation) describeMatches() string {
	var parts []string
	for _, group := range [][2]string{{versusRandom, "random play"}, {versusOpponent, e.Match.Opponent}, {versusSnapshots, "earlier snapshots"}} {
		if t := e.tallies()[group[0]]; t.games() > 0 {
			parts = append(parts, fmt.Sprintf("%.1f%% against %s", 100*t.points()/float64(t.games()), group[1]))
		}
	}
	return fmt.Sprintf("score %s (%d games a match)", strings.Join(parts, ", "), e.Episodes)
}
