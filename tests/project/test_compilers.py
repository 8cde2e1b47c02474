"""gcc and clang builds write the same float models. The sanitized build is clang's."""

import subprocess

import onnx
import pytest

from random_graphs.generate import generate
from support import kerf, sanitized
from support.corpus import CONVOLUTIONAL, CORPUS, OTHERS

PROGRAMS = [kerf.ROOT / "build" / "kerf", sanitized.PROGRAM]
OUTPUTS = ["m.tflite", "m.xml", "m.onnx", "m.pb", "m.mlir"]


def converts_alike(model, folder, output, *flags):
    """Asserts that both builds end alike, and returns whether that is with a model."""
    outcomes = []
    for index, program in enumerate(PROGRAMS):
        own = folder / str(index)
        own.mkdir(parents=True)
        command = [program, "convert", model, "-o", output, *flags]
        result = subprocess.run(command, cwd=own, capture_output=True, text=True)
        outcomes.append((result.returncode, result.stderr, sanitized.files_under(own)))
    is_same = outcomes[0] == outcomes[1]  # pytest would take minutes to show how bytes differ
    assert is_same, (folder.name, output, outcomes[0][:2], outcomes[1][:2])
    return outcomes[0][0] == 0


def test_the_builds_are_those_of_two_compilers():
    gcc, clang = (program.read_bytes() for program in PROGRAMS)
    assert (b"clang version" in gcc, b"clang version" in clang) == (False, True)


@pytest.mark.parametrize(
    "seeds", [range(100), pytest.param(range(100, 1500), marks=pytest.mark.slow)], ids=str
)
def test_random_graphs(tmp_path, seeds):
    converted = 0
    for seed in seeds:
        case, path = generate(seed), tmp_path / f"{seed}.onnx"
        onnx.save(case.model(), path)
        converted += converts_alike(path, tmp_path / str(seed), OUTPUTS[seed % 5], *case.flags)
    assert converted >= 0.88 * len(seeds)


@pytest.mark.corpus
@pytest.mark.parametrize("output", OUTPUTS[:2])
@pytest.mark.parametrize("name", CONVOLUTIONAL + OTHERS)
def test_corpus(tmp_path, name, output):
    assert converts_alike(CORPUS / f"{name}.onnx", tmp_path, output)
