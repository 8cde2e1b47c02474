"""The blocks of real networks that the optimizer rewrites, and near misses of them."""

import numpy as np

from . import arithmetic, windows
from .graph import is_static, require
from .movement import INT64


def _scale_or_shift(g, x, axis):
    if axis == 1 and g.chance(0.3):
        return arithmetic.batch_norm(g, x)
    shape = [x.shape[axis]] + [1] * (x.rank - 1 - axis)
    shape = g.one(shape, shape, shape, [1] * axis + shape, [], g.broadcastable(x.shape))
    op = g.one("Mul", "Mul", "Add", "Add", "Sub", "Div", "Neg")
    if op == "Div":
        require(is_static(*shape))
        return g.op(op, x, g.positive(shape))
    return g.op(op, x) if op == "Neg" else g.either_way(op, x, g.tensor(shape, fed=0.05))


def _padded(g, x):
    first = g.one(*[2] * 9, 0)
    amounts = [g.between(0, 2) * (axis >= first) for axis in [*range(x.rank)] * 2]
    return g.pad(x, amounts, *g.one(*[()] * 5, ("constant", 0.5), ("edge",), ("reflect",)))


def folded_layer(g, x):
    """A product or a window, between the ops that might be folded into it."""
    require(x.is_float and x.rank >= 2)
    on_images = [windows.conv, windows.conv, windows.conv_transpose, windows.pool]
    on_rows = [arithmetic.gemm if x.rank == 2 else arithmetic.linear, arithmetic.linear]
    layer = g.one(*on_rows, arithmetic.matmul, *on_images * 2 * (3 <= x.rank <= 5))

    def rescale(value):
        for _ in range(g.one(0, 1, 1, 2, 3)):
            value = _scale_or_shift(g, value, 1 if layer in on_images else value.rank - 1)
        return value

    x = rescale(x) if g.chance(0.5) else x
    x = _padded(g, x) if layer in on_images and g.chance(0.4) else x
    x = layer(g, x)
    x = rescale(x) if x.rank else x
    return arithmetic.activation(g, x) if g.chance(0.5) else x


def siblings(g, x):
    width = g.one(None, g.size())
    results = [arithmetic.linear(g, x, width) for _ in range(g.between(2, 4))]
    if width and g.chance(0.5):
        return g.op("Mul", arithmetic.activation(g, results[0]), results[1])
    return results


def _heads(g, x, count, width):
    """Queries, keys and values as [batch, heads, length, width]."""
    lead = g.sizes_of(x, [0, 1])

    def apart(y):
        return g.transpose(g.reshape(y, [*lead, count, width]), 0, 2, 1, 3)

    style = g.one("separate", "split", "stacked", "per head")
    if style == "separate":
        return [apart(arithmetic.linear(g, x, count * width)) for _ in range(3)]
    fused = arithmetic.linear(g, x, 3 * count * width)
    if style == "split":
        return [apart(part) for part in g.split(fused, 2, [count * width] * 3)]
    if style == "per head":
        fused = g.transpose(g.reshape(fused, [*lead, count, 3 * width]), 0, 2, 1, 3)
        return g.split(fused, 3, [width] * 3)
    fused = g.transpose(g.reshape(fused, [*lead, 3, count, width]), 2, 0, 3, 1, 4)
    if g.chance(0.5):
        return [g.op("Gather", fused, index) for index in g.shuffled(range(3))]
    return [g.with_axes("Squeeze", part, [0]) for part in g.split(fused, 0, [1, 1, 1])]


def _masked(g, scores, guarded):
    """Only under the guard may a row be masked whole."""
    shape = [*g.broadcastable(scores.shape[:-1]), scores.shape[-1]]
    keep = g.tensor(shape, bool, fed=0.6)
    lowest = g.one(-np.inf, -1e4, float(np.finfo(np.float32).min))
    if not guarded or g.chance(0.5):
        for array in keep.runs:
            array[..., :1] = True
    if g.chance(0.3):
        return g.op("Where", keep, scores, lowest)
    return g.either_way("Add", scores, g.op("Where", keep, 0.0, lowest))


def attention(g, x):
    require(x.is_float and x.rank >= 2)
    if x.rank != 3:
        x = g.op("Reshape", x, [0, 0, -1])
    count, width = g.one(1, 2, 2, 3), g.one(1, 2, 3, 4)
    queries, keys, values = _heads(g, x, count, width)
    keys, scaled = g.transpose(keys, 0, 1, 3, 2), g.one("queries", "both", "scores", "none")
    queries = g.op("Mul", queries, 0.4) if scaled in ("queries", "both") else queries
    keys = g.op("Mul", keys, 0.7) if scaled == "both" else keys
    scores = g.op("MatMul", queries, keys)
    scores = g.op("Div", scores, 3.0) if scaled == "scores" else scores

    guarded = g.chance(0.4)
    if g.chance(0.3):
        scores = g.either_way("Add", scores, g.tensor(g.broadcastable(scores.shape)))
    scores = _masked(g, scores, guarded) if g.chance(0.6) else scores
    weights = g.op("Softmax", scores, axis=g.one(*[3] * 9, 2))
    if guarded:
        weights = g.op("Where", g.op("IsNaN", weights), g.one(*[0.0] * 5, 0.5), weights)
    y = g.transpose(g.op("MatMul", weights, values), 0, 2, 1, 3)
    y = g.reshape(y, [*g.sizes_of(x, [0, 1]), count * width])
    return arithmetic.linear(g, y) if g.chance(0.5) else y


def classifier(g, x):
    y = windows.conv(g, x)
    y = g.one(arithmetic.activation, windows.pool)(g, y) if g.chance(0.6) else y
    y = g.op("Flatten", y) if g.chance(0.5) else g.reshape(y, [g.size_of(y, 0), -1])
    return g.one(arithmetic.gemm, arithmetic.linear)(g, y)


def channel_shuffle(g, x):
    groups, width = g.one(2, 2, 3), g.one(1, 2, 3, 4)
    if g.chance(0.5):
        x = windows.conv(g, x, groups * width)
    else:
        x = windows.conv(g, x, width)
        x = g.op("Concat", x, *(arithmetic.activation(g, x) for _ in range(groups - 1)), axis=1)
    batch, image = g.size_of(x, 0), g.sizes_of(x, range(2, x.rank))
    y = g.reshape(x, [batch, groups, width, *image])
    y = g.reshape(g.transpose(y, 0, 2, 1, *range(3, x.rank + 1)), [batch, -1, *image])
    if g.chance(0.3):
        filters = g.tensor([groups * width, 1, *[1] * len(image)], fed=0)
        return windows.conv(g, g.op("Conv", y, filters, group=groups * width), g.size())
    cut = g.one(groups * width // 2, g.between(1, groups * width - 1))
    if g.chance(0.5):
        kept, changed = g.split(y, 1, [cut, groups * width - cut])
    else:
        kept, changed = g.slice(y, [0], [cut], [1]), g.slice(y, [cut], [INT64.max], [1])
    return [windows.conv(g, kept) if g.chance(0.5) else kept, windows.conv(g, changed)]


def window_partition(g, x):
    require(x.rank == 4 and is_static(*x.shape[1:]))
    _, height, width, channels = x.shape
    rows, columns = g.divisor(height), g.divisor(width)
    grid = [height // rows, width // columns]
    y = g.reshape(x, [g.size_of(x, 0), grid[0], rows, grid[1], columns, channels])
    y = g.reshape(g.transpose(y, 0, 1, 3, 2, 4, 5), [-1, rows * columns, channels])
    if g.chance(0.3):
        return y
    y = arithmetic.linear(g, y, channels) if x.is_float and g.chance(0.7) else y
    y = g.reshape(y, [-1, *grid, rows, columns, channels])
    perm = g.one(*[(0, 1, 3, 2, 4, 5)] * 5, (0, 3, 1, 4, 2, 5))
    return g.reshape(g.transpose(y, *perm), [-1, height, width, channels])


def focus(g, x):
    require(x.is_float and x.rank == 4)
    odd = [size % 2 if is_static(size) else 0 for size in x.shape[2:]]
    x = g.pad(x, [0] * 6 + odd) if any(odd) else x
    corners = g.one([(0, 0), (1, 0), (0, 1), (1, 1)], g.shuffled([(0, 0), (1, 0), (0, 1), (1, 1)]))
    if g.chance(0.15):
        corners[3] = corners[0]
    chained, end = g.chance(0.5), [INT64.max]

    def part(row, column):
        if chained:
            return g.slice(g.slice(x, [row], end, [2], [2]), [column], end, [3], [2])
        return g.slice(x, [row, column], end * 2, [2, 3], [2, 2])

    parts = [part(*corner) for corner in corners]
    # ONNX requires this, though ONNX Runtime does not look at a part that is empty.
    require(all(other.shape == parts[0].shape for other in parts))
    joined = g.op("Concat", *parts, axis=g.one(*[1] * 8, 0, 2))
    return windows.conv(g, joined) if g.chance(0.7) else joined


STEPS = {
    folded_layer: 10,
    siblings: 1,
    attention: 2,
    classifier: 2,
    channel_shuffle: 2,
    window_partition: 2,
    focus: 2,
}
