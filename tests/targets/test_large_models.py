"""Weights that are too large to transpose in one piece, or to hold in one FlatBuffer."""

import mmap

import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema

from common import peak_bytes
from kerf.verification.runtimes.litert import LiteRT
from support import kerf, models, oracle, quantized
from synthetic import write_heavy_model


def metadata_names(path):
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        model = schema.Model.GetRootAs(content, 0)
        return {model.Metadata(i).Name() for i in range(model.MetadataLength())}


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
    is_outside = b"buffer_location" in metadata_names(converted)
    assert is_outside == (converted.stat().st_size >= 2**31)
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


def test_an_old_runtime_cannot_read_over_2_gb(tmp_path):
    rows = 2**19
    model = models.build("(int32[1] x) => (y) { y = Gather(w, x) }", {"w": models.random(2, 1024)})
    [weights] = model.graph.initializer
    weights.dims[0] = rows
    onnx.external_data_helper.set_external_data(weights, "weights", 0, rows * 4096)
    weights.ClearField("raw_data")
    with (tmp_path / "weights").open("wb") as sparse:
        sparse.write(models.random(1024).tobytes())
        sparse.truncate(rows * 4096)
    inspect = ("inspect", kerf.on_disk(model, tmp_path), "--litert-version")
    assert kerf.run(*inspect, "2.14").returncode == 0
    refusal = kerf.run(*inspect, "2.13")
    assert "over 2 GB needs TensorFlow Lite 2.14" in refusal.stdout + refusal.stderr
