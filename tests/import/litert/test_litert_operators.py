"""Each operator of a .tflite file means what LiteRT's builtin kernel computes."""

import re

import numpy as np
import pytest

from kerf.verification.runtimes.litert import LiteRT
from support import kerf, targets, tflite
from support.tflite_builder import single, table
from support.tflite_cases import CASES, STATEFUL
from support.tflite_cases.arithmetic import transposed_with_bias
from support.tflite_check import check, check_with_state, convert

RANDOM = {"RANDOM_UNIFORM": (0.5, 12**-0.5), "RANDOM_STANDARD_NORMAL": (0, 1)}


@pytest.mark.parametrize("name", CASES)
def test_operator(name):
    check(CASES[name]())


@pytest.mark.parametrize("name", STATEFUL)
def test_operator_with_variables(name):
    check_with_state(STATEFUL[name]())


@pytest.mark.parametrize("size", [2, 3])
def test_mediapipes_transposed_convolution(size):
    check(transposed_with_bias(size), xnnpack=True)


@pytest.mark.parametrize("name", RANDOM)
def test_random_numbers(name):
    graph = single(name, [100, 100], options=table("RandomOptions", seed=3), out=np.float32)
    (numbers,) = LiteRT(convert(graph.content()).content).run([])
    assert numbers.shape == (100, 100)
    assert (numbers.mean(), numbers.std()) == pytest.approx(RANDOM[name], abs=0.03)


@pytest.mark.parametrize("target", [name for name in targets.OTHERS if name != "onnx"])
@pytest.mark.slow
def test_windows_with_their_channels_last(target):
    names = [name for name in CASES if re.search("CONV|POOL", name)]
    for graph in (CASES[name]() for name in names):
        if graph.feeds[0].dtype == np.float32:
            sizes = ",".join(map(str, graph.feeds[0].shape))
            name = graph.table.tensors[graph.table.inputs[0]].name
            check(graph, f"--shape={name}={sizes}", others=[target])


def operators_in_the_source():
    tables = "".join(path.read_text() for path in (kerf.ROOT / "src/import/litert/ops").glob("*.c"))
    return {*re.findall(r'(?:KR_LITE_OP\(|\.custom = ")(\w+)', tables)} - {"CUSTOM"}


def test_every_operator_has_a_case():
    tested = {*RANDOM, "Convolution2DTransposeBias"}
    for build in (CASES | STATEFUL).values():
        for code in build().model.operatorCodes:
            tested.add(code.customCode or tflite.OPERATORS[code.builtinCode])
    assert tested == operators_in_the_source()


def test_the_manual_lists_the_operators():
    page = (kerf.ROOT / "docs/litert-models.md").read_text()
    listing = page.partition("## Operators")[2].partition("\n## ")[0]
    assert set(re.findall(r"`(\w+)`", listing)) == operators_in_the_source()


def test_the_operator_codes_are_the_schemas():
    rows = re.findall(
        r"X\((\w+), (\d+),", (kerf.ROOT / "src/formats/litert_operators.h").read_text()
    )
    assert len(rows) > 200
    assert {int(code): name for name, code in rows}.items() <= tflite.OPERATORS.items()
