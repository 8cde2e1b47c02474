"""Inside the file: each tensor that is labelled as one of the source's."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kerf.verification.cases import Case
from kerf.verification.findings import MISMATCH, Difference
from kerf.verification.interface import Interface
from kerf.verification.measures import Tolerance, is_float, measure
from kerf.verification.outputs import merit
from kerf.verification.runtimes import Labelled, Transparent
from kerf.verification.settings import Array
from kerf.verification.source import Graph, describe

# A sigmoid's range is far less than its operand's, so a few of its values may be far off.
INNER = Tolerance(floor_db=80, elementwise=None, is_lossy=False, is_default=False)
SATURATION = 4  # times a tensor's other noise
GREATEST = np.finfo(np.float32).max


def compare_tensors(
    interface: Interface, runtime: Transparent, case: Case, tolerance: Tolerance
) -> list[Difference]:
    graph = interface.graph
    needed = graph.needs(interface.computed, interface.dtypes)
    computed = (needed & graph.makers.keys()) - interface.dtypes.keys()
    names = [t.port.name for t in runtime.labelled if t.port.name in computed]
    if not names:
        return []
    expected = graph.session(interface.dtypes, names).run(case.feeds)
    is_padded = any(output.is_count for output in interface.outputs)
    found: dict[str, list[Difference]] = {}
    for tensor, got in zip(runtime.labelled, runtime.trace(case.fed), strict=True):
        want = expected.get(tensor.port.name)
        if want is None or (is_padded and got.size > want.size):
            continue
        if difference := _difference(tensor, got, want, tolerance):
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
    saturated = False
    if port.encoding:  # a range is cut on purpose, to what its readers can tell apart
        got, within = port.encoding.decode(got), np.clip(want, *port.encoding.span(port.dtype))
        saturated = bool(np.linalg.norm(want - within) > SATURATION * np.linalg.norm(got - within))
        want = within
    if is_float(want.dtype):  # the builtin kernels give the greatest number for an infinity
        got = np.where(np.isinf(want) & (got == np.sign(want) * GREATEST), want, got)
    difference = measure(port.name, [got], [want], tolerance)
    if difference.verdict == MISMATCH and tolerance.is_of_range:
        difference = max(difference, measure(port.name, [got], [want], INNER), key=merit)
    return replace(difference, axes=list(tensor.axes), saturated=saturated)


def in_source_order(differences: Sequence[Difference], graph: Graph) -> list[Difference]:
    """Those that a node computes, each with that node."""
    places = {name: place for place, name in enumerate(graph.makers)}
    made = sorted((d for d in differences if d.name in places), key=lambda d: places[d.name])
    return [replace(d, node=describe(graph.makers[d.name])) for d in made]
