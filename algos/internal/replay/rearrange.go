package replay

import "strings"

// sharedHead is the name under which a store of uneven streams saves its head.
const sharedHead = "shared_head"

// MarksUneven reports whether the name of a checkpoint's entry is one that only a store of uneven streams has.
func MarksUneven(name string) bool { return strings.HasSuffix(name, "."+sharedHead) }

// Rearrange changes [Layout.Uneven], and adds the steps anew from the oldest on, so the store keeps
// those that the new layout has room for. Their priorities move with them, unless p is nil.
func (s *Store) Rearrange(uneven bool, p *Prioritized) error {
	if s.Uneven == uneven {
		return nil
	}
	layout := s.Layout
	layout.Uneven = uneven
	fresh, err := NewStore(layout, s.size)
	if err != nil {
		return err
	}
	var moved *Prioritized
	if p != nil {
		moved = NewPrioritized(fresh)
	}
	step := Step{Features: make([]float32, s.Features), NextFeatures: make([]float32, s.Features)}
	for offset := 0; offset < s.capacity; offset += len(s.heads) {
		for _, head := range s.heads {
			if record := (head + offset) % s.capacity; s.Has(record) {
				s.read(&step, record)
				if at := fresh.Add(s.stream(record), step); p != nil {
					moved.Set(at, p.Priority(record))
				}
			}
		}
	}
	for i, image := range s.images {
		if image.onGPU != nil {
			image.onGPU.forget()
			fresh.images[i].onGPU = image.onGPU
		}
	}
	if *s = *fresh; p != nil {
		p.sums = moved.sums
	}
	return nil
}

// read fills in the step that a record holds. It needs no First, since the step before has its final ending.
func (s *Store) read(step *Step, record int) {
	s.Observed(step.Features, record)
	s.Followed(step.NextFeatures, record)
	step.Action, step.NextMask, step.Info = s.Action(record), s.AppendNextMask(step.NextMask[:0], record), s.Info(record)
	step.Reward, step.Terminated, step.Truncated = s.Reward(record), s.Terminated(record), *s.ending(record) == cutShort
}
