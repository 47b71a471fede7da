package decisionlog

import (
	"fmt"
	"iter"

	"github.com/gymbridge/gymbridge/envs"
)

// Episode is a stream's consecutive decisions that each have a reward and an outcome. An episode
// of the application gives several of these if some of its rewards or records are missing.
type Episode struct {
	// Observations has the one before each action, and then the last. If the episode terminated, that repeats the one before.
	Observations []envs.Observation
	Actions      [][]float64
	// LogProbs are those of [Record].
	Rewards, LogProbs []float64
	// First means that it begins where the application's episode began, and Ended that it ends where that ended.
	First, Ended, Terminated bool
}

// Log is all that a log holds.
type Log struct {
	Spec envs.Spec
	// Incomplete counts the decisions that are in no episode, for lack of a reward or of what followed.
	Incomplete int

	// starts has the first decision of each stream.
	starts []*decision

	decisions pool[decision]
	numbers   pool[float64]
	pixels    pool[uint8]
	masks     pool[bool]
}

type decision struct {
	obs                  envs.Observation
	action               []float64
	logProb, reward      float64
	id, step             uint64
	rewarded, terminated bool
	final                *envs.Observation // It is set if the decision ended its episode.
	next                 *decision         // of the same stream
}

// outcome returns the observation that a decision led to, or nil if the log lacks that or its reward.
func (d *decision) outcome() *envs.Observation {
	if !d.rewarded {
		return nil
	} else if d.next != nil && d.next.step == d.step+1 {
		return &d.next.obs
	}
	return d.final
}

// A pool keeps copies of small slices in large blocks, since a log may have tens of millions.
type pool[T any] []T

func (p *pool[T]) keep(items ...T) []T {
	if len(items) == 0 {
		return nil
	} else if len(*p)+len(items) > cap(*p) {
		*p = make([]T, 0, max(1<<12, len(items)))
	}
	*p = append(*p, items...)
	return (*p)[len(*p)-len(items) : len(*p) : len(*p)]
}

func (l *Log) keep(obs envs.Observation) envs.Observation {
	return envs.Observation{Values: l.numbers.keep(obs.Values...), Pixels: l.pixels.keep(obs.Pixels...), Mask: l.masks.keep(obs.Mask...)}
}

// Load reads the whole log in dir, and joins the decisions to their rewards.
func Load(dir string) (l *Log, err error) {
	l = &Log{}
	// These have only the decisions that a later record may still refer to: by their IDs, and by those of their episodes.
	unrewarded, latest := map[uint64]*decision{}, map[uint64]*decision{}
	l.Spec, err = Read(dir, 0, func(r *Record) error {
		switch r.Kind {
		case Decided:
			d := &l.decisions.keep(decision{id: r.ID, obs: l.keep(r.Observation), action: l.numbers.keep(r.Action...), logProb: r.LogProb, step: r.Step})[0]
			if before := latest[r.Episode]; before != nil {
				before.next = d
			} else {
				l.starts = append(l.starts, d)
			}
			unrewarded[r.ID], latest[r.Episode] = d, d
		case Rewarded:
			if d := unrewarded[r.ID]; d != nil { // Its decision may have been in a file that has been deleted.
				d.reward, d.rewarded = r.Reward, true
				delete(unrewarded, r.ID)
			}
		case Terminated, Truncated:
			if d := latest[r.Episode]; d != nil && d.id == r.ID {
				if d.final, d.terminated = &d.obs, r.Kind == Terminated; !d.terminated {
					d.final = new(l.keep(r.Observation))
				}
			}
			delete(latest, r.Episode)
		}
		return nil
	})
	if err != nil {
		return nil, err
	} else if l.Spec.Action.Kind == "" {
		return nil, fmt.Errorf("%s holds no log of decisions; give the folder of an online run", dir)
	}
	for _, d := range l.starts {
		for ; d != nil; d = d.next {
			if d.outcome() == nil {
				l.Incomplete++
			}
		}
	}
	return l, nil
}

// Episodes yields the episodes in the order of their starts. The lists of each are valid only until the next.
func (l *Log) Episodes() iter.Seq[Episode] {
	return func(yield func(Episode) bool) {
		var e Episode
		for _, d := range l.starts {
			for ; d != nil; d = d.next {
				outcome := d.outcome()
				if outcome == nil {
					continue
				} else if len(e.Actions) == 0 {
					e.Observations, e.First = append(e.Observations, d.obs), d.step == 0
				}
				e.Observations, e.Actions, e.Terminated = append(e.Observations, *outcome), append(e.Actions, d.action), d.terminated
				e.Rewards, e.LogProbs, e.Ended = append(e.Rewards, d.reward), append(e.LogProbs, d.logProb), d.final != nil
				if d.next != nil && d.next.outcome() != nil {
					continue
				} else if !yield(e) {
					return
				}
				e = Episode{Observations: e.Observations[:0], Actions: e.Actions[:0], Rewards: e.Rewards[:0], LogProbs: e.LogProbs[:0]}
			}
		}
	}
}
