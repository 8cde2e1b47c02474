"""Judges the file's outputs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from kerf.verification import layouts
from kerf.verification.cases import Case
from kerf.verification.findings import MATCH, MISMATCH, NOT_COMPARED, Difference, show_shape
from kerf.verification.interface import Interface, Output
from kerf.verification.measures import Tolerance, is_float, measure
from kerf.verification.settings import Array, Settings
from kerf.verification.source import attribute
from kerf.verification.values import as_reals

KEEP_ORDER = ("Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")
SELECTIONS = ("Compress", "NonMaxSuppression", "NonZero", "Unique")  # whose sizes depend on data


@dataclass(frozen=True)
class Choice:
    """The ArgMax, ArgMin or TopK whose indices an output holds."""

    scores: str
    indices: str
    axis: int

    @classmethod
    def behind(cls, name: str, interface: Interface) -> "Choice | None":
        graph = interface.graph
        while name not in interface.dtypes and (node := graph.makers.get(name)):
            if node.op_type in ("ArgMax", "ArgMin"):
                return cls(node.input[0], name, attribute(node, "axis", 0))
            if node.op_type == "TopK" and name != node.output[0]:
                return cls(node.input[0], name, attribute(node, "axis", -1))
            if node.op_type not in KEEP_ORDER:
                break
            name = node.input[0]
        return None

    def ties(self, got: Array, case: Case, tolerance: Tolerance) -> Array:
        """Where the file chose an index whose score is as good, within the tolerance."""
        scores, want = case.expected[self.scores], case.expected[self.indices]
        if want.ndim < scores.ndim:
            want = np.expand_dims(want, self.axis)
        if not is_float(scores.dtype) or not scores.size or got.size != want.size:
            return np.zeros(got.shape, bool)
        chosen = got.reshape(want.shape)
        valid = np.clip(chosen.astype(np.int64), 0, scores.shape[self.axis] - 1)
        theirs, ours = (np.take_along_axis(scores, x, self.axis) for x in (valid, want))
        with np.errstate(invalid="ignore"):
            is_near = np.abs(theirs.astype(np.float64) - ours) <= tolerance.tie_width(scores)
        return np.asarray(is_near & (chosen == valid) & (chosen != want)).reshape(got.shape)


def merit(difference: Difference) -> tuple[bool, bool, float]:
    """Greater is better."""
    snr = -np.inf if difference.snr_db is None else difference.snr_db
    return difference.verdict == MATCH, difference.verdict != MISMATCH, snr


class Judge:
    def __init__(self, interface: Interface, tolerance: Tolerance, settings: Settings) -> None:
        self.interface, self.tolerance, self.settings = interface, tolerance, settings
        self.choices = {
            name: choice
            for name in interface.computed
            if (choice := Choice.behind(name, interface))
        }
        self.joins = {
            name: node
            for name in interface.computed
            if tolerance.is_default
            and name not in interface.dtypes
            and (node := interface.graph.makers.get(name))
            and node.op_type == "Concat"
        }

    def needed(self) -> list[str]:
        """The source's tensors that a case must have."""
        extra = [name for c in self.choices.values() for name in (c.scores, c.indices)]
        parts = [name for node in self.joins.values() for name in node.input]
        return self.interface.computed + extra + parts

    def __call__(
        self, cases: Sequence[Case], results: Sequence[Sequence[Array]]
    ) -> tuple[list[Difference], list[str]]:
        """A difference for each of the file's outputs, and notices."""
        differences, notices, spare = [], [], list(self.interface.spare)
        for index, output in enumerate(self.interface.outputs):
            actual = [run[index] for run in results]
            names = [output.name] if output.name else spare
            tried = [self._output(output, n, cases, actual) for n in names]
            unknown = Difference(output.file.name, NOT_COMPARED, remark="the source lacks it")
            differences.append(best := max(tried, key=merit, default=unknown))
            if tried and not output.name:
                spare.remove(best.name)
                notices.append(f'by its values, the output "{output.file.name}" is "{best.name}"')
            if best.axes:
                notices.append(
                    f'the output "{best.name}" has the source\'s axes {show_shape(best.axes)}'
                )
        if self.settings.output:
            differences += [Difference(n, MISMATCH, remark="the file lacks it") for n in spare]
        elif set(self.interface.computed) <= set(self.interface.graph.outputs):
            remark = "the file lacks it; if it was cut away, give the same --output"
            differences += [Difference(n, NOT_COMPARED, remark=remark) for n in spare]
        elif spare:
            notices.append(f"the file is cut, and leaves out the outputs {', '.join(spare)}")
        return differences, notices

    def _output(
        self, output: Output, name: str, cases: Sequence[Case], actual: Sequence[Array]
    ) -> Difference:
        expected = [case.expected[name] for case in cases]
        if output.is_count:
            by_axis = np.array([want.shape or (1,) for want in expected]).T
            tried = (measure(output.file.name, actual, list(n), self.tolerance) for n in by_axis)
            return max(tried, key=merit)
        actual = [as_reals(got, output.file, expected[0].dtype) for got in actual]
        actual = [self._unpadded(*run) for run in zip(actual, expected, cases, strict=True)]
        stated = layouts.stated(name, expected[0].ndim, self.settings)
        orders = [
            axes
            for axes in ([stated] if stated else _orders(expected, actual))
            if all(_has_order(*run, axes) for run in zip(actual, expected, strict=True))
        ]
        if not orders:
            return self._of_shapes(name, actual, expected)
        best = None
        for axes in orders:
            restored = [got.transpose(layouts.inverse(axes)) for got in actual]
            difference = self._of_values(name, cases, restored, expected)
            difference.axes = None if axes == layouts.unmoved(len(axes)) else list(axes)
            best = max(best or difference, difference, key=merit)
            if best.verdict != MISMATCH and not self.tolerance.is_lossy:
                break
        assert best
        if best.verdict == NOT_COMPARED and 0 in (output.file.shape or ()):
            return Difference(name, MATCH, remark="it is always empty")
        return best

    def _unpadded(self, got: Array, want: Array, case: Case) -> Array:
        """Without what `--nms fixed` or `--pad-outputs` adds."""
        counted = [o.name for o in self.interface.outputs if o.is_count and o.name]
        counts = {size for name in counted for size in case.expected[name].shape}
        if not counts or got.ndim != want.ndim:
            return got
        return got[tuple(slice(size if size in counts else None) for size in want.shape)]

    def _of_shapes(
        self, name: str, actual: Sequence[Array], expected: Sequence[Array]
    ) -> Difference:
        shapes = [(got.shape, want.shape) for got, want in zip(actual, expected, strict=True)]
        got, want = next((pair for pair in shapes if pair[0] != pair[1]), shapes[0])
        remark = f"it is {show_shape(got)}, and {show_shape(want)} in the source"
        graph = self.interface.graph
        behind = (graph.makers.get(n) for n in graph.needs([name], self.interface.dtypes))
        selects = any(node and node.op_type in SELECTIONS for node in behind)
        is_count = len(got) == len(want) and not (0 in got and 0 in want)
        if self.tolerance.is_lossy and selects and is_count:
            return Difference(name, NOT_COMPARED, remark=f"{remark}, as low precision may cause")
        return Difference(name, MISMATCH, remark=remark)

    def _of_values(
        self, name: str, cases: Sequence[Case], actual: Sequence[Array], expected: Sequence[Array]
    ) -> Difference:
        tie_count = 0
        if choice := self.choices.get(name):
            ties = [choice.ties(*run, self.tolerance) for run in zip(actual, cases, strict=True)]
            actual = [np.where(*run) for run in zip(ties, expected, actual, strict=True)]
            tie_count = sum(map(np.count_nonzero, ties))
        difference = measure(name, actual, expected, self.tolerance)
        if tie_count:
            difference.note(f"{tie_count} are other indices whose scores tie")
        if difference.verdict == MATCH and name in self.joins and is_float(expected[0].dtype):
            for part in self._parts(name, cases, actual):
                if part.verdict == MISMATCH:
                    difference.fail(f'in its part "{part.name}", {part.remark}')
        return difference

    def _parts(
        self, name: str, cases: Sequence[Case], actual: Sequence[Array]
    ) -> Iterator[Difference]:
        """A detector joins its boxes with its scores, whose errors the boxes' range would hide."""
        node = self.joins[name]
        axis = attribute(node, "axis", 1)

        def split(array: Array, case: Case) -> list[Array]:
            ends = np.cumsum([case.expected[part].shape[axis] for part in node.input])
            return np.split(array, ends[:-1], axis)

        got = [split(array, case) for array, case in zip(actual, cases, strict=True)]
        want = [split(case.expected[name], case) for case in cases]
        for i, part in enumerate(node.input):
            yield measure(part, [run[i] for run in got], [run[i] for run in want], self.tolerance)


def _orders(expected: Sequence[Array], actual: Sequence[Array]) -> list[layouts.Axes]:
    """A size that varies between runs is known by its whole history."""
    if len({array.ndim for array in (*expected, *actual)}) > 1:
        return []
    source, file = (list(zip(*(x.shape for x in runs), strict=True)) for runs in (expected, actual))
    numbers = {sizes: i + 2 for i, sizes in enumerate(source + file)} | {(1,) * len(actual): 1}
    return layouts.possible([numbers[n] for n in source], [numbers[n] for n in file])


def _has_order(got: Array, want: Array, axes: layouts.Axes) -> bool:
    return len(axes) == want.ndim and got.shape == want.transpose(axes).shape
