"""Steps that rearrange elements."""

from functools import reduce

import numpy as np

from .graph import is_static, least, require

INT64 = np.iinfo(np.int64)


def transpose(g, x):
    require(x.rank >= 2)
    if g.chance(0.5):
        return g.op("Transpose", x, perm=g.one(None, *[g.shuffled(range(x.rank))] * 9))
    perm = list(range(x.rank))
    source, target = g.one((1, x.rank - 1), (x.rank - 1, 1), (g.axis(x), g.axis(x)))
    perm.insert(target, perm.pop(source))
    return g.transpose(x, *perm)


def factors(g, size):
    first = g.divisor(size)
    return [first, *(factors(g, size // first) if g.chance(0.3) else [size // first])]


def reshape(g, x):
    """Merges a run of axes, and perhaps splits it in another way."""
    first = g.between(0, x.rank)
    end = min(first + g.one(1, 1, 2, 2, 3, x.rank), x.rank)
    run = g.sizes_of(x, range(first, end))
    fixed = int(np.prod([size for size in run if is_static(size)]))
    new = g.shuffled([size for size in run if not is_static(size)] + factors(g, fixed))
    if len(run) > 1 and g.chance(0.6):
        new = [reduce(lambda a, b: g.arithmetic("Mul", a, b), run)]
    before = [0] * first if g.chance(0.3) else g.sizes_of(x, range(first))
    sizes = before + new + g.sizes_of(x, range(end, x.rank))
    if g.chance(0.4):
        sizes[g.between(0, len(sizes) - 1)] = -1
    return g.reshape(x, sizes)


def unit_axes(g, x):
    units = [axis for axis, size in enumerate(x.shape) if size == 1]
    if units and g.chance(0.6):
        axes = g.shuffled(units)[: g.between(1, len(units))]
        return g.with_axes("Squeeze", x, [g.spell(axis, x.rank) for axis in axes])
    rank = x.rank + g.one(1, 1, 2)
    axes = g.random.sample(range(rank), rank - x.rank)
    return g.with_axes("Unsqueeze", x, [g.spell(axis, rank) for axis in axes])


def flatten(g, x):
    return g.op("Flatten", x, axis=g.between(0, x.rank))


def chain(g, x):
    for _ in range(g.between(2, 5)):
        x = g.one(transpose, transpose, reshape, reshape, unit_axes)(g, x)
    return x


def concat(g, x):
    axis = g.axis(x)

    def others(value):
        return value.dtype, value.rank, value.shape[:axis], value.shape[axis + 1 :]

    known = [value for value in g.pool if others(value) == others(x)]
    parts = [x]
    for _ in range(g.one(0, 1, 1, 1, 2, 2, 6)):
        shape = [*x.shape[:axis], g.one(0, *[g.size()] * 9), *x.shape[axis + 1 :]]
        parts.append(g.one(*known) if known and g.chance(0.7) else g.tensor(shape, x.dtype))
    return g.op("Concat", *g.shuffled(parts), axis=g.spell(axis, x.rank))


def split(g, x):
    axis = g.axis(x)
    size = x.shape[axis]
    if not is_static(size) or g.chance(0.4):
        count = g.between(2, min(least(size), 5))
        stated = count if g.opset >= 18 else None
        return g.ops(count, "Split", x, axis=g.spell(axis, x.rank), num_outputs=stated)
    cuts = sorted(g.between(0, size) for _ in range(g.between(1, 3)))
    return g.split(x, g.spell(axis, x.rank), np.diff([0, *cuts, size]).tolist())


def _slice_bounds(g, size):
    step = g.one(1, 1, 1, 1, 2, 2, 3, -1, -1, -2, 100, -100) if g.opset >= 10 else 1
    if g.chance(0.1):
        return g.between(-8, 8), g.between(-8, 8), step
    start = g.between(0, max(size - 1, 0))
    end = g.between(start + 1, max(size, 1)) if step > 0 else g.between(-1, start - 1)
    if not 0 <= end < size:
        far = [INT64.max, 2**31 - 1, size + 3, size]
        end = g.one(*far) if step > 0 else -g.one(*far) - 1
    elif g.chance(0.4):
        end -= size
    return g.one(start, start, start - size, INT64.min if step > 0 else INT64.max), end, step


def slice_(g, x):
    axes, when = g.axes(x), g.one("now", "now", "now", "shape", "run")
    if g.opset < 10 or when == "now":
        bounds = [_slice_bounds(g, least(x.shape[axis])) for axis in axes]
        starts, ends, steps = map(list, zip(*bounds, strict=True))
    elif when == "run":
        bounds = [_slice_bounds(g, least(x.shape[axis])) for axis in axes]
        runs = range(g.run_count)
        moved = [tuple(start + (abs(start) < 9) * run for run in runs) for start, _, _ in bounds]
        starts = g.operand(g.one(moved, [start for start, _, _ in bounds]), fed=0.5)
        ends = g.operand([end for _, end, _ in bounds], fed=0.5)
        steps = g.operand([step for _, _, step in bounds], fed=0.3)
    else:
        ends = g.size_list([g.arithmetic("Add", n, g.one(0, -1)) for n in g.sizes_of(x, axes)])
        starts = g.op("Div", ends, [g.one(2, 3, 100)])
        steps = [g.one(1, 1, 2) for _ in axes]
    if isinstance(steps, list) and set(steps) == {1} and (g.opset < 10 or g.chance(0.5)):
        steps = None
    implied = axes == list(range(len(axes))) and g.chance(0.5)
    y = g.slice(x, starts, ends, None if implied else [g.spell(a, x.rank) for a in axes], steps)
    return with_empty(g, x, y, axes)


def with_empty(g, x, y, axes):
    """An empty result is joined to its source, as a cache is before its first step."""
    if y.is_empty and len(axes) == 1 and g.chance(0.6):
        return g.op("Concat", *g.shuffled([x, y]), axis=axes[0])
    return y


def tile(g, x):
    axes, repeats = g.axes(x), [1] * x.rank
    for axis in axes:
        repeats[axis] = g.one(2, 2, 2, 2, 3, 3, 1, 0)
    if g.chance(0.15):
        repeats[axes[0]] = g.size_of(x, g.axis(x))
        return g.op("Tile", x, g.size_list(repeats))
    if g.chance(0.15):
        repeats[axes[0]] = tuple(g.one(0, 1, 1, 2, 2, 3) for _ in range(g.run_count))
    return with_empty(g, x, g.op("Tile", x, g.operand(repeats)), axes)


def expand(g, x):
    sizes = [g.size()] * g.one(0, 0, 1)
    for axis, size in enumerate(x.shape):
        stretched = g.one(g.size(), g.size_of(x, g.axis(x)))
        sizes.append(stretched if size == 1 else g.one(1, g.size_of(x, axis)))
    return g.op("Expand", x, g.size_list(sizes[g.one(0, 0, g.between(0, len(sizes))) :]))


def pad(g, x):
    mode = g.one("constant", "constant", "reflect", "edge", "wrap")
    axes = g.axes(x)
    listed = axes if g.opset >= 18 and g.chance(0.3) else range(x.rank)
    lowest = -1 if g.chance(0.15) else 0

    def amount(axis):
        size = least(x.shape[axis])
        most = {"reflect": size - 1 + 2 * lowest, "wrap": size + 2 * lowest}.get(mode, 3)
        return g.between(lowest * (size > 2), max(min(most, 3), 0)) if axis in axes else 0

    amounts = [amount(axis) for axis in [*listed, *listed]]
    fill = g.array((), x.dtype) if mode == "constant" and g.chance(0.5) else None
    if g.opset < 11:
        return g.pad(x, amounts, mode, fill)
    named = [g.spell(axis, x.rank) for axis in axes] if listed is axes else None
    return g.op("Pad", x, g.operand(amounts), fill, named, mode=mode)


def blocks(g, x):
    require(x.rank == 4 and is_static(x.shape[1]))
    block = g.one(2, 2, 3)
    if g.chance(0.3):
        ends = [-size % block if is_static(size) else 0 for size in x.shape[2:]]
        return g.op("SpaceToDepth", g.pad(x, [0] * 6 + ends), blocksize=block)
    if x.shape[1] % block**2:
        x = g.op("Conv", x, g.tensor([block**2 * g.one(1, 2), x.shape[1], 1, 1], fed=0))
    return g.op("DepthToSpace", x, blocksize=block, mode=g.one(None, "DCR", "CRD"))


def from_constant(g, x):
    """Rearranged weights, which are large enough to stay lazy."""
    y = g.constant(g.array([g.one(4, 6, 7) for _ in range(g.one(3, 4))]))
    for _ in range(g.between(1, 4)):
        y = g.one(transpose, reshape, slice_, concat, pad, tile, scale)(g, y)
        require(not y.is_empty)
    return g.op("Add", y, g.fed(g.broadcastable(y.shape)))


def scale(g, x):
    return g.op("Mul", x, g.tensor(g.broadcastable(x.shape), fed=0))


STEPS = {
    transpose: 5,
    reshape: 5,
    unit_axes: 2,
    flatten: 0.5,
    chain: 2,
    concat: 3,
    split: 2,
    slice_: 5,
    tile: 2.5,
    expand: 2,
    pad: 3,
    from_constant: 1.5,
    blocks: 2,
}
