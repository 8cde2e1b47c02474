"""A whole verification: it tries each reading of the file's interface, and reports the best."""

import statistics
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from kerf.errors import Error, UnsupportedError, UsageError
from kerf.verification import layouts, runtimes, source, tensors
from kerf.verification.cases import Case, Cases, Reading, readings
from kerf.verification.divergence import Step, first_divergence
from kerf.verification.findings import (
    MATCH,
    MISMATCH,
    NOT_COMPARED,
    Difference,
    Verification,
    show_shape,
)
from kerf.verification.interface import Interface
from kerf.verification.measures import Tolerance, is_float, measure
from kerf.verification.outputs import Judge, merit
from kerf.verification.runtimes import Runtime, Transparent, gist, ort
from kerf.verification.settings import SCHEMES, UNNAMED, Array, Settings, by_name, check_names
from kerf.verification.source import Graph, RefusedError, Session

TIMED_RUNS, TIMED_SECONDS = 9, 0.3
NUDGE = 2**-22  # two steps of a float32
NUDGE_MARGIN = 4


@dataclass
class Attempt:
    reading: Reading
    cases: list[Case]
    results: list[list[Array]]
    found: Verification

    def merit(self) -> tuple[bool, bool, float]:
        return min(map(merit, self.found.outputs), default=(False, False, -np.inf))


def compare(model: str | bytes, converted: str, settings: Settings) -> Verification:
    return Comparison(
        Graph(model), runtimes.load(Path(converted), settings.profile), settings
    ).run()


class Comparison:
    def __init__(self, graph: Graph, runtime: Runtime, settings: Settings) -> None:
        self.graph, self.runtime = graph, runtime
        self.interface = Interface(graph, runtime, settings)
        self.settings = _with_names(settings, self.interface)
        signs = ["float32", *graph.precisions(), *runtime.precisions()]
        self.precision = settings.quantize or max(signs, key=SCHEMES.index)
        self.tolerance = Tolerance.of(self.precision, settings)
        self.judge = Judge(self.interface, self.tolerance, self.settings)
        if not self.interface.computed:
            raise UnsupportedError("no output of the file is like one of the source's")
        self.session = Session(graph, self.interface.dtypes, self.judge.needed())

    def run(self) -> Verification:
        best = self._best_attempt()
        found = best.found
        found.runtime, found.reference = self.runtime.version, ort.VERSION
        found.precision, found.tolerance = self.precision, str(self.tolerance)
        found.notices[:0] = [*self.interface.notices, *self._describe(best)]
        if found.error:
            return found
        if found.verdict == MISMATCH:
            self._excuse_instability(best)
        if isinstance(self.runtime, Transparent):
            found.latency_ms = _latency(self.runtime, best.cases[0])
            found.outside_xnnpack = self.runtime.outside_xnnpack()
            if not best.reading.groups:
                self._look_inside(self.runtime, best)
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
                message = f"ONNX Runtime fails on all inputs that were tried: {error}\n  {advice}"
                failures.append(UnsupportedError(message))
            if attempts and attempts[-1].found and not self.tolerance.is_lossy:
                break
        if not attempts:
            raise failures[0]
        best = max(attempts, key=Attempt.merit)
        orders = {tuple(attempt.reading.axes.values()) for attempt in attempts}
        if len(orders) > 1:
            held = "the closest is reported" if best.found.verdict != MATCH else "this one holds"
            best.found.notices.insert(
                0, f"of {len(orders)} layouts that fit the inputs' shapes, {held}; --layout sets it"
            )
        return best

    def _attempt(self, reading: Reading) -> Attempt:
        finder = Cases(self.interface, self.session, reading, self.settings)
        cases, found = finder.find(), Verification(MISMATCH, notices=finder.notices)
        found.runs = [{name: list(x.shape) for name, x in case.feeds.items()} for case in cases]
        found.input_axes = {
            name: list(axes)
            for name, axes in reading.axes.items()
            if axes != layouts.unmoved(len(axes))
        }
        try:
            results = [self.runtime.run(case.fed) for case in cases]
        except Exception as error:
            found.error = f"the file fails on inputs that the source takes: {gist(error)}"
            return Attempt(reading, cases, [], found)
        found.outputs, notices = self.judge(cases, results)
        found.notices += notices
        found.verdict = _overall(found)
        return Attempt(reading, cases, results, found)

    def _describe(self, attempt: Attempt) -> list[str]:
        """All that was taken for granted about the inputs."""
        notices = [
            f'the input "{name}" has the source\'s axes {show_shape(axes)}'
            for name, axes in attempt.found.input_axes.items()
        ]
        for entry in self.interface.inputs:
            declared, shape = entry.source.shape or (), attempt.cases[0].feeds[entry.name].shape
            if size := attempt.reading.groups.get(entry.name):
                notices.append(f'the source gets "{entry.name}" in batches of {size}')
            elif any(isinstance(a, int) and a != b for a, b in zip(declared, shape, strict=False)):
                shapes = f"{show_shape(shape)}, though it declares {show_shape(declared)}"
                notices.append(f'the source gets "{entry.name}" as {shapes}')
        return notices

    def _excuse_instability(self, attempt: Attempt) -> None:
        for output in attempt.found.outputs:
            is_wrong = output.verdict == MISMATCH and output.name in self.interface.computed
            if is_wrong and self._is_unstable(output, attempt, self.session):
                output.verdict = NOT_COMPARED
                output.note("but the source is random, or as far off by rounding its inputs")
        attempt.found.verdict = _overall(attempt.found)

    def _is_unstable(self, difference: Difference, attempt: Attempt, session: Session) -> bool:
        """An error says nothing if rounding its inputs makes the source stray as far."""
        name, random = difference.name, np.random.default_rng(self.settings.seed)
        if not difference.largest_error:
            return False

        def nudged(array: Array) -> Array:
            if not is_float(array.dtype):
                return array
            factors = 1 + random.choice([-NUDGE, NUDGE], array.shape)
            return np.asarray(array * factors, array.dtype)

        for case in attempt.cases:
            feeds = {key: nudged(array) for key, array in case.feeds.items()}
            try:
                before, after = (attempt.reading.run(session, x)[name] for x in (case.feeds, feeds))
            except RefusedError:
                continue
            if before.shape == after.shape:
                own = measure(name, [after], [before], self.tolerance).largest_error or 0
                if NUDGE_MARGIN * own >= difference.largest_error:
                    return True
        return False

    def _look_inside(self, runtime: Transparent, attempt: Attempt) -> None:
        """On the run that went worst."""
        found, runs = attempt.found, zip(attempt.cases, attempt.results, strict=True)
        case, _ = min(runs, key=lambda run: min(map(merit, self.judge([run[0]], [run[1]])[0])))
        try:
            found.tensors = tensors.compare_tensors(self.interface, runtime, case, self.tolerance)
        except Exception as error:
            found.notices.append(f"inner tensors could not be compared: {gist(error)}")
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
        """Neither an index, which may be another at a tie, nor at the mercy of rounding."""
        name = step.tensor.name
        session = Session(self.graph, self.interface.dtypes, [name])
        is_index = not is_float(session.run(attempt.cases[0].feeds)[name].dtype)
        return not is_index and not self._is_unstable(step.tensor, attempt, session)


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
    check_names("layout", settings.layout, names + interface.computed, "input or output")
    unnamed = {name: sides for name, sides in settings.layout.items() if name == UNNAMED}
    return replace(
        settings,
        feed=by_name("feed", settings.feed, names, "input"),
        shape=by_name("shape", settings.shape, names, "input"),
        mean=by_name("mean", settings.mean, floats, "input of floats"),
        scale=by_name("scale", settings.scale, floats, "input of floats"),
        layout=settings.layout | by_name("layout", unnamed, names, "input"),
        reverse_channels=reversed_names,
    )
