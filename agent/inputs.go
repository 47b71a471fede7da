package agent

import (
	"math"
	"slices"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/features"
	"github.com/gymbridge/gymbridge/internal/format/netfile"
)

// visible are the spans of an agent's features that its network takes.
type visible []netfile.Span

func newVisible(all features.Encoder, seen envs.Space) (v visible) {
	leaves, width := seen.Leaves(), 0
	for _, l := range all.Leaves {
		if l.Hi > l.Lo && slices.ContainsFunc(leaves, func(other envs.Leaf) bool { return other.Path == l.Path }) {
			v, width = append(v, netfile.Span{Lo: l.Lo, Hi: l.Hi}), width+l.Hi-l.Lo
		}
	}
	if width == all.Width {
		return visible{{Hi: width}}
	}
	return v
}

// of returns a copy of the visible part of one row.
func (v visible) of(row []float32) (part []float32) {
	for _, span := range v {
		part = append(part, row[span.Lo:span.Hi]...)
	}
	return part
}

// Visible returns the columns of x that the agent's network takes. X has rows
// of inputs, and after them any state.
func (a *Agent) Visible(x ad.Value) ad.Value {
	if a.visible[0] == (netfile.Span{Hi: a.Width()}) {
		return x
	}
	var parts []ad.Value
	for _, span := range a.visible {
		parts = append(parts, ad.Columns(x, span.Lo, span.Hi))
	}
	if x.Cols() > a.Width() {
		parts = append(parts, ad.Columns(x, a.Width(), x.Cols()))
	}
	return ad.Concat(parts...)
}

// Normalized is the agent's Normalize as a formula, for features that are on a GPU.
func (a *Agent) Normalized(x ad.Value) ad.Value {
	standardize := func(mean, scale []float32) ad.Value {
		row := func(values []float32) ad.Value { return x.Graph().Param(&ad.Params{Values: values}, 0, 1, len(values)) }
		return ad.Mul(ad.Sub(x, row(mean)), row(scale))
	}
	compress := func(z ad.Value) ad.Value {
		size := ad.Min(ad.Abs(z), math.MaxFloat32)
		for _, knee := range [...]float64{features.FirstKnee, features.SecondKnee} {
			size = ad.Add(ad.Min(size, knee), ad.Log(ad.Max(ad.Sub(size, knee-1), 1)))
		}
		return ad.Where(ad.Less(z, 0), ad.Neg(size), size)
	}
	switch {
	case a.ObsMean == nil:
		return x
	case a.Scaling.Robust:
		z := ad.Clamp(standardize(a.ZoomCenter, a.ZoomScale), -features.ZoomClip, features.ZoomClip)
		return a.clearPadding(ad.Add(compress(standardize(a.ObsMean, a.ObsScale)), ad.Div(z, ad.Sqrt(ad.Add(1, ad.Mul(0.25, ad.Square(z)))))), x)
	}
	return a.clearPadding(ad.Clamp(standardize(a.ObsMean, a.ObsScale), -features.ObsClip, features.ObsClip), x)
}
