"""The types of a tensor's elements."""

from enum import Enum
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt


class DType(str, Enum):
    """A dtype. It equals its name."""

    float32 = "float32"
    float16 = "float16"
    bfloat16 = "bfloat16"
    float64 = "float64"
    int8 = "int8"
    int16 = "int16"
    int32 = "int32"
    int64 = "int64"
    uint8 = "uint8"
    uint16 = "uint16"
    uint32 = "uint32"
    uint64 = "uint64"
    bool = "bool"

    def __repr__(self) -> str:
        return f"kerf.{self.value}"

    def __str__(self) -> str:
        return str(self.value)


Array: TypeAlias = np.ndarray[Any, Any]
DTypeLike = DType | npt.DTypeLike


def name_of(dtype: DTypeLike | None) -> str | None:
    """The name by which the library knows one of our dtypes or NumPy's."""
    if dtype is None:
        return None
    return str(dtype) if isinstance(dtype, str) else np.dtype(dtype).name
