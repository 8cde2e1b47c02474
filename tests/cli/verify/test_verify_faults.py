"""Right files match on every runtime, and planted faults are found and placed."""

import numpy as np
import pytest
from verifying import alter_mark, convert, network, scramble_layer, verdicts, verify_against

import kerf
from support import litert, oracle, tflite
from support.models import build, random

FILES = ["model.tflite", "model.xml", "model.onnx", "model.mlir", "model.pb", "model"]
SAMPLES = random(32, 3, 8, 8)


@pytest.mark.parametrize("name", FILES)
def test_a_file_matches_until_a_weight_is_altered(name, tmp_path):
    target = "saved-model" if name == "model" else None
    source, converted = convert(network(), tmp_path, name, to=target)
    found = kerf.verify(source, converted)
    assert found, found
    assert verdicts(found) == {"early": "match", "y": "match"}

    alter_mark(converted, 1.01)
    found = kerf.verify(source, converted)
    assert found.verdict == "mismatch"
    assert verdicts(found) == {"early": "match", "y": "mismatch"}


def test_micro_runs_a_c_array_or_a_file(tmp_path):
    assert kerf.verify(*convert(network(), tmp_path, "array.h", profile="micro"))
    source, converted = convert(network(), tmp_path, profile="micro")
    alter_mark(converted, 1.01)
    found = kerf.verify(source, converted, profile="micro")
    assert "Micro" in found.runtime
    assert verdicts(found) == {"early": "match", "y": "mismatch"}


@pytest.mark.parametrize("channels_last", [False, True])
def test_litert_names_the_first_tensor_and_its_nodes(channels_last, tmp_path):
    source, converted = convert(network(), tmp_path, channels_last=channels_last)
    alter_mark(converted, 1.01)
    found = kerf.verify(source, converted)
    inside = {tensor.name: tensor.verdict for tensor in found.tensors}
    assert (inside["t1"], inside["r2"]) == ("match", "mismatch")
    assert (found.first_divergence.name, found.first_divergence.node) == ("r2", 'Relu "make_r2"')
    assert found.suspects == ['Conv "make_c2"', 'Relu "make_r2"']


def test_a_file_of_one_layer_has_a_place_too(tmp_path):
    text = "(float[2,4] x) => (y) { y = MatMul(x, w) }"
    source, other = (build(text, {"w": random(4, 3, seed=seed)}) for seed in (0, 1))
    assert verify_against(source, other, tmp_path).suspects == ['MatMul "y"']


def test_the_figures_are_those_of_numpy(tmp_path):
    source, converted = convert(network(), tmp_path)
    alter_mark(converted, 2)
    feeds = {"x": SAMPLES[:1]}
    want = oracle.run(network(), feeds)[1].ravel().astype(float)
    got = litert.run(tflite.describe(converted.read_bytes()), feeds)[1].ravel().astype(float)
    y, norm = kerf.verify(source, converted, feed=feeds).outputs[1], np.linalg.norm
    assert y.largest_error == pytest.approx(np.abs(got - want).max(), rel=1e-4)
    assert y.cosine == pytest.approx(got @ want / norm(got) / norm(want), rel=1e-6)
    assert y.snr_db == pytest.approx(20 * np.log10(norm(want) / norm(got - want)), rel=1e-4)


def test_a_given_tolerance_decides(tmp_path):
    source, converted = convert(network(), tmp_path)
    alter_mark(converted, 1.01)
    y = kerf.verify(source, converted).outputs[1]
    assert kerf.verify(source, converted, atol=1.01 * y.largest_error)
    assert not kerf.verify(source, converted, atol=0.99 * y.largest_error)
    assert kerf.verify(source, converted, min_snr=y.snr_db - 0.1)
    assert not kerf.verify(source, converted, min_snr=y.snr_db + 0.1)


def test_ops_outside_xnnpack_are_listed(tmp_path):
    model = build("(float[2,4] x) => (y) { a = Tanh(x) y = CumSum(a, axis) }", {"axis": 1})
    found = kerf.verify(*convert(model, tmp_path))
    assert found.outside_xnnpack == ["CUMSUM"]
    assert found.latency_ms > 0
    assert kerf.verify(*convert(network(), tmp_path)).outside_xnnpack == []


@pytest.mark.parametrize("scheme", ["fp16", "dynamic", "int4", "int8", "int16x8"])
def test_each_scheme_matches_until_a_layer_is_scrambled(scheme, tmp_path):
    text = """(float[4,64] x) => (y) {
        a = MatMul(x, w0)  b = Tanh(a)  c = MatMul(b, w1)  d = Tanh(c)  y = MatMul(d, w2)
    }"""
    model = build(text, {f"w{i}": random(64, 64, seed=i) / 8 for i in range(3)})
    data = random(16, 4, 64) if scheme in ("int8", "int16x8") else None
    source, converted = convert(model, tmp_path, quantize=scheme, calibration=data)
    found = kerf.verify(source, converted)
    assert found, found
    assert found.precision == scheme
    assert found.first_divergence is None
    assert kerf.verify(source, converted, quantize="float32").verdict == "mismatch"

    scramble_layer(converted, 1)
    found = kerf.verify(source, converted)
    assert found.verdict == "mismatch"
    assert found.suspects == ['MatMul "c"']


@pytest.mark.parametrize("scheme", ["fp16", "dynamic", "int8"])
def test_a_scrambled_branch_is_found_though_the_output_is_close(scheme, tmp_path):
    text = """(float[4,64] x) => (y) {
        a = MatMul(x, w0)  b = Tanh(a)  c = MatMul(b, w1)  d = Tanh(c)  y = Add(x, d)
    }"""
    model = build(text, {"w0": random(64, 64) / 8, "w1": random(64, 64, seed=1) / 20000})
    data = random(16, 4, 64) if scheme == "int8" else None
    source, converted = convert(model, tmp_path, quantize=scheme, calibration=data)
    assert kerf.verify(source, converted)
    scramble_layer(converted, 1)
    found = kerf.verify(source, converted)
    assert (found.verdict, verdicts(found)) == ("mismatch", {"y": "match"})
    assert found.suspects == ['MatMul "c"']


@pytest.mark.parametrize("name", FILES[:3])
@pytest.mark.parametrize("scheme", ["fp16", "dynamic", "int4"])
@pytest.mark.parametrize("node", ["Gather(w, i)", "MatMul(x, w)"])
def test_compressed_weights_are_seen_on_each_target(name, scheme, node, tmp_path):
    model = build(f"(int64[9] i, float[2,256] x) => (y) {{ y = {node} }}", {"w": random(256, 64)})
    found = kerf.verify(*convert(model, tmp_path, name, quantize=scheme))
    assert found, found
    assert found.precision in ({"int4", "dynamic"} if scheme == "int4" else {scheme})


@pytest.mark.parametrize("name", FILES[:3])
@pytest.mark.parametrize("io_type", ["float32", "int8", "uint8"])
def test_quantized_interfaces(name, io_type, tmp_path):
    options = {"quantize": "int8", "calibration": 3 * SAMPLES + 1, "io_type": io_type}
    source, converted = convert(network(), tmp_path, name, channels_last=True, **options)
    for feed in (None, 3 * SAMPLES[:4] + 1):
        found = kerf.verify(source, converted, feed=feed)
        assert found.precision == "int8"
        assert min(output.snr_db for output in found.outputs) > 20, found
        assert found


def test_generated_inputs_beyond_the_calibration_prove_nothing(tmp_path):
    text = "(float[1,64] x) => (y) { a = MatMul(x, ones) y = MatMul(a, w) }"
    model = build(text, {"ones": 1 + random(64, 32) / 100, "w": random(32, 32)})
    data = random(32, 64)
    data -= 0.99 * data.mean(axis=1, keepdims=True)
    files = convert(model, tmp_path, quantize="int8", calibration=data, min_snr=0)
    found = kerf.verify(*files)
    assert found.verdict == "not compared"
    assert 'the inputs drive "a" beyond its calibrated range' in found.notices
    assert kerf.verify(*files, feed=random(3, 64)).verdict == "mismatch"


def test_a_fault_that_the_output_hides_is_a_mismatch(tmp_path):
    text = "(float[1,8] x) => (y) { a = MatMul(x, w) y = ArgMax <axis = 1> (a) }"
    source, other = (build(text, {"w": random(8, 4) * factor}) for factor in (1, 1.1))
    found = verify_against(source, other, tmp_path)
    assert (found.verdict, verdicts(found)) == ("mismatch", {"y": "match"})
    assert found.first_divergence.name == "a"


@pytest.mark.parametrize("fill", [-1e4, -1e9, float(np.finfo(np.float32).min)])
@pytest.mark.parametrize("tolerance", [{}, {"quantize": "fp16"}], ids=["float32", "fp16"])
def test_a_mask_does_not_widen_the_tolerance(fill, tolerance, tmp_path):
    def masked(factor, kept):
        text = "(float[2,4] x) => (y) { a = Mul(x, k) y = Where(kept, a, fill) }"
        return build(text, {"k": factor, "kept": np.arange(4) < kept, "fill": fill})

    for other, verdict in [((2.0, 3), "match"), ((2.1, 3), "mismatch"), ((2.0, 4), "mismatch")]:
        found = verify_against(masked(2.0, 3), masked(*other), tmp_path, **tolerance)
        assert verdicts(found) == {"y": verdict}


def test_boxes_do_not_hide_the_scores_beside_them(tmp_path):
    text = """(float[1,4,9] x) => (y) {
        boxes = Mul(x, size)  scores = Mul(x, k)  y = Concat <axis = 1> (boxes, scores)
    }"""
    source, other = (build(text, {"size": 640.0, "k": k}) for k in (0.1, 0.11))
    assert verify_against(source, source, tmp_path)
    (y,) = verify_against(source, other, tmp_path).outputs
    assert y.verdict == "mismatch"
    assert 'in its part "scores"' in y.remark


def test_an_offset_does_not_pass_for_signal(tmp_path):
    text = "(float[4,8] x) => (y) { a = Mul(x, k) y = Add(a, offset) }"
    source, other = (build(text, {"k": k, "offset": 100.0}) for k in (1.0, -1.0))
    assert verify_against(source, other, tmp_path, quantize="int8").verdict == "not compared"


def test_a_fault_at_one_size_only(tmp_path):
    source = build("(float[1,N] x) => (y) { y = Neg(x) }")
    text = "(float[1,N] x) => (y) { a = Slice(x, start, end, axis) y = Neg(a) }"
    other = build(text, {"start": [0], "end": [40], "axis": [1]})
    assert verify_against(source, other, tmp_path, dim={"N": 40})
    found = verify_against(source, other, tmp_path)
    (y,) = found.outputs
    assert found.failed_run == "run 2 (x [1,64])"
    assert (y.verdict, y.remark) == ("mismatch", "it is [1,40], and [1,64] in the source")


def test_a_file_that_fails_to_run_is_a_mismatch(tmp_path):
    text = "(int64[8] i) => (y) { y = Gather(table, i) }"
    source, other = (build(text, {"table": random(rows, 2)}) for rows in (100, 2))
    found = verify_against(source, other, tmp_path)
    assert found.verdict == "mismatch"
    assert "the file fails on inputs that the source takes" in found.error
    assert found.failed_run == "run 1 (i [8])"


def test_a_file_of_another_model_is_no_match(tmp_path):
    alike = build("(float[1,3,8,8] image) => (z) { z = Conv(image, w) }", {"w": random(4, 3, 1, 1)})
    assert verify_against(network(), alike, tmp_path).verdict == "mismatch"
    with pytest.raises(kerf.InvalidModelError, match=r'"x" is \[1,3,8,8\] in the source, but'):
        verify_against(network(), build("(float[5] x) => (y) { y = Neg(x) }"), tmp_path)
