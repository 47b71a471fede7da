"""The rules of products, convolutions, pooling, normalisation and attention."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from .algebra import Algebra
from .elementwise import power, softmax
from .errors import Unsupported
from .loops import line, loop, memory_order, stride
from .memory import SAMPLE, Array, addresses, elements
from .table import rule

Sizes = Sequence[int]


@rule("linear")
def _linear(t: Algebra, x: Array, weight: Array, bias: Array | None = None) -> Array:
    return affine(t, _matmul(t, x, weight.T), None, bias)


@rule("matmul", "mm", "bmm")
def _matmul(t: Algebra, a: Array, b: Array) -> Array:
    product = t.matmul(a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b)
    return product.squeeze((-2,) * (a.ndim == 1) + (-1,) * (b.ndim == 1))


@rule("bilinear")
def _bilinear(t: Algebra, a: Array, b: Array, weight: Array, bias: Array | None = None) -> Array:
    products = t.times(a[..., None], b[..., None, :]).reshape(*a.shape[:-1], -1)
    return _linear(t, products, weight.reshape(len(weight), -1), bias)


@rule("addmm")
def _addmm(t: Algebra, x: Array, a: Array, b: Array, beta: float = 1, alpha: float = 1) -> Array:
    return t.plus(t.times(t.matmul(a, b), alpha), t.times(x, beta))


def affine(t: Algebra, x: Array, gain: Array | None, bias: Array | None) -> Array:
    x = x if gain is None else t.times(x, gain)
    return x if bias is None else t.plus(x, bias)


def per_channel(x: Array, values: Array | None) -> Array | None:
    """Shape a value for each channel so that it broadcasts along the second axis of x."""
    return None if values is None else values.reshape(-1, *[1] * (x.ndim - 2))


def _each(sizes: int | Sizes, count: int) -> list[int]:
    listed = [sizes] if isinstance(sizes, int) else list(sizes)
    return listed * (count // len(listed))


def _windows(
    t: Algebra, x: Array, kernel: Sizes, steps: Sizes, pads: Any, dilation: Sizes, fill: float
) -> Array:
    """Return the windows over the last axes of x, which has channels before those, on new axes."""

    def padded(x: Array) -> Array:
        axes = sorted(range(x.ndim), key=lambda axis: -stride(x, axis))
        x = np.pad(x, [(0, 0)] * (x.ndim - len(pads)) + pads, constant_values=addresses(fill))
        laid = x.transpose(axes)
        return elements(t.node(laid), *laid.shape).transpose(np.argsort(axes))

    spans = [(size - 1) * gap + 1 for size, gap in zip(kernel, dilation, strict=True)]
    x = loop(padded, x, core=len(kernel) + 1)
    axes: Any = tuple(range(-len(kernel), 0))
    strided: Any = ..., *(slice(None, None, step) for step in (*steps, *dilation))
    return np.asarray(sliding_window_view(x, spans, axes)[strided])


@rule("convolution")
def _convolution(
    t: Algebra,
    x: Array,
    weight: Array,
    bias: Array | None,
    steps: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    output_padding: Sizes,
    groups: int,
) -> Array:
    if t.is_batch(weight):
        raise Unsupported("is not supported with filters that depend on the input")
    (filters, channels, *kernel), dims = weight.shape, weight.ndim - 2
    steps, padding, dilation = (_each(sizes, dims) for sizes in (steps, padding, dilation))
    if transposed:  # That is a convolution of the spread-out input, with mirrored filters.
        spans = zip(kernel, dilation, padding, strict=True)
        padding = [(size - 1) * gap - p for size, gap, p in spans]
        if min(padding) < 0:
            raise Unsupported("is not supported with more padding than its filters reach")
        x, steps = _spread(t, x, steps, _each(output_padding, dims)), [1] * dims
        weight = weight.reshape(groups, -1, channels, *kernel).swapaxes(1, 2)
        weight = np.flip(weight.reshape(groups * channels, -1, *kernel), tuple(range(-dims, 0)))
        filters, channels = weight.shape[:2]
    if groups > 1:  # every filter reads all the channels, with zeros for those of other groups
        own = np.arange(filters) // (filters // groups) == np.arange(groups)[:, None]
        mask = np.where(own.T, addresses(1), 0).reshape(filters, groups, *[1] * (dims + 1))
        weight = t.keep(weight[:, None], mask).reshape(filters, groups * channels, *kernel)
    if dims > 2 or len(set(steps)) > 1 or max(dilation) > 1:
        windows = _windows(t, x, kernel, steps, [(p, p) for p in padding], dilation, 0)
        windows = np.moveaxis(windows, 1, dims + 1).reshape(len(x), *windows.shape[2:-dims], -1)
        return np.moveaxis(_linear(t, windows, weight.reshape(filters, -1), bias), -1, 1)
    if dims == 1:
        images, weight = x[:, :, None], weight[:, :, None]
        return _conv(t, images, weight, bias, steps[0], [0, *padding])[:, :, 0]
    return _conv(t, x, weight, bias, steps[0], padding)


def _spread(t: Algebra, x: Array, steps: Sizes, extra: Sizes) -> Array:
    """Put step - 1 zeros between neighbours, and some extra ones after the last."""
    x = np.moveaxis(x, 1, -1)
    for axis, (step, more) in enumerate(zip(steps, extra, strict=True), 1):
        cells = np.stack([x, *[np.zeros_like(x)] * (step - 1)], axis + 1)
        cells = loop(lambda a: elements(t.node(a), *a.shape), cells, core=x.ndim)
        cells = cells.reshape(*x.shape[:axis], -1, *x.shape[axis + 1 :])
        cells = np.concatenate([cells, np.zeros_like(cells)], axis)
        x = cells.take(range((x.shape[axis] - 1) * step + 1 + more), axis)
    return np.moveaxis(x, -1, 1)


def _conv(t: Algebra, x: Array, weight: Array, bias: Array | None, step: int, pads: Sizes) -> Array:
    """The primitive takes channels before the pixels, after them or both, as x happens to lie."""
    filters, channels, height, width = weight.shape
    order, pixel = memory_order(line(x, 1)), stride(x, 3)
    depth = int(pixel) if pixel < channels and channels % pixel == 0 else channels

    def laid_out(a: Array) -> Array:
        return np.moveaxis(a[:, order].reshape(len(a), -1, depth, *a.shape[2:]), 2, -1)

    def compute(x: Array) -> Array:
        border = min(pads)
        x = np.pad(x, [(0, 0), (0, 0), *((p - border, p - border) for p in pads), (0, 0)])
        image = dict(zip(("planes", "height", "width", "depth"), x.shape[1:], strict=True))
        node = t.node(x, x[0].size)
        if border:
            bordered = image | {side: image[side] + 2 * border for side in ("height", "width")}
            size = math.prod(bordered.values())
            node, image = t.add("pad", len(x), size, node, image=image, border=border), bordered
        operands = [node, t.node(np.moveaxis(laid_out(weight), 0, -1), filters)]
        operands += [] if bias is None else [t.node(bias, filters)]
        shape = (
            (image["height"] - height) // step + 1,
            (image["width"] - width) // step + 1,
            filters,
        )
        window = {"image": image, "height": height, "width": width, "stride": step}
        return elements(t.add("conv", len(x), math.prod(shape), *operands, **window), -1, *shape)

    return np.moveaxis(loop(compute, laid_out(x), core=4), -1, 1)


def _pool(t: Algebra, kind: str, x: Array, shape: Sizes, *settings: int | Sizes) -> Array:
    """Reduce as many windows as give that shape, which is how ceil_mode comes in."""
    kernel, steps, padding, dilation = (_each(sizes, 2) for sizes in settings)
    pads = [
        (p, max(0, (count - 1) * step + (size - 1) * gap + 1 - p - length))
        for length, count, size, step, p, gap in zip(
            x.shape[-2:], shape[-2:], kernel, steps, padding, dilation, strict=True
        )
    ]
    windows = _windows(t, x, kernel, steps, pads, dilation, 0 if kind == "sum" else -math.inf)
    return t.reduce(kind, windows, [x.ndim, x.ndim + 1])[..., : shape[-2], : shape[-1], 0, 0]


@rule("max_pool2d_with_indices")
def _max_pool(
    t: Algebra,
    x: Array,
    kernel: Sizes,
    steps: Sizes = (),
    padding: int | Sizes = 0,
    dilation: int | Sizes = 1,
    ceil_mode: bool = False,
) -> tuple[Array]:
    settings = kernel, steps or kernel, padding, dilation
    shape = torch.max_pool2d(torch.ones(1, *x.shape[-2:]), *settings, ceil_mode).shape
    return (_pool(t, "max", x, shape, *settings),)


@rule("avg_pool2d")
def _average_pool(
    t: Algebra,
    x: Array,
    kernel: Sizes,
    steps: Sizes = (),
    padding: int | Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Array:
    settings, ones = (kernel, steps or kernel, padding), torch.ones(1, *x.shape[-2:])
    means, counts = (
        torch.ops.aten.avg_pool2d(ones, *settings, ceil_mode, count_include_pad, divisor)[0]
        for divisor in (divisor_override, 1)
    )
    return t.over(_pool(t, "sum", x, means.shape, *settings, 1), (counts / means).round())


def _adaptive_pool(t: Algebra, x: Array, sizes: Sizes, reduce: Any) -> Array:
    for axis, count in enumerate(sizes, x.ndim - len(sizes)):
        length = x.shape[axis]
        if length % count == 0:
            cells = x.reshape(*x.shape[:axis], count, -1, *x.shape[axis + 1 :])
            x = reduce(cells, [axis + 1]).squeeze(axis + 1)
        else:
            spans = [
                range(i * length // count, -(-(i + 1) * length // count)) for i in range(count)
            ]
            x = np.concatenate([reduce(x.take(span, axis), [axis]) for span in spans], axis)
    return x


@rule("_adaptive_avg_pool2d")
def _adaptive_average_pool(t: Algebra, x: Array, sizes: Sizes) -> Array:
    return _adaptive_pool(t, x, sizes, t.mean)


@rule("adaptive_max_pool2d")
def _adaptive_max_pool(t: Algebra, x: Array, sizes: Sizes) -> tuple[Array]:
    return (_adaptive_pool(t, x, sizes, lambda x, axes: t.reduce("max", x, axes)),)


def _standardize(t: Algebra, x: Array, count: int, eps: float) -> Array:
    return t.normalize("standardize", x, range(x.ndim - count, x.ndim), eps=max(eps, 1e-37))


@rule("layer_norm")
def _layer_norm(
    t: Algebra,
    x: Array,
    shape: Sizes,
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Array:
    return affine(t, _standardize(t, x, len(shape), eps), weight, bias)


@rule("rms_norm")
def _rms_norm(
    t: Algebra, x: Array, shape: Sizes, weight: Array | None = None, eps: float | None = None
) -> Array:
    mean = t.mean(power(t, x, 2), range(x.ndim - len(shape), x.ndim))
    eps = torch.finfo(torch.float32).eps if eps is None else eps
    return affine(t, t.times(x, power(t, t.plus(mean, eps), -0.5)), weight, None)


@rule("group_norm")
def _group_norm(
    t: Algebra,
    x: Array,
    groups: int,
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 1e-5,
    cudnn_enabled: bool = True,
) -> Array:
    y = _standardize(t, x.reshape(len(x), groups, -1), 1, eps).reshape(x.shape)
    return affine(t, y, per_channel(x, weight), per_channel(x, bias))


@rule("scaled_dot_product_attention")
def _attention(
    t: Algebra,
    q: Array,
    k: Array,
    v: Array,
    attn_mask: Array | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Array:
    scale = q.shape[-1] ** -0.5 if scale is None else scale
    if enable_gqa:
        k, v = (x.repeat(q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    if is_causal:
        attn_mask = addresses(torch.full((q.shape[-2], k.shape[-2]), -math.inf).triu(1))
    hidden = addresses(0) if attn_mask is None else t.hidden_by(attn_mask)
    if hidden is not None and q.shape[:-2] == k.shape[:-2] == v.shape[:-2]:
        operands = [q, k, v, np.broadcast_to(t.negate(hidden), (*q.shape[:-1], k.shape[-2]))]
        if q.ndim < 4 or np.bitwise_or.reduce(q[(0,) * (q.ndim - 3)], None) & SAMPLE == SAMPLE:
            operands = [x[..., None, :, :] for x in operands]  # there is no axis of heads
        present = operands.pop()
        if (present == present[..., :1, :1, :]).all():
            return _fused_attention(t, operands, present[..., :1, :1, :], scale)
    scores = t.matmul(t.times(q, scale), k.swapaxes(-1, -2))
    return t.matmul(softmax(t, affine(t, scores, None, attn_mask), -1), v)


def _fused_attention(t: Algebra, qkv: list[Array], present: Array, scale: float) -> Array:
    """The primitive takes the heads side by side, and a mask only of the keys."""

    def compute(q: Array, k: Array, v: Array, present: Array) -> Array:
        (queries, heads, _), batch = q.shape[-3:], t.is_batch(q, k, v, present)
        nodes = [t.node(x, heads * x.shape[-1], batch) for x in (q, k, v)]
        nodes += [] if (present == addresses(1)).all() else [t.node(present, 1, batch)]
        args = {"queries": queries, "keys": k.shape[-3], "heads": heads, "scale": scale}
        node = t.add("attention", nodes[0].rows, nodes[2].cols, *nodes, **args)
        return elements(node, *q.shape[:-1], -1)

    return loop(compute, *(x.swapaxes(-2, -3) for x in qkv), present, core=3).swapaxes(-2, -3)
