"""The options, from the texts of flags or from keywords. The library reads those that `convert`
takes too, so that they have one grammar."""

import json
import math
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from kerf._library import library
from kerf._options import options_of, texts
from kerf.conversion import c_string, new_job, require_success
from kerf.errors import FileError, UsageError

Array = NDArray[Any]
T = TypeVar("T")
Bounds = tuple[int, int]

ANY_SIZE: Bounds = (0, 2**31 - 1)
UNNAMED = ""  # the key of a value that was given without NAME=
SCHEMES = ("float32", "fp16", "dynamic", "int16x8", "int8", "int4")  # each outweighs those before
SHARED = options_of("verify")


@dataclass
class Settings:
    """A field for each flag. Those that take NAME=VALUE are dictionaries."""

    feed: dict[str, Array] = field(default_factory=dict)
    values: dict[str, tuple[float, float]] = field(default_factory=dict)
    range: dict[str, tuple[float, float]] = field(default_factory=dict)
    shape: dict[str, list[Bounds]] = field(default_factory=dict)
    dim: dict[str, Bounds] = field(default_factory=dict)
    freeze: dict[str, Array] = field(default_factory=dict)
    mean: dict[str, Array] = field(default_factory=dict)
    scale: dict[str, Array] = field(default_factory=dict)
    layout: dict[str, list[list[str]]] = field(default_factory=dict)
    reverse_channels: list[str] = field(default_factory=list)
    channels_last: list[str] = field(default_factory=list)
    input: list[str] = field(default_factory=list)
    output: list[str] = field(default_factory=list)
    state: dict[str, str] = field(default_factory=dict)
    entry: dict[str, str] = field(default_factory=dict)
    signature: str | None = None
    batch: str | None = None
    quantize: str | None = None
    profile: str | None = None
    assume_float32: bool = False
    runs: int = 3
    seed: int = 0
    atol: float | None = None
    rtol: float | None = None
    min_snr: float | None = None

    @classmethod
    def from_keywords(cls, options: Mapping[str, object]) -> "Settings":
        settings = cls()
        for key, value in options.items():
            if key == "feed" and value is not None:
                feeds = value if isinstance(value, Mapping) else {UNNAMED: value}
                for name, data in feeds.items():
                    settings.feed[name] = np.asarray(data) if _is_array(data) else _load(data)
            else:
                for text in texts(value):
                    settings.set(key.replace("_", "-"), text)
        return settings

    def set(self, flag: str, text: str | None) -> None:
        key = flag.replace("-", "_")
        if key not in vars(self):
            flags = [name.replace("_", "-") for name in vars(self)]
            raise UsageError(f"verify does not take --{flag}{suggestion(flag, flags)}")
        if key == "quantize" and (text or "").strip().lower() == "float32":
            self.quantize = "float32"  # a tolerance here, but no scheme to `convert`
        elif key.replace("_", "-") in SHARED:
            for name, value in _read(key.replace("_", "-"), text).items():
                self._store(key, name, _FROM_JSON[key](value) if key in _FROM_JSON else value)
        elif text is None:
            raise UsageError(f"--{flag} needs a value")
        else:
            name, _, value = text.rpartition("=") if key == "values" else (UNNAMED, "", text)
            try:
                self._store(key, name.strip(), _OWN[key](value.strip()))
            except (ValueError, OverflowError) as error:
                raise UsageError(f"--{flag} cannot take {text!r}: {error}") from None

    def _store(self, key: str, name: str, value: object) -> None:
        held = getattr(self, key)
        if isinstance(held, dict):
            held[name] = value
        elif isinstance(held, list):
            held.append(name)
        else:
            setattr(self, key, value)


def suggestion(name: str, known: Iterable[str]) -> str:
    nearest = get_close_matches(name, list(known), n=1)
    return f'\n  try: "{nearest[0]}"' if nearest else ""


def check_names(flag: str, given: Iterable[str], known: Collection[str], kind: str) -> None:
    for name in given:
        if name != UNNAMED and name not in known:
            listed = f"\n  try one of: {', '.join(known)}" if 0 < len(known) <= 12 else ""
            hint = suggestion(name, known) or listed
            raise UsageError(f'--{flag} names "{name}", which is no {kind}{hint}')


def by_name(flag: str, given: Mapping[str, T], names: Collection[str], kind: str) -> dict[str, T]:
    """With a value that has no name put under the only one that there is."""
    check_names(flag, given, names, kind)
    if UNNAMED in given and len(names) != 1:
        raise UsageError(f"--{flag} needs NAME=, unless there is just one {kind}")
    return {name or next(iter(names)): value for name, value in given.items()}


def _is_array(data: object) -> bool:
    return hasattr(data, "__array__") or isinstance(data, list | int | float)


def _load(path: Any) -> Array:
    try:
        array = np.load(path)
    except (OSError, ValueError, EOFError) as error:
        raise FileError(f"cannot read {path} as a .npy file: {error}") from None
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "biuf":
        raise FileError(f"{path} must be a .npy file of numbers")
    return array


def _read(flag: str, text: str | None) -> Any:
    with new_job() as job:
        value = None if text is None else c_string(text)
        require_success(job, library.kr_read_option(job, c_string(flag), value))
        return json.loads(os.fsdecode(library.kr_job_report(job)))


def _array(read: Any) -> Array:
    return np.array(read["elements"], read["dtype"]).reshape(read["shape"])


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError("it must be finite")
    return number


def _at_least(least: int, parse: Callable[[str], float]) -> Callable[[str], float]:
    def parse_within(text: str) -> float:
        if (number := parse(text)) < least:
            raise ValueError(f"it must be at least {least}")
        return number

    return parse_within


def _interval(text: str) -> tuple[float, float]:
    ends = [
        _finite(end)
        for end in (text.split("..") if ".." in text else re.findall(r"[^\s,\[\]()]+", text))
    ]
    if len(ends) not in (1, 2) or ends[0] > ends[-1]:
        raise ValueError("write a number, or a range such as 0..255")
    return ends[0], ends[-1]


_FROM_JSON: dict[str, Callable[[Any], object]] = {
    "feed": _load,
    "shape": lambda sizes: [tuple(bounds) for bounds in sizes],
    "dim": tuple,
    "range": tuple,
    "freeze": lambda value: _load(value) if isinstance(value, str) else _array(value),
    "mean": _array,
    "scale": _array,
    "layout": lambda sides: [[axis.replace("*", "...") for axis in side] for side in sides],
}
_OWN: dict[str, Callable[[str], object]] = {
    "values": _interval,
    "runs": _at_least(1, int),
    "seed": _at_least(0, int),
    "atol": _at_least(0, _finite),
    "rtol": _at_least(0, _finite),
}
