package envs

import (
	"encoding/binary"
	"fmt"
	"math/bits"
)

// Rand is the random stream of a Gymnasium env: NumPy's PCG64, seeded through
// its SeedSequence. The zero value is the stream of seed 0.
//
// A *Rand is a math/rand/v2 Source, so rand.New(&r) gives other distributions,
// though not NumPy's draws from them. Its whole state is in MarshalBinary.
type Rand struct {
	state, increment uint128
}

// Seed restarts the stream as numpy.random.default_rng(seed) would.
func (r *Rand) Seed(seed uint64) {
	w := seedSequence(seed)
	r.increment = uint128{w[2]<<1 | w[3]>>63, w[3]<<1 | 1}
	r.state = r.increment.add(uint128{w[0], w[1]})
	r.advance()
}

// Uint64 returns the next 64 random bits.
func (r *Rand) Uint64() uint64 {
	if r.increment.Lo == 0 { // Seeding makes the increment odd, so this is the zero value.
		r.Seed(0)
	}
	r.advance()
	return bits.RotateLeft64(r.state.Hi^r.state.Lo, -int(r.state.Hi>>58))
}

// Uniform returns the number in [low, high) that NumPy's uniform would.
func (r *Rand) Uniform(low, high float64) float64 {
	// The outer conversions forbid a fused multiply-add.
	unit := float64(float64(r.Uint64()>>11) / (1 << 53))
	return low + float64((high-low)*unit)
}

// MarshalBinary implements [encoding.BinaryMarshaler].
func (r Rand) MarshalBinary() ([]byte, error) {
	return binary.Append(nil, binary.LittleEndian, [2]uint128{r.state, r.increment})
}

// UnmarshalBinary implements [encoding.BinaryUnmarshaler].
func (r *Rand) UnmarshalBinary(data []byte) error {
	var words [2]uint128
	if n, err := binary.Decode(data, binary.LittleEndian, &words); err != nil || n != len(data) {
		return fmt.Errorf("a saved random stream has %d bytes, not %d", binary.Size(words), len(data))
	}
	r.state, r.increment = words[0], words[1]
	return nil
}

func (r *Rand) advance() {
	r.state = r.state.mul(uint128{2549297995355413924, 4865540595714422341}).add(r.increment)
}

// seedSequence spreads a seed over the 256 bits that start a PCG64.
func seedSequence(seed uint64) (words [4]uint64) {
	pool := [4]uint32{uint32(seed), uint32(seed >> 32)}
	in := hasher{0x43b0d7e5, 0x931e8875}
	for i, x := range pool {
		pool[i] = in.hash(x)
	}
	for from := range pool {
		for to := range pool {
			if from != to {
				x := 0xca01f9dd*pool[to] - 0x4973f715*in.hash(pool[from])
				pool[to] = x ^ x>>16
			}
		}
	}
	out := hasher{0x8b51f9dd, 0x58f38ded}
	for i := range 2 * len(words) {
		words[i/2] |= uint64(out.hash(pool[i%len(pool)])) << (i % 2 * 32)
	}
	return words
}

// hasher is a multiplicative hash whose key moves on with every use.
type hasher struct{ key, factor uint32 }

func (h *hasher) hash(x uint32) uint32 {
	x ^= h.key
	h.key *= h.factor
	x *= h.key
	return x ^ x>>16
}

type uint128 struct{ Hi, Lo uint64 }

func (a uint128) add(b uint128) uint128 {
	lo, carry := bits.Add64(a.Lo, b.Lo, 0)
	return uint128{a.Hi + b.Hi + carry, lo}
}

func (a uint128) mul(b uint128) uint128 {
	hi, lo := bits.Mul64(a.Lo, b.Lo)
	return uint128{hi + a.Hi*b.Lo + a.Lo*b.Hi, lo}
}
