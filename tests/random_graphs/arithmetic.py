"""Steps that compute: elementwise ops, reductions, norms and products."""

import numpy as np
from onnx import helper

from .graph import at, is_static, least, require


def _at_times_one(g, size):
    sizes = tuple(g.one(1, at(size, run), at(size, run)) for run in range(g.run_count))
    return sizes if len(set(sizes)) > 1 and g.chance(0.5) else size


def partner(g, x, dtype=None):
    """A second operand: a value that is already there if one fits, or else a new one."""
    dtype = dtype or x.dtype

    def fits(other):
        pairs = zip(x.shape[::-1], other.shape[::-1], strict=False)
        return other.dtype == dtype and all(a == b or 1 in (a, b) for a, b in pairs)

    known = [other for other in g.pool if other is not x and fits(other)]
    if known and g.chance(0.6):
        return g.one(*known)
    shape = g.broadcastable(x.shape)
    if g.chance(0.2):  # x is stretched too
        wider = [g.size() if size == 1 else size for size in [1, *x.shape]]
        shape = g.broadcastable(wider)
    if g.run_count > 1 and g.chance(0.15):  # stretched in some runs only
        shape = [_at_times_one(g, size) for size in shape]
    return g.tensor(shape, dtype, fed=0.3)


def activation(g, x):
    require(x.is_float)
    if g.chance(0.2):
        return g.clip(x, *g.one((0.0, 6.0), (-1.0, 1.0), (0.0, 1.0), (-0.5, None), (None, 0.7)))
    if g.chance(0.1):
        return g.op("PRelu", x, g.tensor(g.broadcastable(x.shape)))
    if g.chance(0.15):
        return g.op(g.one("Sqrt", "Log", "Reciprocal"), g.op("Add", g.op("Abs", x), 0.5))
    ops = ["Relu"] * 6 + ["Sigmoid", "Tanh", "Neg", "Abs", "Erf", "Exp", "Sin", "LeakyRelu", "Elu"]
    return g.op(g.one(*ops, "Softplus", "HardSigmoid", "HardSwish", "Gelu", "Identity"), x)


def binary(g, x):
    other = partner(g, x)
    if x.dtype == bool:
        return g.either_way(g.one("And", "Or", "Xor"), x, other)
    if g.chance(0.8):
        return g.either_way(g.one("Add", "Add", "Sub", "Mul", "Mul", "Min", "Max"), x, other)
    require(x.dtype.itemsize > 1)  # or the divisor might wrap to zero
    divisor = g.op("Add", g.op("Abs", other), np.ones((), x.dtype))
    if x.is_float and g.chance(0.3):
        return g.op("Pow", divisor, g.one(2.0, 3.0, 0.5, -1.0, g.op("Tanh", x)))
    return g.op("Div" if x.is_float else g.one("Div", "Mod"), x, divisor)


def compare(g, x):
    other = partner(g, x)
    require(x.is_exact and other.is_exact)
    return g.op(g.one("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"), x, other)


def select(g, x):
    if x.dtype == bool:
        chosen = partner(g, x, np.float32)
        return g.op("Where", g.one(x, g.op("Not", x)), chosen, partner(g, chosen))
    return g.op("Where", partner(g, x, bool), *g.shuffled([x, partner(g, x)]))


def cast(g, x):
    require(x.is_exact)
    narrow = [] if x.is_float else [np.int8, np.uint8]  # a float out of range has no value
    dtype = np.dtype(g.one(*[np.float32] * 3, np.int32, np.int64, bool, *narrow))
    return g.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(dtype))


def reduce(g, x):
    ops = ["Sum", "Max", "Min"] + (["Mean", "Mean", "L2", "L1", "LogSumExp", "Prod"] * x.is_float)
    op, keep = f"Reduce{g.one(*ops)}", g.one(0, 1)
    if g.chance(0.1):
        return g.op(op, x, keepdims=keep)
    return g.with_axes(op, x, [g.spell(axis, x.rank) for axis in g.axes(x)], keepdims=keep)


def order(g, x):
    require(x.is_exact)
    axis = g.axis(x)
    if g.chance(0.3):
        k = g.between(1, least(x.shape[axis]))
        return g.ops(2, "TopK", x, [k], axis=g.spell(axis, x.rank), largest=g.one(None, 0))
    op, last = g.one("ArgMax", "ArgMin"), g.one(None, 1)
    return g.op(op, x, axis=g.spell(axis, x.rank), keepdims=g.one(0, 1), select_last_index=last)


def cumsum(g, x):
    axis = g.spell(g.axis(x), x.rank)
    return g.op("CumSum", x, axis, exclusive=g.one(0, 1), reverse=g.one(0, 1))


def softmax(g, x):
    require(x.is_float)
    return g.op(g.one("Softmax", "Softmax", "LogSoftmax"), x, axis=g.spell(g.axis(x), x.rank))


def batch_norm(g, x):
    require(x.is_float and x.rank >= 2 and is_static(x.shape[1]))
    scale, shift, mean = (g.tensor(x.shape[1:2], fed=0.02) for _ in range(3))
    variance = g.positive(x.shape[1:2])
    return g.op("BatchNormalization", x, scale, shift, mean, variance, epsilon=g.one(None, 0.1))


def require_groups(x, groups):
    """Over one element, ONNX Runtime's norms give their rounding error, magnified."""
    require(all(np.prod(array.shape[1:]) > groups for array in x.runs))


def norm(g, x):
    require(x.is_float and x.rank >= 1)
    epsilon = g.one(None, 0.1)
    if g.chance(0.5):
        axis = g.one(x.rank - 1, g.axis(x))
        scale, shift = g.tensor(x.shape[axis:]), g.one(None, g.tensor(x.shape[axis:]))
        options = {"axis": g.spell(axis, x.rank), "epsilon": epsilon}
        if g.opset >= 23 and not shift:
            return g.op("RMSNormalization", x, scale, **options)
        return g.op("LayerNormalization", x, scale, shift, **options)
    require(x.rank >= 3 and is_static(x.shape[1]))
    require_groups(x, x.shape[1])
    scale, shift = g.tensor(x.shape[1:2]), g.tensor(x.shape[1:2])
    if g.opset >= 21 and g.chance(0.5):
        groups = g.divisor(x.shape[1])
        return g.op("GroupNormalization", x, scale, shift, num_groups=groups, epsilon=epsilon)
    return g.op("InstanceNormalization", x, scale, shift, epsilon=epsilon)


def linear(g, x, width=None):
    """A product with a weight matrix, and perhaps a bias."""
    require(x.is_float and x.rank >= 1)
    width = width or g.size()
    y = g.op("MatMul", x, g.tensor([x.shape[-1], width], scale=0.5, fed=0.04))
    return g.either_way("Add", y, g.tensor([width], fed=0.04)) if g.chance(0.6) else y


def matmul(g, x):
    require(x.rank >= 1)
    if x.rank >= 2 and g.chance(0.2):
        turned = g.transpose(x, *range(x.rank - 2), x.rank - 1, x.rank - 2)
        return g.either_way("MatMul", x, turned)
    batch = g.broadcastable([g.size() if size == 1 else size for size in x.shape[:-2]])
    on_left = g.chance(0.6)
    inner = x.shape[-1 if on_left or x.rank == 1 else -2]
    matrix = [inner, g.size()] if on_left else [g.size(), inner]
    other = g.tensor([inner] if g.chance(0.1) else batch + matrix, x.dtype, scale=0.5, fed=0.4)
    return g.op("MatMul", x, other) if on_left else g.op("MatMul", other, x)


def gemm(g, x):
    require(x.is_float)
    if x.rank != 2:
        x = g.op("Flatten", x, axis=g.one(min(1, x.rank), g.between(0, x.rank)))
    turn_x, turn_weights, width = g.chance(0.2), g.chance(0.6), g.size()
    rows, inner = x.shape[::-1] if turn_x else x.shape
    weights = g.tensor([width, inner] if turn_weights else [inner, width], scale=0.4)
    bias = g.one(None, g.tensor([width]), g.tensor(g.broadcastable([rows, width])))
    scales = {"alpha": g.one(None, None, 0.5), "beta": g.one(None, None, -2.0)}
    return g.op("Gemm", x, weights, bias, transA=int(turn_x), transB=int(turn_weights), **scales)


STEPS = {
    activation: 4,
    binary: 6,
    compare: 1.5,
    select: 1.5,
    cast: 2,
    reduce: 3,
    order: 1,
    cumsum: 0.5,
    softmax: 1.5,
    batch_norm: 1,
    norm: 2,
    linear: 1.5,
    matmul: 2,
    gemm: 1,
}
