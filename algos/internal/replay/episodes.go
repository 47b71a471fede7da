package replay

// episode is as much of one as a ring holds.
type episode struct{ last, steps int }

// Episode returns how many stored steps of its episode come before a record, and after it.
// Like [Store.Later], it serves hindsight, and so only a vector of envs.
func (s *Store) Episode(record int) (before, after int) {
	if s.episodes == nil {
		s.indexEpisodes()
	}
	e := s.episodes[record]
	after = s.StepsBetween(record, e.last)
	return e.steps - 1 - after, after
}

// Later returns the record that many steps on in an env's own ring, or back if they are negative.
func (s *Store) Later(record, steps int) int {
	return (record + steps*s.Envs + s.capacity) % s.capacity
}

// indexEpisodes derives from the records what a checkpoint therefore need not hold.
func (s *Store) indexEpisodes() {
	s.episodes = make([]*episode, s.capacity)
	for _, head := range s.heads {
		for steps := range s.capacity / s.Envs { // from the oldest on
			if record := s.Later(head, steps); s.Has(record) {
				s.index(record)
			}
		}
	}
}

// index takes in the newest record of a ring. That of the step before must be final.
func (s *Store) index(record int) {
	if overwritten := s.episodes[record]; overwritten != nil {
		overwritten.steps--
	}
	previous := s.Later(record, -1)
	e := s.episodes[previous]
	if e == nil || *s.ending(previous) != goesOn {
		e = new(episode)
	}
	e.last, e.steps = record, e.steps+1
	s.episodes[record] = e
}
