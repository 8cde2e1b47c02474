"""A small network, and a file of it with all that a file may hold."""

import io
import zipfile

from ..tflite_builder import Graph, Tensor, Type, table
from .making import (
    reals,
    x,
)

DESCRIPTION = b"\x1c\0\0\0M001" + bytes(range(200))


def network():
    """Its inner tensors are t3 and t4."""
    g = Graph()
    options = table("Conv2DOptions", strideH=1, strideW=1)
    features = g.op("CONV_2D", x(1, 6, 6, 3), reals(64, 3, 3, 3), reals(64), options=options)
    return g.give(g.op("MEAN", g.op("TANH", features), [1, 2], options=table("ReducerOptions")))


def described():
    """The bytes of the network, with a signature, metadata and labels."""
    g = network()
    g.sign("classify", {"image": Tensor(g.table.inputs[0], Type())}, {})
    g.note("TFLITE_METADATA", DESCRIPTION)
    g.note("licence", b"CC0")
    g.note("vendor", b"\xff\0")
    g.note("OfflineMemoryAllocation", bytes(12))
    file = io.BytesIO(g.content())
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
        archive.writestr("labels_fr.txt", "chat\nchien\n")
    return file.getvalue()
