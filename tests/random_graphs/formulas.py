"""Activations and norms as exporters spell them out, and near misses of them."""

import math

from .arithmetic import require_groups
from .graph import is_static, require


def _divide(g, x, divisor):
    divisor = g.near(divisor)
    return g.op("Div", x, divisor) if g.chance(0.5) else g.either_way("Mul", x, 1 / divisor)


def _product(g, *factors):
    first, second, third = g.shuffled(factors)
    return g.either_way("Mul", g.op("Mul", first, second), third)


def _same(g, x):
    """What a pattern needs to be x once more."""
    return g.op("Neg", x) if g.chance(0.05) else x


def _power(g, x, exponent):
    if g.chance(0.5):
        return g.op("Pow", x, float(exponent + g.chance(0.05)))
    square = g.op("Mul", x, _same(g, x))
    return square if exponent == 2 else g.either_way("Mul", square, x)


def gelu(g, x):
    require(x.is_float)
    if g.chance(0.5):
        curve = g.op("Erf", _divide(g, x, math.sqrt(2)))
    else:
        inner = g.either_way("Add", x, g.either_way("Mul", _power(g, x, 3), g.near(0.044715)))
        curve = g.op("Tanh", g.either_way("Mul", inner, g.near(math.sqrt(2 / math.pi))))
    return _product(g, _same(g, x), g.either_way("Add", curve, g.near(1.0)), g.near(0.5))


def silu(g, x):
    require(x.is_float)
    inner = g.either_way("Mul", x, 1.702) if g.chance(0.2) else x
    return g.either_way("Mul", _same(g, x), g.op("Sigmoid", inner))


def hard_swish(g, x):
    """Or only its gate, the hard sigmoid."""
    require(x.is_float)
    if g.chance(0.3):
        gate = g.op("HardSigmoid", x, alpha=g.near(1 / 6), beta=g.near(0.5))
    elif g.chance(0.3):
        gate = g.clip(g.either_way("Add", _divide(g, x, 6.0), g.near(0.5)), 0.0, g.near(1.0))
    else:
        clipped = g.clip(g.either_way("Add", x, g.near(3.0)), g.one(*[0.0] * 9, 0.5), g.near(6.0))
        if g.chance(0.5):
            return _divide(g, g.either_way("Mul", _same(g, x), clipped), 6.0)
        gate = _divide(g, clipped, 6.0)
    return gate if g.chance(0.3) else g.either_way("Mul", _same(g, x), gate)


def _affine(g, x, shape):
    shape = [size if is_static(size) else 1 for size in shape]
    if g.chance(0.8):
        x = g.either_way("Mul", x, g.tensor(shape))
    return g.either_way("Add", x, g.tensor(shape)) if g.chance(0.7) else x


def _standardize(g, x, axes, centre):
    def mean(value):
        over = g.axes(x) if g.chance(0.07) else axes
        return g.with_axes("ReduceMean", value, [g.spell(axis, x.rank) for axis in over])

    centred = g.op("Sub", _same(g, x), mean(x)) if centre else x
    variance = mean(_power(g, centred, 2))
    deviation = g.op("Sqrt", g.either_way("Add", variance, g.one(1e-5, 1e-5, 0.1)))
    if g.chance(0.5):
        return g.op("Div", _same(g, centred), deviation)
    inverse = g.op("Reciprocal", deviation) if g.chance(0.5) else g.op("Div", 1.0, deviation)
    return g.either_way("Mul", _same(g, centred), inverse)


def layer_norm(g, x):
    """Without the centring, an RMS norm."""
    require(x.is_float and x.rank >= 1)
    axes = g.one([x.rank - 1], [x.rank - 1], [min(1, x.rank - 1)], g.axes(x))
    shape = [size if axis in axes else 1 for axis, size in enumerate(x.shape)][min(axes) :]
    return _affine(g, _standardize(g, x, axes, centre=g.chance(0.6)), shape)


def group_norm(g, x):
    require(x.is_float and x.rank >= 3)
    groups = g.divisor(x.shape[1])
    require_groups(x, groups)
    grouped = g.op("Reshape", x, [0, groups, -1])
    if g.chance(0.7):
        scale, shift = [g.near(1.0)] * groups, [g.one(*[0.0] * 9, 0.1)] * groups
        grouped = g.op("InstanceNormalization", grouped, scale, shift)
    else:
        grouped = _standardize(g, grouped, [2], centre=True)
    y = g.op("Reshape", grouped, g.op("Shape", x))
    return _affine(g, y, [x.shape[1]] + [1] * (x.rank - 2))


def spelled_softmax(g, x):
    require(x.is_float and x.rank >= 1)
    axis = g.axis(x)
    shifted = g.op("Sub", x, g.with_axes("ReduceMax", x, [axis]))
    powers = g.op("Exp", shifted)
    total = g.with_axes("ReduceSum", powers, [g.one(axis, axis, axis, g.axis(x))])
    return g.op("Div", powers, total) if g.chance(0.5) else g.op("Sub", shifted, g.op("Log", total))


STEPS = {spelled_softmax: 0.5, gelu: 2, silu: 0.7, hard_swish: 1.5, layer_norm: 2, group_norm: 1.5}
