"""The shapes to try, in the source's axis order."""

import math
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence

from kerf.errors import UsageError
from kerf.verification.findings import show_shape
from kerf.verification.interface import Input
from kerf.verification.layouts import Axes, inverse
from kerf.verification.settings import ANY_SIZE, Bounds, Settings, check_names

Shapes = dict[str, tuple[int, ...]]

NEW_BATCH = "batch"
MOST_ELEMENTS = 2**22
# A batch, a size for the first other symbol, and a step to the next one's. Unequal and odd sizes
# show more faults; the later rungs suit models that need equal sizes, multiples, or large images.
LADDER = [
    *[(2, 33, 2), (1, 64, 32), (3, 7, 2), (3, 32, 0), (2, 64, 0), (2, 3, 1)],
    *[(2, size, 0) for size in (12, 8, 4, 2)],
    *[(1, size, 0) for size in (128, 224, 256, 96, 16, 3, 1, 320, 512, 640)],
]


class Sizes:
    """Each axis has a size, or a symbol that has bounds. Raises UsageError if flags contradict."""

    def __init__(self, inputs: Sequence[Input], axes: Mapping[str, Axes], settings: Settings):
        self.bounds: dict[str, Bounds] = {}
        self.shapes = {entry.name: self._shape(entry, axes.get(entry.name)) for entry in inputs}
        known = [n for entry in inputs for n in entry.source.shape or () if isinstance(n, str)]
        symbols = {settings.batch or NEW_BATCH: self._batch_symbol()} | {n: n for n in known}
        check_names("dim", settings.dim, symbols, "symbol of an input")
        for name, bounds in settings.dim.items():
            self._limit(symbols.get(name, name), bounds)
        for name, shape in settings.shape.items():
            self.restrict(name, shape)
        dims = dict.fromkeys(dim for shape in self.shapes.values() for dim in shape)
        frozen = {dim for name in settings.freeze for dim in self.shapes.get(name, ())}
        self._may_be_zero = [  # now, before the sizes of --feed narrow the bounds
            dim
            for dim in dims
            if isinstance(dim, str)
            and dim not in frozen
            and self.size(dim) is None
            and self.bounds.get(dim, ANY_SIZE)[0] == 0
        ]

    def _batch_symbol(self) -> str:
        first = max(self.shapes.values(), key=len, default=[])[:1]
        return next((size for size in first if isinstance(size, str)), NEW_BATCH)

    def _shape(self, entry: Input, axes: Axes | None) -> list[int | str]:
        shape = list(entry.source.shape or ())
        for axis, bounds in entry.source.bounds.items():
            self._limit(str(shape[axis]), bounds)
        if not entry.file or entry.file.shape is None or axes is None:
            return shape
        for axis, place in enumerate(inverse(axes)):
            own, size = shape[axis], entry.file.shape[place]
            if isinstance(size, int):
                shape[axis] = size
                if isinstance(own, str):
                    self.bounds[own] = (size, size)
            elif isinstance(own, str) or axis == 0:
                shape[axis] = symbol = own if isinstance(own, str) else NEW_BATCH
                self._limit(symbol, entry.file.bounds.get(place, ANY_SIZE))
        return shape

    def _limit(self, symbol: str, bounds: Bounds) -> None:
        low, high = self.bounds.get(symbol, ANY_SIZE)
        if bounds[0] > high or bounds[1] < low:
            have = f"{low}" if low == high else f"from {low} to {high}"
            raise UsageError(f'"{symbol}" is {have} in the file, or by another option')
        self.bounds[symbol] = (max(low, bounds[0]), min(high, bounds[1]))

    def size(self, dim: int | str) -> int | None:
        low, high = (dim, dim) if isinstance(dim, int) else self.bounds.get(dim, ANY_SIZE)
        return low if low == high else None

    def fits(self, name: str, shape: Sequence[int]) -> bool:
        own = [self.size(dim) for dim in self.shapes[name]]
        return len(own) == len(shape) and all(
            a in (b, None) for a, b in zip(own, shape, strict=True)
        )

    def restrict(self, name: str, shape: Sequence[Bounds]) -> None:
        own = self.shapes[name]
        pairs = list(zip(own, shape, strict=False))
        if len(own) != len(shape) or any(
            isinstance(n, int) and not a <= n <= b for n, (a, b) in pairs
        ):
            given = show_shape([low if low == high else None for low, high in shape])
            raise UsageError(f'"{name}" is {show_shape(own)} in the source\'s order, not {given}')
        for dim, bounds in pairs:
            if isinstance(dim, str):
                self._limit(dim, bounds)

    def proposals(self, batch_unit: int = 1) -> Iterator[Shapes]:
        """Distinct shapes for all inputs, the most telling first."""
        inner = {dim for shape in self.shapes.values() for dim in shape[1:]}
        batches = {shape[0] for shape in self.shapes.values() if len(shape) > 1} - inner | {
            NEW_BATCH
        }
        dims = dict.fromkeys(dim for shape in self.shapes.values() for dim in shape)
        symbols, seen = [dim for dim in dims if isinstance(dim, str)], []
        for batch, size, step in LADDER:
            chosen = {}
            for symbol in symbols:
                low, high = self.bounds.get(symbol, ANY_SIZE)
                is_batch = symbol in batches
                chosen[symbol] = min(max(batch * batch_unit if is_batch else size, low), high)
                size += step * (not is_batch and low < high)
            shapes = {
                name: tuple(self._evaluate(dim, chosen) for dim in shape)
                for name, shape in self.shapes.items()
            }
            if shapes not in seen and not self._is_needlessly_large(shapes):
                seen.append(shapes)
                yield shapes

    def shrinkable(self) -> list[tuple[str, ...]]:
        """Sets of symbols that may be 0: those in one place of like inputs, which may be equal
        under several names, and then each alone."""
        symbols, places = set[int | str](), defaultdict[tuple[int, int], set[int | str]](set)
        for shape in self.shapes.values():
            symbols.update(shape)
            for axis, dim in enumerate(shape):
                places[len(shape), axis].add(dim)
        free = [dim for dim in self._may_be_zero if _terms(dim, symbols) == [dim]]
        groups = [tuple(dim for dim in free if dim in place) for place in places.values()]
        return list(filter(None, dict.fromkeys(groups + [(dim,) for dim in free])))

    def of_symbols(self, shapes: Shapes) -> dict[str, int]:
        pairs = (zip(own, shapes[name], strict=True) for name, own in self.shapes.items())
        return {dim: size for axes in pairs for dim, size in axes if isinstance(dim, str)}

    def shrunk(self, usual: Shapes, symbols: Container[str], most: int) -> Shapes:
        chosen = self.of_symbols(usual)
        losses = {dim: max(size - most, 0) for dim, size in chosen.items() if dim in symbols}
        sizes = {
            dim: max(size - sum(losses.get(term, 0) for term in _terms(dim, chosen)), 0)
            for dim, size in chosen.items()
        }
        return {
            name: tuple(dim if isinstance(dim, int) else sizes[dim] for dim in shape)
            for name, shape in self.shapes.items()
        }

    def _evaluate(self, dim: int | str, chosen: Mapping[str, int]) -> int:
        if isinstance(dim, int):
            return dim
        terms = _terms(dim, chosen) if self.size(dim) is None else [dim]
        return sum(chosen[term] if term in chosen else int(term) for term in terms)

    def _is_needlessly_large(self, shapes: Shapes) -> bool:
        for name, shape in shapes.items():
            lows = (
                n if isinstance(n, int) else self.bounds.get(n, ANY_SIZE)[0]
                for n in self.shapes[name]
            )
            if math.prod(shape) > max(MOST_ELEMENTS, 4 * math.prod(low or 1 for low in lows)):
                return True
        return False


def _terms(dim: str, symbols: Container[object]) -> list[str]:
    """Exporters name a mask's length "past + sequence"."""
    terms = [term.strip() for term in dim.split("+")]
    is_sum = len(terms) > 1 and all(term in symbols or term.isdecimal() for term in terms)
    return terms if is_sum else [dim]
