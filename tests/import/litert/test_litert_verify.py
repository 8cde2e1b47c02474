"""`kerf verify` with a .tflite file as the source."""

import numpy as np
import onnx
import pytest

import kerf
from support.tflite_builder import Graph, single
from support.tflite_cases import CASES, STATEFUL
from support.tflite_cases.arithmetic import transposed_with_bias
from support.tflite_cases.making import reals, x
from support.tflite_cases.variables import running_total
from support.tflite_cases.whole_file import network
from support.tflite_check import saved

pytestmark = pytest.mark.filterwarnings("ignore::kerf.Notice")
SUFFIXES = pytest.mark.parametrize("suffix", [".tflite", ".onnx"])


def converted(graph, folder, suffix, **options):
    kerf.convert(graph.content(), path := folder / f"converted{suffix}", **options)
    return path


@SUFFIXES
@pytest.mark.parametrize(
    "build", [network, CASES["RSQRT-1"], transposed_with_bias, *STATEFUL.values()]
)
def test_a_right_file_matches(build, suffix, tmp_path):
    graph = build()
    found = kerf.verify(saved(graph.content(), tmp_path), converted(graph, tmp_path, suffix))
    assert found, found
    assert found.reference.startswith("LiteRT")


@SUFFIXES
def test_other_weights_do_not(suffix, tmp_path):
    weights = reals(5)
    other = converted(single("ADD", x(5), weights + 0.01), tmp_path, suffix)
    assert kerf.verify(single("ADD", x(5), weights).content(), other).verdict == "mismatch"


def test_another_first_value_does_not(tmp_path):
    other = converted(running_total(np.float32([1, 2, 4])), tmp_path, ".tflite")
    source = running_total(np.float32([1, 2, 3])).content()
    assert kerf.verify(source, other).verdict == "mismatch"


def test_a_file_that_forgets_does_not(tmp_path):
    """Its first frame is right."""
    source = running_total().content()
    kerf.convert(source, pure := tmp_path / "pure.onnx")
    kept = {"freeze": {"total": [0, 0, 0]}, "output": onnx.load(pure).graph.output[0].name}
    kerf.convert(pure, forgetful := tmp_path / "forgetful.onnx", **kept)
    assert kerf.verify(source, forgetful).verdict == "mismatch"


@SUFFIXES
def test_a_first_value_is_fed(suffix, tmp_path):
    graph = running_total(np.float32([1, 2, 3]))
    assert kerf.verify(graph.content(), converted(graph, tmp_path, suffix))


@SUFFIXES
def test_one_signature_of_several(suffix, tmp_path):
    graph = Graph()
    for part, key in [(graph, "SIN"), (graph.subgraph(), "EXP")]:
        result = part.op(key, given := part.tensor(x(3)))
        part.give(result).sign(key, {"x": given}, {"y": result})
    file = converted(graph, tmp_path, suffix, signature="EXP")
    assert kerf.verify(graph.content(), file, signature="EXP")
    assert kerf.verify(graph.content(), file, signature="SIN").verdict == "mismatch"
    with pytest.raises(kerf.UsageError, match="signatures SIN, EXP"):
        kerf.verify(graph.content(), file)
