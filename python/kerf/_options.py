"""Python values as the texts of the command's flags. The library knows which flags there are."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from kerf._library import Option, library
from kerf.errors import UsageError


def options_of(command: str) -> dict[str, Option]:
    """By name, the rows of the library's table that a command takes."""
    rows = takewhile(lambda row: row.name, map(library.kr_option_at, count()))
    return {row.name.decode(): row for row in rows if command in row.commands.decode().split(", ")}


def texts(value: object) -> Iterator[str | None]:
    """A text for each time that the flag is given, or None if it is given bare."""
    if value is None or isinstance(value, bool | np.bool_):
        if value:
            yield None
    elif isinstance(value, Mapping):
        yield from (f"{name}={as_text(item)}" for name, item in value.items())
    elif _is_words(value):
        yield from map(as_text, value)  # type: ignore[call-overload]
    else:
        yield as_text(value)


def _is_word(value: object) -> bool:
    return isinstance(value, str | bytes | os.PathLike)


def _is_words(value: object) -> bool:
    return isinstance(value, list | tuple | set | frozenset) and all(map(_is_word, value))


def as_text(value: Any) -> str:
    if _is_word(value):
        return os.fsdecode(value)
    if isinstance(value, type):
        return np.dtype(value).name
    if isinstance(value, list | tuple):
        return f"[{','.join(map(as_text, value))}]"
    if hasattr(value, "__array__"):
        return as_text(np.asarray(value).tolist())
    return "?" if value is None else str(value)


def stored_samples(data: Any, place: Path) -> object:
    """A calibration or feed option, with all that is in memory saved under the new `place`."""
    if _is_word(data) or (_is_words(data) and data):
        return data
    if isinstance(data, Mapping):
        place.mkdir()
        return {name: stored_samples(data[name], place / str(i)) for i, name in enumerate(data)}
    if hasattr(data, "__array__"):
        return _save(data, place)
    if isinstance(data, Iterable):
        return _save_each(data, place)
    raise UsageError(f"calibration takes a path, arrays or samples, not {type(data).__name__}")


def _save_each(samples: Iterable[Any], place: Path) -> object:
    """A folder for each input, with a file for each sample."""
    folders: dict[object, Path] = {}
    for index, sample in enumerate(samples):
        arrays = sample if isinstance(sample, Mapping) else {None: sample}
        folders = folders or {name: place / str(i) for i, name in enumerate(arrays)}
        if not arrays or arrays.keys() != folders.keys():
            raise UsageError(f"calibration sample {index} must name the same inputs as all others")
        for name, folder in folders.items():
            folder.mkdir(parents=True, exist_ok=True)
            _save(arrays[name], folder / f"sample-{index:09}")
    if not folders:
        raise UsageError("the calibration data has no samples")
    return folders.get(None, folders)


def _save(data: object, place: Path) -> Path:
    array, path = np.asarray(data), place.with_suffix(".npy")
    if array.dtype.kind not in "biuf":
        raise UsageError(f"calibration data must be numbers, not {array.dtype}")
    np.save(path, array)
    return path
