"""Sets of inputs that the source accepts, each with the source's results."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice, product
from typing import TypeVar

import numpy as np

from kerf.errors import InvalidModelError, UsageError
from kerf.verification import layouts, values
from kerf.verification.findings import show_shape
from kerf.verification.interface import Input, Interface
from kerf.verification.isolation import EndedError, in_fork, spare_memory
from kerf.verification.layouts import Axes
from kerf.verification.measures import is_float
from kerf.verification.settings import Array, Settings
from kerf.verification.sizes import Shapes, Sizes
from kerf.verification.source import GROWING, RefusedError, Session, TooLargeError

T = TypeVar("T")

MOST_READINGS = 24
FIRST_MEMORY, MOST_MEMORY, MEMORY_STEP = 64 << 20, 4 << 30, 4


@dataclass(frozen=True)
class Reading:
    """One way in which the file's inputs may stand for the source's."""

    axes: Mapping[str, Axes]
    groups: Mapping[str, int]  # inputs of which the source takes this many samples at a time

    def run(self, session: Session, feeds: Mapping[str, Array]) -> dict[str, Array]:
        if not self.groups:
            return session.run(feeds)
        counts = {len(feeds[name]) / size for name, size in self.groups.items()}
        if len(counts) > 1 or not (count := counts.pop()).is_integer() or not count:
            raise RefusedError("the batch is no multiple of the source's")
        parts = {name: np.split(feeds[name], int(count)) for name in self.groups}
        runs = [
            session.run({**feeds, **{name: part[i] for name, part in parts.items()}})
            for i in range(int(count))
        ]
        return {
            name: np.concatenate([np.atleast_1d(run[name]) for run in runs]) for name in runs[0]
        }


@dataclass(frozen=True)
class Case:
    reals: list[Array]  # what the application has, for each input
    fed: list[Array]  # to the file
    feeds: dict[str, Array]  # to the source
    expected: dict[str, Array]


def readings(inputs: Sequence[Input], settings: Settings) -> Iterator[Reading]:
    """The likeliest first: converters tend to treat all inputs alike."""
    orders = {entry.name: _orders(entry, settings) for entry in inputs if entry.file}
    alike = [tuple(axes[min(i, len(axes) - 1)] for axes in orders.values()) for i in range(3)]
    for choice in dict.fromkeys([*alike, *islice(product(*orders.values()), MOST_READINGS)]):
        axes = dict(zip(orders, choice, strict=True))
        for groups in _groupings(inputs, axes, settings):
            yield Reading(axes, groups)


def _orders(entry: Input, settings: Settings) -> list[Axes]:
    source = entry.source.shape or ()
    file = source if not entry.file or entry.file.shape is None else entry.file.shape
    if len(file) != len(source):
        shapes = f"{show_shape(source)} in the source, but {show_shape(file)} in the file"
        raise InvalidModelError(f'the input "{entry.name}" is {shapes}')
    stated = layouts.stated(entry.name, len(source), settings)
    return [stated] if stated else layouts.possible(source, file)


def _groupings(
    inputs: Sequence[Input], axes: Mapping[str, Axes], settings: Settings
) -> list[dict[str, int]]:
    """A changed static batch comes from --batch, which keeps samples apart, or from --shape."""
    changed, dynamic = {}, {}
    for entry in inputs:
        if entry.file and entry.file.shape and entry.source.shape:
            own, size = entry.source.shape[0], entry.file.shape[axes[entry.name].index(0)]
            if isinstance(own, str):
                dynamic[entry.name] = 1
            elif own and own != size:
                changed[entry.name] = own
    if changed:
        return [changed, {}]
    return [{}, dynamic] if dynamic and settings.batch else [{}]


class Cases:
    """Raises UsageError if the options do not suit this reading."""

    def __init__(
        self, interface: Interface, session: Session, reading: Reading, settings: Settings
    ):
        self.interface, self.session = interface, session
        self.reading, self.settings = reading, settings
        self.notices: list[str] = []
        self.sizes = Sizes(interface.inputs, reading.axes, settings)
        self.samples = {name: self._samples(name, data) for name, data in settings.feed.items()}
        self.frozen = {n: x for n, x in settings.freeze.items() if n in interface.dtypes}
        for name, value in self.frozen.items():
            self._size_frozen(name, value)
        self.is_generating = len(self.samples) + len(self.frozen) < len(interface.inputs)
        self.sized_by_values = interface.graph.sized_by_values(interface.dtypes, interface.computed)
        self._may_explode = self.is_generating and any(
            node.op_type in GROWING for node in self.sized_by_values
        )
        self._memory = self.most_memory = spare_memory()  # for one run of the source
        if self._may_explode:
            self._memory, self.most_memory = FIRST_MEMORY, min(self.most_memory, MOST_MEMORY)
        self._has_fitted = False
        self._refusal: RefusedError | None = None

    def _samples(self, name: str, data: Array) -> Array:
        """Axis 0 counts the runs. The data may be one, a stack of them, or loose items."""
        own = self.sizes.shapes[name]
        rank, batch = len(own), self.sizes.size(own[0]) if own else None
        stacks = [data[None], data, data[None, None]]
        if batch and data.ndim == rank and len(data) % batch == 0:
            stacks.append(data.reshape(len(data) // batch, batch, *data.shape[1:]))
        stacks = [stack for stack in stacks if stack.ndim == rank + 1 and len(stack)]
        moved = [np.moveaxis(stack, -1, 2) for stack in stacks if rank >= 3]
        for index, stack in enumerate(stacks + moved):
            if self.sizes.fits(name, stack.shape[1:]):
                if index >= len(stacks):
                    self.notices.append(f'the data for "{name}" are taken to be channels-last')
                self.sizes.restrict(name, [(size, size) for size in stack.shape[1:]])
                return stack
        shapes = f"{show_shape([self.sizes.size(dim) for dim in own])}, but its data are"
        raise UsageError(f'"{name}" is {shapes} {show_shape(data.shape)}')

    def _size_frozen(self, name: str, value: Array) -> None:
        """A list's length settles one dynamic size."""
        sizes = [self.sizes.size(dim) for dim in self.sizes.shapes[name]]
        if value.ndim > 1 or (value.ndim and not sizes and value.size > 1):
            self.sizes.shapes[name] = self.sizes.shapes[name] or list(value.shape)
            self.sizes.restrict(name, [(size, size) for size in value.shape])
        elif value.ndim:
            rest = value.size // max(math.prod(size for size in sizes if size), 1)
            shape = [rest if size is None else size for size in sizes]
            if math.prod(shape) != value.size:
                raise UsageError(f'"{name}" is {show_shape(sizes)}, but has {value.size} values')
            self.sizes.restrict(name, [(size, size) for size in shape])

    def find(self) -> list[Case]:
        """Raises RefusedError if the source takes none."""
        counts = {len(stack) for stack in self.samples.values()} - {1}
        if len(counts) > 1:
            raise UsageError("the inputs' data must have the same number of samples")
        wanted = counts.pop() if counts else self.settings.runs if self.is_generating else 1
        telling, dull = list[Case](), list[Case]()
        for shapes in self.sizes.proposals(max(self.reading.groups.values(), default=1)):
            if case := self._case(shapes, len(telling)):
                (telling if self._is_telling(case) else dull).append(case)
            if len(telling) == wanted or len(dull) == 2 * wanted:
                break
        if not (cases := telling or dull[:1]):
            raise self._refusal or RefusedError("no sizes were found to try")
        accepted = [{name: x.shape for name, x in case.feeds.items()} for case in cases]
        for run in range(len(cases), wanted):
            if case := self._case(accepted[run % len(accepted)], run):
                cases.append(case)
            elif not self.is_generating:
                raise RefusedError(f"sample {run}: {self._refusal}")
        return cases

    def _is_telling(self, case: Case) -> bool:
        outputs = [case.expected[name] for name in self.interface.computed]
        return all(x.size and not (is_float(x.dtype) and np.isnan(x).any()) for x in outputs)

    def _case(self, shapes: Shapes, run: int) -> Case | None:
        """In the first style that gives telling results, or else in the first that gives any.
        Generated values can ask for any size, so memory is granted only until some style fits."""
        inputs, fallback, tried = self.interface.inputs, None, list[list[Array]]()
        is_too_large = False
        for style in values.STYLES:
            random = np.random.default_rng([self.settings.seed, run])
            reals = [self._reals(entry, shapes, run, style, random) for entry in inputs]
            if any(all(map(np.array_equal, reals, earlier)) for earlier in tried):
                continue
            tried.append(reals)
            try:
                case = self.case_of(reals)
            except TooLargeError:
                is_too_large = True
                continue
            except RefusedError as refusal:
                self._refusal = self._refusal or refusal
                continue
            self._has_fitted = True
            if self._is_telling(case):
                return case
            fallback = fallback or case
        if fallback or not is_too_large:
            return fallback
        if self._memory < self.most_memory and not self._has_fitted:
            self._memory = min(self._memory * MEMORY_STEP, self.most_memory)
            return self._case(shapes, run)
        self._refusal = RefusedError(f"it needs more than {self._memory / 2**30:.1f} GiB")
        return None

    def _reals(
        self,
        entry: Input,
        shapes: Shapes,
        run: int,
        style: values.Style,
        random: np.random.Generator,
    ) -> Array:
        if (stack := self.samples.get(entry.name)) is not None:
            return np.asarray(stack[run % len(stack)])
        if (value := self.frozen.get(entry.name)) is not None:
            shape = shapes[entry.name]
            return value.reshape(shape) if value.ndim else np.broadcast_to(value, shape)
        graph = self.interface.graph
        return np.asarray(values.generate(entry, shapes, style, graph, self.settings, random))

    def case_of(
        self, reals: list[Array], session: Session | None = None, is_risky: bool = False
    ) -> Case:
        fed, feeds = [], {}
        for entry, array in zip(self.interface.inputs, reals, strict=True):
            typed = values.for_file(array, entry)
            feeds[entry.name] = values.for_source(typed, entry, self.settings)
            if entry.file:
                fed.append(typed.transpose(self.reading.axes[entry.name]).copy())
        run = partial(self.reading.run, session or self.session, feeds)
        return Case(reals, fed, feeds, self.guarded(run, is_risky))

    def guarded(self, run: Callable[[], T], is_risky: bool = False) -> T:
        """Runs the source, in a process of its own if it may crash or exhaust memory."""
        try:
            return in_fork(run, self._memory) if is_risky or self._may_explode else run()
        except EndedError as end:
            raise RefusedError(f"it crashes: {end}") from None
