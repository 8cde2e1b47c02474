"""Whichever allocation fails, the result is an error that says so, or else the same files."""

import json
import re

import numpy as np
import onnx
import pytest
from PIL import Image

from support import sanitized
from support.models import build, random

LAYER = "(float[1,3,4,4] x) => (y) { [conv] c = Conv(x, w) y = Relu(c) }"
BRANCH = """(float[N,2] x, bool c) => (y) {
    y = If(c) <then_branch = a () => (t) { t = Neg(x) }, else_branch = b () => (e) { e = Erf(x) }>
}"""
# For the first product OpenBLAS packs its factors; for the second, with AVX-512, it calls malloc.
PRODUCTS = "(float[128,128] x) => (y) { p = MatMul(x, x) y = MatMul(p, w) }"
ENTRY = {"op_name": "conv", "param_target": "attributes", "param_name": "strides", "values": [2, 2]}

COMMANDS = {
    "litert": "convert ../layer.onnx -o m.tflite --channels-last --verbose",
    "openvino": "convert ../layer.onnx -o m.xml --replace ../replace.json",
    "saved_model": "convert ../layer.onnx -o saved_model --batch n",
    "stablehlo": "convert ../branch.onnx -o m.mlir --dim N=2",
    "onnx": "convert ../layer.onnx -o m.onnx --input c --output y",
    "branch": "convert ../branch.onnx -o m.tflite",
    "micro": "convert ../layer.onnx -o m.h --profile micro --mean 1",
    "int8": "convert ../layer.onnx -o m.tflite --quantize int8 --calibration ../x.npy",
    "images": "convert ../layer.onnx -o m.tflite --quantize int8 --calibration ../images",
    "check": "convert ../layer.onnx -o m.tflite --check",
    "report": "convert ../layer.onnx -o m.tflite --quantize fp16 --report ../page.html",
    "onnx2tf": "onnx2tf -i ../layer.onnx -o out",
    "inspect": "inspect ../branch.onnx",
    "json": "inspect ../layer.onnx --json",
    "run": "run ../layer.onnx --feed ../x.npy -o out",
    "products": "run ../products.onnx --feed ../square.npy -o out",
}


@pytest.fixture
def folder(tmp_path):
    layer = build(LAYER, {"w": random(2, 3, 1, 1)})
    onnx.save(layer, tmp_path / "layer.onnx", save_as_external_data=True, size_threshold=0)
    onnx.save(build(BRANCH), tmp_path / "branch.onnx")
    onnx.save(build(PRODUCTS, {"w": random(128, 3)}), tmp_path / "products.onnx")
    np.save(tmp_path / "square.npy", random(128, 128))
    np.save(tmp_path / "x.npy", random(1, 3, 4, 4))
    (tmp_path / "replace.json").write_text(json.dumps({"format_version": 1, "operations": [ENTRY]}))
    for name in ("images", "work"):
        (tmp_path / name).mkdir()
    for name in ("a.png", "b.jpg"):
        Image.fromarray(random(5, 5, 3, dtype=np.uint8) * 25).save(tmp_path / "images" / name)
    return tmp_path / "work"


@pytest.mark.parametrize("every", [97, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", COMMANDS)
def test_each_allocation_may_fail(folder, name, every):
    result = sanitized.run(folder, *COMMANDS[name].split(), KERF_FAIL_EVERY=every)
    assert result.returncode == 0, result.stderr[-4000:]  # the sanitizers found no crash or leak

    first, *others = re.findall(r"(.*?)\nended (\d+) (\d+) (\w+)\n", result.stderr, re.DOTALL)
    assert first[2] == "0", first[0]
    for said, allocation, status, files in others:
        assert files == first[3], allocation
        assert status == "0" or (status == "1" and "memory" in said), (allocation, said)
    # Some failures cost only a thread, or the plot of a report.
    assert sum(status == "1" for _, _, status, _ in others) > len(others) / 2
