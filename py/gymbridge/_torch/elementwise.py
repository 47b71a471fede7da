"""The rules of elementwise operations and of reductions."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .algebra import HUGE, Algebra
from .errors import Unsupported
from .graph import WIDE_ROW
from .loops import loop
from .memory import Array, addresses, elements, number
from .table import RULES, AnyRule, rule

_TINY = 1e-37
Dims = int | Sequence[int] | None


def _comparison(test: Any, t: Algebra, a: Any, b: Any) -> Array:
    return t.compare(test, a, b)


def _bitwise(name: str, t: Algebra, *operands: Any) -> Any:
    if not all(map(t.is_mask, operands)):
        raise Unsupported("is supported only on bool tensors")
    return RULES[f"logical_{name}"](t, *operands)


for _name in "eq", "ne", "lt", "le", "gt", "ge":
    RULES[_name] = functools.partial(_comparison, getattr(operator, _name))
for _name in "not", "and", "or", "xor":
    RULES[f"bitwise_{_name}"] = functools.partial(_bitwise, _name)


def truth(t: Algebra, x: Any) -> Array:
    return t.compare(operator.ne, x, 0)


@rule("abs")
def absolute(t: Algebra, x: Array) -> Array:
    """Unlike max(x, -x), this has PyTorch's slope of 0 at 0."""
    return t.plus(t.relu(x), t.relu(t.times(x, -1)))


@rule("floor")
def floor(t: Algebra, x: Array) -> Array:
    return t.apply("function", x, name="floor")


@rule("trunc")
def trunc(t: Algebra, x: Array) -> Array:
    return x if t.is_mask(x) else t.minus(floor(t, t.relu(x)), floor(t, t.relu(t.times(x, -1))))


@rule("round.default")
def _round(t: Algebra, x: Array) -> Array:
    up = floor(t, t.plus(x, 0.5))
    even = t.times(floor(t, t.times(up, 0.5)), 2)
    return t.where(t.compare(operator.eq, t.minus(up, x), 0.5), even, up)


@rule("div")
def divide(t: Algebra, a: Any, b: Any, rounding_mode: str | None = None) -> Array:
    quotient = t.over(a, b)
    return (
        (floor if rounding_mode == "floor" else trunc)(t, quotient) if rounding_mode else quotient
    )


@rule("pow")
def power(t: Algebra, x: Any, exponent: Any) -> Array:
    p = number(exponent) if np.ndim(exponent) == 0 else None
    if p is None or p % 0.5:
        return t.apply("exp", t.times(t.apply("log", t.apply("max", x, _TINY)), exponent))
    if p < 0:
        return t.over(1, power(t, x, -p))
    if p % 1:
        return t.times(power(t, x, p - 0.5), t.apply("sqrt", x))
    if p <= 1:
        return x if p else np.full(np.shape(x), addresses(1))
    return t.times(power(t, x, p // 2), power(t, x, p - p // 2))


@rule("clamp")
def clamp(t: Algebra, x: Array, min: Any = None, max: Any = None) -> Array:
    x = x if min is None else t.apply("max", x, min)
    return x if max is None else t.apply("min", x, max)


@rule("leaky_relu")
def _leaky_relu(t: Algebra, x: Array, negative_slope: float = 0.01) -> Array:
    return t.apply("max" if negative_slope <= 1 else "min", t.times(x, negative_slope), x)


@rule("elu")
def _elu(t: Algebra, x: Array, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Array:
    if alpha == input_scale == 1:
        return t.times(t.apply("elu", x), scale)
    below = t.apply("elu", t.times(t.apply("min", x, 0), input_scale))
    return t.times(t.plus(t.relu(x), t.times(below, alpha)), scale)


@rule("celu")
def _celu(t: Algebra, x: Array, alpha: float = 1) -> Array:
    return _elu(t, x, alpha, 1, 1 / alpha)


@rule("gelu")
def _gelu(t: Algebra, x: Array, approximate: str = "none") -> Array:
    if approximate == "none":
        return t.apply("function", x, name="gelu")
    inner = t.times(t.plus(x, t.times(power(t, x, 3), 0.044715)), math.sqrt(8 / math.pi))
    return t.times(x, t.apply("function", inner, name="sigmoid"))  # (1 + tanh z)/2 = σ(2z)


@rule("softplus")
def softplus(t: Algebra, x: Array, beta: float = 1, threshold: float = 20) -> Array:
    scaled = t.times(x, beta)
    curve = t.apply("log", t.plus(t.apply("exp", t.apply("min", scaled, threshold)), 1))
    return t.where(t.compare(operator.gt, scaled, threshold), x, t.over(curve, beta))


def axes_of(x: Array, dim: Dims) -> list[int]:
    """Return the axes that a reduction's argument names: all of them if it names none."""
    dims = [dim] if isinstance(dim, int) else dim or range(x.ndim)
    return sorted(d % x.ndim for d in dims) if x.ndim else []


def _reduction(name: str) -> Callable[[AnyRule], AnyRule]:
    """Register a function of a tensor and its axes. The result may keep those, with length 1."""

    def register(function: AnyRule) -> AnyRule:
        RULES[name] = lambda t, x, dim=None, keepdim=False, dtype=None, **more: function(
            t, x, axes_of(x, dim), **more
        )
        return function

    return register


@_reduction("argmax")
def argmax(t: Algebra, x: Array, axes: list[int]) -> Array:
    def compute(x: Array) -> Array:
        rows = t.node(x, x.shape[-1])
        return elements(t.add("arg_max", rows.rows, 1, rows), *x.shape[:-1])

    return loop(compute, np.moveaxis(x, axes[0], -1) if len(axes) == 1 else x.ravel(), core=1)


_reduction("sum")(lambda t, x, axes: t.reduce("sum", x, axes))
_reduction("mean")(Algebra.mean)
_reduction("amax")(lambda t, x, axes: t.reduce("amax", x, axes))
_reduction("amin")(lambda t, x, axes: t.times(t.reduce("amax", t.times(x, -1), axes), -1))
_reduction("any")(lambda t, x, axes: t.as_mask(t.reduce("max", truth(t, x), axes)))
_reduction("argmin")(lambda t, x, axes: argmax(t, t.times(x, -1), axes))
_reduction("max.dim")(lambda t, x, axes: (t.reduce("max", x, axes), argmax(t, x, axes)))
RULES["max.default"], RULES["min.default"] = RULES["amax"], RULES["amin"]


@_reduction("min.dim")
def _min(t: Algebra, x: Array, axes: list[int]) -> tuple[Array, Array]:
    negated = t.times(x, -1)
    return t.times(t.reduce("max", negated, axes), -1), argmax(t, negated, axes)


@_reduction("prod")
def _prod(t: Algebra, x: Array, axes: list[int]) -> Array:
    factors = np.moveaxis(x, axes, range(len(axes)))
    return functools.reduce(t.times, factors.reshape(-1, *factors.shape[len(axes) :]))


@_reduction("var.correction")
def _variance(t: Algebra, x: Array, axes: list[int], correction: float | None = None) -> Array:
    count = math.prod(x.shape[axis] for axis in axes) - (1 if correction is None else correction)
    return t.over(t.reduce("sum", power(t, t.minus(x, t.mean(x, axes)), 2), axes), count)


@_reduction("std.correction")
def _deviation(t: Algebra, x: Array, axes: list[int], correction: float | None = None) -> Array:
    return _root(t, _variance(t, x, axes, correction), 2)


def _root(t: Algebra, x: Array, degree: float) -> Array:
    """At 0 this has the slope 0, as PyTorch's norms do, so that padding gives no NaN."""
    return t.apply("gate", power(t, t.apply("max", x, _TINY), 1 / degree), x, 0)


@rule("linalg_vector_norm")
def _norm(t: Algebra, x: Array, ord: float = 2, dim: Dims = None, *_: Any, **__: Any) -> Array:
    if ord <= 0:
        raise Unsupported(f"is not supported with ord={ord}")
    size, axes = x if ord % 2 == 0 else absolute(t, x), axes_of(x, dim)
    if ord in (1, math.inf):
        return t.reduce("sum" if ord == 1 else "amax", size, axes)
    return _root(t, t.reduce("sum", power(t, size, ord), axes), ord)


@rule("_cdist_forward")
def _distances(t: Algebra, a: Array, b: Array, p: float, compute_mode: Any = None) -> Array:
    return _norm(t, t.minus(a[..., None, :], b[..., None, :, :]), p, -1)


@rule("cumsum")
def _cumsum(t: Algebra, x: Array, dim: int, dtype: Any = None) -> Array:
    triangle = np.triu(np.full((x.shape[dim],) * 2, addresses(1)))
    return np.moveaxis(t.dense(np.moveaxis(x, dim, -1), triangle), -1, dim)


@rule("_log_softmax")
def _log_softmax(t: Algebra, x: Array, dim: int, half_to_float: bool = False) -> Array:
    return t.normalize("log_softmax", x, [dim])


@rule("_softmax", "_safe_softmax")
def softmax(t: Algebra, x: Array, dim: int, *_: Any, **__: Any) -> Array:
    """Where all of a row is -inf, as for an empty set, this gives zeros. PyTorch gives NaN."""
    if x.shape[dim] >= WIDE_ROW:
        weights = t.normalize("softmax", x, [dim])
    else:
        weights = t.apply("exp", _log_softmax(t, x, dim))
    if not t.may_be_infinite(x):
        return weights
    return t.apply("gate", weights, t.reduce("max", x, axes_of(x, dim)), -HUGE)


RULES.update(
    add=lambda t, a, b, alpha=1: t.plus(a, t.times(b, alpha)),
    sub=lambda t, a, b, alpha=1: t.minus(a, t.times(b, alpha)),
    mul=Algebra.times,
    neg=lambda t, x: t.times(x, -1),
    reciprocal=lambda t, x: t.over(1, x),
    remainder=lambda t, a, b: t.minus(a, t.times(divide(t, a, b, "floor"), b)),
    fmod=lambda t, a, b: t.minus(a, t.times(divide(t, a, b, "trunc"), b)),
    maximum=lambda t, a, b: t.apply("max", a, b),
    minimum=lambda t, a, b: t.apply("min", a, b),
    exp=lambda t, x: t.apply("exp", x),
    expm1=lambda t, x: t.minus(t.apply("exp", x), 1),
    log=lambda t, x: t.apply("log", x),
    log1p=lambda t, x: t.apply("log", t.plus(x, 1)),
    log2=lambda t, x: t.over(t.apply("log", x), math.log(2)),
    log10=lambda t, x: t.over(t.apply("log", x), math.log(10)),
    sqrt=lambda t, x: t.apply("sqrt", x),
    rsqrt=lambda t, x: t.over(1, t.apply("sqrt", x)),
    erf=lambda t, x: t.apply("function", x, name="erf"),
    sin=lambda t, x: t.apply("function", x, name="sin"),
    cos=lambda t, x: t.apply("function", x, name="cos"),
    ceil=lambda t, x: t.times(floor(t, t.times(x, -1)), -1),
    sign=lambda t, x: t.minus(t.compare(operator.gt, x, 0), t.compare(operator.lt, x, 0)),
    relu=Algebra.relu,
    tanh=lambda t, x: t.apply("activation", x, activation="tanh"),
    silu=lambda t, x: t.times(x, t.apply("function", x, name="sigmoid")),
    sigmoid=lambda t, x: t.apply("function", x, name="sigmoid"),
    hardtanh=lambda t, x, min_val=-1, max_val=1: clamp(t, x, min_val, max_val),
    log_sigmoid=lambda t, x: t.times(softplus(t, t.times(x, -1)), -1),
    detach=lambda t, x: t.apply("detach", x) if t.is_batch(x) or t.is_learned(x) else x,
    where=Algebra.where,
    masked_fill=lambda t, x, mask, value: t.where(mask, value, x),
    logical_not=lambda t, x: t.compare(operator.eq, x, 0),
    logical_and=lambda t, a, b: t.times(truth(t, a), truth(t, b)),
    logical_or=lambda t, a, b: t.as_mask(t.apply("max", truth(t, a), truth(t, b))),
    logical_xor=lambda t, a, b: t.compare(operator.ne, truth(t, a), truth(t, b)),
    isinf=lambda t, x: t.compare(operator.gt, absolute(t, x), HUGE),
    isnan=lambda t, x: t.as_mask(t.apply("gate", 1, x, x)),  # only NaN is not at most itself
)
