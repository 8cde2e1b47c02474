"""Caches that GroupQueryAttention keeps at about the size of its window."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from onnx import NodeProto

from kerf.verification.settings import Array


@dataclass(frozen=True)
class WindowedCache:
    present: str
    last_places: str  # of each sequence's tokens
    window: int

    def cleared(self, present: Array, last_places: Array) -> Array:
        """ONNX Runtime leaves the rows after a sequence uninitialized. kerf's files have zeros."""
        room, lengths = present.shape[2], last_places.reshape(-1, 1, 1, 1) + 1
        stride = room - self.window + 1
        held = lengths - stride * -(-np.maximum(lengths - room, 0) // stride)
        return np.where(np.arange(room)[:, None] < held, present, 0)


def windowed_caches(nodes: Iterable[NodeProto]) -> list[WindowedCache]:
    caches = []
    for node in nodes:
        if node.op_type != "GroupQueryAttention":
            continue
        numbers = {entry.name: entry.i for entry in node.attribute}
        if numbers.get("sliding_window_cache"):
            window = numbers.get("local_window_size", 0)
            caches += [WindowedCache(name, node.input[5], window) for name in node.output[1:3]]
    return caches
