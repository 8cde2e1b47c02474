"""Try ONNX's node tests, rewrite the lists of those that are refused, and print the figures.

    PYTHONPATH=tests python -m support.node_survey [PATTERN]

With a pattern, it tries only the cases whose names match, and rewrites nothing.
"""

import re
import sys

import numpy as np

from . import kerf, litert, oracle, tflite
from .interface import Interface
from .isolation import Worker
from .node_cases import MODES, cases

FOLDER = kerf.ROOT / "tests" / "node_tests"


def read_list(name):
    """A file of `case: reason` lines, as a map."""
    lines = (FOLDER / f"{name}.txt").read_text().splitlines()
    return dict(line.split(": ", 1) for line in lines if not line.startswith("#"))


def _write_refusals(mode, reasons):
    lines = [f"# Refused when {MODES[mode]}. `make node-tests` rewrites this file."]
    lines += [f"{name}: {reason}" for name, reason in reasons.items()]
    (FOLDER / f"refused_{mode}.txt").write_text("\n".join(lines) + "\n")


def _difference(case, actual, expected):
    """How the outputs miss the test's tolerances, or None."""
    assert [(got.dtype, got.shape) for got in actual] == [(w.dtype, w.shape) for w in expected]
    for index, (got, want) in enumerate(zip(actual, expected, strict=True)):
        close = got == want
        if want.dtype.kind not in "biu":
            # ONNX's own runner allows bfloat16 two units in the last place.
            rtol = max(case.rtol, 2**-6) if want.dtype.name == "bfloat16" else case.rtol
            close = np.isclose(got.astype(float), want.astype(float), rtol, case.atol, True)
        if not close.all():
            at = tuple(np.argwhere(~close)[0].tolist())
            return f"output {index} is {got[at]} at {list(at)}, not {want[at]}"
    return None


def _cause(refusal):
    """The first error, less the node's name and operands."""
    assert "bug in kerf" not in str(refusal), refusal
    found = re.search(r'error: (?:node ".*?" \((.+?)\).*?: )?(.*)', str(refusal))
    return ": ".join(filter(None, found.groups()))


def _run_everywhere(case, model, feeds):
    """Each runner's outputs. Raises Refused only if the conversion does."""
    file = tflite.describe(kerf.convert(model))
    outputs = {f"LiteRT ({name})": litert.run(file, feeds, name) for name in litert.KERNELS}
    # An .npy file cannot hold bfloat16.
    if all(array.dtype.name != "bfloat16" for array in (*feeds.values(), *case.expected)):
        try:
            outputs["kerf run"] = kerf.evaluate(model, feeds)
        except kerf.Refused as refusal:
            raise AssertionError(f"it converts, but does not run: {refusal}") from None
    for output in model.graph.output:  # its declared sizes may hold only for the test's data
        output.type.tensor_type.ClearField("shape")
    Interface(model).assert_kept_by(file)
    return outputs


def attempt(name, mode):
    """The cause if kerf refuses the case, and else None. Fails on a wrong result."""
    case = cases()[name]
    try:
        outputs = _run_everywhere(case, *case.posed(mode))
    except kerf.Refused as refusal:
        return _cause(refusal)
    answers = [case.expected]
    if name in read_list("follow_onnx_runtime"):
        answers.append(oracle.run(*case.posed("shipped")))
    faults = [
        f"{runner}: {_difference(case, actual, answers[-1])}"
        for runner, actual in outputs.items()
        if all(_difference(case, actual, answer) for answer in answers)
    ]
    if name in read_list("inexact"):
        assert faults, "it is right now, so take it off the list of inexact cases"
    else:
        assert not faults, "; ".join(faults)
    return None


def share_right(not_right):
    """How many of the counted cases are right, and how many there are."""
    counted = {case.name for case in cases().values() if case.counted}
    return len(counted - {*not_right, *read_list("inexact")}), len(counted)


def _survey(worker, names, mode):
    refused, failed = {}, []
    for name in names:
        try:
            if cause := worker.call(attempt, name, mode):
                refused[name] = cause
        except Exception as error:
            failed.append(name)
            print(f"FAILED {mode} {name}:", " ".join(str(error).split())[:400], flush=True)
    return refused, failed


def main(pattern=None):
    names = [name for name in cases() if re.search(pattern or "", name)]
    failures = 0
    with Worker() as worker:
        for mode in MODES:
            refused, failed = _survey(worker, names, mode)
            failures += len(failed)
            print(f"{mode}: {len(names)} cases, {len(refused)} refused, {len(failed)} failed")
            if pattern:
                print(*(f"  {name}: {cause}\n" for name, cause in refused.items()), sep="", end="")
                continue
            _write_refusals(mode, refused)
            right, total = share_right([*refused, *failed])
            print(f"  of the {total} that count, {right} are right ({right / total:.1%})")
    return failures > 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
