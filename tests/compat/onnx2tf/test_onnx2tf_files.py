"""The output folder of `kerf onnx2tf`, and what is in each file."""

import numpy as np
import onnx
import pytest
from scripted import (
    DYNAMIC_RANGE,
    FLOATS,
    INTEGERS,
    SAVED_MODEL,
    assert_computes,
    attempt,
    convert,
    last,
    segmenter,
)

from support import kerf, oracle
from support.calibrated import detector
from support.models import build, random

TURNED = ("images", "output1")
IMAGES = np.random.default_rng(0).uniform(0, 255, (6, 10, 6, 3)).astype(np.float32)
MEAN, STD = [20.0, 130.0, 220.0], [50.0, 100.0, 200.0]
FED = np.moveaxis((IMAGES - MEAN) / STD, -1, 1).astype(np.float32)


def calibration(folder, data=IMAGES, mean=f"[[[{MEAN}]]]", std=f"[[[{STD}]]]"):
    np.save(folder / "data.npy", data)
    return ["-oiqt", "-cind", "images", folder / "data.npy", mean, std]


@pytest.mark.parametrize(
    ("flags", "more"),
    [
        ([], []),
        (["-odrqt"], [DYNAMIC_RANGE]),
        (["-fdosm"], SAVED_MODEL),
        (["-tb", "tf_converter"], SAVED_MODEL),
        (["-osd"], SAVED_MODEL),
        (["-osd", "-tb", "flatbuffer_direct"], []),
        (["-otfv1pb"], ["net_float32.pb"]),
    ],
)
def test_flags_choose_the_files(tmp_path, flags, more):
    assert convert(segmenter(), tmp_path, *flags).names == sorted(FLOATS + more)


def test_the_default_folder_and_a_stem_with_dots(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(segmenter(), "my net.v1.2.onnx")
    source = (tmp_path / "my net.v1.2.onnx").read_bytes()
    report = kerf.output("onnx2tf", "-i", "my net.v1.2.onnx")
    names = sorted(path.name for path in (tmp_path / "saved_model").iterdir())
    assert names == ["my net.v1.2_float16.tflite", "my net.v1.2_float32.tflite"]
    assert all(f"wrote   saved_model/{name}:" in report for name in names)
    assert (tmp_path / "my net.v1.2.onnx").read_bytes() == source


def test_float16_weights_stand_behind_a_float32_interface(tmp_path):
    file = convert(segmenter(), tmp_path).file("float16")
    assert {tensor.dtype.name for tensor in file.inputs + file.outputs} == {"float32"}
    assert any(tensor.dtype == np.float16 and tensor.is_constant for tensor in file.tensors[0])
    assert_computes(file, segmenter(), TURNED, tolerance=1e-3)


def test_the_quantized_files(tmp_path):
    result = convert(segmenter(), tmp_path, "-odrqt", *calibration(tmp_path))
    assert result.names == sorted([*FLOATS, *INTEGERS, DYNAMIC_RANGE])
    for kind, interface, inside in [
        ("dynamic_range_quant", "float32", "float32"),
        ("integer_quant", "float32", "int8"),
        ("full_integer_quant", "int8", "int8"),
        ("integer_quant_with_int16_act", "float32", "int16"),
        ("full_integer_quant_with_int16_act", "int16", "int16"),
    ]:
        file = result.file(kind)
        assert {tensor.dtype.name for tensor in file.inputs + file.outputs} == {interface}
        data, weights, _ = [op for op in file.operators if op.name == "CONV_2D"][-1].inputs
        assert (data.dtype, weights.dtype, len(weights.scales)) == (inside, "int8", 8)
        assert_computes(file, segmenter(), TURNED, {"images": FED[:1]}, tolerance=0.02)


@pytest.mark.parametrize("is_kept", [False, True])
def test_calibration_subtracts_the_mean_and_divides_by_the_std(tmp_path, is_kept):
    flags = calibration(tmp_path)
    if is_kept:
        mean, std = (str(np.reshape(numbers, (1, 3, 1, 1)).tolist()) for numbers in (MEAN, STD))
        flags = ["-k", "images", *calibration(tmp_path, np.moveaxis(IMAGES, -1, 1), mean, std)]
    (codes,) = convert(segmenter(), tmp_path, *flags).file("full_integer_quant").inputs
    ends = codes.decode(np.int8([-128, 127]))
    np.testing.assert_allclose(ends, [FED.min(), FED.max()], atol=0.02 * np.ptp(FED))


@pytest.mark.parametrize(
    ("fed", "given"), [("uint8", "uint8"), ("uint8", "float32"), ("float32", "int8")]
)
def test_the_types_of_the_full_integer_interface(tmp_path, fed, given):
    flags = ["-iqd", fed, "-oqd", given, "-qt", "per-tensor", *calibration(tmp_path)]
    file = convert(segmenter(), tmp_path, *flags).file("full_integer_quant")
    assert [tensor.dtype for tensor in file.inputs + file.outputs] == [fed, given, given]
    assert all(len(tensor.scales) <= 1 for tensor in file.tensors[0])
    assert_computes(file, segmenter(), TURNED, {"images": FED[:1]}, tolerance=0.03)


@pytest.mark.parametrize(
    ("change", "status", "phrase"),
    [
        (lambda flags: flags[:1], 2, "add -cind images FILE.npy MEAN STD"),
        (lambda flags: flags[:-1], 2, "takes NAME FILE.npy, or"),
        (lambda flags: [*flags[:2], "image", *flags[3:]], 2, "name one of images"),
        (lambda flags: [*flags[:-1], "[1,0,1]"], 2, "cannot be 0"),
        (lambda flags: [*flags[:-1], "[1,2]"], 2, "3 channels"),
        (lambda flags: [*flags[:3], "absent.npy", *flags[4:]], 1, "absent.npy"),
    ],
)
def test_faulty_calibration_writes_nothing(tmp_path, change, status, phrase):
    result = attempt(segmenter(), tmp_path, *change(calibration(tmp_path)))
    assert (result.status, result.folder.exists()) == (status, False)
    assert phrase in result.stderr


def test_the_integer_files_hold_to_the_floor(tmp_path):
    """An 8-bit output cannot keep both the boxes and the scores."""
    np.save(tmp_path / "data.npy", random(8, 16, 16, 8))
    flags = ["-oiqt", "-cind", "x", tmp_path / "data.npy", "0", "1"]
    refused = attempt(detector(), tmp_path, *flags)
    assert (refused.status, refused.folder.exists()) == (1, False)
    assert "20 dB is out of reach" in refused.stderr
    assert "--min_snr 0 accepts that" in refused.stderr
    assert convert(detector(), tmp_path, *flags, "--min_snr", "0").names == sorted(
        FLOATS + INTEGERS
    )


def test_a_late_failure_leaves_the_older_files(tmp_path):
    older = convert(build("(float[2] x) => (y) { y = Neg(x) }"), tmp_path)
    before = older.file().content
    result = attempt(segmenter(), tmp_path, *calibration(tmp_path, IMAGES[:, :7]))
    assert result.status != 0
    assert (result.names, result.file().content) == (FLOATS, before)


def test_no_files_are_saved_on_request(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    convert(segmenter(), tmp_path, "-dms", "-osd")
    assert [path.name for path in tmp_path.iterdir()] == ["net.onnx"]


def test_the_saved_model_is_called_as_ultralytics_does(tmp_path):
    from support.targets.saved_model import tf

    result = convert(segmenter(), tmp_path, "-osd")
    assert set(SAVED_MODEL) < set(result.names)
    x = random(1, 3, 10, 6)
    detections, masks = tf.saved_model.load(str(result.folder)).serving_default(last(x))
    expected = oracle.run(segmenter(), {"images": x})
    oracle.assert_close(detections, expected[0])
    oracle.assert_close(masks, last(expected[1]))
