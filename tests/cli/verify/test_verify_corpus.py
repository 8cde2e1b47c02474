"""Real architectures raise no false alarm, and no fault in them passes."""

import numpy as np
import pytest
from verifying import scramble_layer, weights_of

import kerf
from support.corpus import CONVOLUTIONAL, CORPUS, DATA_DEPENDENT, MARKS, OTHERS

pytestmark = [*MARKS, pytest.mark.filterwarnings("ignore::kerf.Notice")]
LAYER = 2


@pytest.mark.parametrize("name", CONVOLUTIONAL + OTHERS)
def test_float_litert_matches_until_one_weight_changes_sign(name, tmp_path):
    source, converted = CORPUS / f"{name}.onnx", tmp_path / "model.tflite"
    kerf.convert(source, converted)
    found = kerf.verify(source, converted)
    assert found, found
    # Among thousands of boxes, two scores may be within rounding, and change places.
    ties = {"/NonMaxSuppression_output_0", "/Gather_2_output_0", "/Squeeze_output_0"}
    differing = {tensor.name for tensor in found.tensors if tensor.verdict != "match"}
    assert found.tensors
    assert differing <= (ties if name == DATA_DEPENDENT else set())

    content = bytearray(converted.read_bytes())
    weights = weights_of(content, LAYER)
    weights[np.abs(weights).argmax()] *= -1
    converted.write_bytes(content)
    found = kerf.verify(source, converted, runs=1)
    assert found.verdict == "mismatch"
    assert found.first_divergence


@pytest.mark.parametrize("name", ["bert_mini", "crnn_bilstm", "shufflenet_v2_x1_0"])
@pytest.mark.parametrize("suffix", [".xml", ".onnx", ".pb"])
def test_other_targets_match(name, suffix, tmp_path):
    source, converted = CORPUS / f"{name}.onnx", tmp_path / f"model{suffix}"
    kerf.convert(source, converted)
    assert (found := kerf.verify(source, converted)), found


@pytest.mark.parametrize("name", ["mobilenet_v3_large", "shufflenet_v2_x1_0"])
def test_int8_matches_until_a_layer_is_scrambled(name, tmp_path):
    source, converted = CORPUS / f"{name}.onnx", tmp_path / "model.tflite"
    with np.load(source.with_suffix(".npz")) as recorded:
        data = recorded["input"]
    kerf.convert(source, converted, quantize="int8", calibration=data, io_type="int8", min_snr=18)
    assert (found := kerf.verify(source, converted, feed=data)), found
    scramble_layer(converted, LAYER)
    assert kerf.verify(source, converted, feed=data).verdict == "mismatch"
