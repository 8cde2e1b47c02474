"""Steps that gather and scatter."""

import numpy as np

from .graph import at, is_static, least, require


def _indices(g, draw, *sizes):
    """`draw(*sizes)`: a constant that suits every run, or an input drawn anew for each."""
    if g.chance(0.35):
        runs = ([at(size, run) for size in sizes] for run in range(g.run_count))
        return g.input([draw(*run) for run in runs], steers=True)
    return g.constant(draw(*map(least, sizes)))


def _index_shape(g):
    return [g.one(1, 2, g.size()) for _ in range(g.one(0, 1, 1, 2))]


def gather(g, x):
    axis, shape, dtype = g.axis(x), _index_shape(g), g.one(np.int64, np.int32)

    def draw(size):
        require(size > 0)
        return np.asarray(g.generator.integers(-size, size, shape), dtype)

    return g.op("Gather", x, _indices(g, draw, x.shape[axis]), axis=g.spell(axis, x.rank))


def _reduction(g, x):
    options = ["add", "mul"] * (g.opset >= 16) + ["min", "max"] * (g.opset >= 18)
    return None if x.dtype == bool else g.one(None, g.one(None, *options))


def by_elements(g, x):
    axis = g.axis(x)
    shape = [g.one(least(size), g.between(1, least(size))) for size in x.shape]

    def draw(size):
        """Distinct along the axis, so that no order of updates matters."""
        orders = g.generator.random([*shape[:axis], size, *shape[axis + 1 :]]).argsort(axis)
        return orders.take(range(shape[axis]), axis) - size * g.one(0, 1)

    indices, axis_name = _indices(g, draw, x.shape[axis]), g.spell(axis, x.rank)
    if g.chance(0.5):
        return g.op("GatherElements", x, indices, axis=axis_name)
    updates = g.tensor(shape, x.dtype, fed=0.5)
    return g.op("ScatterElements", x, indices, updates, axis=axis_name, reduction=_reduction(g, x))


def by_coordinates(g, x):
    shape, gathers = _index_shape(g), g.chance(0.5)
    batch = int(gathers and g.opset >= 12 and x.rank > 1 and is_static(x.shape[0]) and g.one(0, 1))
    depth = g.between(1, x.rank - batch)
    shape = x.shape[:batch] + shape

    def draw(*sizes):
        require(all(sizes))
        return np.stack([g.generator.integers(-size, size, shape) for size in sizes], axis=-1)

    indices = _indices(g, draw, *x.shape[batch : batch + depth])
    if gathers:
        return g.op("GatherND", x, indices, batch_dims=batch or None)
    updates = g.tensor(shape + x.shape[depth:], x.dtype, fed=0.5)
    return g.op("ScatterND", x, indices, updates, reduction=_reduction(g, x))


def detections(g, x):
    """The rows that pass a test, of which the second frame has none."""
    require(g.run_count > 1 and x.rank > 0)
    axis = g.one(0, 0, g.axis(x))
    masks = [g.generator.random(a.shape[axis]) < 0.7 * (i != 1) for i, a in enumerate(x.runs)]
    mask = g.input(masks, steers=True)
    if g.chance(0.5):
        return g.op("Compress", x, mask, axis=axis)
    return g.op("Gather", x, g.with_axes("Squeeze", g.op("NonZero", mask), [0]), axis=axis)


STEPS = {detections: 6, gather: 2, by_elements: 1, by_coordinates: 1.5}
