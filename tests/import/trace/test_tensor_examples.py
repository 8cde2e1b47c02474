"""The examples of the tensor API, and the code in its page of the manual."""

import re
import runpy
import subprocess
import sys

import numpy as np
import pytest

from support import litert, models, oracle, tflite
from support.kerf import PROGRAM, ROOT

PAGE = (ROOT / "docs" / "tensors.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```$", PAGE, re.DOTALL | re.MULTILINE)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def photo_of(height, width):
    return np.random.default_rng(height).integers(0, 256, (height, width, 3), np.uint8)


def probabilities_of(grey):
    shrink = models.build(
        '(float[1,1,H,W] x) => (float[1,1,8,8] y) { y = Resize<mode="linear">(x, "", "", sizes) }',
        {"sizes": np.array([1, 1, 8, 8])},
    )
    (small,) = oracle.run(shrink, {"x": grey[None, None]})
    return oracle.run(ROOT / "examples" / "digits.onnx", {"image": 1 - small / 255})[0][0]


def test_the_whole_pipeline(tmp_path, monkeypatch):
    path = tmp_path / "reader.tflite"
    monkeypatch.setattr(sys, "argv", ["whole_pipeline.py", str(path)])
    runpy.run_path(str(ROOT / "examples" / "whole_pipeline.py"), run_name="__main__")
    file = tflite.describe(path.read_bytes())
    for size in (8, 8), (9, 31), (64, 48), (480, 640):
        photo = photo_of(*size)
        probabilities = probabilities_of(photo @ np.float32([0.299, 0.587, 0.114]))
        best = np.argsort(-probabilities)[:3]
        for kernels in litert.KERNELS:
            digits, odds = litert.run(file, {"photo": photo}, kernels)
            assert digits.tolist() == best.tolist()
            oracle.assert_close(odds, probabilities[best])


def test_the_graph_in_c(tmp_path):
    path = tmp_path / "graph.tflite"
    printed = subprocess.check_output([PROGRAM.parent / "examples" / "own_graph", path], text=True)
    expected = softmax(np.array([0, 2, 1, 3]))[[3, 1]]
    assert [float(word) for word in printed.split()] == pytest.approx(expected, abs=1e-4)
    scores = models.random(5, 4)
    odds, classes = litert.run(tflite.describe(path.read_bytes()), {"scores": scores})
    assert classes.tolist() == np.argsort(-scores)[:, :2].tolist()
    oracle.assert_close(odds, np.take_along_axis(softmax(scores), classes, 1))


def test_the_pages_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    names = {}
    for block in blocks("python"):
        exec(block, names)
    photo = photo_of(20, 30)
    file = tflite.describe((tmp_path / "reader.tflite").read_bytes())
    expected = probabilities_of(photo.mean(-1, np.float32)).argmax()
    assert litert.run(file, {"photo": photo})[0].tolist() == [expected]


def test_the_pages_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (shown,) = blocks("text")
    lines = {int(number): text for number, text in re.findall(r"demo.py:(\d+): (.*)", shown)}
    source = "".join(lines.get(number, "import kerf") + "\n" for number in range(1, max(lines) + 1))
    (tmp_path / "demo.py").write_text(source)
    with pytest.raises(ValueError, match="promoted") as error:
        runpy.run_path("demo.py")
    assert f"{error.value}\n" == shown


def test_the_pages_c(tmp_path):
    (formula,) = blocks("c")
    (tmp_path / "page.c").write_text(
        '#include "kerf/tensor.h"\n'
        f"int main(void) {{ kr_trace *trace = kr_trace_new(); {formula}"
        'return kr_convert_function(kr_job_new(), f, "page.tflite"); }'
    )
    build = ROOT / "build"
    flags = [f"-I{ROOT / 'include'}", f"-L{build}", f"-Wl,-rpath,{build}", "-lkerf"]
    subprocess.run(["cc", "page.c", "-o", "page", *flags], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "page"], cwd=tmp_path, check=True)
    file, x = tflite.describe((tmp_path / "page.tflite").read_bytes()), models.random(3, 10)
    oracle.assert_close(litert.run(file, {"x": x})[0], softmax(x / 2))
