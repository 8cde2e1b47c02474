"""Names from a model stay text in every format, and on the terminal."""

import subprocess
import unicodedata

import numpy as np
import onnx
import pytest

from support import kerf, targets
from support.models import build, random

NAMES = [
    '"/><layer id="0"><!-- &amp; ]]> \'',
    'a"} : () -> () // \\" \\00 %0 @main loc("',
    "*/ #error ??/\n#error \\",
    "%s%n{}${x}",
    "tab\tline\rfeed\x0c\x1b[2J\x7f\x9b",
    "gr\u00f6\u00dfe \u5c64 \U0001f600 \u202egpj.exe \u2028\ufffe",
    " ^a:0, b ",
    "../" * 3 + "x" * 400,
]
FEEDS = [random(2, 3, seed=i) for i in range(len(NAMES))]


def named_model(is_dynamic=False):
    """Each name is on an input, a node, an inner tensor, an output, a symbol and a property."""
    model = build("(float[2,3] x) => (y) { y = Neg(x) }")
    graph = model.graph
    del graph.input[:], graph.node[:], graph.output[:]
    for name in NAMES:
        shape = [name if is_dynamic else 2, 3]
        graph.input.append(onnx.helper.make_tensor_value_info(name, 1, shape))
        graph.node.append(onnx.helper.make_node("Neg", [name], [f"{name}t"], name))
        graph.node.append(onnx.helper.make_node("Exp", [f"{name}t"], [f"y{name}"], f"{name}2"))
        graph.output.append(onnx.helper.make_tensor_value_info(f"y{name}", 1, shape))
        model.metadata_props.add(key=name, value=name)
    model.producer_name = graph.name = NAMES[4]
    return model


@pytest.mark.parametrize("name", [targets.DEFAULT, *targets.OTHERS])
def test_each_runtime_loads_them(name):
    target = targets.load(name)
    file = target.convert(named_model(target.HAS_DYNAMIC_SHAPES))
    assert len(file.inputs) == len(file.outputs) == len(NAMES)
    feeds = {port.name: value for port, value in zip(file.inputs, FEEDS, strict=True)}
    for found, given in zip(target.run(file, feeds, target.RUNNERS[0]), FEEDS, strict=True):
        np.testing.assert_allclose(found, np.exp(-given), rtol=1e-5)

    # XML has no way to write most control characters.
    kept = [i for i, text in enumerate(NAMES) if name != "openvino" or i not in (4, 5)]
    assert [file.inputs[i].name for i in kept] == [NAMES[i] for i in kept]


def test_a_c_array_compiles(tmp_path):
    header = tmp_path / "9 */ \n#error.h".replace("/", "")
    kerf.output("convert", kerf.on_disk(named_model(), tmp_path), "-o", header)
    strict = ["-std=c11", "-Wall", "-Werror", "-Wno-unused-const-variable"]
    subprocess.run(["cc", "-xc", *strict, "-fsyntax-only", header], check=True)


@pytest.mark.parametrize(
    "command",
    [
        "inspect --verbose",
        "inspect --profile gpu",
        "inspect --output nothing",
        "inspect --dim nothing=1",
        "inspect --quantize int8 --calibration nothing.npy",
        "convert -o {}/m.tflite --verbose --check --print-after simplify",
        "convert -o {}/m.mlir",
        "run -o {}/out",
    ],
)
def test_a_terminal_gets_only_text(tmp_path, command):
    path = kerf.on_disk(named_model(is_dynamic=True), tmp_path)
    path.write_bytes(path.read_bytes().replace(b"tab", b"\x9b\xff\xc0"))  # no longer UTF-8
    result = subprocess.run(
        [kerf.PROGRAM, *command.format(tmp_path).split(), path], capture_output=True
    )
    text = (result.stdout + result.stderr).decode()
    assert any(part in text for part in ("<layer", "%s%n", "^a:0", "#error"))
    acting = {c for c in text if unicodedata.category(c) in ("Cc", "Zl", "Zp") or c == "\u202e"}
    assert acting == {"\n"}
