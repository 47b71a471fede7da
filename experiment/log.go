package experiment

import (
	"io"
	"sync"
)

// syncWriter lets the loop, the training envs and the evaluation env share a log.
type syncWriter struct {
	mu sync.Mutex
	w  io.Writer
}

func (s *syncWriter) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.w.Write(p)
}
