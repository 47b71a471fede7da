package envs

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
)

// Seeds derives n seeds below 2³² from a run's seed. They are hashed, so that
// neighbouring runs share no envs, and each purpose ("train", "eval") gets its own.
func Seeds(seed uint64, purpose string, n int) []uint64 {
	seeds := make([]uint64, n)
	for i := range seeds {
		sum := sha256.Sum256(fmt.Appendf(nil, "%d/%s/%d", seed, purpose, i))
		seeds[i] = uint64(binary.LittleEndian.Uint32(sum[:]))
	}
	return seeds
}
