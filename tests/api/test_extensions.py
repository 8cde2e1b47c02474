"""The examples of a program's own operator and pass, and the flags that show what passes do."""

import re
import subprocess

import numpy as np
import onnx.parser
import pytest

from support import kerf, litert, models, oracle, tflite


def run_example(name, model, folder):
    program = kerf.PROGRAM.parent / "examples" / name
    output = folder / "model.tflite"
    result = subprocess.run(
        [program, kerf.on_disk(model, folder), output], capture_output=True, text=True
    )
    return result, tflite.describe(output.read_bytes()) if output.exists() else None


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def with_swish(body, dtype="float"):
    return onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 18, "com.example": 1]>'
        f"swish ({dtype}[N,3] x) => ({dtype}[N,3] y) {{ {body} }}"
    )


@pytest.mark.parametrize(("attribute", "beta"), [("", 1), ("<beta=0.25>", 0.25)])
def test_a_registered_operator_converts(tmp_path, attribute, beta):
    model = with_swish(f"t = Neg(x) y = com.example.Swish{attribute}(t)")
    with pytest.raises(kerf.Refused, match="does not know this operator"):
        kerf.convert(model)
    _, file = run_example("own_operator", model, tmp_path)
    x = models.random(5, 3)
    oracle.assert_close(litert.run(file, {"x": x})[0], -x * sigmoid(-x * np.float32(beta)))


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (with_swish("[act] y = com.example.Swish<gamma=2.0>(x)"), 'its attribute "gamma"'),
        (with_swish("[act] y = com.example.Swish(x, x)"), "its input 1"),
        (with_swish("[act] y = com.example.Swish(x)", "int32"), r"int32(?s:.*)own_operator\.c:\d+"),
    ],
)
def test_what_a_registered_operator_does_not_handle_is_refused(tmp_path, model, cause):
    result, file = run_example("own_operator", model, tmp_path)
    assert file is None
    assert re.search(f'node "act".*{cause}', result.stderr)


def test_a_registered_pass_sees_the_simplified_graph(tmp_path):
    model = models.build(
        "(float[N,3] x) => (y) { a = Div(x, r) b = Erf(a) c = Add(b, one) d = Mul(x, c) "
        "y = Mul(d, half) }",
        {"r": 2**0.5, "one": 1.0, "half": 0.5},
    )
    result, file = run_example("own_pass", model, tmp_path)
    assert result.stdout.endswith("replaced 1\n")
    x = models.random(5, 3)
    oracle.assert_close(litert.run(file, {"x": x})[0], x * sigmoid(np.float32(1.702) * x))


def test_print_after_and_time_passes(tmp_path):
    path = kerf.on_disk(models.build("(float[2,3] x) => (y) { y = Erf(x) }"), tmp_path)
    flags = ["--print-after=simplify", "--print-after=decompose", "--time-passes"]
    before, after = kerf.output("inspect", path, *flags).split("after decompose:")
    assert "= erf %0" in before.split("after simplify:")[1]
    assert "= erf" not in after
    assert re.search(r"^pass +legalize +\d+\.\d\d ms$", after, re.M)

    mistyped = kerf.run("inspect", path, "--print-after=simplfy")
    assert mistyped.returncode == 2
    assert "--print-after simplify" in mistyped.stderr
