//go:build !linux

package bridge

import (
	"bufio"
	"context"
	"os"

	"github.com/gymbridge/gymbridge/internal/protocol/wire"
)

// stdioQueue returns the queue of a parent's requests.
func stdioQueue(_ context.Context, in *os.File) (*queue, error) {
	reader := bufio.NewReader(in)
	return newQueue(func(buf []byte) ([]byte, error) { return wire.ReadFrame(reader, buf) }), nil
}
