"""A whole verification: it tries each reading of the file's interface, and reports the best."""

import statistics
import struct
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, cycle, islice
from pathlib import Path
from typing import cast

import numpy as np

from kerf.errors import Error, UnsupportedError, UsageError
from kerf.verification import empty, layouts, runtimes, source, sources, tensors
from kerf.verification.cases import Case, Cases, Reading, readings
from kerf.verification.divergence import Step, first_divergence
from kerf.verification.findings import (
    MATCH,
    MISMATCH,
    NOT_COMPARED,
    Difference,
    Stage,
    Verification,
    describe_shapes,
    show_shape,
)
from kerf.verification.frames import FedBack, Frames
from kerf.verification.interface import Interface
from kerf.verification.isolation import memory_limit
from kerf.verification.measures import Tolerance, is_float, measure
from kerf.verification.outputs import Judge, merit
from kerf.verification.runtimes import Runtime, Transparent, gist
from kerf.verification.settings import SCHEMES, UNNAMED, Array, Settings, by_name, check_names
from kerf.verification.source import Graph, RefusedError, Session

TIMED_RUNS, TIMED_SECONDS = 9, 0.3
STREAM_FRAMES = 32
NUDGE = 2**-22  # two steps of a float32
NUDGE_MARGIN = 4


class FileFailsError(Exception):
    """Its argument is the verification that says where."""


@dataclass
class Attempt:
    finder: Cases
    cases: list[Case]
    results: list[list[Array]]
    found: Verification
    unstable: set[str] = field(default_factory=set)  # outputs in which a difference says nothing

    def merit(self) -> tuple[bool, bool, float]:
        return min(map(merit, self.found.outputs), default=(False, False, -np.inf))


def compare(
    model: str | bytes, converted: str, settings: Settings, begin: Callable[[Stage], None]
) -> Verification:
    if len(settings.entry) > 1:
        raise UsageError("verify compares one entry at a time")
    entry, own_model = next(iter(settings.entry.items()), (None, ""))
    graph = sources.load(own_model or model, settings.signature)
    with _entry_alone(Path(converted), entry, settings.signature) as path:
        load = partial(runtimes.load, path, settings.profile, settings.assume_float32)
        has_state = graph.variables is not None or settings.state
        return Comparison(
            graph, Frames(load, graph) if has_state else load(), settings, begin
        ).run()


@contextmanager
def _entry_alone(path: Path, entry: str | None, likely: str | None) -> Iterator[Path]:
    """The runtimes' adapters run a file's first subgraph, so another is put there, in a copy."""
    content = None
    if path.suffix.lower() == ".tflite" and path.is_file():
        runtimes.require("ai_edge_litert")
        from kerf.verification.sources.litert import entry_of

        with suppress(struct.error, TypeError, IndexError):  # loading it tells what is wrong
            content = entry_of(path.read_bytes(), entry, likely)
    elif entry:
        raise UsageError("--entry is for a .tflite file")
    if not content:
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="kerf-") as folder:
        (copy := Path(folder, path.name)).write_bytes(content)
        yield copy


class Comparison:
    def __init__(
        self, graph: Graph, runtime: Runtime, settings: Settings, begin: Callable[[Stage], None]
    ) -> None:
        self.graph, self.runtime, self.begin = graph, runtime, begin
        self.interface = Interface(graph, runtime, settings)
        self.settings = _with_names(settings, self.interface)
        signs = ["float32", *graph.precisions(), *runtime.precisions()]
        self.precision = settings.quantize or max(signs, key=SCHEMES.index)
        self.tolerance = Tolerance.of(self.precision, settings)
        self.judge = Judge(self.interface, self.tolerance, self.settings)
        if not self.interface.computed:
            raise UnsupportedError("no output of the file is like one of the source's")
        self.session = self.interface.session(self.judge.needed())

    def run(self) -> Verification:
        best = self._best_attempt()
        found = best.found
        if found.error:
            return found
        self._excuse_instability(best)
        if found.verdict == MISMATCH:
            found.failed_run = self._first_wrong_run(best)
        try:
            if found.verdict != MISMATCH:
                self._go_on(best)
            if isinstance(self.runtime, Transparent):
                self._study(self.runtime, best)
        except FileFailsError as failure:
            return cast(Verification, failure.args[0])
        if not found and self.tolerance.is_lossy and not self.settings.feed:
            found.notices.append("low precision suits only data like the real ones; try --feed")
        return found

    def _best_attempt(self) -> Attempt:
        """A floor in dB is loose enough for a wrong reading to pass, so then all are tried."""
        attempts, failures = [], list[Error]()
        all_readings = list(readings(self.interface.inputs, self.settings))
        for reading in all_readings:
            try:
                attempts.append(self._attempt(reading))
            except UsageError as error:
                failures.append(error)
            except RefusedError as error:
                advice = "try: --feed, --values, --shape or --dim"
                message = (
                    f"{self.graph.oracle} fails on all inputs that were tried: {error}\n  {advice}"
                )
                failures.append(UnsupportedError(message))
            if attempts and attempts[-1].found and not self.tolerance.is_lossy:
                break
        if not attempts:
            raise failures[0]
        best = max(attempts, key=Attempt.merit)
        orders = {tuple(attempt.finder.reading.axes.values()) for attempt in attempts}
        if len(orders) > 1:
            held = "the closest is reported" if best.found.verdict != MATCH else "this one holds"
            best.found.notices.insert(
                0, f"of {len(orders)} layouts that fit the inputs' shapes, {held}; --layout sets it"
            )
        return best

    def _attempt(self, reading: Reading) -> Attempt:
        self.begin(Stage("running the source"))
        finder = Cases(self.interface, self.session, reading, self.settings)
        cases = finder.find()
        found = Verification(
            MISMATCH,
            self.runtime.version,
            self.graph.oracle_version,
            self.precision,
            str(self.tolerance),
        )
        found.runs = [{name: list(x.shape) for name, x in case.feeds.items()} for case in cases]
        found.input_axes = {
            name: list(axes)
            for name, axes in reading.axes.items()
            if axes != layouts.unmoved(len(axes))
        }
        attempt = Attempt(finder, cases, [], found)
        found.notices = [*self.interface.notices, *self._describe(attempt), *finder.notices]
        try:
            for number, case in enumerate(cases, 1):
                with self._trying(_named(f"run {number}", case), found):
                    attempt.results.append(self.runtime.run(case.fed))
        except FileFailsError as failure:
            return replace(attempt, found=failure.args[0])
        found.outputs, notices = self.judge(cases, attempt.results)
        found.notices += notices
        found.verdict = _overall(found)
        return attempt

    @contextmanager
    def _trying(self, run: str, found: Verification) -> Iterator[None]:
        """Whatever goes wrong within is the file's fault, even the end of the process."""
        self.begin(stage := Stage(run, found, tries_file=True))
        try:
            yield
        except Exception as error:
            raise FileFailsError(stage.failed(gist(error))) from None

    def _describe(self, attempt: Attempt) -> list[str]:
        """All that was taken for granted about the inputs."""
        notices = [
            f'the input "{name}" has the source\'s axes {show_shape(axes)}'
            for name, axes in attempt.found.input_axes.items()
        ]
        for entry in self.interface.inputs:
            declared, shape = entry.source.shape or (), attempt.cases[0].feeds[entry.name].shape
            if size := attempt.finder.reading.groups.get(entry.name):
                notices.append(f'the source gets "{entry.name}" in batches of {size}')
            elif any(isinstance(a, int) and a != b for a, b in zip(declared, shape, strict=False)):
                shapes = f"{show_shape(shape)}, though it declares {show_shape(declared)}"
                notices.append(f'the source gets "{entry.name}" as {shapes}')
        return notices

    def _first_wrong_run(self, attempt: Attempt) -> str | None:
        for number, (case, result) in enumerate(
            zip(attempt.cases, attempt.results, strict=True), 1
        ):
            if any(output.verdict == MISMATCH for output in self.judge([case], [result])[0]):
                return _named(f"run {number}", case)
        return None

    def _go_on(self, attempt: Attempt) -> None:
        """As an application would: with the same loaded model, and through its other APIs."""
        found, first = attempt.found, attempt.cases[0]
        self.begin(Stage("looking for empty tensors", found))
        series = [[("run 1 again", first)]]
        for kind, case in empty.find(attempt.finder, attempt.cases, self.judge.needed()):
            series.append([(run := _named(kind, case), case), (f"run 1 after {run}", first)])
        for runs in series:
            for run, case in runs:
                self._rerun(run, attempt, case, self.runtime)
            found.further_runs.append(runs[0][0] + ", and run 1 again" * (len(runs) > 1))

        ordinary = [(_named(f"run {n}", case), case) for n, case in enumerate(attempt.cases, 1)]
        for api, load in self.runtime.other_apis().items():
            with self._trying(f"loading in {api}", found):
                other = load()
            for run, case in chain(ordinary, *series):
                self._rerun(f"{run} in {api}", attempt, case, other)
            found.further_runs.append(f"all those in {api}")
        if isinstance(self.runtime, Frames) and isinstance(self.session, FedBack):
            self._stream(attempt, self.runtime, self.session)

    def _stream(self, attempt: Attempt, runtime: Frames, session: FedBack) -> None:
        """The runs that have the first one's shapes, one after another, and again."""
        shapes = [[x.shape for x in case.fed] for case in attempt.cases]
        alike = [case for case, own in zip(attempt.cases, shapes, strict=True) if own == shapes[0]]
        frames = list(islice(cycle(alike), max(len(alike), STREAM_FRAMES)))
        if attempt.finder.reading.groups or self.graph.variables is not None:
            return
        try:
            expected = attempt.finder.guarded(partial(session.stream, [x.feeds for x in frames]))
        except RefusedError:  # as when a cache is full
            return
        with self._trying(run := f"a stream of {len(frames)} frames", attempt.found):
            results = runtime.stream(case.fed for case in frames)
        cases = [replace(case, expected=y) for case, y in zip(frames, expected, strict=True)]
        self._judge_again(run, attempt, cases, results)
        attempt.found.further_runs.append(run)

    def _rerun(self, run: str, attempt: Attempt, case: Case, runtime: Runtime) -> None:
        """It is judged among the ordinary runs, which give the range and tell the layouts."""
        with self._trying(run, attempt.found):
            result = runtime.run(case.fed)
        others = [i for i, other in enumerate(attempt.cases) if other is not case]
        cases = [case, *(attempt.cases[i] for i in others)]
        results = [result, *(attempt.results[i] for i in others)]
        self._judge_again(run, attempt, cases, results)

    def _judge_again(
        self, run: str, attempt: Attempt, cases: list[Case], results: list[list[Array]]
    ) -> None:
        found = replace(attempt.found, outputs=self.judge(cases, results)[0], failed_run=run)
        found.verdict = _overall(found)
        self._excuse_instability(replace(attempt, cases=cases, results=results, found=found))
        if found.verdict == MISMATCH:
            raise FileFailsError(found)

    def _study(self, runtime: Transparent, attempt: Attempt) -> None:
        found = attempt.found
        with self._trying("timing run 1", found):
            found.latency_ms = _latency(runtime, attempt.cases[0])
        found.outside_xnnpack = runtime.outside_xnnpack()
        if not attempt.finder.reading.groups:
            self._look_inside(runtime, attempt)

    def _excuse_instability(self, attempt: Attempt) -> None:
        for output in attempt.found.outputs:
            if output.verdict != MISMATCH or output.name not in self.interface.computed:
                continue
            if output.name in attempt.unstable or self._is_unstable(output, attempt, self.session):
                attempt.unstable = attempt.unstable | {output.name}
                output.verdict = NOT_COMPARED
                output.note("but the source is random, or as far off by rounding its inputs")
        attempt.found.verdict = _overall(attempt.found)

    def _is_unstable(self, difference: Difference, attempt: Attempt, session: Session) -> bool:
        """An error says nothing if rounding its inputs makes the source stray as far."""
        name, random = difference.name, np.random.default_rng(self.settings.seed)
        self.begin(Stage("weighing a difference", attempt.found))

        def nudged(array: Array) -> Array:
            if not is_float(array.dtype):
                return array
            factors = 1 + random.choice([-NUDGE, NUDGE], array.shape)
            return np.asarray(array * factors, array.dtype)

        def twice(case: Case) -> list[Array]:
            """In one process, so that each draws other random numbers than the case did."""
            feeds = {key: nudged(array) for key, array in case.feeds.items()}
            return [attempt.finder.reading.run(session, x)[name] for x in (feeds, case.feeds)]

        for case in attempt.cases:
            try:
                after, before = attempt.finder.guarded(partial(twice, case))
            except RefusedError:
                continue
            if before.shape != case.expected.get(name, before).shape:
                return True  # even its size is random
            if difference.largest_error and before.shape == after.shape:
                own = measure(name, [after], [before], self.tolerance)
                is_as_far = NUDGE_MARGIN * (own.largest_error or 0) >= difference.largest_error
                if is_as_far and (own.unlike or not difference.unlike):
                    return True
        return False

    def _look_inside(self, runtime: Transparent, attempt: Attempt) -> None:
        """On the run that went worst."""
        found, runs = attempt.found, zip(attempt.cases, attempt.results, strict=True)
        case, _ = min(runs, key=lambda run: min(map(merit, self.judge([run[0]], [run[1]])[0])))
        self.begin(stage := Stage("comparing inner tensors", found))
        try:
            with memory_limit(attempt.finder.most_memory):  # all are kept, on both sides
                found.tensors = tensors.compare_tensors(
                    self.interface, runtime, case, self.tolerance
                )
        except Exception as error:
            found.notices = stage.failed(gist(error)).notices
            return
        along = tensors.in_source_order(found.tensors + found.outputs, self.graph)
        if step := first_divergence(along, self.interface, self.tolerance):
            self._weigh(step, attempt)

    def _weigh(self, step: Step, attempt: Attempt) -> None:
        found = attempt.found
        is_hidden = found.verdict != MISMATCH and step.is_beyond_precision(self.tolerance)
        if is_hidden and self._is_firm(step, attempt):
            found.verdict = MISMATCH
        if found and self.tolerance.floor_db is not None:
            return  # a floor is for outputs; pooling often brings noisier tensors back above it
        found.first_divergence = step.tensor
        found.suspects = list(dict.fromkeys(map(source.describe, step.nodes)))
        if found.verdict == MISMATCH and (name := step.saturated()):
            found.notices.append(f'the inputs drive "{name}" beyond its calibrated range')
            if self.tolerance.is_default and not self.settings.feed and not self.settings.values:
                found.verdict = NOT_COMPARED

    def _is_firm(self, step: Step, attempt: Attempt) -> bool:
        """Not an index, which may be another at a tie, nor random, nor at the mercy of rounding."""
        name = step.tensor.name
        session = self.interface.session([name])
        first, second = (session.run(attempt.cases[0].feeds)[name] for _ in range(2))
        if not is_float(first.dtype) or first.tobytes() != second.tobytes():
            return False
        return not self._is_unstable(step.tensor, attempt, session)


def _named(run: str, case: Case) -> str:
    return f"{run} ({describe_shapes({name: x.shape for name, x in case.feeds.items()})})"


def _latency(runtime: Runtime, case: Case) -> float:
    runtime.run(case.fed)  # other sizes may have come since
    times: list[float] = []
    while len(times) < TIMED_RUNS and sum(times) < TIMED_SECONDS:
        start = time.perf_counter()
        runtime.run(case.fed)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def _overall(found: Verification) -> str:
    verdicts = {output.verdict for output in found.outputs}
    return next(verdict for verdict in (MISMATCH, NOT_COMPARED, MATCH) if verdict in verdicts)


def _with_names(settings: Settings, interface: Interface) -> Settings:
    """Checks the names in the options, and fills in those that were left out."""
    inputs = [entry.source for entry in interface.inputs if entry.name not in settings.freeze]
    names = [port.name for port in inputs]
    floats = [port.name for port in inputs if is_float(port.dtype)]
    for flag in ("values", "reverse-channels"):
        check_names(flag, getattr(settings, flag.replace("-", "_")), names, "input")
    check_names(
        "channels-last", settings.channels_last, names + interface.computed, "input or output"
    )
    reversed_names = settings.reverse_channels
    if UNNAMED in reversed_names:
        reversed_names = [port.name for port in inputs if 3 in (port.shape or ())[1:]] or floats
    states = [name for pair in settings.state.items() for name in pair]
    check_names("range", settings.range, names + interface.computed + states, "input or output")
    check_names("layout", settings.layout, names + interface.computed, "input or output")
    unnamed = {name: sides for name, sides in settings.layout.items() if name == UNNAMED}
    shapes = {name: shape for name, shape in settings.shape.items() if name not in settings.state}
    return replace(
        settings,
        feed=by_name("feed", settings.feed, names, "input"),
        shape=by_name("shape", shapes, names, "input"),
        mean=by_name("mean", settings.mean, floats, "input of floats"),
        scale=by_name("scale", settings.scale, floats, "input of floats"),
        layout=settings.layout | by_name("layout", unnamed, names, "input"),
        reverse_channels=reversed_names,
    )
