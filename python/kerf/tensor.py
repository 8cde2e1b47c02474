"""Lazy tensors."""

from __future__ import annotations

import operator
import reprlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import EllipsisType, SimpleNamespace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from kerf import _dlpack
from kerf._missing import missing
from kerf._trace import Handle, Kind, Trace, api, caller, encode, evaluate, store
from kerf.dtypes import Array, DType, DTypeLike, name_of

Operand: TypeAlias = "Tensor | Array | float"
Size: TypeAlias = "int | Tensor"
Index: TypeAlias = "Size | Array | list[int] | slice | EllipsisType | None"


def _with_tensors(value: object) -> object:
    if isinstance(value, Handle):
        return value
    if isinstance(value, (list, tuple)):
        return [_with_tensors(item) for item in value]
    return Tensor(value) if hasattr(value, "__dlpack__") else value


def apply_all(op: str, *arguments: object) -> tuple[Tensor, ...]:
    """Records an op of docs/tensor-ops.md, and returns its results."""
    keep: list[object] = []
    encoded = encode(_with_tensors(arguments), keep)
    trace, results = Trace(), []
    pointer = trace.call("kr_apply", op.encode(), encoded.count, encoded.pointer, caller())
    while pointer:
        results.append(Tensor._wrap(trace, pointer))
        pointer = api.kr_tensor_next(pointer)
    return tuple(results)


def apply(op: str, *arguments: object) -> Tensor:
    return apply_all(op, *arguments)[0]


def _has_arrays(data: object) -> bool:
    if isinstance(data, list | tuple):
        return any(not isinstance(item, int | float) and _has_arrays(item) for item in data)
    return hasattr(data, "__dlpack__")


def _stacked(items: Sequence[object], dtype: str | None) -> Tensor:
    tensors = {i: Tensor(item, dtype) for i, item in enumerate(items) if _has_arrays(item)}
    first = next(iter(tensors.values())).dtype
    parts = [tensors[i] if i in tensors else _adopted(x, first) for i, x in enumerate(items)]
    return apply("stack", parts, 0)


def _tensor_from(data: Any, dtype: str | None) -> Tensor:
    """Python's own numbers have no dtype yet: they take the one given, or else 32 bits."""
    if isinstance(data, Tensor):
        return data
    if hasattr(data, "__dlpack__"):
        return Tensor._wrap(*store(*_dlpack.receive(data), borrow=False))
    if _has_arrays(data):  # they may be lazy, as sizes are
        return _stacked(data, dtype)
    array = np.asarray(data)
    if array.dtype.kind in "OSU":
        raise TypeError(f"a tensor holds numbers of up to 64 bits, not {reprlib.repr(data)}")
    if not hasattr(data, "__array__"):
        default = {"f": "float32", "i": "int32", "u": "int32"}.get(array.dtype.kind)
        array = np.asarray(data, "float32" if dtype == DType.bfloat16 else dtype or default)
    return Tensor._wrap(*store(array, array.dtype.name, borrow=False))


def _adopted(numbers: object, dtype: DType) -> Tensor:
    """Numbers take a tensor's dtype, unless that is for a narrower kind of number."""
    if _has_arrays(numbers):
        return Tensor(numbers)
    kinds = "biuf" if "float" in dtype else "biu" if "int" in dtype else "b"
    return Tensor(numbers, dtype if np.asarray(numbers).dtype.kind in kinds else None)


def _operator(op: str, *, reflected: bool = False) -> Callable[[Tensor, Operand], Tensor]:
    def method(self: Tensor, other: Operand) -> Tensor:
        if isinstance(other, list | tuple):
            other = _adopted(other, self.dtype)
        if not isinstance(other, int | float | np.generic) and not hasattr(other, "__dlpack__"):
            return NotImplemented  # type: ignore[no-any-return]
        return apply(op, other, self) if reflected else apply(op, self, other)

    return method


def _operators(op: str) -> tuple[Callable[[Tensor, Operand], Tensor], ...]:
    return _operator(op), _operator(op, reflected=True)


def _index_argument(index: Index) -> object:
    if isinstance(index, slice):
        step = index.step if index.step is None else operator.index(index.step)
        return index.start, index.stop, step
    if isinstance(index, Iterable) and not hasattr(index, "__dlpack__"):
        if not isinstance(index, list | tuple | range):
            raise TypeError(f"a {type(index).__name__} cannot be an index")
        return Tensor(list(index), None if index else DType.int32)
    return "..." if index is Ellipsis else index


class Tensor(Handle):
    """A tensor whose dtype and rank are known, and whose elements are computed when asked for.

    It is made from a copy of numbers, nested lists, or any array that speaks DLPack.
    """

    _kind = Kind.TENSOR
    __array_priority__ = 1000  # so that `array + tensor` is a tensor
    __hash__ = object.__hash__

    def __init__(self, data: object, dtype: DTypeLike | None = None) -> None:
        name = name_of(dtype)
        tensor = _tensor_from(data, name)
        if name is not None and name != tensor.dtype:
            tensor = apply("cast", tensor, name)
        self._trace, self._pointer = tensor._trace, tensor._operand()

    @classmethod
    def _wrap(cls, trace: Trace, pointer: int) -> Tensor:
        tensor = cls.__new__(cls)
        tensor._trace, tensor._pointer = trace, pointer
        return tensor

    @property
    def dtype(self) -> DType:
        return DType(api.kr_tensor_dtype(self._pointer).decode())

    @property
    def rank(self) -> int:
        return int(api.kr_tensor_rank(self._pointer))

    ndim = rank

    def _known_sizes(self) -> tuple[int, ...]:
        return tuple(api.kr_tensor_size(self._pointer, axis) for axis in range(self.rank))

    @property
    def shape(self) -> tuple[Size, ...]:
        """An int for each size that is known, and a lazy int32 scalar for each other."""
        sizes = enumerate(self._known_sizes())
        return tuple(size if size >= 0 else apply("size", self, axis) for axis, size in sizes)

    def _elements(self) -> int:
        return evaluate(self._operand())

    def eval(self) -> Tensor:
        """Computes the elements, keeps them, and returns the tensor."""
        self._elements()
        return self

    def _view(self) -> Array:
        element = np.dtype("uint16" if self.dtype == DType.bfloat16 else self.dtype.value)
        layout = {"data": (self._elements(), True), "typestr": element.str}
        interface = {**layout, "shape": self._known_sizes(), "version": 3}
        return np.asarray(SimpleNamespace(__array_interface__=interface, owner=self))

    def numpy(self) -> Array:
        """The elements as a read-only array, with no copy."""
        if self.dtype == DType.bfloat16:
            raise TypeError("NumPy has no bfloat16; cast the tensor to float32 first")
        return self._view()

    def _numbers(self) -> Array:
        return (apply("cast", self, "float32") if self.dtype == DType.bfloat16 else self).numpy()

    def tolist(self) -> Any:
        return self._numbers().tolist()

    def item(self) -> Any:
        return self._numbers().item()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        array = self.numpy() if dtype is None else self._numbers().astype(dtype, copy=False)
        return array.copy() if copy else array

    def __dlpack__(self, **options: Any) -> Any:
        return _dlpack.send(self._view(), self.dtype, options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dlpack.CPU

    def __repr__(self) -> str:
        elements = np.array2string(self._numbers(), separator=", ", prefix="tensor(")
        return f"tensor({elements}, dtype={self.dtype})"

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensor, (self._numbers(), self.dtype)

    if not TYPE_CHECKING:  # which would then accept any name

        def __getattr__(self, name):
            raise missing("a tensor", name, dir(type(self)))

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __index__(self) -> int:
        return operator.index(self.item())

    def __len__(self) -> int:
        if not self.rank:
            raise TypeError("a scalar has no length")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: Index | tuple[Index, ...]) -> Tensor:
        indices = index if isinstance(index, tuple) else (index,)
        return apply("index", self, [_index_argument(item) for item in indices])

    def __neg__(self) -> Tensor:
        return apply("negative", self)

    def __abs__(self) -> Tensor:
        return apply("abs", self)

    def __invert__(self) -> Tensor:
        return apply("logical_not", self)

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("subtract")
    __mul__, __rmul__ = _operators("multiply")
    __truediv__, __rtruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__ = _operators("floor_divide")
    __mod__, __rmod__ = _operators("remainder")
    __pow__, __rpow__ = _operators("power")
    __matmul__, __rmatmul__ = _operators("matmul")
    __and__, __rand__ = _operators("logical_and")
    __or__, __ror__ = _operators("logical_or")
    __eq__ = _operator("eq")  # type: ignore[assignment]
    __ne__ = _operator("ne")  # type: ignore[assignment]
    __lt__ = _operator("lt")
    __le__ = _operator("le")
    __gt__ = _operator("gt")
    __ge__ = _operator("ge")


def from_dlpack(array: Any) -> Tensor:
    """A tensor that shares a row-major array's memory, which must not change while it is in use."""
    return Tensor._wrap(*store(*_dlpack.receive(array), borrow=True))
