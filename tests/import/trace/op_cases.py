"""For each op of the tensor API: how to draw its arguments, and what NumPy makes of them."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import op_oracles as oracles
from op_arguments import is_float

import kerf


@dataclass(frozen=True)
class Op:
    arguments: Callable  # of a Draw
    oracle: Callable
    gives: tuple = ()  # the dtype of each result, where it is not the op's
    call: Callable | None = None  # where Python has no function of the op's name


def one(d):
    return [d.tensor(d.shape())]


def positive(d):
    return [d.tensor(d.shape(), number=lambda: d.uniform(0.1, 9))]


def two(d, left=None, right=None):
    shape = d.shape()
    if d.chance():
        return [d.tensor(d.part_of(shape), number=left), d.data(d.part_of(shape), right)]
    return [d.data(d.part_of(shape), left), d.tensor(d.part_of(shape), number=right)]


def division(d):
    return two(d, right=lambda: d.number() or 3)


def power(d):
    if is_float(d.dtype) and d.chance():
        return two(d, lambda: d.uniform(0.2, 4), lambda: d.uniform(-2, 2))
    exponents = [0, 1, 2, 3, *([] if d.tame or is_float(d.dtype) else [7, 19, 31, 40])]
    return two(d, right=lambda: d.choice(exponents))


def cast(d):
    """A float out of an integer's range has no one right answer, and an integer wraps."""
    to = d.choice(list(kerf.DType)).value
    if is_float(to) == is_float(d.dtype):
        return [*one(d), to]
    least = 0 if "u" in to + d.dtype else -99
    return [d.tensor(d.shape(), number=lambda: d.uniform(least, 99) * d.chance(0.8)), to]


def where(d):
    shape = d.shape()
    return [d.tensor(d.part_of(shape), "bool"), d.tensor(d.part_of(shape)), d.data(shape)]


def masked_fill(d):
    shape = d.shape()
    return [d.tensor(shape), d.tensor(d.part_of(shape), "bool"), d.data([])]


def with_axis(d, least_size=0):
    shape = d.shape(1, least_size)
    return [d.tensor(shape), d.axis(len(shape))]


def with_axes(d):
    shape = d.shape()
    return [d.tensor(shape), d.choice([None, d.axes(len(shape))])]


def reduction(d, least_size=0, number=None, several=True):
    shape = d.shape(0, least_size)
    dims = [None, *[d.axes(len(shape))] * several, *([d.axis(len(shape))] if shape else [])]
    return [d.tensor(shape, number=number), d.choice(dims), d.chance()]


def product(d):
    if is_float(d.dtype):
        return reduction(d, number=lambda: d.uniform(0.8, 1.2) * d.choice([1, -1]))
    return reduction(d, number=(lambda: 1 + d.chance(0.02)) if d.tame else None)


def topk(d):
    x, dim = with_axis(d)
    return [x, d.size(d.randint(d.tame, x.array.shape[dim])), dim]


def alike(d):
    x = d.tensor(d.shape())
    others = [x.array, x.array, x.array[None], np.flip(x.array), np.tile(x.array, 2)]
    return [x, d.operand(d.choice(others))]


def close(d):
    x = d.tensor(d.shape(), number=lambda: d.randint(0, 4))
    return [x, d.operand(x.array + d.choice([0, 0.25])), d.choice([0, 0.11]), d.choice([0, 0.3])]


def filled(d, *more):
    return [d.sizes(d.shape()), *more, d.dtype]


def filled_like(d, *more, shape=None):
    shape = d.shape() if shape is None else shape
    if d.chance():
        return [d.tensor(shape), *more, None]
    return [d.tensor(shape, "uint8"), *more, d.dtype]


def iota(d):
    shape = d.shape(1)
    return [d.sizes(shape), d.axis(len(shape)), d.dtype]


def iota_like(d):
    shape = d.shape(1)
    return filled_like(d, d.axis(len(shape)), shape=shape)


def arange(d):
    if is_float(d.dtype) and d.chance():
        start, step = d.uniform(-3, 3), d.choice([0.1, -0.3, 1.5])
        return [start, start + step * d.uniform(d.tame - 1, 20), step, d.dtype]
    start, step = d.randint(-9, 9), d.choice([1, 1, 2, 5, -1, -3])
    stop = start + d.randint(1 if d.tame else -2, 12) * (1 if step > 0 else -1)
    return [*d.sizes([start, stop, step]), d.dtype]


def reshape(d):
    shape = d.shape()
    sizes = d.sample(shape, len(shape))
    sizes[:2] = [math.prod(sizes[:2])] if d.chance() else sizes[:2]
    given = d.sizes(sizes)
    if sizes and all(sizes) and d.chance():
        given[d.axis(len(sizes))] = -1
    x = d.tensor(shape)
    for operand in d.operands if -1 not in given else ():
        operand.static_axes = range(4)  # a dynamic size that can have only one value is refused
    return [x, given]


def flatten(d):
    shape = d.shape()
    rank = len(shape) or 1
    ends = sorted(d.randrange(rank) for _ in range(2))
    return [d.tensor(shape), *(axis - rank * d.chance() for axis in ends)]


def squeeze(d):
    shape = np.array(d.shape(), int)
    axes = d.axes(len(shape))
    shape[list(axes)] = 1
    return [d.tensor(shape, static_axes=np.flatnonzero(shape == 1)), axes]


def unsqueeze(d):
    shape = d.shape()
    return [d.tensor(shape), d.axis(len(shape) + 1)]


def expand(d):
    shape = d.shape()
    part, sizes = d.part_of(shape), d.sizes(shape)
    if part and d.chance():
        sizes[-1] = -1
    return [d.tensor(part), sizes]


def permute(d):
    shape = d.shape()
    order = d.sample(range(len(shape)), len(shape))
    return [d.tensor(shape), [axis - len(shape) * d.chance() for axis in order]]


def transpose(d):
    x, dim = with_axis(d)
    return [x, dim, d.axis(x.array.ndim)]


def concatenate(d):
    shape = d.shape(1)
    dim, parts = d.axis(len(shape)), []
    for _ in range(d.randint(1, 3)):
        shape[dim] = d.length()
        parts.append(d.tensor(shape))
    return [parts, dim]


def stack(d):
    shape = d.shape()
    return [[d.tensor(shape) for _ in range(d.randint(1, 3))], d.axis(len(shape) + 1)]


def split(d):
    shape = d.shape(1)
    dim, count = d.axis(len(shape)), d.randint(1, 3)
    shape[dim] *= count
    cuts = d.sizes(d.randint(-7, 9) for _ in range(d.randint(0, 3)))
    return [d.tensor(shape), count if d.tame or d.chance() else cuts, dim]


def repeat(d):
    x, dim = with_axis(d)
    return [x, d.size(d.length()), dim]


def tile(d):
    return [*one(d), d.sizes(min(size, 3) for size in d.shape()) if d.chance(0.8) else d.size(2)]


def pad(d):
    shape = d.shape()
    pairs = [d.sizes([d.randint(0, 2), d.randint(0, 2)]) for _ in shape]
    return [d.tensor(shape), pairs, "constant", d.data([]) if d.chance(0.7) else None]


def places(d, shape, size):
    return d.tensor(shape, d.choice(["int32", "int64"]), lambda: d.randrange(-size, size))


def gather(d):
    x, dim = with_axis(d, least_size=1)
    return [x, dim, places(d, d.shape()[:2], x.array.shape[dim])]


def any_slice(d):
    bounds = [None, d.choice([2**62, -(2**62)]), *(d.randint(-7, 7) for _ in range(3))]
    start, stop = (None if d.tame else d.choice(bounds) for _ in range(2))
    start, stop = (d.size(at) if at is not None and abs(at) < 9 else at for at in (start, stop))
    return slice(start, stop, d.choice([None, 1, 2, 3, 9, -1, -1, -2, -9]))


def index(d):
    shape = d.shape()
    indices = [d.size(d.axis(n)) if n and d.chance(0.3) else any_slice(d) for n in shape]
    if shape and shape[axis := d.axis(len(shape))] and d.chance(0.4):
        indices[axis] = places(d, d.shape(1)[:2], shape[axis])
    first = d.randint(0, len(shape))
    if d.chance():
        indices[first : d.randint(first, len(shape))] = [...]
    elif d.chance():
        del indices[first:]
    for _ in range(d.choice([0, 0, 1, 2])):
        indices.insert(d.randint(0, len(indices)), None)
    return [d.tensor(shape), tuple(indices)]


def triangle(d):
    return [d.tensor(d.shape(2)), d.size(d.randint(-6, 6))]


def matmul(d):
    batch, inner = d.shape()[:2], d.length()
    left = [*d.part_of(batch), d.length(), inner] if d.chance(0.8) else [inner]
    right = [*d.part_of(batch), inner, d.length()] if d.chance(0.8) else [inner]
    return [d.tensor(left), d.tensor(right)]


def pool(d):
    window = [d.randint(1, 3) for _ in range(d.randint(1, 3))]
    x = d.tensor([d.randint(1, 2), d.randint(1, 3), *(k + d.randint(0, 3) for k in window)])
    padding = [(d.randrange(k), d.randrange(k)) for k in window]
    return [x, window, [d.randint(1, 3) for _ in window], padding]


def conv(d, transposed=False):
    window = [d.randint(1, 3) for _ in range(d.randint(1, 3))]
    stride, dilation = ([d.randint(1, most) for _ in window] for most in (3, 2))
    groups, ins, outs = (d.randint(1, 3) for _ in range(3))
    sizes = [d.randint(3, 5) for _ in window]
    padding = [(d.randint(0, 1), d.randint(0, 1) if transposed else d.randint(2, 3)) for _ in sizes]
    x = d.tensor([d.randint(1, 2), ins * groups, *sizes], static_axes=(1,))
    channels = [ins * groups, outs] if transposed else [outs * groups, ins]
    weight = d.tensor(channels + window, number=lambda: d.gauss(0, 0.3), static_axes=range(5))
    bias = d.tensor([outs * groups], static_axes=(0,)) if d.chance() else None
    return [x, weight, bias, stride, padding, dilation, groups]


def resize(d):
    shape, mode = d.shape(1, 1), d.choice(["nearest", "linear", "cubic"])
    sizes = [size if d.chance(0.4) else d.randint(1, 8) for size in shape]
    scales = [d.choice([1, 1, 1.5, 2, 0.7 if size > 1 else 3]) for size in shape]
    new = (d.sizes(sizes), None) if d.chance() else (None, scales)
    return [d.tensor(shape), mode, *new, mode != "nearest" and d.chance()]


def standardize(d):
    shape = d.shape(1, 1)
    return [d.tensor(shape), d.axes(len(shape)) or -1, d.choice([0.01, 0.5])]


def group_norm(d):
    shape, groups = d.shape(2, 1), d.randint(1, 3)
    shape[1] *= groups
    weight, bias = d.tensor([shape[1]]), d.tensor([shape[1]])
    return [d.tensor(shape), weight, bias, groups, d.choice([0.01, 0.5])]


def batch_norm(d):
    shape = d.shape(2, 1)
    weight, bias, mean = (d.tensor([shape[1]]) for _ in range(3))
    variance = d.tensor([shape[1]], number=lambda: d.uniform(0.1, 9))
    return [d.tensor(shape), weight, bias, mean, variance, d.choice([0.01, 0.5])]


def scaled(d, x, dtype):
    """Powers of two, so that a tie is one in any order of rounding."""
    scales = [1 / 64, 1 / 8, 1, 2]
    if not x.array.ndim or d.chance():
        return [x, d.data([], lambda: d.choice(scales)), dtype, None]
    dim = d.axis(x.array.ndim)
    return [x, d.tensor([x.array.shape[dim]], number=lambda: d.choice(scales)), dtype, dim]


def reducing(function):
    return lambda x, dim, keepdim: function(x, dim, keepdims=keepdim)


def wrapping(function):
    """NumPy would widen small integers."""
    return lambda x, dim, keepdim: function(x, dim, x.dtype, keepdims=keepdim)


def by_operator(arguments, function, gives=()):
    return Op(arguments, function, gives, function)


def by_name(op):
    """For the ops that only the layers use."""
    return lambda *arguments: kerf.tensor.apply(op, *arguments)


BOOL, INT32 = ("bool",), ("int32",)

OPS = {
    "size": Op(with_axis, np.size, INT32, lambda x, dim: kerf.Tensor(x.shape[dim])),
    "zeros": Op(filled, lambda shape, _: np.zeros(shape)),
    "ones": Op(filled, lambda shape, _: np.ones(shape)),
    "full": Op(lambda d: filled(d, d.data([])), lambda shape, value, _: np.full(shape, value)),
    "zeros_like": Op(filled_like, lambda x, _: np.zeros(x.shape)),
    "ones_like": Op(filled_like, lambda x, _: np.ones(x.shape)),
    "full_like": Op(lambda d: filled_like(d, d.data([])), lambda x, v, _: np.full(x.shape, v)),
    "iota": Op(iota, oracles.iota),
    "iota_like": Op(iota_like, lambda x, dim, _: oracles.iota(x.shape, dim)),
    "arange": Op(arange, lambda start, stop, step, _: np.arange(start, stop, step)),
    "abs": Op(one, np.abs),
    "negative": by_operator(one, operator.neg),
    "floor": Op(one, np.floor),
    "ceil": Op(one, np.ceil),
    "round": Op(one, np.rint),
    "exp": Op(one, np.exp),
    "log": Op(positive, np.log),
    "sqrt": Op(positive, np.sqrt),
    "rsqrt": Op(positive, lambda x: x**-0.5),
    "sin": Op(one, np.sin),
    "cos": Op(one, np.cos),
    "tanh": Op(one, np.tanh),
    "sigmoid": Op(one, oracles.sigmoid),
    "relu": Op(one, lambda x: np.maximum(x, 0)),
    "silu": Op(one, lambda x: x * oracles.sigmoid(x)),
    "gelu": Op(one, oracles.gelu),
    "logical_not": by_operator(one, operator.invert),
    "cast": Op(cast, lambda x, dtype: x.astype(float if is_float(dtype) else dtype)),
    "add": by_operator(two, operator.add),
    "subtract": by_operator(two, operator.sub),
    "multiply": by_operator(two, operator.mul),
    "divide": by_operator(division, operator.truediv),
    "floor_divide": by_operator(division, operator.floordiv),
    "remainder": by_operator(division, operator.mod),
    "power": by_operator(power, operator.pow),
    "maximum": Op(two, np.maximum),
    "minimum": Op(two, np.minimum),
    "logical_and": by_operator(two, operator.and_),
    "logical_or": by_operator(two, operator.or_),
    "eq": by_operator(two, operator.eq, BOOL),
    "ne": by_operator(two, operator.ne, BOOL),
    "lt": by_operator(two, operator.lt, BOOL),
    "le": by_operator(two, operator.le, BOOL),
    "gt": by_operator(two, operator.gt, BOOL),
    "ge": by_operator(two, operator.ge, BOOL),
    "where": Op(where, np.where),
    "masked_fill": Op(masked_fill, lambda x, mask, value: np.where(mask, value, x)),
    "sum": Op(reduction, wrapping(np.sum)),
    "prod": Op(product, wrapping(np.prod)),
    "mean": Op(reduction, reducing(np.mean)),
    "var": Op(lambda d: [*reduction(d, 1), d.randint(0, 1)], oracles.var),
    "max": Op(lambda d: reduction(d, 1), reducing(np.max)),
    "min": Op(lambda d: reduction(d, 1), reducing(np.min)),
    "all": Op(lambda d: reduction(d, number=lambda: d.chance(0.8)), reducing(np.all)),
    "any": Op(lambda d: reduction(d, number=lambda: d.chance(0.2)), reducing(np.any)),
    "argmax": Op(lambda d: reduction(d, 1, several=False), reducing(np.argmax), INT32),
    "argmin": Op(lambda d: reduction(d, 1, several=False), reducing(np.argmin), INT32),
    "cumsum": Op(with_axis, lambda x, dim: np.cumsum(x, dim, x.dtype)),
    "softmax": Op(lambda d: reduction(d, several=False)[:2], oracles.softmax),
    "topk": Op(topk, oracles.topk, (None, "int32")),
    "equal": Op(alike, np.array_equal, BOOL),
    "allclose": Op(close, np.allclose, BOOL),
    "reshape": Op(reshape, np.reshape),
    "flatten": Op(flatten, oracles.flatten),
    "squeeze": Op(squeeze, np.squeeze),
    "unsqueeze": Op(unsqueeze, np.expand_dims),
    "expand": Op(expand, oracles.expand),
    "permute": Op(permute, np.transpose),
    "transpose": Op(transpose, np.swapaxes),
    "flip": Op(with_axes, np.flip),
    "concatenate": Op(concatenate, np.concatenate),
    "stack": Op(stack, np.stack),
    "split": Op(split, lambda x, cuts, dim: np.split(x, cuts, dim)),
    "repeat": Op(repeat, np.repeat),
    "tile": Op(tile, np.tile),
    "pad": Op(pad, oracles.pad),
    "gather": Op(gather, lambda x, dim, index: np.take(x, index, dim)),
    "index": by_operator(index, operator.getitem),
    "tril": Op(triangle, np.tril),
    "triu": Op(triangle, np.triu),
    "matmul": by_operator(matmul, operator.matmul),
    "outer": Op(lambda d: [d.tensor([d.length()]), d.tensor([d.length()])], np.outer),
    "conv": Op(conv, oracles.conv, call=by_name("conv")),
    "conv_transpose": Op(
        lambda d: conv(d, transposed=True), oracles.conv_transpose, call=by_name("conv_transpose")
    ),
    "maxpool": Op(pool, oracles.maxpool),
    "avgpool": Op(pool, oracles.avgpool),
    "resize": Op(resize, oracles.resize),
    "standardize": Op(standardize, oracles.standardize, call=by_name("standardize")),
    "group_norm": Op(group_norm, oracles.group_norm, call=by_name("group_norm")),
    "batch_norm": Op(batch_norm, oracles.batch_norm, call=by_name("batch_norm")),
    "quantize": Op(lambda d: scaled(d, *one(d), "int8"), oracles.quantize, ("int8",)),
    "dequantize": Op(lambda d: scaled(d, d.tensor(d.shape(), "int8"), d.dtype), oracles.dequantize),
}
