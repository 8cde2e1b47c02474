"""Print docs/operators.md, from the importer's registry and the results of the node tests."""

import subprocess
import textwrap
from collections import defaultdict

import onnx

from . import kerf
from .node_cases import cases
from .node_survey import read_list

TITLES = {
    "litert": "LiteRT",
    "openvino": "OpenVINO",
    "saved_model": "SavedModel",
    "stablehlo": "StableHLO",
    "onnx": "ONNX",
}

INTRODUCTION = """# Operators

kerf reads ONNX opsets {} to {}, on numeric and boolean tensors. An operator that is not on this
page converts only if the model defines it as a function. `kerf inspect MODEL.onnx --to TARGET`
lists every node of a model that will not convert. [classical-models.md](classical-models.md) has
more on `ai.onnx.ml`.

Floats of 8 or 4 bits, and integers of 4 or 2, may be weights, or lie between a `QuantizeLinear` and
its `DequantizeLinear`. `Cast` and the operators that only rearrange a tensor take them too. They
cannot be a model's inputs or outputs.

An attribute that a standard operator does not have is ignored, with a notice; but it is refused if,
like `axes`, it is an input in this opset and an attribute in another.

A target's column tells how many of ONNX's own tests of the operator are right on its runtime, with
the inputs after the first made constant: ✓ for all, and nothing if ONNX has no test that applies.
`tests/node_tests/` gives the reason for each of the others. `make operators` writes this page.
"""

QUANTIZED_LSTM = """
`DynamicQuantizeLSTM` keeps its 8-bit weights, but not ONNX Runtime's rounding of its input and
state, which depends on the number of threads. kerf's result is nearer the float LSTM: 45 to 52 dB
from it on LiteRT, where ONNX Runtime's is 40 to 46, and equal to it on ONNX and OpenVINO.
"""

PYTORCH = """
## PyTorch

These are the operators of an [exported program](pytorch.md). A name stands for all its overloads,
and for its in-place and `_copy` forms.
"""


def _cases_by_operator():
    found = defaultdict(list)
    for case in cases().values():
        nodes = onnx.load_from_string(case.content).graph.node
        operators = {node.op_type for node in nodes}
        operators = operators - {"Constant"} or operators
        if len(operators) == 1 and "_expanded" not in case.name:
            found[operators.pop()].append(case.name)
    return found


def _score(names, not_right):
    right = len(set(names) - not_right)
    return "" if not names else "✓" if right == len(names) else f"{right} of {len(names)}"


def _table(title, headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return f"\n## {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _listing(*source):
    listing = subprocess.check_output(
        [kerf.PROGRAM.with_name("list_operators"), *source], text=True
    )
    return [line.split("\t") for line in listing.splitlines()]


def _pytorch():
    operators, limited = sorted(_listing("pytorch")), defaultdict(list)
    for name, limits in operators:
        limited[limits].append(f"`{name}`")
    names = textwrap.fill(", ".join(f"`{name}`" for name, _ in operators) + ".", 120)
    rows = [[", ".join(group), limits] for limits, group in limited.items() if limits]
    return f"{PYTORCH}\n{names}\n" + _table(
        "PyTorch's forms that are refused", ["Operator", "With"], rows
    )


def page():
    opsets, *operators = _listing()
    tests = _cases_by_operator()
    not_right = [{*read_list("refused_constant", t), *read_list("inexact", t)} for t in TITLES]
    standard, others, refused = [], [], []
    for name, verdict, limits in operators:
        if verdict == "refused":
            refused.append([name, limits])
        elif "." in name:
            others.append([name, limits])
        else:
            standard.append([name, *(_score(tests[name], wrong) for wrong in not_right), limits])
    return (
        INTRODUCTION.format(*opsets)
        + _table("Converted", ["Operator", *TITLES.values(), "Refused on every target"], standard)
        + _table("Converted, from other domains", ["Operator", "Refused on every target"], others)
        + QUANTIZED_LSTM
        + _table("Refused", ["Operator", "Why"], refused)
        + _pytorch()
    )


if __name__ == "__main__":
    print(page(), end="")
