"""A long TopK on OpenVINO keeps ties in order without the plugin's bubble sort."""

import numpy as np
import pytest

from support import kerf, models
from support.check import check

ONNX_TYPES = {"float32": "float", "int32": "int32"}


def top_k(dtype, shape, k, attributes=""):
    text = f"({ONNX_TYPES[dtype]}[{shape}] x) => (v, i) {{ v, i = TopK<{attributes}>(x, k) }}"
    return models.build(text, {"k": [k]})


def with_ties(dtype, shape, kinds):
    """Its integers are neighbours that float32 cannot tell apart."""
    rng = np.random.default_rng(0)
    x = rng.integers(0, kinds, shape) + (2**30 if dtype == "int32" else -kinds // 2)
    if dtype == "float32":
        x = np.where(rng.random(shape) < 0.02, np.copysign(np.inf, x), x)
    return {"x": x.astype(dtype)}


def bubbles(model, folder, *flags):
    kerf.output("convert", kerf.on_disk(model, folder), "-o", folder / "model.xml", *flags)
    return 'stable="true"' in (folder / "model.xml").read_text()


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize("attributes", ["largest=1", "largest=0", "axis=0"])
@pytest.mark.parametrize("k", [49, 100, 130])
def test_ties_keep_their_order(dtype, attributes, k, tmp_path):
    model = top_k(dtype, "130,130", k, attributes)
    feeds = [with_ties(dtype, (130, 130), kinds) for kinds in (1, 7, 200, 100_000)]
    check(model, feeds, target="openvino", tolerance=0)
    assert not bubbles(model, tmp_path)


def test_the_longest_row_whose_keys_fit(tmp_path):
    model = top_k("float32", "46340", 46340, "largest=1")
    check(model, with_ties("float32", 46340, 1_000_000), target="openvino", tolerance=0)
    assert not bubbles(model, tmp_path)
    assert bubbles(top_k("float32", "46341", 46341, "largest=1"), tmp_path)


def test_dynamic_sizes_need_a_range(tmp_path):
    model, flags = top_k("float32", "rows,n", 60, "largest=1"), ["--dim=n=60..5000"]
    feeds = [with_ties("float32", shape, 9) for shape in [(2, 60), (0, 70), (3, 5000)]]
    check(model, feeds, flags, target="openvino", tolerance=0)
    assert not bubbles(model, tmp_path, *flags)
    assert bubbles(model, tmp_path)
