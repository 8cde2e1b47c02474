"""Each target's real runtime, behind one interface. A module here is imported only when needed.

`kerf verify`, the tests and the benchmarks all run files through these.
"""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from kerf.errors import Error, FileError, InvalidModelError, UnsupportedError, UsageError
from kerf.verification.settings import Array, Bounds

EXTRA = "pip install 'kerf-onnx[verify]'"
INSTALL = {
    "onnx": EXTRA,
    "onnxruntime": EXTRA,
    "ai_edge_litert": EXTRA,
    "litert_lm": "pip install litert-lm-api",
    "openvino_genai": "pip install openvino-genai",
    "tflite_micro": "pip install tflite-micro",
    "openvino": "pip install --no-deps openvino  # which leaves out its telemetry",
    "tensorflow": "pip install tensorflow-cpu",
    "torch": "pip install torch",
    "torchvision": "pip install torchvision",
    "transformers": "pip install transformers",
    "jax": "pip install jax",
}
C_ARRAYS = (".h", ".c", ".cc", ".cpp")
# A module here, and the packages that it needs.
MICRO = ("micro", "ai_edge_litert", "tflite_micro")
BY_PROFILE = {"micro": MICRO, "gpu": ("gpu", "ai_edge_litert")}  # for a .tflite file
TENSORFLOW = ("saved_model", "tensorflow")
BY_SUFFIX = {
    ".tflite": ("litert", "ai_edge_litert"),
    ".xml": ("openvino", "openvino"),
    ".pb": TENSORFLOW,
    ".mlir": ("stablehlo", "jax"),
    ".onnx": ("onnx",),
    **dict.fromkeys(C_ARRAYS, MICRO),
}


@dataclass(frozen=True)
class Encoding:
    """A code stands for (code - zero) * scale."""

    scale: float
    zero: float

    def encode(self, reals: Array, dtype: np.dtype[Any]) -> Array:
        limits = np.iinfo(dtype)
        codes = np.rint(np.asarray(reals, np.float64) / self.scale) + self.zero
        return np.asarray(codes.clip(limits.min, limits.max), dtype)

    def decode(self, codes: Array) -> Array:
        return np.asarray((codes.astype(np.float64) - self.zero) * self.scale)

    def span(self, dtype: np.dtype[Any]) -> tuple[float, float]:
        limits = np.iinfo(dtype)
        return (limits.min - self.zero) * self.scale, (limits.max - self.zero) * self.scale


@dataclass(frozen=True)
class Port:
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...] | None  # a text for a dynamic axis; None if the rank is unknown
    bounds: Mapping[int, Bounds] = field(default_factory=dict)  # by axis
    encoding: Encoding | None = None  # if it is quantized
    span: tuple[float, float] | None = None  # what an input's first quantization has room for


@dataclass(frozen=True)
class Labelled:
    """An inner tensor that says which of the source's it holds."""

    port: Port
    axes: tuple[int, ...]
    index: int


class Runtime(ABC):
    version: str
    inputs: list[Port]
    outputs: list[Port]

    @abstractmethod
    def run(self, arrays: Sequence[Array]) -> list[Array]: ...

    def precisions(self) -> Iterator[str]:
        """The schemes of which the file shows signs."""
        return iter(())

    def other_apis(self) -> dict[str, Callable[[], "Runtime"]]:
        """By name, what loads the file in each other way that applications have."""
        return {}


class Transparent(Runtime):
    """One that shows what happens inside: LiteRT."""

    @property
    @abstractmethod
    def labelled(self) -> Sequence[Labelled]: ...

    @abstractmethod
    def trace(self, arrays: Sequence[Array]) -> Iterator[Array]:
        """The value of each labelled tensor."""

    @abstractmethod
    def outside_xnnpack(self) -> list[str]: ...


def dynamic_if_negative(sizes: Sequence[int | None]) -> tuple[int | str, ...]:
    return tuple("?" if size is None or size < 0 else int(size) for size in sizes)


def gist(error: Exception) -> str:
    text = " ".join(str(error).split()) or type(error).__name__
    return text if len(text) <= 400 else f"{text[:150]} ... {text[-250:]}"


def require(*packages: str) -> None:
    for package in packages:
        try:
            importlib.import_module(package)
        except ImportError as error:
            remedy = INSTALL[package.partition(".")[0]]
            message = f"verify needs {package} here: {error}\n  try: {remedy}"
            raise UnsupportedError(message) from None


def load(path: Path, profile: str | None, in_float32: bool = False) -> Runtime:
    if not path.exists():
        raise FileError(f"there is no {path}")
    if path.is_dir() and not (path / "saved_model.pb").exists():
        raise FileError(f"{path} is no SavedModel: it has no saved_model.pb")
    kind = TENSORFLOW if path.is_dir() else BY_SUFFIX.get(path.suffix.lower())
    if not kind:
        known = ", ".join([*BY_SUFFIX, ".litertlm"])
        raise UsageError(f"{path} must be a SavedModel's folder, or end in one of {known}")
    module, *packages = BY_PROFILE.get(profile or "", kind) if kind[0] == "litert" else kind
    require(*packages)
    try:
        arguments = (path, in_float32) if module == "gpu" else (path,)
        runtime: Runtime = importlib.import_module(f"{__name__}.{module}").load(*arguments)
    except Error:
        raise
    except Exception as error:
        raise InvalidModelError(f"its runtime cannot load {path}: {gist(error)}") from None
    return runtime
