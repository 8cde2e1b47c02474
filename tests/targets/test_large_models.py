"""Weights that are too large to transpose in one piece, or to hold in one FlatBuffer."""

import numpy as np
import pytest

from common import peak_bytes
from kerf.verification.runtimes.litert import LiteRT
from support import kerf, models, oracle, quantized
from synthetic import write_heavy_model


@pytest.mark.parametrize(
    ("width", "most_megabytes"), [(4100, 100), pytest.param(16384, 256, marks=pytest.mark.slow)]
)
def test_large_weights_convert_in_little_memory(tmp_path, width, most_megabytes):
    model, converted = tmp_path / "model.onnx", tmp_path / "model.tflite"
    x = models.random(1, width)
    expected = write_heavy_model(model, x).astype(np.float32)
    peak = peak_bytes([kerf.PROGRAM, "convert", model, "-o", converted], tmp_path)
    model.with_suffix(".data").unlink()
    outputs = [LiteRT(converted, xnnpack).run([x])[0] for xnnpack in (True, False)]
    converted.unlink()
    for output in outputs:
        oracle.assert_close(output, expected, "y", oracle.TOLERANCE)
    assert peak < most_megabytes * 1e6


@pytest.mark.parametrize(("scheme", "least_db"), [("fp16", 60), ("dynamic", 30), ("int4", 14)])
def test_large_weights_are_quantized_as_they_stream(tmp_path, scheme, least_db):
    model, converted = tmp_path / "model.onnx", tmp_path / "model.tflite"
    x = models.random(1, 4128)
    expected = write_heavy_model(model, x)
    command = [kerf.PROGRAM, "convert", model, "-o", converted, "--quantize", scheme]
    assert peak_bytes(command, tmp_path) < model.with_suffix(".data").stat().st_size / 2
    assert quantized.snr(LiteRT(converted).run([x]), [expected]) > least_db
