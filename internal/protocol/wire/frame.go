// Package wire encodes and decodes the messages of docs/protocol.md. It trusts
// no length that a peer declares.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
)

// Version is the version of the protocol.
const Version = 2

// The limits of the protocol.
const (
	MaxMessage = 256 << 20
	MaxOpen    = 1 << 20
	MaxNesting = 32
	// maxValues bounds the memory that a message of maps can unfold into.
	maxValues = 1 << 18
)

// HeaderSize is the length of the prefix that frames a message on a pipe.
const HeaderSize = 4

// A child process writes one of these before its first frame. Ready ends the
// line; Unable is followed by the reason.
const (
	Ready  = "gymbridge: ready"
	Unable = "gymbridge: unable: "
)

// ErrNoLink marks a server that cannot be reached, or has no room for a connection.
var ErrNoLink = errors.New("no link to the server")

// ErrMalformed marks bytes that break the protocol.
var ErrMalformed = errors.New("malformed message")

func malformed(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrMalformed, fmt.Sprintf(format, args...))
}

// TooLarge is the refusal of a message of more than limit bytes.
func TooLarge(limit int) error {
	return malformed("it is over the limit of %d MiB", limit>>20)
}

// ReadFrame reads one message into buf, which grows only as bytes arrive.
func ReadFrame(r io.Reader, buf []byte) ([]byte, error) {
	buf = slices.Grow(buf[:0], HeaderSize)[:HeaderSize]
	if _, err := io.ReadFull(r, buf); err != nil {
		return nil, err
	}
	declared := binary.LittleEndian.Uint32(buf)
	if declared > MaxMessage {
		return nil, TooLarge(MaxMessage)
	}
	size := int(declared)
	for buf = buf[:0]; len(buf) < size; {
		have := len(buf)
		more := min(size-have, max(have, 64<<10))
		buf = slices.Grow(buf, more)[:have+more]
		if _, err := io.ReadFull(r, buf[have:]); errors.Is(err, io.EOF) {
			return nil, io.ErrUnexpectedEOF
		} else if err != nil {
			return nil, err
		}
	}
	return buf, nil
}
