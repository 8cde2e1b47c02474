"""What a verification found, as data, as JSON and as text."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

MATCH, MISMATCH, NOT_COMPARED = "match", "mismatch", "not compared"
SHOWN_SUSPECTS = 6


@dataclass
class Difference:
    """Between one tensor of the source and its counterpart, over all runs."""

    name: str
    verdict: str
    largest_error: float | None = None
    cosine: float | None = None
    snr_db: float | None = None  # infinite if the two are equal
    axes: list[int] | None = None  # the file holds numpy.transpose(source, axes)
    remark: str = ""
    node: str | None = None  # that computes it in the source
    unlike: int = 0  # how many values differ by being NaN, infinite or masked
    saturated: bool = False  # the source's values lie well beyond its quantized range

    def note(self, remark: str) -> None:
        self.remark = f"{self.remark}; {remark}" if self.remark else remark

    def fail(self, remark: str) -> None:
        self.verdict = MISMATCH
        self.note(remark)


@dataclass
class Verification:
    """The result of `verify`. It is true only for a match; its fields are the keys of `--json`."""

    verdict: str
    runtime: str = ""
    reference: str = ""
    precision: str = ""
    tolerance: str = ""
    runs: list[dict[str, list[int]]] = field(default_factory=list)  # the source's input shapes
    further_runs: list[str] = field(default_factory=list)  # those that followed, in words
    failed_run: str | None = None
    input_axes: dict[str, list[int]] = field(default_factory=dict)  # of rearranged inputs
    outputs: list[Difference] = field(default_factory=list)
    tensors: list[Difference] = field(default_factory=list)  # in the source's order
    first_divergence: Difference | None = None
    suspects: list[str] = field(default_factory=list)  # nodes that may have caused that
    latency_ms: float | None = None
    outside_xnnpack: list[str] | None = None
    notices: list[str] = field(default_factory=list)
    error: str | None = None

    def __bool__(self) -> bool:
        return self.verdict == MATCH

    def __str__(self) -> str:
        return self.report() + "".join(f"notice  {printable(n)}\n" for n in self.notices)

    def to_json(self) -> str:
        """Numbers that are not finite become null."""
        return json.dumps(_finite_only(asdict(self)), indent=2, allow_nan=False)

    def report(self, lists_tensors: bool = False) -> str:
        return "".join(
            f"{key:8}{printable(text)}".rstrip() + "\n" for key, text in self._rows(lists_tensors)
        )

    def _rows(self, lists_tensors: bool) -> Iterator[tuple[str, str]]:
        yield "runtime", f"{self.runtime}, against {self.reference}"
        for run, count in Counter(map(describe_shapes, self.runs)).items():
            yield "inputs", run + (f"  ({count} runs)" if count > 1 else "")
        yield from (("then", run) for run in self.further_runs)
        if self.failed_run:
            yield "fails", self.failed_run
        yield "allowed", f"for {self.precision}, {self.tolerance}"
        yield from _table("tensor", self.tensors if lists_tensors else [])
        yield from _table("output", self.outputs)
        if self.tensors:
            within = sum(tensor.verdict == MATCH for tensor in self.tensors)
            yield "inside", f"{within} of {len(self.tensors)} source tensors match"
        if first := self.first_divergence:
            yield "first", f'"{first.name}", from {first.node}, diverges: {_figures(first)}'
            more = len(self.suspects) - SHOWN_SUSPECTS
            shown = ", ".join(self.suspects[-SHOWN_SUSPECTS:])
            yield "suspect", shown + (f", and {more} before them" if more > 0 else "")
        if self.latency_ms is not None:
            yield "latency", f"{self.latency_ms:.3g} ms on one thread"
        if self.outside_xnnpack is not None:
            left = ", ".join(f"{n} {op}" for op, n in Counter(self.outside_xnnpack).most_common())
            yield "xnnpack", f"leaves {left}" if left else "runs every op"
        yield "verdict", self.verdict + (f": {self.error}" if self.error else "")


@dataclass(frozen=True)
class Stage:
    """What a verification is about to do, and what stands if a runtime then ends the process."""

    text: str
    found: Verification | None = None
    tries_file: bool = False  # so that a failure is the file's

    def failed(self, cause: str) -> Verification:
        assert self.found is not None
        if not self.tries_file:
            return replace(
                self.found, notices=[*self.found.notices, f"{self.text} failed: {cause}"]
            )
        error = f"the file fails on inputs that the source takes: {cause}"
        return replace(self.found, verdict=MISMATCH, outputs=[], failed_run=self.text, error=error)


def printable(text: str) -> str:
    """Names come from strangers, and must not steer the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def show_shape(sizes: Sequence[object]) -> str:
    return f"[{','.join(str(size) if isinstance(size, int) else '?' for size in sizes)}]"


def describe_shapes(shapes: Mapping[str, Sequence[int]]) -> str:
    return "  ".join(f"{name} {show_shape(shape)}" for name, shape in shapes.items()) or "none"


def _figures(difference: Difference) -> str:
    figures = [
        form.format(number)
        for form, number in [
            ("error {:.2e}", difference.largest_error),
            ("cosine {:.6f}", difference.cosine),
            ("snr {:.1f} dB", difference.snr_db),
        ]
        if number is not None
    ]
    return "  ".join([*figures, difference.remark]).strip()


def _table(key: str, differences: list[Difference]) -> Iterator[tuple[str, str]]:
    names = [printable(difference.name) for difference in differences]
    width = max(map(len, names), default=0)
    for name, difference in zip(names, differences, strict=True):
        yield key, f"{name:{width}}  {difference.verdict:8}  {_figures(difference)}"


def _finite_only(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite_only(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite_only(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
