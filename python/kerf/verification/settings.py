"""The options, from the texts of flags or from keywords."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from kerf._options import texts
from kerf.errors import FileError, UsageError

Array = NDArray[Any]
T = TypeVar("T")
Bounds = tuple[int, int]

ANY_SIZE: Bounds = (0, 2**31 - 1)
UNNAMED = ""  # the key of a value that was given without NAME=
SCHEMES = ("float32", "fp16", "dynamic", "int16x8", "int8", "int4")  # each outweighs those before


@dataclass
class Settings:
    """A field for each flag. Those that take NAME=VALUE are dictionaries."""

    feed: dict[str, Array] = field(default_factory=dict)
    values: dict[str, tuple[float, float]] = field(default_factory=dict)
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
    batch: str | None = None
    quantize: str | None = None
    profile: str | None = None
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
        if text is None and key not in _NAME_LISTS:
            raise UsageError(f"--{flag} needs a value")
        try:
            self._set(key, text or UNNAMED)
        except (ValueError, OverflowError) as error:
            raise UsageError(f"--{flag} cannot take {text!r}: {error}") from None

    def _set(self, key: str, text: str) -> None:
        if key in _NAME_LISTS:
            getattr(self, key).extend(name.strip() for name in text.split(","))
        elif key in ("input", "output"):
            getattr(self, key).append(text)
        elif key == "layout" and text.rstrip().endswith(")"):
            for name, layout in re.findall(r",?\s*(.*?)\(([^()]*)\)", text):
                self.layout[name] = _layouts(layout)
        elif key in _BY_NAME:
            name, _, value = text.rpartition("=")
            getattr(self, key)[name.strip()] = _BY_NAME[key](value.strip())
        else:
            setattr(self, key, _SINGLE[key](text.strip()))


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


def _words(text: str) -> list[str]:
    return re.findall(r"[^\s,\[\]()]+", text)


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


def _one_of(*choices: str) -> Callable[[str], str]:
    def choose(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"it must be one of {', '.join(choices)}")
        return text.lower()

    return choose


def _bounds(text: str) -> Bounds:
    if text in ("?", "-1"):
        return ANY_SIZE
    low, dots, high = text.partition("..")
    bounds = (int(low or 0), int(high or ANY_SIZE[1])) if dots else (int(low), int(low))
    if not 0 <= bounds[0] <= bounds[1] <= ANY_SIZE[1]:
        raise ValueError("write a size, or a range such as 1..8")
    return bounds


def _interval(text: str) -> tuple[float, float]:
    ends = [_finite(end) for end in (text.split("..") if ".." in text else _words(text))]
    if len(ends) not in (1, 2) or ends[0] > ends[-1]:
        raise ValueError("write a number, or a range such as 0..255")
    return ends[0], ends[-1]


def _per_channel(text: str) -> Array:
    if not _words(text):
        raise ValueError("it needs a number")
    return np.array([_finite(word) for word in _words(text)])


def _divisors(text: str) -> Array:
    if not (numbers := _per_channel(text)).all():
        raise ValueError("it must not be 0")
    return numbers


def _constant(text: str) -> Array:
    """Nesting tells the shape only through its count, since the tensor's own is known."""
    if text.lower().endswith(".npy"):
        return _load(text)
    words = [{"true": "1", "false": "0"}.get(word, word) for word in _words(text.lower())]
    is_whole = all(re.fullmatch(r"[-+]?\d+", word) for word in words)
    numbers = np.array([int(word) if is_whole else float(word) for word in words])
    if text.replace(" ", "").startswith("[["):
        depths = np.cumsum([(c == "[") - (c == "]") for c in text])
        opened = [depth for c, depth in zip(text, depths, strict=True) if c == "["]
        counts = np.append(np.bincount(opened)[1:], len(numbers))
        return numbers.reshape(counts[1:] // counts[:-1])
    return numbers if len(numbers) != 1 or "[" in text else numbers.reshape(())


def _layouts(text: str) -> list[list[str]]:
    sides = [re.findall(r"\.\.\.|[a-z?]", side) for side in re.split(r"->|:", text.lower())]
    if len(sides) > 2 or not sides[0] or sorted(sides[0]) != sorted(sides[-1]):
        raise ValueError("write a layout such as nchw, or two of the same letters: nchw:nhwc")
    return sides


_NAME_LISTS = ("reverse_channels", "channels_last")
_BY_NAME: dict[str, Callable[[str], object]] = {
    "feed": _load,
    "values": _interval,
    "shape": lambda text: [_bounds(word) for word in _words(text)],
    "dim": _bounds,
    "freeze": _constant,
    "mean": _per_channel,
    "scale": _divisors,
    "layout": _layouts,
}
_SINGLE: dict[str, Callable[[str], object]] = {
    "batch": str,
    "quantize": _one_of(*SCHEMES),
    "profile": _one_of("cpu", "gpu", "micro", "ethos-u"),
    "runs": _at_least(1, int),
    "seed": _at_least(0, int),
    "atol": _at_least(0, _finite),
    "rtol": _at_least(0, _finite),
    "min_snr": _finite,
}
