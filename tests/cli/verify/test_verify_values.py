"""NaN, empty and integer outputs. Nothing matches that was not compared."""

import json

import numpy as np
import pytest
from verifying import convert, verdicts, verify_against

import kerf
from support.models import build, random
from support.nodes import build_node

SUM = "(float[4] x) => (y) { y = Add(x, k) }"
NAN, INF = np.nan, np.inf


@pytest.mark.parametrize(
    ("source", "other", "verdict"),
    [
        ([1, 2, NAN, INF], [1, 2, NAN, INF], "match"),
        ([1, 2, NAN, INF], [1, 3, NAN, INF], "mismatch"),
        ([1, 2, 3, 4], [1, 2, 3, NAN], "mismatch"),
        ([1, 2, 3, NAN], [1, 2, 3, 4], "mismatch"),
        ([1, 2, 3, INF], [1, 2, 3, -INF], "mismatch"),
        ([1, 2, 3, 4], [NAN] * 4, "mismatch"),
        ([NAN] * 4, [NAN] * 4, "not compared"),
    ],
)
@pytest.mark.parametrize("tolerance", [{}, {"min_snr": 40}, {"atol": 0.1}], ids=str)
def test_nan_and_infinity(source, other, verdict, tolerance, tmp_path):
    source, other = (build(SUM, {"k": np.float32(k)}) for k in (source, other))
    found = kerf.verify(source, convert(other, tmp_path, "model.onnx")[1], **tolerance)
    assert found.verdict == verdict
    json.loads(found.to_json(), parse_constant=pytest.fail)


def test_inputs_are_found_that_give_no_nan(tmp_path):
    found = kerf.verify(*convert(build("(float[64] x) => (y) { y = Log(x) }"), tmp_path))
    assert (found.verdict, found.outputs[0].remark) == ("match", "")


def test_an_output_that_happens_to_be_empty_is_not_compared(tmp_path):
    model = build("(float[8] x) => (y) { big = Greater(x, k) y = NonZero(big) }", {"k": 100.0})
    files = convert(model, tmp_path)
    assert kerf.verify(*files).verdict == "not compared"
    assert kerf.verify(*files, values="0..200")


def test_an_output_that_is_always_empty_matches(tmp_path):
    model = build("(float[8] x) => (y, z) { y = Slice(x, at, at) z = Neg(x) }", {"at": [2]})
    assert verdicts(kerf.verify(*convert(model, tmp_path))) == {"y": "match", "z": "match"}


def test_integers_must_be_exact(tmp_path):
    text = "(int64[4] x) => (y) { y = Add(x, k) }"
    source, other = (build(text, {"k": [2**60, 0, 0, 2**60 + error]}) for error in (0, 1))
    assert verify_against(source, source, tmp_path)
    (y,) = verify_against(source, other, tmp_path, atol=10).outputs
    assert (y.verdict, y.remark) == ("mismatch", "3 of 12 values differ")


def test_booleans_and_scalars(tmp_path):
    source, other = (
        build(f"(bool[8] a, float x) => (y, z) {{ y = {op}(a) z = Neg(x) }}")
        for op in ("Not", "Identity")
    )
    assert verify_against(source, source, tmp_path)
    assert verdicts(verify_against(source, other, tmp_path)) == {"y": "mismatch", "z": "match"}


def test_another_index_passes_only_at_a_tie(tmp_path):
    source, last, least = (
        build(f"(float[3] x) => (y) {{ y = {op} (x) }}")
        for op in ("ArgMax", "ArgMax <select_last_index = 1>", "ArgMin")
    )
    found = verify_against(source, last, tmp_path, feed=[2, 1, 2])
    assert found
    assert "scores tie" in found.outputs[0].remark
    assert verify_against(source, least, tmp_path, feed=[2, 1, 2]).verdict == "mismatch"


def test_a_random_model_is_not_compared(tmp_path):
    model = build("(float[64] x) => (y) { r = RandomNormalLike(x) y = Add(x, r) }")
    assert kerf.verify(*convert(model, tmp_path)).verdict == "not compared"


@pytest.mark.parametrize("dtype", ["float16", "double"])
def test_other_floats(dtype, tmp_path):
    source, other = (build(f"({dtype}[16] x) => (y) {{ y = {op}(x) }}") for op in ("Tanh", "Sin"))
    assert verify_against(source, source, tmp_path)
    assert verify_against(source, other, tmp_path).verdict == "mismatch"


def test_rows_that_the_source_leaves_uninitialized_are_not_compared(tmp_path):
    """GroupQueryAttention does so in a cache that holds only a window."""
    fresh, past = [random(1, 2, 16, seed=i) for i in range(3)], random(1, 1, 9, 16)
    model, _ = build_node(
        "GroupQueryAttention",
        *(*fresh, past, past, np.int32([9]), np.int32(10)),
        fed=5,
        outputs=3,
        domain="com.microsoft",
        num_heads=1,
        kv_num_heads=1,
        local_window_size=3,
        sliding_window_cache=1,
    )
    assert kerf.verify(*convert(model, tmp_path), runs=8).verdict == "match"
