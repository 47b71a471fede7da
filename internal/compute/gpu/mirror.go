package gpu

import "unsafe"

// mirror is the GPU's copy of a slice of the CPU's, such as a network's parameters.
// It goes to the GPU before each program that uses it, and comes back after each
// that writes it, unless it is kept.
type mirror struct {
	host   []float32
	buffer Buffer // zero until a program needs it
	kept   bool
	// Whether the GPU's copy is good, and whether the CPU's is not.
	sent, changed bool
}

// mirrorUse is what a program does with one.
type mirrorUse struct {
	*mirror
	writes bool
}

func (u mirrorUse) send(d *Device) {
	if !u.sent {
		d.Write(u.buffer, u.host)
		u.sent = u.kept
	}
}

func (u mirrorUse) settle(d *Device) {
	if u.writes && u.kept {
		u.changed = true
	} else if u.writes {
		d.Read(u.host, u.buffer)
	}
}

// Within reports whether part lies in whole, and at which index.
func Within(part, whole []float32) (offset int, ok bool) {
	start := func(values []float32) int { return int(uintptr(unsafe.Pointer(unsafe.SliceData(values))) / 4) }
	offset = start(part) - start(whole)
	return offset, 0 <= offset && offset+len(part) <= len(whole)
}

func (d *Device) mirrorOf(values []float32) (m *mirror, offset int) {
	for _, m := range d.mirrors {
		if offset, ok := Within(values, m.host); ok {
			return m, offset
		}
	}
	d.mirrors = append(d.mirrors, &mirror{host: values})
	return d.mirrors[len(d.mirrors)-1], 0
}

// Mirror returns the buffer that stands for values in programs.
func (d *Device) Mirror(values []float32) Buffer {
	m, offset := d.mirrorOf(values)
	if m.buffer.region == nil {
		m.buffer = d.lasting.New(len(m.host))
		m.buffer.mirror = m
	}
	return m.buffer.Slice(offset, offset+len(values))
}

// Keep lets slices stay on the GPU between programs. From the first that uses
// one, the CPU may read it only after Fetch, and write it only after Release.
func (d *Device) Keep(slices ...[]float32) {
	for _, values := range slices {
		if len(values) > 0 {
			m, _ := d.mirrorOf(values)
			m.kept = true
		}
	}
}

// Fetch brings a slice up to date, if the GPU has changed it.
func (d *Device) Fetch(values []float32) {
	m, _ := d.mirrorOf(values)
	d.fetch(m)
	_ = d.Wait()
}

func (d *Device) fetch(m *mirror) {
	if m.changed {
		d.Read(m.host, m.buffer)
		m.changed = false
	}
}

// Release fetches a slice, and has the next program that uses it send it again.
func (d *Device) Release(values []float32) {
	m, _ := d.mirrorOf(values)
	d.release(m)
}

// ReleaseAll releases all that is kept.
func (d *Device) ReleaseAll() { d.release(d.mirrors...) }

func (d *Device) release(mirrors ...*mirror) {
	for _, m := range mirrors {
		d.fetch(m)
		m.sent = false
	}
	_ = d.Wait()
}
