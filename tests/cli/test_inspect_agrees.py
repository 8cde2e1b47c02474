"""`inspect` refuses exactly what `convert` does, on each of ONNX's node tests and every target."""

import json
import random

import pytest

from support import kerf, targets
from support.node_cases import MODES, cases, shipped_models


def posed(mode):
    """Each model's name and bytes. With one input, the two modes are the same."""
    if mode == "shipped":
        return shipped_models()
    several = (case for case in cases().values() if len(case.feeds) > 1)
    return {case.name: case.posed(mode)[0].SerializeToString() for case in several}


def outcome(*args):
    """The exit status and the causes. A fault of the whole file is no node's problem."""
    result = kerf.run(*args, "--json")
    assert result.returncode in (0, 1), result.stderr
    found = json.loads(result.stdout)
    assert found["status"] != "internal-error", found["error"]
    return result.returncode, found["status"], found.get("problems") or found["error"]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("target", [targets.DEFAULT, *targets.OTHERS])
@pytest.mark.parametrize("count", [150, pytest.param(None, marks=pytest.mark.slow)])
def test_node_tests(target, mode, count, tmp_path):
    model, to = tmp_path / "model.onnx", f"--to={target.replace('_', '-')}"
    disagreements, statuses = [], set()
    found = sorted(posed(mode).items())
    for name, content in random.Random(0).sample(found, count or len(found)):
        model.write_bytes(content)
        inspected = outcome("inspect", model, to)
        converted = outcome("convert", model, to, "-o", tmp_path / "converted")
        statuses.add(converted[0])
        if inspected != converted:
            disagreements.append(f"{name}: inspect gives {inspected}, and convert {converted}")
    if disagreements:
        pytest.fail("\n".join(disagreements), pytrace=False)
    assert count or statuses == {0, 1}
