package decisionlog

import (
	"fmt"
	"slices"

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
	Spec     envs.Spec
	Episodes []Episode
	// Incomplete counts the decisions that are in no episode, for lack of a reward or of what followed.
	Incomplete int
}

type decision struct {
	obs                  envs.Observation
	action               []float64
	logProb, reward      float64
	step                 uint64
	rewarded, terminated bool
	final                *envs.Observation // It is set if the decision ended its episode.
}

// Load reads the whole log in dir, and joins the decisions to their rewards. Episodes are in the order of their starts.
func Load(dir string) (*Log, error) {
	var streams [][]*decision
	byID, streamOf := map[uint64]*decision{}, map[uint64]int{}
	spec, err := Read(dir, 0, func(r *Record) error {
		switch d := byID[r.ID]; {
		case r.Kind == Decided:
			d = &decision{action: slices.Clone(r.Action), logProb: r.LogProb, step: r.Step}
			d.obs.CopyFrom(r.Observation)
			stream, known := streamOf[r.Episode]
			if !known {
				stream, streams = len(streams), append(streams, nil)
			}
			byID[r.ID], streamOf[r.Episode], streams[stream] = d, stream, append(streams[stream], d)
		case d == nil: // Its decision was in a file that has been deleted.
		case r.Kind == Rewarded && !d.rewarded:
			d.reward, d.rewarded = r.Reward, true
		case r.Kind == Terminated:
			d.final, d.terminated = &d.obs, true
		case r.Kind == Truncated:
			d.final = new(envs.Observation)
			d.final.CopyFrom(r.Observation)
		}
		return nil
	})
	if err != nil {
		return nil, err
	} else if spec.Action.Kind == "" {
		return nil, fmt.Errorf("%s holds no log of decisions; give the folder of an online run", dir)
	}
	log := &Log{Spec: spec}
	for _, stream := range streams {
		log.add(stream)
	}
	return log, nil
}

// add appends the episodes that a stream's decisions make.
func (l *Log) add(stream []*decision) {
	var e *Episode
	for i, d := range stream {
		next := d.final
		if i+1 < len(stream) && stream[i+1].step == d.step+1 {
			next = &stream[i+1].obs
		}
		if next == nil || !d.rewarded {
			e, l.Incomplete = nil, l.Incomplete+1
			continue
		}
		if e == nil {
			l.Episodes = append(l.Episodes, Episode{Observations: []envs.Observation{d.obs}, First: d.step == 0})
			e = &l.Episodes[len(l.Episodes)-1]
		}
		e.Observations, e.Actions, e.Terminated = append(e.Observations, *next), append(e.Actions, d.action), d.terminated
		e.Rewards, e.LogProbs, e.Ended = append(e.Rewards, d.reward), append(e.LogProbs, d.logProb), d.final != nil
	}
}
