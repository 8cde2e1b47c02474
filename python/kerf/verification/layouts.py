"""The orders in which a file may hold a tensor's axes: it has numpy.transpose(source, axes)."""

from collections.abc import Sequence
from itertools import islice, permutations

from kerf.errors import UsageError
from kerf.verification.settings import UNNAMED, Settings

Axes = tuple[int, ...]
Shape = Sequence[int | str]

MOST_ORDERS = 24
HIGHEST_SEARCHED_RANK = 7


def unmoved(rank: int) -> Axes:
    return tuple(range(rank))


def inverse(axes: Axes) -> Axes:
    return tuple(map(axes.index, range(len(axes))))


def moved(rank: int, axis: int, place: int) -> Axes:
    axes = [other for other in range(rank) if other != axis]
    return (*axes[:place], axis, *axes[place:])


def channel_label(name: str, rank: int, settings: Settings) -> int | None:
    letters = _letters(name, rank, settings.layout[name][0]) if name in settings.layout else []
    return letters.index("c") if "c" in letters else None


def stated(name: str, rank: int, settings: Settings) -> Axes | None:
    """The order that flags give."""
    if len(sides := settings.layout.get(name, [])) == 2:
        before, after = (_letters(name, rank, side) for side in sides)
        return tuple(map(before.index, after))
    if rank >= 3 and {name, UNNAMED} & {*settings.channels_last}:
        label = channel_label(name, rank, settings)
        return moved(rank, 1 if label is None else label, rank - 1)
    return None


def possible(source: Shape, file: Shape) -> list[Axes]:
    """The usual orders that the sizes allow, or failing those any others. The batch may differ."""
    rank = len(source)
    usual = [unmoved(rank)]
    if rank >= 3:
        usual = list(dict.fromkeys([*usual, moved(rank, 1, rank - 1), moved(rank, rank - 1, 1)]))
    misfits = [_misfit(source[1:], file[1:], [axis - 1 for axis in axes[1:]]) for axes in usual]
    best = [axes for axes, misfit in zip(usual, misfits, strict=True) if misfit == min(misfits)]
    if rank > HIGHEST_SEARCHED_RANK or any(_misfit(source, file, axes) == (0, 0) for axes in best):
        return _distinct(best, source)
    others = (axes for axes in permutations(range(rank)) if _misfit(source, file, axes) == (0, 0))
    return _distinct([*islice(others, MOST_ORDERS), *best], source)


def _misfit(source: Shape, file: Shape, axes: Sequence[int]) -> tuple[int, int]:
    """How many of the source's static sizes would be others, and how many dynamic."""
    pairs = [(source[axis], size) for axis, size in zip(axes, file, strict=True)]
    changed = [size for own, size in pairs if isinstance(own, int) and own != size]
    return sum(isinstance(n, int) for n in changed), sum(isinstance(n, str) for n in changed)


def _distinct(orders: list[Axes], shape: Shape) -> list[Axes]:
    """Exchanging axes of one element changes nothing."""
    kept: dict[tuple[int, ...], Axes] = {}
    for axes in orders:
        kept.setdefault(tuple(-1 if shape[axis] == 1 else axis for axis in axes), axes)
    return list(kept.values())


def _letters(name: str, rank: int, layout: list[str]) -> list[str]:
    """One for each axis; those without a letter are numbered in order."""
    text = "".join(layout).replace("...", "?" * (rank + 1 - len(layout)))
    if len(text) != rank:
        raise UsageError(f'--layout {"".join(layout)} does not suit "{name}", of rank {rank}')
    return [str(text.count("?", 0, i)) if c == "?" else c for i, c in enumerate(text)]
