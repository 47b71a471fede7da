package logs

import (
	"testing"
)

func TestFinalScoreWeighsRowsByTheirEpisodes(t *testing.T) {
	s := Series{{1, 1, -1000, 50}, {2, 2, 10, 500}, {3, 3, 20, 25}}
	if got := *s.meanOfLast(ScoredEpisodes); got != 12.5 {
		t.Errorf("got %v", got)
	}
}
