package online

import (
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/decisionlog"
)

const (
	// mostBacklog is in steps. A learner that keeps up on average has this much room for a burst.
	mostBacklog = 1 << 14
	// mostEpisodes is how many of the latest episodes a row of metrics averages.
	mostEpisodes = 1 << 10
	// mostUnwritten is the bytes of records that may wait for a slow disk.
	mostUnwritten = 32 << 20
)

// ledger joins decisions to their rewards and to what followed them, and passes complete segments
// to the backlog. It does no input or output and never blocks, so one lock can guard it. Times are in nanoseconds.
type ledger struct {
	config *Config
	stats  Stats

	pending map[uint64]*step // These await their rewards, in the order of rewards.
	rewards queue[step]
	streams map[string]*episode // These are open, in the order of idle.
	idle    queue[episode]
	held    int // This many steps are in segments that are incomplete.

	backlog backlog
	// The learner has had the segments that became complete up to this time, before the run was opened again.
	learnedUntil int64
	// traffic has the rewards and the episodes since the last row of metrics, whether they were learned from or not.
	traffic  algos.Report
	episodes int

	// codec is nil while the log is being read back.
	codec     *decisionlog.Codec
	unwritten []byte
	records   int
}

// episode is what a stream does from its first decision to its end.
type episode struct {
	stream string
	id     uint64 // It is that of the first decision.
	steps  int
	total  float64
	// current takes the next decision. It is nil once the stream is closed.
	current *segment
	// incomplete counts segments, and whole means that nothing is missing from the return.
	incomplete int
	whole      bool
	wait       link[episode]
}

func newLedger(config *Config) *ledger {
	return &ledger{
		config: config, pending: map[uint64]*step{}, streams: map[string]*episode{},
		backlog: backlog{limit: max(min(mostBacklog, config.MaxPending), segmentSteps)},
	}
}

func (l *ledger) log(r *decisionlog.Record) {
	switch {
	case l.codec == nil:
	case len(l.unwritten) > mostUnwritten:
		l.stats.UnloggedRecords++
	default:
		l.unwritten, l.records = l.codec.Append(l.unwritten, r), l.records+1
	}
}

// decide adds a step, whose observation follows the stream's previous one. The stream "" terminates at once.
func (l *ledger) decide(stream string, s *step, now int64) {
	for l.held >= l.config.MaxPending {
		l.evict(now)
	}
	e := l.streams[stream]
	if e == nil {
		e = spareEpisodes.Get().(*episode)
		if *e = (episode{stream: stream, id: s.id, whole: true}); stream != "" {
			l.streams[stream] = e
		}
	}
	l.log(&decisionlog.Record{Kind: decisionlog.Decided, Time: now, ID: s.id, Episode: e.id, Step: uint64(e.steps), Observation: s.obs, Action: s.action, LogProb: s.logProb})
	g := e.current
	if full := g; full == nil || full.steps == segmentSteps {
		g = spareSegments.Get().(*segment)
		g.first, g.episode, e.current, e.incomplete = s, e, g, e.incomplete+1
		if full != nil {
			full.final = newStep(s.obs)
			l.settle(full, now)
		}
	} else {
		g.last.next = s
	}
	s.segment, g.last, g.steps, g.unrewarded, e.steps = g, s, g.steps+1, g.unrewarded+1, e.steps+1
	l.pending[s.id], l.held, l.stats.Decisions = s, l.held+1, l.stats.Decisions+1
	l.rewards.push(&s.wait, s, now)
	if l.idle.push(&e.wait, e, now); stream == "" {
		l.end(e, nil, now)
	}
}

// reward gives a pending step its reward.
func (l *ledger) reward(s *step, reward float64, now int64) {
	l.log(&decisionlog.Record{Kind: decisionlog.Rewarded, Time: now, ID: s.id, Reward: reward})
	s.reward, s.rewarded = reward, true
	s.segment.episode.total += reward
	l.traffic.Reward, l.traffic.Steps = l.traffic.Reward+reward, l.traffic.Steps+1
	l.stopWaiting(s, now)
}

func (l *ledger) stopWaiting(s *step, now int64) {
	delete(l.pending, s.id)
	s.wait.remove()
	s.segment.unrewarded--
	l.settle(s.segment, now)
}

// end closes a stream with the observation at which it is truncated, or with nil if it terminated.
func (l *ledger) end(e *episode, final *envs.Observation, now int64) {
	g := e.current
	record := decisionlog.Record{Kind: decisionlog.Terminated, Time: now, ID: g.last.id, Episode: e.id}
	if g.terminated = final == nil; final != nil {
		g.final, record.Kind, record.Observation = newStep(*final), decisionlog.Truncated, *final
	}
	l.log(&record)
	l.close(e, now)
}

// cutOff closes a stream whose last decision has no known outcome.
func (l *ledger) cutOff(e *episode, now int64) {
	e.whole = false
	l.stats.AbandonedStreams++
	l.close(e, now)
}

func (l *ledger) close(e *episode, now int64) {
	g := e.current
	delete(l.streams, e.stream)
	e.wait.remove()
	e.current = nil
	l.settle(g, now)
}

// settle passes a segment on if it waits for nothing more.
func (l *ledger) settle(g *segment, now int64) {
	e := g.episode
	if g.unrewarded > 0 || e.current == g {
		return
	}
	if e.incomplete--; e.incomplete == 0 {
		l.finish(e)
	}
	if l.held, g.episode = l.held-g.steps, nil; now <= l.learnedUntil {
		g.free()
	} else {
		l.stats.DroppedSteps += int64(l.backlog.add(g))
	}
}

func (l *ledger) finish(e *episode) {
	if latest := &l.traffic.Episodes; e.whole {
		if len(*latest) < mostEpisodes {
			*latest = append(*latest, algos.Episode{})
		}
		(*latest)[l.episodes%mostEpisodes], l.episodes = algos.Episode{Return: e.total, Length: e.steps}, l.episodes+1
	}
	spareEpisodes.Put(e)
}

// takeTraffic returns the traffic since its last call.
func (l *ledger) takeTraffic() (traffic algos.Report) {
	traffic, l.traffic, l.episodes = l.traffic, algos.Report{}, 0
	return traffic
}

// giveUp ends a step's wait for its reward.
func (l *ledger) giveUp(s *step, now int64) {
	if l.stats.MissingRewards++; l.config.MissingReward != nil {
		l.reward(s, *l.config.MissingReward, now)
		return
	}
	s.segment.episode.whole = false
	l.stopWaiting(s, now)
}

// evict ends all the waits of the segment that has waited longest. Fewer would free no step.
func (l *ledger) evict(now int64) {
	var g *segment
	if s, e := l.rewards.oldest(), l.idle.oldest(); e == nil || s != nil && s.since <= e.since {
		g = s.value.segment
	} else {
		g = e.value.current
	}
	e, open := g.episode, g.episode.current == g
	for s, left := g.first, g.unrewarded; left > 0; { // The last wait to end may free the segment.
		next := s.next
		if l.pending[s.id] == s {
			left, l.stats.Evictions = left-1, l.stats.Evictions+1
			l.giveUp(s, now)
		}
		s = next
	}
	if open {
		l.stats.Evictions++
		l.cutOff(e, now)
	}
}

// waitingSince returns the time of the oldest decision that awaits its reward, or now if none does.
func (l *ledger) waitingSince(now int64) int64 {
	if s := l.rewards.oldest(); s != nil {
		return s.since
	}
	return now
}

// expire ends one wait that has timed out, and reports whether there was one.
func (l *ledger) expire(now int64) bool {
	if s := l.rewards.oldest(); s != nil && now-s.since > int64(l.config.RewardTimeout) {
		l.giveUp(s.value, now)
	} else if e := l.idle.oldest(); e != nil && now-e.since > int64(l.config.StreamTimeout) {
		l.cutOff(e.value, now)
	} else {
		return false
	}
	return true
}
