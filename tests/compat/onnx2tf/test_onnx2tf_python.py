"""`kerf.onnx2tf`, called as scripts call the onnx2tf package."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from scripted import (
    DYNAMIC_RANGE,
    FLOATS,
    INTEGERS,
    SAVED_MODEL,
    Result,
    assert_computes,
    segmenter,
)

import kerf
from kerf import onnx2tf
from support.models import build

TURNED = ("images", "output1")


@pytest.fixture
def out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(segmenter(), "net.onnx")
    return Result(0, "", "", tmp_path / "saved_model")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("int8", [False, True])
def test_ultralytics_call(out, capsys, int8):
    pixels = np.random.default_rng(0).uniform(0, 255, (4, 10, 6, 3)).astype(np.float32)
    np.save("data.npy", pixels)
    data = [["images", Path("data.npy"), [[[[0, 0, 0]]]], [[[[255, 255, 255]]]]]]
    onnx2tf.convert(
        input_onnx_file_path="net.onnx",
        output_folder_path=str(out.folder),
        not_use_onnxsim=True,
        verbosity="error",
        output_integer_quantized_tflite=int8,
        quant_type="per-tensor",
        custom_input_op_name_np_data_path=data if int8 else None,
        enable_batchmatmul_unfold=not int8,
        output_signaturedefs=True,
        disable_group_convolution=int8,
    )
    assert capsys.readouterr().out == ""
    assert out.names == sorted(FLOATS + SAVED_MODEL + [*INTEGERS, DYNAMIC_RANGE] * int8)
    feeds = {"images": np.moveaxis(pixels[:1] / 255, -1, 1)}
    file = out.file("full_integer_quant" if int8 else "float32")
    assert_computes(file, segmenter(), TURNED, feeds, 0.03 if int8 else 1e-4)


def test_values_of_many_types(out):
    onnx2tf.convert(
        Path("net.onnx"),
        output_folder_path="False",
        output_dynamic_range_quantized_tflite=1,
        output_h5=0,
        keep_shape_absolutely_input_names="images",
        overwrite_input_shape=("images:1,3,4,4",),
        batch_size=np.int64(1),
        replace_to_pseudo_operators=[],
        param_replacement_file="",
        flatbuffer_direct_custom_op_allowlist=["TopK", "If"],
        onnxruntime_output_memmap=False,
    )
    out.folder = Path("False")
    assert out.names == sorted([*FLOATS, DYNAMIC_RANGE])
    assert out.file().inputs[0].shape == (1, 3, 4, 4)


def test_a_model_in_memory_is_checked(out, capsys):
    onnx2tf_options = {"eval_with_onnx": True, "eval_fail_on_threshold": True}
    with pytest.warns(kerf.Notice, match="source's axes"):
        onnx2tf.convert(onnx_graph=segmenter(), **onnx2tf_options)
    assert out.names == ["model_float16.tflite", "model_float32.tflite"]
    assert "verdict match" in capsys.readouterr().out


def test_a_mismatch_warns_or_on_request_raises(out):
    model = build("(float[3,5] x) => (y) { y = MeanVarianceNormalization<axes=[1]>(x) }")
    options = {"onnx_graph": model, "mvn_epsilon": 1, "eval_with_onnx": True}
    with pytest.warns(kerf.Notice, match="mismatch") as warnings:
        onnx2tf.convert(**options)
    assert warnings[0].filename == __file__
    with pytest.raises(kerf.CheckError, match="mismatch"):
        onnx2tf.convert(**options, eval_fail_on_threshold=True)


@pytest.mark.parametrize(
    ("options", "error", "phrase"),
    [
        ({"output_keras_v3": True}, kerf.UnsupportedError, "Keras"),
        ({"batchsize": 1}, TypeError, "batchsize"),
        ({"quant_type": "per-row"}, kerf.UsageError, "per-tensor"),
        ({"onnx_graph": segmenter()}, kerf.UsageError, "not both"),
    ],
)
def test_errors(out, options, error, phrase):
    with pytest.raises(error, match=phrase):
        onnx2tf.convert("net.onnx", **options)
    assert not out.folder.exists()


def test_the_module_is_a_command(out):
    environment = os.environ | {"PYTHONPATH": str(Path(kerf.__file__).parent.parent)}
    command = [sys.executable, "-m", "kerf.onnx2tf", "-i", "net.onnx"]
    subprocess.run(command, env=environment, check=True)
    assert out.names == FLOATS
    assert onnx2tf.__version__.endswith(f"+kerf.{kerf.__version__}")
