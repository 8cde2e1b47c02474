"""Functions that can be run, composed and saved: traced from Python, or loaded from ONNX."""

from __future__ import annotations

import inspect
import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from ctypes import c_char_p, c_void_p
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from kerf._library import library
from kerf._models import ModelProto, Program, serialized
from kerf._signals import call_with_gil
from kerf._trace import Handle, Kind, Trace, api
from kerf.conversion import c_string, run_job
from kerf.dtypes import DType, DTypeLike, name_of
from kerf.errors import CANCELLED, CancelledError
from kerf.module import Module
from kerf.tensor import Tensor, apply, apply_all

Dimension = int | str | tuple[int, int] | tuple[int, int, int] | tuple[str, int, int] | None


@dataclass(frozen=True)
class InputInfo:
    """An input that is given when the function runs.

    A dimension is a size; a range, as (min, max) or (min, opt, max); a name, which makes those that
    share it equal; (name, min, max); or None or -1 for any size. The input's name is by default
    that of the function's parameter.
    """

    shape: Sequence[Dimension]
    dtype: DTypeLike = DType.float32
    name: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.shape, int | str):
            raise TypeError(f"a shape is a list of dimensions, such as [{self.shape!r}]")

    def _declare(self, parameter: str) -> Tensor:
        sizes = [None if size == -1 else _without_optimum(size) for size in self.shape]
        return apply("input", self.name or parameter, sizes, name_of(self.dtype))


def _without_optimum(size: Dimension) -> object:
    """No target is tuned for one size."""
    if not isinstance(size, tuple | list) or len(size) != 3 or isinstance(size[0], str):
        return size
    if sorted(size) != list(size):
        raise ValueError(f"the dimension {size} is not (min, opt, max)")
    return size[0], size[-1]


def _names(function: Any, pointer: int) -> tuple[str, ...]:
    names = (function(pointer, index) for index in itertools.count())
    return tuple(map(os.fsdecode, itertools.takewhile(lambda name: name is not None, names)))


class Executable(Handle):
    """What `compile` and `load` give. Calling it is one more lazy op."""

    _kind = Kind.FUNCTION

    def __init__(self, trace: Trace, pointer: int, returns: type | None = None) -> None:
        self._trace, self._pointer = trace, pointer
        self.input_names = _names(api.kr_function_input, pointer)
        self.output_names = _names(api.kr_function_output, pointer)
        self._returns = returns or (Tensor if len(self.output_names) == 1 else tuple)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Takes a tensor or an array for each input, by position or by name."""
        rest = self.input_names[len(args) :]
        if len(args) > len(self.input_names) or kwargs.keys() != set(rest):
            given = ", ".join([f"{len(args)} by position", *kwargs])
            raise TypeError(f"the inputs are {list(self.input_names)}, but it is given {given}")
        inputs = [*args, *(kwargs[name] for name in rest)]
        results = apply_all(
            "call", self, [x if isinstance(x, Tensor) else Tensor(x) for x in inputs]
        )
        if self._returns is dict:
            return dict(zip(self.output_names, results, strict=True))
        return results[0] if self._returns is Tensor else results

    def trace(self) -> str:
        """The recorded ops, a line for each."""
        return os.fsdecode(Trace().call("kr_function_trace", self._pointer))

    def graph(self) -> str:
        """The core graph that they become, before any pass."""
        return os.fsdecode(Trace().call("kr_function_graph", self._pointer))

    __str__ = trace

    def __repr__(self) -> str:
        return f"<Executable ({', '.join(self.input_names)}) -> ({', '.join(self.output_names)})>"

    def save(self, path: str | os.PathLike[str], **options: object) -> str:
        """As `kerf.convert`: writes it for the target that the path or `to` names."""
        output = c_string(path)

        def convert(job: int, is_cancelled: object) -> int:
            library.kr_set_cancel(job, is_cancelled, None)
            status: int = api.kr_convert_function(job, self._pointer, output)
            if status == CANCELLED:
                raise CancelledError
            return status

        return run_job(lambda job: call_with_gil(partial(convert, job)), options)


def _parameter_names(function: Callable[..., Any], count: int) -> list[str]:
    if isinstance(function, Executable):
        names = list(function.input_names)
    else:
        if isinstance(function, Module) and type(function).__call__ is Module.__call__:
            function = function.forward
        parameters = inspect.signature(function).parameters.values()
        names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return names[:count] + [f"input{index}" for index in range(len(names), count)]


def _outputs(result: object) -> tuple[type, list[Tensor]]:
    if isinstance(result, Mapping):
        returns, outputs = dict, list(result.values())
    elif isinstance(result, tuple | list):
        returns, outputs = tuple, list(result)  # type: ignore[assignment]
    else:
        returns, outputs = Tensor, [result]  # type: ignore[assignment]
    for output in outputs:
        if not isinstance(output, Tensor | int):  # a size that is known is an int
            raise TypeError(f"the function must return tensors, not a {type(output).__name__}")
    return returns, [Tensor(output) for output in outputs]


def compile(
    func: Callable[..., Any],
    args: Sequence[object] = (),
    kwargs: Mapping[str, object] | None = None,
) -> Executable:
    """Traces a function or a module once. Each InputInfo among the arguments becomes an input, and
    the others are baked in. It returns a tensor, several, or a dict that names the outputs."""
    if isinstance(args, InputInfo):
        raise TypeError("args is a list, with an item for each of the function's parameters")
    inputs: list[Tensor] = []

    def declared(name: str, value: object) -> object:
        if not isinstance(value, InputInfo):
            return value
        inputs.append(value._declare(name))
        return inputs[-1]

    positional = list(map(declared, _parameter_names(func, len(args)), args))
    result = func(*positional, **{k: declared(k, v) for k, v in (kwargs or {}).items()})
    returns, outputs = _outputs(result)
    names = (c_char_p * len(outputs))(*map(c_string, result)) if returns is dict else None
    ins, outs = ((c_void_p * len(ts))(*(t._operand() for t in ts)) for ts in (inputs, outputs))
    trace = Trace()
    pointer = trace.call("kr_function_new", len(ins), ins, len(outs), outs, names)
    return Executable(trace, pointer, returns)


def load(model: str | os.PathLike[str] | bytes | ModelProto | Program) -> Executable:
    """A model, from a path, bytes, a ModelProto or ExportedProgram, as a function of its inputs."""
    trace = Trace()
    if isinstance(model, str | os.PathLike):
        source: tuple[object, ...] = c_string(Path(model).absolute()), None, 0
    else:
        content = serialized(model)
        source = b"model", content, len(content)
    return Executable(trace, trace.call("kr_function_load", *source))
