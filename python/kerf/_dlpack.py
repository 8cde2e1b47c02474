"""DLPack by way of NumPy, which has no bfloat16: that passes through it relabelled as uint16."""

import ctypes
from ctypes import PYFUNCTYPE, c_char_p, c_uint8, c_void_p, py_object
from typing import Any

import numpy as np

from kerf.dtypes import Array, DType

CPU = (1, 0)

_UNSIGNED, _BFLOAT = 1, 4
_TYPE_CODE_OFFSETS = {b"dltensor": 20, b"dltensor_versioned": 52}
_name_of = PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_content_of = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))


def _type_code(capsule: object) -> c_uint8:
    name = _name_of(capsule)
    return c_uint8.from_address(_content_of(capsule, name) + _TYPE_CODE_OFFSETS[name])


class _Relabelled:
    def __init__(self, producer: Any) -> None:
        self.producer, self.is_bfloat = producer, False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.producer.__dlpack__(**options)
        if (code := _type_code(capsule)).value == _BFLOAT:
            code.value, self.is_bfloat = _UNSIGNED, True
        return capsule


def receive(producer: Any) -> tuple[Array, str]:
    """A view of a producer's elements, and the name of their dtype."""
    if isinstance(producer, np.ndarray):
        return np.asarray(producer), producer.dtype.name
    relabelled: Any = _Relabelled(producer)
    array = np.from_dlpack(relabelled)
    return array, DType.bfloat16.value if relabelled.is_bfloat else array.dtype.name


def send(array: Array, dtype: DType, options: dict[str, Any]) -> Any:
    """A capsule of a read-only array."""
    # Before version 1, DLPack cannot say that elements must not be changed.
    marks_read_only = (options.get("max_version") or (0, 0)) >= (1, 0)
    if not marks_read_only and options.get("copy") is False:
        raise BufferError("a tensor is read-only, so DLPack before version 1 can only have a copy")
    capsule = (array if marks_read_only else array.copy()).__dlpack__(**options)
    if dtype == DType.bfloat16:
        _type_code(capsule).value = _BFLOAT
    return capsule
