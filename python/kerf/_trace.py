"""The functions of kerf/tensor.h, and Python's values as their arguments."""

import ctypes
import linecache
import numbers
import os
import sys
from collections.abc import Iterable
from ctypes import POINTER, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p, py_object
from enum import IntEnum
from typing import Any

import numpy as np

from kerf._library import PATH
from kerf._signals import call_with_gil
from kerf.conversion import c_string
from kerf.dtypes import Array
from kerf.errors import error_for


class Kind(IntEnum):
    NONE = 0
    TRUTH = 1
    INTEGER = 2
    REAL = 3
    WORD = 4
    TENSOR = 5
    FUNCTION = 6
    LIST = 7


class _Value(ctypes.Union):
    _fields_ = (("integer", c_int64), ("real", c_double), ("word", c_char_p), ("pointer", c_void_p))


class Argument(ctypes.Structure):
    _anonymous_ = ("value",)
    _fields_ = (("kind", c_int), ("count", c_int), ("value", _Value))


class Location(ctypes.Structure):
    _fields_ = (("file", c_char_p), ("line", c_int), ("text", c_char_p))


# These calls keep the interpreter's lock. That lets threads share tensors, which count their users,
# and lets the library release a borrowed array.
api = ctypes.PyDLL(str(PATH))

_P, _AT = c_void_p, POINTER(Location)
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "kr_trace_new": (_P,),
    "kr_trace_free": (None, _P),
    "kr_trace_status": (c_int, _P),
    "kr_trace_error": (c_char_p, _P),
    "kr_trace_set_cancel": (None, _P, _P, _P),
    "kr_apply": (_P, _P, c_char_p, c_int, _P, _AT),
    "kr_tensor_next": (_P, _P),
    "kr_tensor_new": (_P, _P, c_char_p, c_int, _P, _P, _P, py_object, _AT),
    "kr_tensor_dtype": (c_char_p, _P),
    "kr_tensor_rank": (c_int, _P),
    "kr_tensor_size": (c_int64, _P, c_int),
    "kr_tensor_elements": (_P, _P, _P),
    "kr_function_new": (_P, _P, c_int, _P, c_int, _P, _P),
    "kr_function_load": (_P, _P, c_char_p, c_char_p, c_size_t),
    "kr_function_input": (c_char_p, _P, c_int),
    "kr_function_output": (c_char_p, _P, c_int),
    "kr_function_trace": (c_char_p, _P, _P),
    "kr_function_graph": (c_char_p, _P, _P),
    "kr_convert_function": (c_int, _P, _P, c_char_p),
}
for _name, (_result, *_parameters) in _SIGNATURES.items():
    getattr(api, _name).restype = _result
    getattr(api, _name).argtypes = _parameters


class Trace:
    """Keeps what one call into the library makes, for as long as Python uses that."""

    __slots__ = ("_as_parameter_",)
    _free = api.kr_trace_free  # the module's names may be gone at exit

    def __init__(self) -> None:
        self._as_parameter_ = api.kr_trace_new()

    def __del__(self) -> None:
        self._free(getattr(self, "_as_parameter_", None))

    def call(self, function: str, *arguments: object) -> Any:
        """Calls a function whose first parameter is the trace, and raises its error."""
        result = getattr(api, function)(self._as_parameter_, *arguments)
        if not result and (status := api.kr_trace_status(self)):
            raise error_for(status, os.fsdecode(api.kr_trace_error(self)))
        return result


def evaluate(tensor: int) -> int:
    """The address of a tensor's elements, which it keeps."""

    def compute(is_cancelled: object) -> int:
        api.kr_trace_set_cancel(trace := Trace(), is_cancelled, None)
        return int(trace.call("kr_tensor_elements", tensor))

    return call_with_gil(compute)


class Handle:
    """A tensor or a function of the library's."""

    _kind: Kind
    _trace: Trace
    _pointer: int

    def _operand(self) -> int:
        return self._pointer

    def __copy__(self) -> Any:
        return self  # it never changes

    def __deepcopy__(self, memo: object) -> Any:
        return self


def caller() -> Location:
    """The innermost line that is not the package's own."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    file, line = frame.f_code.co_filename, frame.f_lineno
    text = linecache.getline(file, line, frame.f_globals).strip()
    return Location(os.fsencode(file), line, os.fsencode(text))


def encode(value: object, keep: list[object]) -> Argument:
    """`keep` gets the memory that the result points to."""
    if value is None:
        return Argument(Kind.NONE)
    if isinstance(value, Handle):
        keep.append(value)
        return Argument(value._kind, pointer=value._operand())
    if isinstance(value, (list, tuple)):  # first, since the abstract classes are slow to ask
        items = (Argument * len(value))(*[encode(item, keep) for item in value])
        keep.append(items)
        return Argument(Kind.LIST, len(items), pointer=ctypes.addressof(items))
    if isinstance(value, bool | np.bool_):
        return Argument(Kind.TRUTH, integer=int(value))
    if isinstance(value, numbers.Integral):
        if c_int64(int(value)).value != value:
            raise OverflowError(f"{value} does not fit in 64 bits")
        return Argument(Kind.INTEGER, integer=int(value))
    if isinstance(value, numbers.Real):
        return Argument(Kind.REAL, real=float(value))
    if isinstance(value, str):
        keep.append(word := c_string(value))
        return Argument(Kind.WORD, word=word)
    if isinstance(value, Iterable) and not isinstance(value, bytes | set | dict):
        return encode(list(value), keep)
    raise TypeError(f"a {type(value).__name__} cannot be the argument of an op")


def _as_the_library_reads(array: Array) -> Array:
    """Row-major, aligned, in the machine's byte order, and with truths of 0 or 1."""
    if array.dtype == bool and array.view(np.uint8).max(initial=0) > 1:
        array = np.asarray(array.view(np.uint8) != 0)
    native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
    return np.require(array, native, ["C", "A"])


def store(array: Array, dtype: str, *, borrow: bool) -> tuple[Trace, int]:
    """A tensor of the array's elements, which are taken for that dtype."""
    array = _as_the_library_reads(array)
    release = ctypes.pythonapi.Py_DecRef if borrow else None
    if borrow:
        ctypes.pythonapi.Py_IncRef(py_object(array))
    trace, sizes = Trace(), (c_int64 * array.ndim)(*array.shape)
    layout = dtype.encode(), array.ndim, sizes, array.ctypes.data
    return trace, trace.call("kr_tensor_new", *layout, release, array, caller())
