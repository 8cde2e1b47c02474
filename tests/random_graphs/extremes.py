"""Steps that make extreme values and then tame them, as real models do.

They do not ask for the shape of such a value: that would compute it, and add noise to its zeros.
"""

import numpy as np

from . import arithmetic
from .graph import at, require

GREATEST = float(np.finfo(np.float32).max)


def _drawn(g, shape, numbers, dtype=np.float32):
    """An input that holds only these numbers, which no noise disturbs."""
    shapes = ([at(size, run) for size in shape] for run in range(g.run_count))
    runs = [np.asarray(g.generator.choice(numbers, sizes), dtype) for sizes in shapes]
    return g.input(runs, steers=True)


def _not_finite(g, x):
    """Infinities and NaNs, in places that the rounding of x does not decide."""
    size = g.op("Add", g.op("Abs", x), 0.5)
    zeros = _drawn(g, g.one(x.shape, g.broadcastable(x.shape)), [0, 0, 1, 2, 4])
    signed = g.op("Mul", size, _drawn(g, x.shape, [0, -1, 1]))
    makers = [
        lambda: g.op("Div", signed, zeros),
        lambda: g.either_way("Mul", signed, g.op("Reciprocal", zeros)),
        lambda: g.op("Pow", g.op("Mul", size, zeros), g.one(-0.5, -1.0, -2.0)),
        lambda: g.either_way(g.one("Add", "Mul"), signed, g.op("Log", zeros)),
        lambda: g.op("Log", g.op("Div", size, zeros)),
        lambda: g.either_way("Mul", size, g.op("Exp", _drawn(g, x.shape, [-200, 0, 1, 200]))),
        lambda: g.either_way("Add", x, _drawn(g, x.shape, [0, 1, np.inf, -np.inf, np.nan])),
    ]
    return g.one(*makers)()


def _carried(g, x, shape):
    """What happens to such a value before the model looks at it."""
    steps = [
        lambda: g.either_way(g.one("Add", "Sub", "Mul"), x, g.one(0.01, -2.0, 3.0)),
        lambda: g.either_way(g.one("Min", "Max"), x, _drawn(g, shape, [-1, 2])),
        lambda: g.op(g.one("Neg", "Abs", "Relu", "LeakyRelu", "Tanh", "Sigmoid"), x),
        lambda: g.op("Exp", g.op("Neg", g.op("Abs", x))),
        lambda: g.clip(x, -3.0, 5.0),
        lambda: g.op("Sub", x, g.op("Log", _drawn(g, shape, [0, 1]))),
        lambda: g.with_axes(g.one("ReduceSum", "ReduceMean"), x, [g.between(0, len(shape) - 1)]),
    ]
    return g.one(*steps)()


def guarded(g, x):
    require(x.is_float)
    y = _not_finite(g, x)
    for _ in range(g.one(0, 0, 1, 1, 2, 3)):
        y = _carried(g, y, x.shape)
    style = g.one("is finite", "nan_to_num", "clip")
    if style == "is finite":
        return g.op("Where", g.op("Less", g.op("Abs", y), g.one(np.inf, 1e30)), y, 0.0)
    y = g.op("Where", g.op("IsNaN", y), 0.25, y)
    if style == "clip":
        return g.clip(y, -100.0, 100.0)
    y = g.op("Where", g.op("IsInf", y, detect_negative=0), 7.0, y)
    return g.op("Where", g.one(g.op("IsInf", y), g.op("Equal", y, -np.inf)), -7.0, y)


def _masked(g, x, shape, lowest):
    shape = g.one(shape, g.broadcastable(shape))
    keep = _drawn(g, shape, [0, 1], bool)
    styles = [
        lambda: g.op("Where", keep, x, lowest),
        lambda: g.either_way("Add", x, g.op("Where", g.tensor(shape, bool, fed=0.5), 0.0, lowest)),
    ]
    if np.isfinite(lowest):
        ones = g.op("Cast", keep, to=1)
        styles += [
            lambda: g.op("Add", x, g.op("Mul", g.op("Sub", 1.0, ones), lowest)),
            lambda: g.op("Sub", x, g.op("Mul", ones, -lowest)),
        ]
    return g.one(*styles)()


def stacked_masks(g, x):
    require(x.is_float and x.rank >= 1)
    scores = x = arithmetic.matmul(g, x) if g.chance(0.5) else x
    for _ in range(g.one(1, 2, 2, 2, 3)):
        scores = _masked(g, scores, x.shape, g.one(-GREATEST, -GREATEST, -GREATEST, -np.inf))
    if g.chance(0.15):
        return g.op(g.one("Sigmoid", "Exp"), scores)
    weights = g.op("Softmax", scores, axis=g.one(x.rank - 1, g.axis(x)))
    if g.chance(0.5) and not any(np.isnan(array).any() for array in weights.runs):
        return weights
    return g.op("Where", g.op("IsNaN", weights), g.one(0.0, 0.0, 0.5), weights)


def large_angle(g, x):
    """Features of a time in seconds, milliseconds or nanoseconds."""
    require(x.is_float)
    times = g.one(1.7e9, 1.7e12, 1.7e18) * g.generator.uniform(0.5, 1, 8)
    dtype = g.one(np.float32, np.int64 if times.max() < 2**31 else np.float32)
    angle = _drawn(g, g.broadcastable(x.shape), times, dtype)
    angle = g.op("Cast", angle, to=1) if dtype == np.int64 else angle
    angle = g.op("Mul", angle, g.one(0.5, -2.0, 2.0**-10)) if g.chance(0.5) else angle
    return g.either_way(g.one("Add", "Mul"), x, g.op(g.one("Sin", "Cos"), angle))


def long_sum(g, _):
    """Whole numbers, which ONNX Runtime adds exactly in its lanes; one running total would not."""
    length = (150_001, 5, 4100) if g.run_count > 1 else 150_001
    x = _drawn(g, [1, 1, length], [201, 205])
    if g.chance(0.3):
        return g.op("GlobalAveragePool", x)
    return g.with_axes(g.one("ReduceMean", "ReduceSum"), x, [2], keepdims=g.one(0, 1))


def rescaled(g, x):
    """An op on large or tiny magnitudes, which are brought back afterwards."""
    require(x.is_float and x.rank >= 1)
    factor = 2.0 ** g.one(-60, -30, 30, 60)
    y = g.op("Mul", x, factor)
    steps = [
        lambda: g.op(g.one("Relu", "Abs", "LeakyRelu"), y),
        lambda: g.op("MatMul", y, g.tensor([x.shape[-1], g.size()])),
        lambda: g.with_axes(g.one("ReduceMean", "ReduceMax", "ReduceL1"), y, [g.axis(x)]),
    ]
    return g.op("Div", g.one(*steps)(), factor)


def are_in(seed):
    """Whether this graph takes these steps too."""
    return seed % 7 == 0


# The weights are relative to all the other steps together.
STEPS = {guarded: 0.5, stacked_masks: 0.4, large_angle: 0.08, long_sum: 0.02, rescaled: 0.1}
