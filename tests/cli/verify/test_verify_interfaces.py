"""Files whose interface is not the source's, and inputs that must be made with care."""

import numpy as np
import onnx
import pytest
from verifying import alter_mark, convert, network, renamed, verdicts, verify_against

import kerf
from support.models import build, random

NHWC = [0, 2, 3, 1]


@pytest.mark.parametrize("shape", ["1,3,8,6", "1,3,3,3", "3,3,3,3", "N,3,H,W"])
@pytest.mark.parametrize("channels_last", [False, True])
def test_the_layout_is_found_and_told(shape, channels_last, tmp_path):
    source, converted = convert(network(shape), tmp_path, channels_last=channels_last)
    found = kerf.verify(source, converted)
    assert found, found
    assert found.input_axes == ({"x": NHWC} if channels_last else {})
    assert [output.axes for output in found.outputs] == [NHWC if channels_last else None] * 2
    assert ('"x" has the source\'s axes [0,2,3,1]' in str(found)) == channels_last

    alter_mark(converted, 1.01)
    assert kerf.verify(source, converted).first_divergence.name == "r2"


def test_a_stated_layout_is_held_to(tmp_path):
    files = convert(network("1,3,3,3"), tmp_path, channels_last=True)
    assert kerf.verify(*files, channels_last=True)
    assert kerf.verify(*files, layout={"x": "nchw:nchw"}).verdict == "mismatch"
    files = convert(network("1,3,3,3"), tmp_path)
    assert kerf.verify(*files, channels_last=True).verdict == "mismatch"


def test_inputs_of_unlike_layouts(tmp_path):
    model = build("(float[1,3,3,3] a, float[1,3,3,3] b) => (y) { y = Sub(a, b) }")
    found = kerf.verify(*convert(model, tmp_path, channels_last="b"))
    assert found
    assert found.input_axes == {"b": NHWC}


@pytest.mark.parametrize("name", ["model.tflite", "model.xml"])
@pytest.mark.parametrize(
    ("cut", "inputs", "outputs"),
    [
        ({"output": "r2"}, ["x"], ["r2"]),
        ({"input": "t1"}, ["t1"], ["early", "y"]),
        ({"input": "t1", "output": "c2", "channels_last": True}, ["t1"], ["c2"]),
    ],
)
def test_cuts_are_found_from_the_names(name, cut, inputs, outputs, tmp_path):
    source, converted = convert(network(), tmp_path, name, **cut)
    found = kerf.verify(source, converted)
    assert found, found
    assert (list(found.runs[0]), list(verdicts(found))) == (inputs, outputs)
    alter_mark(converted, 1.01)
    assert kerf.verify(source, converted).verdict == "mismatch"


def test_a_missing_output_is_not_passed_over(tmp_path):
    files = convert(network(), tmp_path, output="y")
    found = kerf.verify(*files)
    assert not found
    assert verdicts(found) == {"y": "match", "early": "not compared"}
    assert kerf.verify(*files, output="y")
    assert kerf.verify(*files, output=["y", "early"]).verdict == "mismatch"


def test_an_output_that_the_source_lacks_is_not_compared(tmp_path):
    source = build("(float[3] x) => (y) { y = Neg(x) }")
    other = build("(float[3] x) => (y, z) { y = Neg(x) z = Abs(x) }")
    found = verify_against(source, other, tmp_path)
    assert (found.verdict, verdicts(found)["z"]) == ("not compared", "not compared")


def test_other_names_are_paired_and_told(tmp_path):
    other = renamed(network(), x="in", early="Identity", y="Identity_1")
    found = verify_against(network(), other, tmp_path)
    assert found
    assert 'by its values, the output "Identity_1" is "y"' in found.notices


def test_exchanged_outputs_are_a_mismatch(tmp_path):
    source = build("(float[3] x) => (y, z) { y = Neg(x) z = Abs(x) }")
    other = build("(float[3] x) => (y, z) { z = Neg(x) y = Abs(x) }")
    assert set(verdicts(verify_against(source, other, tmp_path)).values()) == {"mismatch"}


@pytest.mark.parametrize("name", ["model.xml", "model.onnx", "model.tflite", "model.pb"])
def test_dynamic_axes_get_several_sizes(name, tmp_path):
    found = kerf.verify(*convert(network("N,3,H,W"), tmp_path, name))
    assert found, found
    sizes = zip(*(run["x"] for run in found.runs), strict=True)
    assert [len(set(axis)) for axis in sizes] == [3, 1, 3, 3]


def test_sizes_keep_to_the_file_and_to_the_options(tmp_path):
    files = convert(network("N,3,H,W"), tmp_path, "model.xml", dim={"N": 5, "H": "9..12"})
    found = kerf.verify(*files, shape={"x": [None, 3, None, 4]})
    assert found
    assert {tuple(run["x"]) for run in found.runs} == {(5, 3, 9, 4), (5, 3, 12, 4)}
    with pytest.raises(kerf.UsageError, match='"N" is 5 in the file'):
        kerf.verify(*files, dim={"N": 2})


def test_sizes_that_the_source_refuses_are_passed_over(tmp_path):
    model = build("(float[1,1,H,W] x) => (y) { y = SpaceToDepth <blocksize = 32> (x) }")
    found = kerf.verify(*convert(model, tmp_path))
    assert found
    assert len({tuple(run["x"]) for run in found.runs}) == 3


@pytest.mark.parametrize("batch", [4, "N"])
def test_a_batch_that_the_source_cannot_take(batch, tmp_path):
    text = "(float[1,2,3] x) => (y) { a = Reshape(x, flat) y = MatMul(a, w) }"
    model = build(text, {"flat": [1, 6], "w": random(6, 2)})
    found = kerf.verify(*convert(model, tmp_path, batch=batch))
    assert found, found
    assert max(run["x"][0] for run in found.runs) > 1


def test_preprocessing_must_be_told(tmp_path):
    told = {"mean": [120, 110, 100], "scale": 58, "reverse_channels": True}
    files = convert(network(), tmp_path, input_type="uint8", channels_last=True, **told)
    assert kerf.verify(*files, **told)
    assert kerf.verify(*files, **told | {"reverse_channels": False}).verdict == "mismatch"


def test_a_frozen_input_must_be_told(tmp_path):
    model = build("(float[2,3] x, float[3] k) => (y) { y = Mul(x, k) }")
    files = convert(model, tmp_path, freeze={"k": [1, 2, 3]})
    assert kerf.verify(*files, freeze={"k": [1, 2, 3]})
    found = kerf.verify(*files)
    assert found.verdict == "mismatch"
    assert "give the same --freeze" in str(found)


def test_fixed_nms_is_compared_up_to_its_count(tmp_path):
    text = """(float[1,20,4] boxes, float[1,2,20] scores) => (y) {
        kept = NonMaxSuppression(boxes, scores, most, overlap, least)
        y = Cast <to = 1> (kept)
    }"""
    model = build(text, {"most": [10], "overlap": [0.5], "least": [0.8]})
    found = kerf.verify(*convert(model, tmp_path, nms="fixed"))
    assert verdicts(found) == {"y": "match", "kept_count": "match"}
    assert found.first_divergence is None


def test_padded_outputs_are_compared_up_to_their_counts(tmp_path):
    text = "(float[40] x) => (y, y) { mask = Greater(x, level) y = NonZero(mask) }"
    source, file = convert(build(text, {"level": 0.5}), tmp_path, pad_outputs=True)
    found = kerf.verify(source, file)
    assert [(y.name, y.verdict) for y in found.outputs] == [("y", "match")] * 2 + [
        ("y_count", "match")
    ]
    onnx.save(build(text, {"level": 0.9}), source)
    assert verdicts(kerf.verify(source, file))["y_count"] == "mismatch"


def embedding(table, fill=0.0):
    text = """(int64[B,T] ids, int64[B,T] attention_mask) => (y) {
        rows = Gather(table, ids)
        column = Unsqueeze(attention_mask, last)
        kept = Cast <to = 9> (column)
        y = Where(kept, rows, fill)
    }"""
    return build(text, {"table": table, "last": [2], "fill": fill})


@pytest.mark.parametrize("rows", [2, 1000])
def test_tokens_span_their_table_and_masks_hide_some(rows, tmp_path):
    table = random(rows, 4)
    source = embedding(table)
    assert kerf.verify(*convert(source, tmp_path, input_type={"ids": "int32"}))
    upper_half = np.concatenate([table[: rows // 2], -table[rows // 2 :]])
    for other in (embedding(upper_half), embedding(table, fill=1.0)):
        assert verify_against(source, other, tmp_path).verdict == "mismatch"


def test_given_data_are_used(tmp_path):
    source, other = (build(f"(float[N,3] x) => (y) {{ y = {op}(x) }}") for op in ("Abs", "Relu"))
    data = np.abs(random(2, 5, 3))
    np.save(tmp_path / "x.npy", np.asfortranarray(data.astype(">f8")))
    found = verify_against(source, other, tmp_path, feed=tmp_path / "x.npy")
    assert (found.verdict, found.runs) == ("match", [{"x": [5, 3]}] * 2)
    assert verify_against(source, other, tmp_path, values="0..1")
    data[1, 4, 2] = -1
    assert not verify_against(source, other, tmp_path, feed={"x": data})


def test_weights_in_a_file_of_their_own(tmp_path):
    source, converted = convert(network(), tmp_path)
    onnx.save(network(), source, save_as_external_data=True, size_threshold=0)
    assert kerf.verify(source, converted)
