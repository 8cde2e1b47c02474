"""Opening a source. PyTorch and LiteRT are imported only when needed."""

import io
import struct
from pathlib import Path
from zipfile import BadZipFile

from kerf.errors import Error, FileError, InvalidModelError, UsageError
from kerf.verification.runtimes import gist, require
from kerf.verification.source import Graph
from kerf.verification.sources.onnx import parse


def load(model: str | bytes, signature: str | None = None) -> Graph:
    """Knows the format by the content."""
    name = "the model" if isinstance(model, bytes) else model
    try:
        with io.BytesIO(model) if isinstance(model, bytes) else Path(model).open("rb") as file:
            start = file.read(8)
            if not start.startswith(b"PK\3\4"):
                content = start + file.read()
    except OSError as error:
        raise FileError(f"cannot read {name}: {error.strerror}") from None
    if signature and start[4:] != b"TFL3":
        raise UsageError("--signature is for a LiteRT model")
    try:
        if start.startswith(b"PK\3\4"):
            require("torch")
            from kerf.verification.sources.pytorch import PyTorchGraph

            return PyTorchGraph(model)
        if start[4:] == b"TFL3":
            require("ai_edge_litert")
            from kerf.verification.sources.litert import LiteRTGraph

            return LiteRTGraph(content, signature)
    except Error:
        raise
    except (LookupError, ValueError, TypeError, StopIteration, BadZipFile, struct.error) as error:
        raise InvalidModelError(f"cannot read {name}: {gist(error)}") from None
    return Graph(
        parse(content, name), None if isinstance(model, bytes) else Path(model).absolute().parent
    )
