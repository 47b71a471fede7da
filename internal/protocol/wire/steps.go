package wire

import (
	"math"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
)

// The replies to reset and step hold a few arrays, each with a row for every env.
const (
	stepFields = 8
	// absent is every byte of a mask or an info value that an env does not have.
	// Eight of them are a NaN that no arithmetic produces.
	absent = 0xff
)

// Observations encodes the reply to a reset.
func (e *Encoder) Observations(c *Codec, observations []envs.Observation) ([]byte, error) {
	e.begin(TypeReset)
	e.batch = pointers(e.batch, observations)
	e.observations(c, e.batch...)
	return e.end()
}

// Observations reads the reply to a reset.
func (d *Decoder) Observations(c *Codec, dst []envs.Observation) error {
	d.batch = pointers(d.batch, dst)
	d.observations(c, d.batch...)
	return d.end()
}

func pointers(dst []*envs.Observation, observations []envs.Observation) []*envs.Observation {
	dst = dst[:0]
	for i := range observations {
		dst = append(dst, &observations[i])
	}
	return dst
}

// Results encodes the reply to a step.
func (e *Encoder) Results(c *Codec, results []envs.Result) ([]byte, error) {
	n := len(results)
	e.scalars = slices.Grow(e.scalars[:0], 11*n)[:11*n]
	clear(e.scalars)
	rewards, terminated, truncated, skipped := e.scalars[:8*n], e.scalars[8*n:9*n], e.scalars[9*n:10*n], e.scalars[10*n:]
	observations, firsts := e.batch[:0], e.firsts[:0]
	var anySkipped, anyInfo bool
	for i := range results {
		r := &results[i]
		if r.Skipped {
			observations, skipped[i], anySkipped = append(observations, &r.Next), 1, true
			continue
		}
		observations = append(observations, &r.Observation)
		le.PutUint64(rewards[8*i:], math.Float64bits(r.Reward))
		if r.Done() {
			firsts, terminated[i], truncated[i] = append(firsts, &r.Next), toByte(r.Terminated), toByte(r.Truncated)
		}
		anyInfo = anyInfo || len(r.Info) > 0
	}
	if e.batch, e.firsts = observations, firsts; !anySkipped {
		skipped = nil
	}

	e.begin(TypeStep)
	_ = e.pack.EncodeArrayLen(stepFields)
	e.observations(c, observations...)
	for _, array := range [...][]byte{rewards, terminated, truncated, skipped} {
		_ = e.pack.EncodeBytes(array)
	}
	if len(firsts) == 0 {
		_ = e.pack.EncodeNil()
	} else {
		e.observations(c, firsts...)
	}
	if !anyInfo {
		_ = e.pack.EncodeNil()
	} else if err := e.infos(results); err != nil {
		return nil, err
	}
	_ = e.pack.EncodeNil() // Only Python envs have goal infos.
	return e.end()
}

// Results reads the reply to a step. Where episode i ended, dst[i].Next uses
// the memory of first[i].
func (d *Decoder) Results(c *Codec, dst []envs.Result, first []envs.Observation) error {
	n := len(dst)
	d.array(stepFields, "a step reply")
	d.batch = d.batch[:0]
	for i := range dst {
		d.batch = append(d.batch, &dst[i].Observation)
	}
	d.observations(c, d.batch...)
	rewards, terminated, truncated := d.sized(8*n, "rewards"), d.sized(n, "terminated"), d.sized(n, "truncated")
	var skipped []byte
	if !d.null() {
		skipped = d.sized(n, "skipped")
	}
	if d.err != nil {
		return d.err
	}
	d.batch = d.batch[:0]
	for i := range dst {
		r := &dst[i]
		r.Reward, r.Terminated, r.Truncated = floatAt(rewards, i), terminated[i] != 0, truncated[i] != 0
		if r.Skipped = skipped != nil && skipped[i] != 0; r.Skipped && (r.Done() || !d.MaySkip) {
			return malformed("env %d skips a step that it must take", i)
		} else if r.Done() {
			d.batch = append(d.batch, &first[i])
		}
		r.GoalInfo = r.GoalInfo[:0]
		clear(r.Info)
	}
	if len(d.batch) > 0 || !d.null() {
		d.observations(c, d.batch...)
	}
	if !d.null() {
		d.infos(dst)
	}
	if !d.null() {
		d.array(n, "goal_infos")
		for i := range dst {
			dst[i].GoalInfo = append(dst[i].GoalInfo, d.bytes()...)
		}
	}
	for i := range dst {
		switch r := &dst[i]; {
		case r.Skipped:
			first[i].CopyFrom(r.Observation)
			r.Skip(first[i])
		case r.Done():
			r.Next = first[i]
		default:
			r.Next = r.Observation
		}
	}
	return d.end()
}

// sized reads a bin of a known size.
func (d *Decoder) sized(size int, what string) []byte {
	data := d.bytes()
	if len(data) != size {
		d.fail(malformed("%s has %d bytes, not %d", what, len(data), size))
	}
	return data
}

// observations encodes the values of a batch end to end, and then its masks.
func (e *Encoder) observations(c *Codec, batch ...*envs.Observation) {
	raw, width := e.raw[:0], 0
	if l := &c.observation; l.isArray() {
		raw = slices.Grow(raw, len(batch)*l.bytes)[:len(batch)*l.bytes]
		for i, obs := range batch {
			l.leaves[0].store(raw[i*l.bytes:], obs.Values)
			width = max(width, len(obs.Mask))
		}
	} else {
		for _, obs := range batch {
			raw, width = l.encode(raw, obs.Values, obs.Pixels), max(width, len(obs.Mask))
		}
	}
	_ = e.pack.EncodeArrayLen(2)
	_ = e.pack.EncodeBytes(raw)
	if e.raw = raw; width == 0 {
		_ = e.pack.EncodeNil()
		return
	}
	e.raw = allAbsent(e.raw, len(batch)*width)
	for i, obs := range batch {
		for j, allowed := range obs.Mask {
			e.raw[i*width+j] = toByte(allowed)
		}
	}
	_ = e.pack.EncodeBytes(e.raw)
}

func (d *Decoder) observations(c *Codec, batch ...*envs.Observation) {
	const what = "an observation"
	d.array(2, what)
	raw, masks := d.bytes(), d.bytes()
	width := len(masks) / max(len(batch), 1)
	if d.fail(c.observation.checkSize(raw, len(batch), what)); len(masks) != width*len(batch) {
		d.fail(malformed("%d bytes of masks go with %d observations", len(masks), len(batch)))
	}
	for i := 0; i < len(batch) && d.err == nil; i++ {
		var err error
		obs := batch[i]
		obs.Values, obs.Pixels = obs.Values[:0], obs.Pixels[:0]
		raw, err = c.observation.take(obs, raw, what)
		d.fail(err)
		obs.Mask = readMask(obs.Mask, masks[i*width:][:width])
	}
	d.fail(checkEmpty(raw, what))
}

// readMask uses the memory of dst. It keeps an empty mask apart from none, for a Checker to refuse.
func readMask(dst []bool, mask []byte) []bool {
	if mask == nil || len(mask) > 0 && mask[0] == absent {
		return nil
	}
	if dst = dst[:0]; dst == nil {
		dst = []bool{}
	}
	for _, allowed := range mask {
		dst = append(dst, allowed != 0)
	}
	return dst
}

// infos encodes a table with a column for each key that any env has.
func (e *Encoder) infos(results []envs.Result) error {
	clear(e.columns)
	e.keys = e.keys[:0]
	for i := range results {
		for key := range results[i].Info {
			if _, known := e.columns[key]; !known {
				e.columns[key], e.keys = 0, append(e.keys, key)
			}
		}
	}
	if len(e.keys) > MaxMessage/8/len(results) {
		return TooLarge(MaxMessage)
	}
	slices.Sort(e.keys)
	_ = e.pack.EncodeArrayLen(2)
	_ = e.pack.EncodeArrayLen(len(e.keys))
	for column, key := range e.keys {
		e.columns[key] = column
		_ = e.pack.EncodeString(key)
	}
	e.raw = allAbsent(e.raw, 8*len(e.keys)*len(results))
	for i := range results {
		for key, value := range results[i].Info {
			le.PutUint64(e.raw[8*(e.columns[key]*len(results)+i):], math.Float64bits(value))
		}
	}
	_ = e.pack.EncodeBytes(e.raw)
	return nil
}

func (d *Decoder) infos(dst []envs.Result) {
	d.array(2, "infos")
	width := d.length(d.unpack.DecodeArrayLen())
	if width > d.rest.Len()/(8*len(dst)) {
		d.fail(malformed("infos has more keys than values"))
	}
	for d.columns = d.columns[:0]; len(d.columns) < width && d.err == nil; {
		d.columns = append(d.columns, d.key())
	}
	table := d.sized(8*len(d.columns)*len(dst), "infos")
	for i := 0; i < len(dst) && d.err == nil; i++ {
		for column, key := range d.columns {
			setInfo(&dst[i].Step, key, floatAt(table, column*len(dst)+i))
		}
	}
}

// setInfo drops a value that is absent or not finite.
func setInfo(dst *envs.Step, key string, value float64) {
	if math.IsNaN(value) || math.IsInf(value, 0) || len(dst.Info) == maxInfoKeys {
		return
	}
	if dst.Info == nil {
		dst.Info = map[string]float64{}
	}
	dst.Info[key] = value
}

// allAbsent returns size absent bytes, in the memory of dst.
func allAbsent(dst []byte, size int) []byte {
	dst = slices.Grow(dst[:0], size)[:size]
	for i := range dst {
		dst[i] = absent
	}
	return dst
}

func toByte(flag bool) byte {
	if flag {
		return 1
	}
	return 0
}
