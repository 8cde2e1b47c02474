"""A language model on its own runtime, fed tokens as its exporter means it to be."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kerf.errors import UnsupportedError
from kerf.verification.runtimes import Port
from kerf.verification.settings import ANY_SIZE, Array
from kerf.verification.source import Graph, RefusedError, attribute

CHUNK = 64  # tokens at a time, which bounds the logits' size
WIDTHS = range(8, 513, 8)


@dataclass(frozen=True)
class State:
    """After some tokens."""

    length: int
    cache: Mapping[str, Array]
    logits: Array  # of the next


def _is_cache(port: Port) -> bool:
    return len(port.shape or ()) == 4 and "mask" not in port.name


def _zeros(cache: Port, width: int, window: int) -> Array:
    """[batch, heads, tokens, width]. A cache that slides is a buffer of any sufficient length."""
    shape = cache.shape or ()
    usual = (1, 1, window + CHUNK if "sliding" in str(shape[2]) else 0, width)
    sizes = [size if isinstance(size, int) else n for size, n in zip(shape, usual, strict=True)]
    return np.zeros(sizes, cache.dtype)


def _has(port: Port, *words: str) -> bool:
    return any(word in port.name.lower() for word in words)


class Decoder:
    """It tells the inputs by their names and ranks, and so shares no analysis with the compiler."""

    def __init__(self, graph: Graph) -> None:
        ports = [graph.port(name) for name in graph.inputs]
        self._inputs = [port for port in ports if port and port.shape is not None]
        caches = [port.name for port in self._inputs if _is_cache(port)]
        ranks = {
            name: len(port.shape or ()) if (port := graph.port(name)) else 0
            for name in graph.outputs
        }
        logits = "logits" if "logits" in ranks else next((n for n in ranks if ranks[n] != 4), None)
        results = [name for name in ranks if name != logits and ranks[name] in (0, 4)]
        if all(f"{name}_next" in ranks for name in caches):
            results = [f"{name}_next" for name in caches]
        tokens = [
            p
            for p in self._inputs
            if p.dtype.kind == "i" and not _has(p, "mask", "pos", "len", "ind")
        ]
        if not (logits and tokens and caches and len(caches) == len(results)):
            raise UnsupportedError(
                "the source has no tokens, logits and cache that verify can tell"
            )
        self._logits, self._tokens = logits, tokens[0]
        self._results = dict(zip(caches, results, strict=True))
        self._session = graph.session({p.name: p.dtype for p in self._inputs}, [logits, *results])

        shape = self._tokens.shape or ()
        self._width = shape[-1] if isinstance(shape[-1], int) else None
        self._chunk = self._width or min(
            CHUNK, self._tokens.bounds.get(len(shape) - 1, ANY_SIZE)[1]
        )
        self._caches = [port for port in self._inputs if _is_cache(port)]
        lengths = [(port.shape or ())[2] for port in self._caches]
        self.room = max((n for n in lengths if isinstance(n, int)), default=0)  # if it cannot grow
        self._window = max(attribute(node, "local_window_size", 0) for node in graph.nodes)
        self.empty, self.vocabulary = self._start()

    def _start(self) -> tuple[State, int]:
        """ONNX Runtime GenAI gives a head's width only a name, so each is tried until one runs."""
        is_named = any(isinstance((port.shape or ())[-1], str) for port in self._caches)
        refusals = []
        for width in WIDTHS if is_named else [0]:
            zeros = {port.name: _zeros(port, width, self._window) for port in self._caches}
            empty = State(0, zeros, np.zeros(0))
            try:
                return empty, len(self._call(empty, [0]).logits)
            except RefusedError as error:
                refusals.append(error)
        raise refusals[-1]

    def after(self, state: State, tokens: Sequence[int]) -> State:
        for start in range(0, len(tokens), self._chunk):
            state = self._call(state, tokens[start : start + self._chunk])
        return state

    def _call(self, state: State, tokens: Sequence[int]) -> State:
        padded = [*tokens, *[0] * ((self._width or 0) - len(tokens))]
        feeds = {p.name: self._feed(p, state, padded) for p in self._inputs if not _is_cache(p)}
        found = self._session.run({**feeds, **state.cache})
        rows = found[self._logits].reshape(-1, found[self._logits].shape[-1])
        cache = {name: found[result] for name, result in self._results.items()}
        logits = rows[min(len(tokens), len(rows)) - 1].astype(np.float64)
        return State(state.length + len(tokens), cache, logits)

    def _feed(self, port: Port, state: State, tokens: Sequence[int]) -> Array:
        past, total, shape = state.length, state.length + len(tokens), port.shape or ()
        positions = np.arange(past, total)
        if port is self._tokens:
            values = np.array(tokens)
        elif _has(port, "mask"):
            columns = np.arange(shape[-1] if isinstance(shape[-1], int) else self.room or total)
            values = columns < total if len(shape) == 2 else columns <= positions[:, None]
            if len(shape) > 2 and port.dtype.kind == "f":
                values = np.where(values, 0, np.finfo(port.dtype).min)
        elif port.dtype.kind == "b":  # a merged model's choice of branch
            values = np.array(past > 0)
        elif _has(port, "pos") and shape[-1:] != (1,) and shape:
            values = positions
        elif _has(port, "total", "nonpad"):
            values = np.array(total)
        elif _has(port, "seqlens"):
            values = np.array(total - 1)
        else:
            values = np.array(past)
        return np.array(values, port.dtype, ndmin=len(shape))
