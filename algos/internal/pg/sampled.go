package pg

import (
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

// sampledRows are enough for a diagnostic.
const sampledRows = 4096

// sampledScore compares the policy with the old one on some rows of the rollout.
type sampledScore struct {
	*algos.Update
	refused    error // The check of memory may refuse one more plan. Score needs none.
	loss       func(Steps) ad.Value
	rows       []int
	masks      []bool
	change, kl ad.Result
}

// EstimateScore is [Policy.Score] for a learner that only reports it. On a rollout of over twice sampledRows,
// it estimates the KL and the change from the score before the update on that many rows, and keeps the old entropy.
func (p *Policy) EstimateScore(before Score) (Score, error) {
	s, r := &p.sampled, &p.loop.Rollout
	isLong := r.Len() > 2*sampledRows
	if isLong && s.Update == nil {
		s.Update, s.refused = p.loop.Trace(p.traceSampled)
	}
	if !isLong || s.refused != nil {
		return p.Score()
	}
	// Each of equal runs of rows gives one. Its place in the run varies, or all might be of one env.
	s.masks = s.masks[:0]
	for i := range floats.Resize(&s.rows, sampledRows) {
		const golden = 0.6180339887498949
		place := float64(i) * golden
		s.rows[i] = int((float64(i) + place - float64(int(place))) / sampledRows * float64(r.Len()))
		s.masks = append(s.masks, floats.Row(r.Masks, s.rows[i], len(r.Masks)/r.Len())...)
	}
	if err := s.Run(); err != nil {
		return Score{}, err
	}
	return Score{Loss: before.Loss + s.change.Float(), Entropy: before.Entropy, KL: s.kl.Float()}, nil
}

func (p *Policy) traceSampled(u *algos.Update) {
	s := &p.sampled
	read := func(all *[]float32, cols int) ad.Value { return u.Gather(all, cols, &s.rows) }
	_, outputs := p.outputsOn(read)
	now := Steps{Arguments: p.argumentsOf(outputs), Advantages: read(&p.loop.Advantages, 1)}
	now.Pi = p.distribution(now.Arguments, &s.masks)
	now.LogProb = now.Pi.LogProb(read(&p.loop.Rollout.Actions, p.loop.Spec.Action.Size()))
	now = p.withOld(now, read, &s.masks)
	then := now
	then.Pi, then.LogProb = now.Old, now.OldLogProb
	s.change, s.kl = ad.Keep(ad.Sub(s.loss(now), s.loss(then))), ad.Keep(ad.Mean(now.Old.KL(now.Pi)))
}
