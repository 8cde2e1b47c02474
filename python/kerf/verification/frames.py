"""A model with variables, as a function of its inputs alone."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from kerf.verification.runtimes import Port, Runtime
from kerf.verification.settings import Array, Settings
from kerf.verification.source import Graph, Session

FRAMES = 3  # the last has read what an earlier one wrote, which had read the first values


class Frames(Runtime):
    """A run loads the file, gives it the same inputs for a few frames, and returns the last.

    A file that has an input and an output for each variable gets those fed back.
    """

    def __init__(self, load: Callable[[], Runtime], source: Graph) -> None:
        self._load, self._file, self._source = load, load(), source
        self.version = self._file.version
        results = {port.name for port in self._file.outputs}
        self._states = {
            port.name: _first_value(port, source.variables or {})
            for port in self._file.inputs
            if f"{port.name}_next" in results and port.name not in source.inputs
        }
        self.inputs = [port for port in self._file.inputs if port.name not in self._states]
        hidden = {f"{name}_next" for name in self._states}
        self.outputs = [port for port in self._file.outputs if port.name not in hidden]

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        return self.stream([arrays] * FRAMES)[-1]

    def stream(self, frames: Iterable[Sequence[Array]]) -> list[list[Array]]:
        file = self._file if self._states else self._load()
        feeds, found = dict(self._states), []
        for arrays in frames:
            feeds |= {port.name: x for port, x in zip(self.inputs, arrays, strict=True)}
            given = file.run([feeds[port.name] for port in file.inputs])
            results = {port.name: x for port, x in zip(file.outputs, given, strict=True)}
            feeds |= {name: results[f"{name}_next"] for name in self._states}
            found.append([results[port.name] for port in self.outputs])
        return found

    def other_apis(self) -> dict[str, Callable[[], Runtime]]:
        loads = self._file.other_apis().items()
        return {api: partial(Frames, load, self._source) for api, load in loads}

    def precisions(self) -> Iterator[str]:
        return self._file.precisions()


class FedBack:
    """A session of the source, whose states are fed back by hand. It runs as `Frames` does."""

    def __init__(
        self, session: Session, inputs: Sequence[Port], states: Mapping[str, Port], given: Settings
    ) -> None:
        """`states` has the input that each output is fed to."""
        self._session, self._inputs, self._states, self._given = session, inputs, states, given

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        return self.stream([feeds] * FRAMES)[-1]

    def stream(self, frames: Sequence[Mapping[str, Array]]) -> list[dict[str, Array]]:
        held = {port.name: self._zeros(port, frames[0]) for port in self._states.values()}
        found = []
        for feeds in frames:
            found.append(results := self._session.run({**feeds, **held}))
            held = {port.name: results[output] for output, port in self._states.items()}
        return found

    def _zeros(self, state: Port, feeds: Mapping[str, Array]) -> Array:
        """A size that neither an input nor an option tells starts at 0."""
        sizes: dict[int | str, int] = {name: low for name, (low, _) in self._given.dim.items()}
        for port in self._inputs:
            sizes |= dict(zip(port.shape or (), feeds[port.name].shape, strict=False))
        shape = [n if isinstance(n, int) else sizes.get(n, 0) for n in state.shape or ()]
        for axis, (low, high) in enumerate(self._given.shape.get(state.name, ())):
            shape[axis] = low if low == high else shape[axis]
        return np.zeros(shape, state.dtype)


def _first_value(port: Port, known: Mapping[str, Array]) -> Array:
    shape = [size if isinstance(size, int) else 1 for size in port.shape or ()]
    return np.asarray(known.get(port.name, np.zeros(shape)), port.dtype)
