"""What the fuzzers have found, each as the smallest model that shows it, on the sanitized build."""

import pytest

from support import kerf, sanitized
from support.models import build

CHOICE = "(bool[3] c, double[3] a, double[3] b) => (y) { y = Where(c, a, b) }"


def on_codes(shape, call):
    return f"""(int8[{shape}] x) => (y) <float scale = {{0.5}}, int8 zero = {{0}}> {{
        v = DequantizeLinear(x, scale, zero) w = {call} y = QuantizeLinear(w, scale, zero) }}"""


# The model, the options, and the cause for which it is refused.
FINDINGS = {
    "a size read from a narrowed input": (
        "(int64[N] x) => (y) { s = Shape(x) y = Add(x, s) }",
        "--profile=micro",
        "--dim N=",
    ),
    "a short sum in stages": (
        on_codes(f"{2**31 - 1},2048", "ReduceMean(v, last)"),
        "--profile=ethos-u",
        "over 67108864 elements",
    ),
    "no inputs": (
        "() => (y) { y = Constant<value_float=1.0>() }",
        "--profile=gpu",
        "1 to 4 axes\n  try: reshape",
    ),
    "a bitcast in another type": (CHOICE, "--profile=micro", "float64"),
    "endless halving": (
        on_codes(f"2,{2**40}", "Transpose(v)"),
        "--profile=ethos-u",
        "over 67108864 elements",
    ),
}


@pytest.mark.parametrize("name", FINDINGS)
def test_it_is_refused_for_its_true_cause(tmp_path, name):
    text, flags, cause = FINDINGS[name]
    model = kerf.on_disk(build(text, {"last": [-1]}), tmp_path)
    result = sanitized.run(tmp_path, "convert", model, "-o", "m.tflite", *flags.split())
    assert cause in result.stderr
    assert "bug in kerf" not in result.stderr
    assert "Sanitizer" not in result.stderr
