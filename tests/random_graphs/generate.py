"""From a seed to a graph."""

import numpy as np

from . import (
    arithmetic,
    blocks,
    extremes,
    formulas,
    indexing,
    large,
    movement,
    priced,
    resize,
    windows,
)
from .case import Case
from .chooser import Chooser
from .graph import Unfit, at, require

STEPS = {
    step: weight
    for module in (arithmetic, movement, indexing, windows, resize, formulas, blocks, large)
    for step, weight in module.STEPS.items()
}
MOST_ATTEMPTS = 40
FIRST_ELEMENTS = 400


def _first_input(g):
    rank = g.one(1, 2, 2, 3, 3, 3, 4, 4, 4, 4, 4, 4, 5, 5, 6, 7)
    shape = [g.one(g.size(), g.size(), g.size(), 8) for _ in range(rank)]
    shape[0] = g.one(shape[0], 1, 2)
    if g.run_count > 1:
        symbols = [(1, 2, 3), (4, 1, 5), (6, 4, 2), (5, 8, 3)] * 3 + [
            (2, 0, 1),
            (3, 0, 3),
            (0, 2, 1),
        ]
        for axis in {g.one(0, g.between(0, rank - 1), rank - 1) for _ in range(g.between(1, 3))}:
            shape[axis] = g.one(*symbols)
    while max(np.prod([at(n, run) for n in shape]) for run in range(g.run_count)) > FIRST_ELEMENTS:
        shape[g.between(0, rank - 1)] = g.one(1, 2, 2, 3)
    return g.fed(shape, g.one(*[np.float32] * 16, np.int32, np.int64, bool, np.int8))


def _take_step(g, step):
    """The step's results, and now and then a value from within it, to be given a second user."""
    start, x = len(g.values), g.one(g.pool[-1], g.pool[-1], g.one(*g.pool))
    try:
        results = step(g, x)
        results = results if isinstance(results, list) else [results]
        require(all(value.is_usable() for value in results))
        inner = [value for value in g.values[start:] if value.node and value not in results]
        tapped = [g.one(*inner)] if inner and g.chance(0.2) else []
        return results, [value for value in tapped if value.is_usable()]
    except Unfit:
        del g.values[start:]
        return [], []


def generate(seed):
    g = Chooser(seed)
    g.pool.append(_first_input(g))
    # A graph that draws on a few kinds of step makes them meet more often.
    share = g.one(0.15, 0.4, 1)
    weights = [weight if g.chance(share) else weight / 50 for weight in STEPS.values()]
    steps = dict(zip(STEPS, weights, strict=True))
    for more in (extremes, priced):
        if more.are_in(seed):
            steps |= {step: part * sum(weights) for step, part in more.STEPS.items()}
    usable, tapped, steps_left = [], [], g.between(2, 7)
    for attempt in range(10 * MOST_ATTEMPTS):
        results, inner = _take_step(g, g.random.choices(list(steps), list(steps.values()))[0])
        usable += inner + results
        tapped += inner
        g.pool += [x for x in inner + results if any(a.size for a in x.runs) or g.chance(0.5)]
        g.pool = [value for value in g.pool if value.is_bounded]
        steps_left -= bool(results)
        if steps_left == 0 or (usable and attempt >= MOST_ATTEMPTS):
            break

    used = {x for value in g.values for x in value.operands}
    outputs = [x for x in usable if x not in used or x in tapped or g.chance(0.1)]
    flags = ("--channels-last",) if g.chance(0.25) else ()
    return Case(g, g.shuffled(outputs), usable, flags)
