"""Inside the file: each tensor that is labelled as one of the source's, and where they part."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kerf.verification.cases import Case
from kerf.verification.findings import MISMATCH, Difference
from kerf.verification.interface import Interface
from kerf.verification.measures import Tolerance, is_float, measure
from kerf.verification.outputs import merit
from kerf.verification.runtimes import Labelled, Runtime
from kerf.verification.settings import Array
from kerf.verification.source import Graph, Session, describe

HEADROOM_DB = 30  # above the floor: a fall that ends higher up is any quantization's


def compare_tensors(
    interface: Interface, runtime: Runtime, case: Case, tolerance: Tolerance
) -> list[Difference]:
    graph = interface.graph
    computed = graph.needs(interface.computed, interface.dtypes) - interface.dtypes.keys()
    names = [t.port.name for t in runtime.labelled if t.port.name in computed & graph.makers.keys()]
    if not names:
        return []
    expected = Session(graph, interface.dtypes, names).run(case.feeds)
    found: dict[str, list[Difference]] = {}
    for tensor, got in zip(runtime.labelled, runtime.trace(case.fed), strict=True):
        want = expected.get(tensor.port.name)
        if want is not None and (difference := _difference(tensor, got, want, tolerance)):
            found.setdefault(difference.name, []).append(difference)
    # Of a quantized tensor's copies, some have only the range that their own readers need.
    choose = max if tolerance.is_lossy else min
    return in_source_order([choose(copies, key=merit) for copies in found.values()], graph)


def _difference(
    tensor: Labelled, got: Array, want: Array, tolerance: Tolerance
) -> Difference | None:
    port = tensor.port
    if (
        len(tensor.axes) != want.ndim
        or not want.size
        or (port.encoding and not is_float(want.dtype))
    ):
        return None
    want = want.transpose(tensor.axes)
    if got.shape != want.shape:
        return Difference(port.name, MISMATCH, remark=f"its shape is {got.shape}, not {want.shape}")
    if port.encoding:  # a range is cut on purpose, to what its readers can tell apart
        got, want = port.encoding.decode(got), np.clip(want, *port.encoding.span(port.dtype))
    if is_float(want.dtype):  # the builtin kernels give the greatest number for an infinity
        got = np.where(np.isinf(want), want, got)
    return replace(measure(port.name, [got], [want], tolerance), axes=list(tensor.axes))


def in_source_order(differences: Sequence[Difference], graph: Graph) -> list[Difference]:
    """Those that a node computes, each with that node."""
    places = {name: place for place, name in enumerate(graph.makers)}
    made = sorted((d for d in differences if d.name in places), key=lambda d: places[d.name])
    return [replace(d, node=describe(graph.makers[d.name])) for d in made]


def first_divergence(differences: Sequence[Difference], tolerance: Tolerance) -> Difference | None:
    """Noise grows from layer to layer, and may cross a floor long after the fault. So against a
    floor, the place is the steepest fall up to that crossing."""
    end = next((i for i, d in enumerate(differences) if d.verdict == MISMATCH), None)
    if end is None:
        return None
    last = differences[end]
    if tolerance.floor_db is None or last.snr_db is None or last.snr_db >= tolerance.floor_db:
        return last
    level, steepest, first = tolerance.floor_db + HEADROOM_DB, 0.0, last
    for difference in differences[: end + 1]:
        if difference.snr_db is not None and difference.snr_db < level:
            if level - difference.snr_db > steepest:
                steepest, first = level - difference.snr_db, difference
            level = difference.snr_db
    if first is last:
        return last
    return replace(first, remark=f'the steepest fall before "{last.name}" is below the floor')
