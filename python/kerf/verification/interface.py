"""Which of the source's tensors each input and output of the file is."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from kerf.errors import InvalidModelError
from kerf.verification.frames import FedBack
from kerf.verification.runtimes import Port, Runtime
from kerf.verification.settings import Settings, check_names
from kerf.verification.source import Graph, Session


@dataclass(frozen=True)
class Input:
    source: Port
    file: Port | None  # None if it is frozen, or the file does without it

    @property
    def name(self) -> str:
        return self.source.name


@dataclass(frozen=True)
class Output:
    name: str | None  # None if only its values can tell which of the spare outputs it is
    file: Port
    is_count: bool = False  # of that tensor along one axis, as padding outputs adds


class Interface:
    """`inputs` starts with the file's, in its order."""

    def __init__(self, graph: Graph, runtime: Runtime, settings: Settings) -> None:
        self.graph, self.notices = graph, list[str]()
        for flag in ("input", "output", "freeze"):
            check_names(flag, getattr(settings, flag), graph.tensors, "tensor of the source")
        self._settings, self._states = settings, self._find_states(settings)
        wanted = [name for name in settings.output or graph.outputs if name not in self._states]
        outputs = (self._output(port, wanted) for port in runtime.outputs)
        self.outputs = [replace(o, file=self._coded(o.name, o.file)) for o in outputs]
        named = [output.name for output in self.outputs if output.name]
        self.spare = [name for name in wanted if name not in named]
        self.computed = named + self.spare * (len(named) < len(self.outputs))

        names = self._input_names(runtime.inputs, settings)
        self.inputs = [self._input(*pair) for pair in zip(names, runtime.inputs, strict=True)]
        needed = graph.needs(
            [*self.computed, *self._states], [*names, *settings.freeze, *settings.state]
        )
        for name in dict.fromkeys([*graph.inputs, *settings.freeze]):
            if name in needed and name not in names and name not in settings.state:
                self.inputs.append(self._input(name, None))
                if name not in settings.freeze:
                    self.notices.append(
                        f'the file lacks the input "{name}", so the source gets generated values;'
                        " if it was frozen, give the same --freeze, and for a state --state"
                    )
        self.dtypes = {entry.name: entry.source.dtype for entry in self.inputs}

    def session(self, outputs: Sequence[str]) -> Session:
        """The source, from these inputs to those outputs."""
        if not self._states:
            return self.graph.session(self.dtypes, outputs)
        dtypes = self.dtypes | {port.name: port.dtype for port in self._states.values()}
        session = self.graph.session(dtypes, [*outputs, *self._states])
        return FedBack(session, [x.source for x in self.inputs], self._states, self._settings)

    def _find_states(self, settings: Settings) -> dict[str, Port]:
        """The input of each, by its output. The source's own variables are not tensors."""
        pairs = settings.state.items()
        if self.graph.variables is not None:
            pairs = {name: to for name, to in pairs if name in self.graph.inputs}.items()
        names = [name for pair in pairs for name in pair]
        check_names("state", names, self.graph.tensors, "tensor of the source")
        return {output: self._input(name, None).source for name, output in pairs}

    def _find(self, name: str, likely: Iterable[str]) -> str | None:
        """Converters mend names, each in its own way."""
        if name in self.graph.tensors:
            return name
        for group in (likely, self.graph.tensors):
            alike = [other for other in group if _plain(other) == _plain(name)]
            if len(alike) == 1:
                return alike[0]
        return None

    def _output(self, port: Port, wanted: Sequence[str]) -> Output:
        if name := self._find(port.name, wanted):
            return Output(name, port)
        if wanted.count(repeated := re.sub(r"_\d+$", "", port.name)) > 1:
            return Output(repeated, port)
        counted = re.sub(r"_count(_\d+)?$", "", port.name)
        node = self.graph.makers.get(counted)
        is_count = counted in wanted or (node is not None and node.op_type == "NonMaxSuppression")
        return Output(counted if is_count else None, port, is_count)

    def _input_names(self, ports: Sequence[Port], settings: Settings) -> list[str]:
        likely = [
            name for name in settings.input + self.graph.inputs if name not in settings.freeze
        ]
        found, names = [self._find(port.name, likely) for port in ports], list[str]()
        for port, name in zip(ports, found, strict=True):
            if not name:
                spare = [other for other in likely if other not in found + names]
                if not spare:
                    raise InvalidModelError(f'the source has nothing like the input "{port.name}"')
                name = max(spare, key=lambda other: _likeness(self.graph.port(other), port))
                self.notices.append(f'by shape and order, the input "{port.name}" is "{name}"')
            names.append(name)
        return names

    def _input(self, name: str, file: Port | None) -> Input:
        source = self.graph.port(name) or (file and Port(name, file.dtype, None))
        if not source:
            raise InvalidModelError(f'nothing tells the type of "{name}"')
        if source.shape is None and file and file.shape is not None:
            source = replace(source, shape=tuple(f"{name}:{i}" for i in range(len(file.shape))))
        return Input(source, file and self._coded(name, file))

    def _coded(self, name: str | None, file: Port) -> Port:
        """Most formats cannot say that an integer input or output has the source's scale."""
        if name not in self.graph.encodings or file.encoding or file.dtype.kind not in "iu":
            return file
        return replace(file, encoding=self.graph.encodings[name])


def _plain(name: str) -> str:
    return re.sub(r"^serving_default_|^wa/|:0$|[\W_]", "", name).lower()


def _likeness(source: Port | None, file: Port) -> tuple[bool, ...]:
    if not source or source.shape is None or file.shape is None:
        return ()
    sizes = [sorted(n for n in shape if isinstance(n, int)) for shape in (source.shape, file.shape)]
    return len(source.shape) == len(file.shape), sizes[0] == sizes[1], source.dtype == file.dtype
