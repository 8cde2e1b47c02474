"""Where the file parts from the source, told by the compared tensors along the network."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from onnx import NodeProto

from kerf.verification.findings import MISMATCH, NOT_COMPARED, Difference
from kerf.verification.interface import Interface
from kerf.verification.measures import Tolerance

# Falls count from these levels down; higher up they are any file's.
ROUNDING_DB = 90
HEADROOM_DB = 20  # above a floor
# Float32's rounding leaves far more than this.
FAULT_DB = 60
# Quantization wears a signal down step by step. A layer with wrong weights leaves none at once.
COLLAPSED_DB, COLLAPSE_DB = 5, 10
LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul")


@dataclass(frozen=True)
class Step:
    """A compared tensor, the nearest compared ones before it, and the nodes between."""

    tensor: Difference
    operands: list[Difference]
    nodes: list[NodeProto]

    def fall(self, level: float) -> float:
        """By how many dB the tensor is worse than its worst operand, or than this level."""
        start = min([level, *(d.snr_db for d in self.operands if d.snr_db is not None)])
        if self.tensor.snr_db is None or self.tensor.snr_db >= start:
            return 0
        return start - self.tensor.snr_db

    def saturated(self) -> str | None:
        return next((d.name for d in [*self.operands, self.tensor] if d.saturated), None)

    def is_beyond_precision(self, tolerance: Tolerance) -> bool:
        """Whether it shows a fault, even if the outputs hide that on these inputs."""
        if self.tensor.snr_db is None or not tolerance.is_default:
            return False
        if not tolerance.is_lossy:
            return self.tensor.snr_db < FAULT_DB
        is_layer = any(node.op_type in LAYERS for node in self.nodes)
        has_collapsed = self.tensor.snr_db < COLLAPSED_DB and self.fall(math.inf) > COLLAPSE_DB
        return is_layer and has_collapsed and not self.saturated()


def first_divergence(
    along: Sequence[Difference], interface: Interface, tolerance: Tolerance
) -> Step | None:
    """Noise grows from layer to layer, and may cross a limit long after the fault, or in a
    quantized file before it. So the place is the steepest fall."""
    compared = {d.name: d for d in along if d.verdict != NOT_COMPARED}
    end = next((i for i, d in enumerate(along) if d.verdict == MISMATCH), None)
    if end is None:
        return None
    snr, floor = along[end].snr_db, ROUNDING_DB if tolerance.is_of_range else tolerance.floor_db
    if floor is None or snr is None or snr >= floor:  # noise is not what it fails by
        return _step(along[end], compared, interface)
    level, places = floor + HEADROOM_DB, along
    if not tolerance.is_lossy:
        level, places = min(level, ROUNDING_DB), along[: end + 1]
    steps = (_step(d, compared, interface) for d in places)
    return max(steps, key=lambda step: step.fall(level))


def _step(tensor: Difference, compared: dict[str, Difference], interface: Interface) -> Step:
    graph = interface.graph
    given = (compared.keys() | interface.dtypes.keys()) - {tensor.name}
    needed = graph.needs([tensor.name], given)
    between = needed - given
    nodes = [node for name, node in graph.makers.items() if name in between]
    operands = [d for name, d in compared.items() if name in needed and name in given]
    return Step(tensor, operands, [node for node in nodes if node.op_type != "Constant"])
