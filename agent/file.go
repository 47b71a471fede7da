package agent

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/atomicfile"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
	"github.com/gymbridge/gymbridge/internal/format/tensorfile"
)

// Save writes the policy to one safetensors file, replacing it atomically. The
// same policy always gives the same bytes.
func (p *Policy) Save(path string) error { return atomicfile.Write(path, p.file().Write) }

// MarshalBinary returns the bytes that [Policy.Save] writes.
func (p *Policy) MarshalBinary() ([]byte, error) {
	var out bytes.Buffer
	err := p.file().Write(&out)
	return out.Bytes(), err
}

func (p *Policy) file() *policyfile.Policy {
	d := p.design
	f := &policyfile.Policy{
		Algo: d.Algo, Env: d.Env, Head: string(d.Head), Normalize: p.normalizer.mean != nil, Mask: policyfile.MaskUnseen,
		Network: policyfile.Describe(p.network), Memory: d.Memory, CriticOnly: d.CriticOnly,
		ObsMean: p.normalizer.mean, ObsScale: p.normalizer.scale, ZoomCenter: p.normalizer.zoomCenter, ZoomScale: p.normalizer.zoomScale,
		Robust: p.normalizer.robust(), ActionLimit: p.decoder.limit.Size,
	}
	f.Params, f.LogStd = p.split()
	if d.Head == QAtoms {
		f.Support = &policyfile.Support{Atoms: d.Atoms, Min: d.VMin, Max: d.VMax}
	}
	if d.Head.hasValues(d.Algo) == nil {
		f.RewardUnit, f.ValueOffset = p.rewardUnit, p.valueOffset
	}
	if d.IgnoreMask {
		f.Mask = policyfile.MaskIgnored
	} else if p.sawMask {
		f.Mask = policyfile.MaskUsed
	}
	return f
}

// Load reads a policy file. It never runs code from the file.
func Load(path string) (*Policy, error) { return LoadWith(path, nil) }

// LoadWith is like [Load] for a policy that was trained with a custom network
// that is not made of [nn.Layers], such as a Gorgonia graph. Build must make that network again.
func LoadWith(path string, build nn.Builder) (*Policy, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	policy, err := read(file, info.Size(), build)
	if err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	return policy, nil
}

// Parse is like [Load] for the bytes of a file, such as an embedded one.
func Parse(data []byte) (*Policy, error) { return ParseWith(data, nil) }

// ParseWith is to [Parse] as [LoadWith] is to [Load].
func ParseWith(data []byte, build nn.Builder) (*Policy, error) {
	policy, err := read(bytes.NewReader(data), int64(len(data)), build)
	if err != nil {
		return nil, fmt.Errorf("the policy %w", err)
	}
	return policy, nil
}

func read(r io.ReaderAt, size int64, build nn.Builder) (*Policy, error) {
	f, err := policyfile.Read(r, size)
	if err != nil {
		return nil, err
	}
	widths := f.Network.Widths
	fail := func(err error) error { return fmt.Errorf("does not fit the given network: %w", err) }
	if f.Network.Kind != policyfile.Custom {
		build, fail = f.Network.Builder(), tensorfile.Damaged
	} else if build == nil {
		return nil, policyfile.ErrCustom
	}
	design := Design{Algo: f.Algo, Env: f.Env, Head: Head(f.Head), Normalize: f.Normalize, IgnoreMask: f.Mask == policyfile.MaskIgnored}
	design.Memory, design.CriticOnly, design.Robust = f.Memory, f.CriticOnly, f.Robust
	if s := f.Support; s != nil {
		design.Atoms, design.VMin, design.VMax = s.Atoms, s.Min, s.Max
	}
	m, err := newModel(design, build)
	if err != nil {
		return nil, fail(err)
	}
	if inputs, outputs, n := m.network.Shape(); inputs != widths[0] || outputs != widths[len(widths)-1] || n != len(f.Params) {
		return nil, fail(fmt.Errorf("it has %d parameters and widths %v, where %d parameters, %d inputs and %d outputs are needed",
			len(f.Params), widths, n, inputs, outputs))
	}
	m.params = append(f.Params, f.LogStd...)
	m.decoder.limit.Size = f.ActionLimit
	m.normalizer = normalizer{f.ObsMean, f.ObsScale, f.ZoomCenter, f.ZoomScale}
	m.sawMask, m.rewardUnit, m.valueOffset = f.Mask == policyfile.MaskUsed, f.RewardUnit, f.ValueOffset
	return &Policy{model: m, check: envs.NewChecker(f.Env)}, nil
}
