"""Inputs on which tensors are empty, as when a cache starts or a camera sees nothing."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np

from kerf.errors import UnsupportedError
from kerf.verification.cases import Case, Cases
from kerf.verification.interface import Input
from kerf.verification.measures import is_float
from kerf.verification.settings import Array
from kerf.verification.sizes import Shapes
from kerf.verification.source import RefusedError

MOST_TRIES = 16  # of each kind
MOST_BISECTIONS = 4
FAINT = 0.01  # some contrast is left, or scores would tie
CONTROL = ("If", "Loop")  # whose results may be sequences


def find(finder: Cases, ordinary: Sequence[Case], needed: list[str]) -> Iterator[tuple[str, Case]]:
    """Each that the source takes, with a few words for it. They are variants of the first case."""
    groups = finder.sizes.shrinkable()[:MOST_TRIES]
    for symbols in groups:
        if case := _shrunk(finder, ordinary[0], symbols, 0):
            yield "an empty input", case
        elif symbols in groups[:MOST_BISECTIONS] and (
            case := _too_short(finder, ordinary[0], symbols)
        ):
            yield "a short input", case
    with suppress(RefusedError, UnsupportedError):  # it may not give its inner tensors
        if case := _finding_nothing(finder, ordinary, needed):
            yield "nothing found", case


def _shapes(case: Case) -> Shapes:
    return {name: array.shape for name, array in case.feeds.items()}


def _shrunk(finder: Cases, usual: Case, symbols: Sequence[str], size: int) -> Case | None:
    shapes = finder.sizes.shrunk(_shapes(usual), symbols, size)
    pairs = zip(finder.interface.inputs, usual.reals, strict=True)
    try:
        return finder.case_of([np.resize(x, shapes[e.name]) for e, x in pairs], is_risky=True)
    except RefusedError:
        return None


def _too_short(finder: Cases, usual: Case, symbols: Sequence[str]) -> Case | None:
    """Bisects for the least size that the source takes, at which a window may not fit once."""
    sizes = finder.sizes.of_symbols(_shapes(usual))
    refused, taken, least = 0, max(sizes[dim] for dim in symbols), usual
    size = 1  # which most take
    while refused < size < taken:
        if case := _shrunk(finder, usual, symbols, size):
            taken, least = size, case
        else:
            refused = size
        size = (refused + taken) // 2
    outputs = finder.interface.computed
    return least if _count_empty(least, outputs) > _count_empty(usual, outputs) else None


def _count_empty(case: Case, names: Sequence[str]) -> int:
    return sum(not case.expected[name].size for name in names)


def _finding_nothing(finder: Cases, ordinary: Sequence[Case], needed: list[str]) -> Case | None:
    """The one that empties the most outputs, or else the most inner tensors."""
    if not finder.sized_by_values:
        return None
    interface, usual = finder.interface, ordinary[0]
    nodes = (node for node in finder.sized_by_values if node.op_type not in CONTROL)
    inner = [node.output[0] for node in nodes if node.output[0] in interface.graph.makers]
    inner = [] if finder.reading.groups else inner
    session = interface.session(needed + inner)

    def emptiness(case: Case) -> tuple[int, int]:
        return _count_empty(case, interface.computed), _count_empty(case, inner)

    best = start = finder.case_of(usual.reals, session)
    for reals in islice(_flattened(finder, ordinary), MOST_TRIES):
        with suppress(RefusedError):
            best = max(best, finder.case_of(reals, session, is_risky=True), key=emptiness)
        if emptiness(best)[0] > emptiness(start)[0]:
            break
    return None if best is start else best


def _flattened(finder: Cases, ordinary: Sequence[Case]) -> Iterator[list[Array]]:
    """All the inputs that sizes depend on near one level, and then each of them alone."""
    inputs, usual = finder.interface.inputs, ordinary[0].reals
    sizes = [node.output[0] for node in finder.sized_by_values]
    behind = finder.interface.graph.needs(sizes, finder.interface.dtypes) - finder.frozen.keys()
    levels = {
        i: _levels(entry, [case.reals[i] for case in ordinary], finder)
        for i, entry in enumerate(inputs)
        if entry.name in behind and usual[i].size
    }
    together = [dict(zip(levels, row, strict=True)) for row in zip(*levels.values(), strict=True)]
    alone = [{i: row[i]} for row in together for i in row]
    for choice in dict.fromkeys(tuple(row.items()) for row in together + alone):
        reals = list(usual)
        for i, level in choice:
            reals[i] = np.full(usual[i].shape, level)
            if is_float(inputs[i].source.dtype):
                reals[i] += (usual[i] - reals[i]) * FAINT
        yield reals


def _levels(entry: Input, runs: Sequence[Array], finder: Cases) -> list[float]:
    """Within the ordinary runs' range, which is all that a quantized file has room for."""
    values = np.concatenate([run.ravel() for run in runs]).astype(np.float64)
    values = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
    low, middle, high = values.min(), values.mean(), values.max()
    if is_float(entry.source.dtype):
        return [np.clip(0, low, high), low, middle, high]
    if entry.name not in finder.samples and entry.name not in finder.settings.values:
        low, high = min(low, 0), max(high, 1)
    return [int(np.clip(0, low, high)), int(low), int(middle), int(high)]
