"""Blocks that have several forms, among which the optimizer chooses by cost. They need more
channels than other steps have, so each starts from an input of its own."""

import numpy as np

from .large import scattered

FIRST_SEED = 10_000_000


def _layer(g, x, outputs, kernel=None, **attributes):
    kernel = kernel or [1] * (x.rank - 2)
    shape = [outputs, x.shape[1], *kernel]
    weights = g.tensor(shape, scale=(x.shape[1] * kernel[0] * kernel[-1]) ** -0.5, fed=0)
    return g.op("Conv", x, weights, g.one(None, g.tensor([outputs], fed=0)), **attributes)


def _dense_on_channels(g, x, outputs):
    rows = g.transpose(g.reshape(x, [*g.sizes_of(x, [0, 1]), -1]), 0, 2, 1)
    weights = g.tensor([x.shape[1], outputs], scale=x.shape[1] ** -0.5, fed=0)
    rows = g.op("Add", g.op("MatMul", rows, weights), g.tensor([outputs], fed=0))
    return g.reshape(g.transpose(rows, 0, 2, 1), [0, 0, *g.sizes_of(x, [2, 3])])


def _batch(g):
    return g.one(1, (1, 2, 1), (2, 0, 1)) if g.run_count > 1 else g.one(1, 1, 2)


def _side(g, low, high):
    if g.run_count > 1 and g.chance(0.5):
        return (g.between(low, high), g.between(1, 4), g.between(low, high) + high)
    return g.between(low, high)


def _doubled(g, x):
    mode = g.one("nearest", "linear", "cubic")
    grid = g.one("half_pixel", "align_corners", "asymmetric")
    scales = [1.0, 1.0, 2.0, 2.0]
    return g.op("Resize", x, np.float32([]), scales, mode=mode, coordinate_transformation_mode=grid)


def _linear_step(g, x):
    steps = [
        lambda: _layer(g, x, g.one(8, 32, 64)),
        lambda: _layer(g, x, 32, [3, 3], pads=[1] * 4),
        lambda: _dense_on_channels(g, x, g.one(8, 32, 64)),
        lambda: g.op("AveragePool", x, kernel_shape=[3, 3], pads=[1] * 4),
        lambda: g.op(g.one("Relu", "Identity"), x),
    ]
    return g.one(*steps)()


def pyramid(g, _):
    x = g.fed([_batch(g), g.one(16, 32, 48), _side(g, 4, 12), _side(g, 4, 12)])
    parts = [_doubled(g, _linear_step(g, x)) for _ in range(g.between(1, 3))]
    parts = [_linear_step(g, part) if g.chance(0.4) else part for part in parts]
    y = g.op("Concat", *parts, axis=1)
    y = g.one(_layer, _dense_on_channels)(g, y, g.one(3, 32, 40))
    shrinkers = [
        lambda: y,
        lambda: g.op("AveragePool", y, kernel_shape=[2, 2], strides=[2, 2]),
        lambda: g.with_axes("ReduceMean", y, g.one([2, 3], [3], [1], [0])),
    ]
    return scattered(g, g.one(*shrinkers)())


def branches(g, _):
    x = g.fed([_batch(g), 4, _side(g, 5, 9), _side(g, 5, 9)])
    strides, dilation = [g.one(1, 2)] * 2, g.one(1, 1, 2)
    terms = []
    for _ in range(g.between(2, 3)):
        kernel, step = [g.one(1, 3, 5), g.one(1, 3)], g.one(dilation, dilation, 1)
        pads = [size // 2 * step for size in kernel] * 2
        pads = g.one(pads, pads, [pads[0] * 2, pads[1], 0, pads[3]])
        terms.append(_layer(g, x, 5, kernel, pads=pads, strides=strides, dilations=[step] * 2))
    return scattered(g, g.op("Sum", *terms))


def three_taps(g, _):
    rank = g.one(1, 2, 2, 2, 3)
    sides = {1: [(200, 260)], 2: [(10, 34)] * 2, 3: [(4, 9), (8, 14), (8, 14)]}[rank]
    x = g.fed([_batch(g), g.one(32, 64, 130), *(_side(g, *side) for side in sides)])
    kernel = [g.one(3, 3, 3, 3, 1, 2) for _ in sides]
    pads = g.one([size // 2 for size in kernel] * 2, [g.between(0, 2) for _ in sides * 2])
    return scattered(g, _layer(g, x, g.one(32, 64, 100), kernel, pads=pads))


def few_outputs(g, _):
    x = g.fed([_batch(g), g.one(8, 24), _side(g, 3, 12), g.between(20, 48)])
    kernel = [g.one(1, 3), g.one(2, 3, 5, 7)]
    pads = g.one([size // 2 for size in kernel] * 2, [g.between(0, 2) for _ in range(4)])
    strides = [g.one(1, 2), g.one(1, 1, 2)]
    return scattered(g, _layer(g, x, g.between(1, 4), kernel, pads=pads, strides=strides))


def shared_heads(g, _):
    batch, groups, repeats, length = _batch(g), g.one(1, 2), g.one(2, 3, 6), _side(g, 2, 6)

    def repeated():
        x = g.with_axes("Unsqueeze", g.fed([batch, groups, length, 4]), [g.one(2, 2, 2, 1)])
        x = g.op("Expand", x, [1, *(repeats if n == 1 else 1 for n in x.shape[1:3]), 1, 1])
        return g.reshape(x, [0, x.shape[1] * x.shape[2], *g.sizes_of(x, [3]), 4])

    keys = g.op("Mul", g.transpose(repeated(), 0, 1, 3, 2), 0.5)
    scores = g.op("MatMul", g.fed([batch, keys.shape[1], g.size(), 4]), keys)
    return scattered(g, g.op("MatMul", g.op("Softmax", scores, axis=3), repeated()))


def are_in(seed):
    """Whether this graph takes these steps too."""
    return seed >= FIRST_SEED


# The weights are relative to all the other steps together.
STEPS = {pyramid: 0.6, branches: 0.2, three_taps: 0.3, few_outputs: 0.3, shared_heads: 0.2}
