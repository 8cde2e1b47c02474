"""Values for an input: generated to suit it, and then as the file and the source each take them."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kerf.errors import UsageError
from kerf.verification.interface import Input
from kerf.verification.layouts import channel_label
from kerf.verification.measures import is_float
from kerf.verification.runtimes import Port
from kerf.verification.settings import UNNAMED, Array, Settings
from kerf.verification.source import Graph, attribute

Shape = tuple[int, ...]
# A file holds the bits of the one in the other.
UNSIGNED_AS_SIGNED = (np.dtype(np.uint64), np.dtype(np.int64))
KEEP_VALUES = {
    *("Cast", "Concat", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Split"),
    *("Squeeze", "Tile", "Transpose", "Unsqueeze", "Where"),
}
ONE_AXIS_LOOKUPS = ("Gather", "GatherElements", "ScatterElements", "Scatter")


@dataclass(frozen=True)
class Style:
    """For inputs whose meaning is unknown. A later one serves if the source fails, or gives NaN."""

    is_positive: bool
    integers: tuple[int, int]


STYLES = [Style(False, (0, 9)), Style(True, (1, 3)), Style(True, (1, 1)), Style(True, (0, 0))]


def generate(
    entry: Input,
    shapes: Mapping[str, Shape],
    style: Style,
    graph: Graph,
    settings: Settings,
    random: np.random.Generator,
) -> Array:
    """What an application would feed, as real numbers in the source's axis order."""
    drawn = _draw(entry, shapes, style, graph, settings, random)
    if entry.name not in settings.range:
        return drawn
    low, high = settings.range[entry.name]
    if is_whole := drawn.dtype.kind != "f":
        low, high = math.ceil(low), math.floor(high)
    folded = low + np.abs(drawn.astype(type(low))) % (high - low + is_whole or 1) * (high > low)
    return np.asarray(np.where((drawn >= low) & (drawn <= high), drawn, folded))


def _draw(
    entry: Input,
    shapes: Mapping[str, Shape],
    style: Style,
    graph: Graph,
    settings: Settings,
    random: np.random.Generator,
) -> Array:
    shape, dtype, file = shapes[entry.name], entry.source.dtype, entry.file or entry.source
    chosen = settings.values.get(
        entry.name, settings.values.get(UNNAMED) if is_float(dtype) else None
    )
    if chosen and is_float(dtype):
        return random.uniform(*chosen, shape)
    if chosen:
        return random.integers(round(chosen[0]), round(chosen[1]), shape, endpoint=True)
    if not is_float(dtype) and (rows := min(_tables(entry.name, graph, shapes), default=0)):
        rows = min(
            rows,
            *(
                np.iinfo(t).max + 1
                for t in (np.int32, dtype, file.dtype)
                if np.dtype(t).kind in "iu"
            ),
        )
        # Without repeats if it can be, since a scatter's result would then be undefined.
        return np.asarray(random.choice(rows, shape, replace=math.prod(shape) > rows))
    if shape and re.search(r"(att\w*|input|padding|^)_?mask", entry.name.lower()):
        lengths = random.integers(shape[-1] // 2, shape[-1] + 1, (*shape[:-1], 1))
        return np.arange(shape[-1]) < np.maximum(lengths, 1)
    if dtype.kind == "b":
        return np.asarray(random.random(shape) < 0.5)
    if not is_float(dtype):
        is_bytes = dtype.itemsize == 1 and style is STYLES[0]
        low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if is_bytes else style.integers
        return random.integers(low, high, shape, endpoint=True)
    if file.span:  # calibration leaves about four deviations on each side
        middle, deviation = sum(file.span) / 2, (file.span[1] - file.span[0]) / 8
        noise = np.clip(random.standard_normal(shape), -4, 4)
        return np.asarray(middle + deviation * (np.abs(noise) if style.is_positive else noise))
    if not is_float(file.dtype):
        return random.integers(128 if file.dtype == np.int8 else 256, size=shape)
    normalized = (
        random.uniform(0.1, 1, shape) if style.is_positive else random.standard_normal(shape)
    )
    mean, scale = _normalization(entry, shape, settings)
    return np.asarray(normalized * scale + mean)


def _tables(name: str, graph: Graph, shapes: Mapping[str, Shape]) -> Iterator[int]:
    """The length of each axis that this input's values index."""
    pending, seen = [name], {name}
    while pending:
        name = pending.pop()
        for node in graph.readers[name]:
            if node.input[1:2] == [name] and re.match("Gather|Scatter", node.op_type):
                yield from _indexed_sizes(node, graph, shapes)
            elif node.op_type == "OneHot" and (depth := graph.constant(node.input[1])) is not None:
                yield int(depth.item())
            elif node.op_type in KEEP_VALUES:
                data = {"Concat": node.input, "Where": node.input[1:]}.get(
                    node.op_type, node.input[:1]
                )
                pending += [out for out in node.output if name in data and out not in seen]
                seen.update(pending)


def _indexed_sizes(node: Any, graph: Graph, shapes: Mapping[str, Shape]) -> list[int]:
    table, indices = graph.port(node.input[0]), graph.port(node.input[1])
    dims: Sequence[int | str] = shapes.get(node.input[0]) or (table and table.shape) or ()
    if node.op_type in ONE_AXIS_LOOKUPS:
        dims = dims[attribute(node, "axis", 0) :][:1]
    else:
        depth = indices.shape[-1] if indices and indices.shape else None
        dims = dims[attribute(node, "batch_dims", 0) :][: depth if isinstance(depth, int) else None]
    symbols = {
        dim: size
        for name, shape in shapes.items()
        if (port := graph.port(name))
        for dim, size in zip(port.shape or (), shape, strict=False)
    }
    return [
        dim if isinstance(dim, int) else symbols[dim]
        for dim in dims
        if isinstance(dim, int) or dim in symbols
    ]


def for_file(reals: Array, entry: Input) -> Array:
    """In the file's dtype, still in the source's axis order."""
    file = entry.file or entry.source
    if file.encoding and is_float(entry.source.dtype):
        reals = reals / file.encoding.scale + file.encoding.zero
    if (entry.source.dtype, file.dtype) == UNSIGNED_AS_SIGNED:
        return np.asarray(reals).astype(np.uint64).view(np.int64)
    if file.dtype.kind in "iu" and reals.dtype.kind == "f":
        reals = np.clip(np.rint(reals), np.iinfo(file.dtype).min, np.iinfo(file.dtype).max)
    elif file.dtype.kind in "iu" and (reals.astype(file.dtype) != reals).any():
        raise UsageError(f'the values for "{entry.name}" do not fit its type, {file.dtype}')
    return np.asarray(reals).astype(file.dtype)


def as_reals(array: Array, file: Port, source_dtype: np.dtype[Any]) -> Array:
    """Integers that the source has too are plain numbers, whatever scale the file gives them."""
    if (source_dtype, file.dtype) == UNSIGNED_AS_SIGNED:
        return array.view(np.uint64)
    return file.encoding.decode(array) if file.encoding and is_float(source_dtype) else array


def for_source(fed: Array, entry: Input, settings: Settings) -> Array:
    """What the source must get, if the file gets this. So rounding the input is no error."""
    array = as_reals(fed, entry.file or entry.source, entry.source.dtype)
    if entry.name in settings.reverse_channels:
        array = np.flip(array, _channel_axis(entry, array.shape, 3, settings))
    if entry.name in settings.mean or entry.name in settings.scale:
        mean, scale = _normalization(entry, array.shape, settings)
        array = (array.astype(np.float64) - mean) / scale
    return np.asarray(array).astype(entry.source.dtype)


def _normalization(entry: Input, shape: Shape, settings: Settings) -> tuple[Array, Array]:
    def along_channels(numbers: Array) -> Array:
        if numbers.size == 1:
            return numbers.reshape(())
        axis = _channel_axis(entry, shape, numbers.size, settings)
        return numbers.reshape(-1, *[1] * (len(shape) - axis - 1))

    mean, scale = (
        settings.mean.get(entry.name, np.zeros(1)),
        settings.scale.get(entry.name, np.ones(1)),
    )
    return along_channels(mean), along_channels(scale)


def _channel_axis(entry: Input, shape: Shape, count: int, settings: Settings) -> int:
    label = channel_label(entry.name, len(shape), settings)
    for sizes in (entry.source.shape or (), shape):  # a dynamic axis may have that size by chance
        axes = [axis for axis, size in enumerate(sizes) if size == count and label in (axis, None)]
        if len(axes) > 1 and len(shape) > 3:
            axes = [axis for axis in axes if axis]
        if len(axes) == 1:
            return axes[0]
    raise UsageError(
        f'cannot tell which axis of "{entry.name}" has its {count} channels\n'
        f"  try: a label for the source's axes, as in --layout {entry.name}=nchw"
    )
