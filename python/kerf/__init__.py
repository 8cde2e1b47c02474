"""Compiles ONNX models for the runtimes that devices have."""

from kerf._library import library as _c
from kerf.conversion import convert
from kerf.errors import (
    Error,
    FileError,
    InternalError,
    InvalidModelError,
    Notice,
    OutOfMemoryError,
    UnsupportedError,
    UsageError,
)

__version__: str = _c.kr_version().decode()

__all__ = [
    "Error",
    "FileError",
    "InternalError",
    "InvalidModelError",
    "Notice",
    "OutOfMemoryError",
    "UnsupportedError",
    "UsageError",
    "convert",
]
