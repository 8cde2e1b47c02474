"""A model with variables, as a function of its inputs alone."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from kerf.verification.runtimes import Port, Runtime
from kerf.verification.settings import Array
from kerf.verification.source import Graph

FRAMES = 3  # the last has read what an earlier one wrote, which had read the first values


class Frames(Runtime):
    """A run loads the file, gives it the same inputs for a few frames, and returns the last.

    A file that has an input and an output for each variable gets those fed back.
    """

    def __init__(self, load: Callable[[], Runtime], source: Graph) -> None:
        self._load, self._file = load, load()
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
        file = self._file if self._states else self._load()
        feeds = {port.name: x for port, x in zip(self.inputs, arrays, strict=True)} | self._states
        for _ in range(FRAMES):
            given = file.run([feeds[port.name] for port in file.inputs])
            results = {port.name: x for port, x in zip(file.outputs, given, strict=True)}
            feeds |= {name: results[f"{name}_next"] for name in self._states}
        return [results[port.name] for port in self.outputs]

    def precisions(self) -> Iterator[str]:
        return self._file.precisions()


def _first_value(port: Port, known: Mapping[str, Array]) -> Array:
    shape = [size if isinstance(size, int) else 1 for size in port.shape or ()]
    return np.asarray(known.get(port.name, np.zeros(shape)), port.dtype)
