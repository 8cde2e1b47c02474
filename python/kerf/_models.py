"""From the objects that stand for a model to a file or its bytes."""

import io
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

from kerf.errors import UsageError

EXPORT_OPTIONS = ("args", "kwargs", "dynamic_shapes")


class ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...


class Program(Protocol):
    """A torch.nn.Module or an ExportedProgram."""

    def named_parameters(self) -> Any: ...


Model = str | os.PathLike[str] | bytes | bytearray | memoryview | ModelProto | Program


def _torch() -> Any:
    """Whoever has one of its objects has imported it."""
    return sys.modules.get("torch")


def _is_program(model: object) -> bool:
    return _torch() is not None and isinstance(model, _torch().export.ExportedProgram)


def serialized(model: bytes | bytearray | memoryview | ModelProto | Program) -> bytes:
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if _is_program(model):
        _torch().export.save(model, content := io.BytesIO())
        return content.getvalue()
    if not (serialize := getattr(model, "SerializeToString", None)):
        kinds = "a path, bytes, a ModelProto or an ExportedProgram"
        raise TypeError(f"a model is {kinds}, not {type(model).__name__}")
    return bytes(serialize())


def _exported(module: Any, given: dict[str, object]) -> Any:
    if "args" not in given and "kwargs" not in given:
        raise UsageError(
            "a module needs example inputs\n  try: args=(torch.zeros(1, 3, 224, 224),)"
        )
    args = given.pop("args", ())
    return _torch().export.export(
        module, tuple(args) if isinstance(args, list | tuple) else (args,), **given
    )


@contextmanager
def stored(model: Model, options: dict[str, object]) -> Iterator[str | bytes]:
    """A path or bytes. It takes the options that are for torch.export out of the others."""
    given = {name: options.pop(name) for name in EXPORT_OPTIONS if name in options}
    if _torch() and isinstance(model, _torch().nn.Module):
        model = _exported(model, given)
    elif given:
        raise UsageError(f"{next(iter(given))}= is for a torch.nn.Module")
    if isinstance(model, str | os.PathLike):
        yield os.fspath(model)
    elif _is_program(model):  # in a file, its weights are not held twice
        with tempfile.TemporaryDirectory(prefix="kerf-") as folder:
            _torch().export.save(model, path := Path(folder, "model.pt2"))
            yield str(path)
    else:
        yield serialized(model)
