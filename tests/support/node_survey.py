"""Try ONNX's node tests, rewrite the lists of those that are refused, and print the figures.

    PYTHONPATH=tests python -m support.node_survey [--target NAME] [PATTERN]

With a pattern, it tries only the cases whose names match, and rewrites nothing.
"""

import argparse
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from . import kerf, oracle, targets
from .check import range_flags
from .interface import Interface
from .isolation import Worker
from .node_cases import MODES, cases

FOLDER = kerf.ROOT / "tests" / "node_tests"
HAS_AVX512 = "avx512bw" in Path("/proc/cpuinfo").read_text().split()


def modes_of(target):
    return list(MODES) if target == targets.DEFAULT else ["constant"]


def read_list(name, target=""):
    """A file of `case: reason` lines, as a map."""
    path = FOLDER / target / f"{name}.txt"
    lines = path.read_text().splitlines() if path.exists() or name != "inexact" else []
    return dict(line.split(": ", 1) for line in lines if not line.startswith("#"))


def _write_refusals(target, mode, reasons):
    lines = [f"# Refused when {MODES[mode]}. `make node-tests` rewrites this file."]
    lines += [f"{name}: {reason}" for name, reason in reasons.items()]
    (FOLDER / target).mkdir(exist_ok=True)
    (FOLDER / target / f"refused_{mode}.txt").write_text("\n".join(lines) + "\n")


@dataclass(frozen=True)
class Inexact:
    """A line of an inexact.txt, which bounds the values that miss the test's tolerances.

    `within 3e-7` is their greatest error. Where the error is infinite, `gives -inf` is their value.
    """

    kind: str
    number: float
    applies: bool  # on this processor

    @classmethod
    def parse(cls, text):
        kind, number, avx512 = re.match(r"(within|gives) (\S+)( with AVX-512)?: .", text).groups()
        return cls(kind, float(number), HAS_AVX512 or not avx512)

    def covers(self, got, want):
        if self.kind == "gives":
            return got == got.dtype.type(self.number)
        with np.errstate(invalid="ignore"):
            return np.abs(got.astype(float) - want.astype(float)) <= self.number


def _difference(case, actual, expected, inexact=None):
    """How the outputs miss the test's tolerances, and the bound if there is one; or None."""
    assert [(got.dtype, got.shape) for got in actual] == [(w.dtype, w.shape) for w in expected]
    for index, (got, want) in enumerate(zip(actual, expected, strict=True)):
        close = got == want
        if want.dtype.kind not in "biu":
            # ONNX's own runner allows bfloat16 two units in the last place.
            rtol = max(case.rtol, 2**-6) if want.dtype.name == "bfloat16" else case.rtol
            close = np.isclose(got.astype(float), want.astype(float), rtol, case.atol, True)
            close |= inexact.covers(got, want) if inexact else False
        if not close.all():
            at = tuple(np.argwhere(~close)[0].tolist())
            return f"output {index} is {got[at]} at {list(at)}, not {want[at]}"
    return None


def _faults(case, outputs, answers, inexact=None):
    return [
        f"{runner}: {_difference(case, actual, answers[-1], inexact)}"
        for runner, actual in outputs.items()
        if all(_difference(case, actual, answer, inexact) for answer in answers)
    ]


def _cause(refusal):
    """The first error, less the node's name and operands."""
    assert "bug in kerf" not in str(refusal), refusal
    found = re.search(r'error: (?:node ".*?" \((.+?)\).*?: )?(.*)', str(refusal))
    return ": ".join(filter(None, found.groups()))


def _run_everywhere(target, case, model, feeds):
    """Each runner's outputs. Raises Refused only if the conversion does."""
    runtime = targets.load(target)
    try:
        file = runtime.convert(model)
    except kerf.Refused as refusal:
        if "--range" not in str(refusal):
            raise
        results = dict(zip((y.name for y in model.graph.output), case.expected, strict=True))
        file = runtime.convert(model, *range_flags([feeds | results]))
    interface = Interface.on(runtime, model)
    outputs = {
        f"{target} ({name})": interface.restore(runtime.run(file, feeds, name), case.expected)
        for name in targets.runners(runtime, file)
    }
    fits_npy = all(array.dtype.name != "bfloat16" for array in (*feeds.values(), *case.expected))
    if fits_npy and target == targets.DEFAULT:
        try:
            outputs["kerf run"] = kerf.evaluate(model, feeds)
        except kerf.Refused as refusal:
            raise AssertionError(f"it converts, but does not run: {refusal}") from None
    for output in model.graph.output:  # its declared sizes may hold only for the test's data
        output.type.tensor_type.ClearField("shape")
    interface.assert_kept_by(file)
    return outputs


def attempt(target, name, mode):
    """The cause if kerf refuses the case, and else None. Fails on a wrong result."""
    case = cases()[name]
    try:
        outputs = _run_everywhere(target, case, *case.posed(mode))
    except kerf.Refused as refusal:
        return _cause(refusal)
    answers = [case.expected]
    if name in read_list("follow_onnx_runtime"):
        answers.append(oracle.run(*case.posed("shipped")))
    faults = _faults(case, outputs, answers)
    listed = read_list("inexact", target).get(name)
    if listed and (inexact := Inexact.parse(listed)).applies:
        is_listed_mode = mode in modes_of(target)  # in another, the runtime may do it all exactly
        assert faults or not is_listed_mode, "it is right now, so take it off the inexact list"
        faults = _faults(case, outputs, answers, inexact)
    assert not faults, "; ".join(faults)
    return None


def share_right(target, not_right):
    """How many of the counted cases are right, and how many there are."""
    counted = {case.name for case in cases().values() if case.counted}
    return len(counted - {*not_right, *read_list("inexact", target)}), len(counted)


def _survey(worker, target, names, mode):
    refused, failed = {}, []
    for name in names:
        try:
            if cause := worker.call(attempt, target, name, mode):
                refused[name] = cause
        except Exception as error:
            failed.append(name)
            print(f"FAILED {mode} {name}:", " ".join(str(error).split())[:400], flush=True)
    return refused, failed


def main(target, pattern):
    names = [name for name in cases() if re.search(pattern or "", name)]
    failures = 0
    with Worker() as worker:
        for mode in modes_of(target):
            refused, failed = _survey(worker, target, names, mode)
            failures += len(failed)
            print(f"{target}, {mode}: {len(refused)} of {len(names)} refused, {len(failed)} failed")
            if pattern:
                print(*(f"  {name}: {cause}\n" for name, cause in refused.items()), sep="", end="")
                continue
            _write_refusals(target, mode, refused)
            right, total = share_right(target, [*refused, *failed])
            print(f"  of the {total} that count, {right} are right ({right / total:.1%})")
    return failures > 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="node_survey", description=__doc__)
    parser.add_argument("pattern", nargs="?")
    parser.add_argument("--target", action="append", help="by default, each in turn")
    options = parser.parse_args()
    chosen = options.target or [targets.DEFAULT, *targets.OTHERS]
    sys.exit(sum(main(target, options.pattern) for target in chosen))
