"""Names, sizes, states and messages, and the options on a PyTorch source."""

import numpy as np
import pytest

import kerf as package
from support import kerf, oracle, pytorch, targets

LITERT = targets.load("litert")


@pytest.fixture
def saved(tmp_path):
    return lambda name: pytorch.load(name).save(tmp_path)


def refusal_of(path, *flags):
    result = kerf.run("convert", path, "-o", path.with_suffix(".tflite"), *flags)
    assert result.returncode in (1, 2)
    return result.stderr


def test_outputs_are_named_after_their_keys(saved):
    names = [port.name for port in LITERT.convert(saved("named_outputs")).outputs]
    assert names == ["logits", "states_0", "states_2", "range_low", "range_high", "version"]


def test_sizes_keep_their_ranges_and_equalities(saved):
    path = saved("named_outputs")
    ports = targets.load("openvino").convert(path).runtime.inputs
    assert [dict(port.bounds) for port in ports] == [{0: (3, 9), 1: (4, 12)}, {0: (3, 9)}]
    assert LITERT.convert(path, "--dim=inputs_0:0=4").inputs[1].shape == (4,)
    assert "3..9" in refusal_of(path, "--dim=inputs_0:0=10")


def test_a_static_size_cannot_be_changed(saved):
    assert "was traced with a size of 3" in refusal_of(saved("functions"), "--shape=inputs_0=5,4")


@pytest.mark.parametrize("name", ["buffers_that_change", "buffers_that_change.core"])
def test_a_buffer_that_changes_is_an_input_paired_with_an_output(name, saved):
    file = LITERT.convert(path := saved(name))
    states = ["layers.0.total", "layers.0.cache"]
    assert [port.name for port in file.inputs[2:]] == states
    assert [port.name for port in file.outputs] == ["output", *(f"{s}_out" for s in states)]
    assert "writes to layers.0.total, layers.0.cache" in kerf.run("inspect", path).stderr


def test_an_error_shows_the_module_and_the_line_and_every_missing_operator(saved):
    message = refusal_of(saved("missing_operators"))
    assert 'node "layers.0.1/lgamma" (aten.lgamma.default) of float32[3,3]' in message
    assert 'File "/programs.py", line' in message
    assert "\n    return torch.lgamma(x.relu())\n" in message
    assert "aten.digamma.default, aten.linalg_matrix_exp.default" in message


def test_what_is_cut_off_need_not_be_known(saved):
    path = saved("missing_operators")
    assert LITERT.convert(path, "--output=relu").ops == {"FULLY_CONNECTED": 1}
    ((feeds, _),) = pytorch.load("missing_operators").runs
    x = feeds["inputs_0"]
    file = LITERT.convert(path, "--input=digamma", "--input=linalg_matrix_exp")
    (y,) = LITERT.run(file, {"digamma": x * 9, "linalg_matrix_exp": x}, "xnnpack")
    oracle.assert_close(y, np.trunc(x * 9) + x)


def test_a_model_in_training_mode_is_refused(saved):
    report = kerf.run("inspect", saved("still_training")).stdout
    assert report.count("call model.eval()") == 2


def test_an_unknown_operator_that_only_writes_is_not_dropped(saved):
    assert "example.clear.default" in refusal_of(saved("unknown_write"))


def test_options_for_onnx_nodes_are_refused(saved):
    assert "is for an ONNX model" in refusal_of(saved("functions"), "--resize-size-rule=epsilon")


def test_a_quantized_program_keeps_its_scales_and_integer_kernels(saved):
    file = LITERT.convert(saved("quantized_network"))
    assert {op: file.ops[op] for op in ("QUANTIZE", "DEQUANTIZE")} == {
        "QUANTIZE": 1,
        "DEQUANTIZE": 1,
    }
    ((feeds, (expected,)),) = pytorch.load("quantized_network").runs
    assert np.abs(LITERT.run(file, feeds, "xnnpack")[0] - expected).max() < 1.5 * 0.04


@pytest.mark.parametrize("flag", ["--nms=fixed", "--pad-outputs"])
def test_detections_can_be_padded(flag, saved):
    feeds, (expected,) = pytorch.load("suppression").runs[0]
    file = LITERT.convert(
        saved("suppression"), flag, "--shape=inputs_0=30,4", "--shape=inputs_1=30"
    )
    kept, count = LITERT.run(file, feeds, "compiled")
    assert (kept.shape, list(kept[:count])) == ((30,), list(expected))


def test_a_batch_and_a_layout_can_be_given(saved):
    ((feeds, expected),) = pytorch.load("convolutions").runs
    file = LITERT.convert(
        saved("convolutions"), "--batch=4", "--channels-last", "--output=output_0"
    )
    x = np.concatenate([feeds["inputs_0"]] * 2).transpose(0, 2, 3, 1)
    (y,) = LITERT.run(file, {"inputs_0": x}, "xnnpack")
    oracle.assert_close(y.transpose(0, 3, 1, 2), np.concatenate([expected[0]] * 2))


def test_python_takes_an_archive_as_bytes_and_as_a_function(tmp_path):
    recorded = pytorch.load("functions")
    ((feeds, expected),) = recorded.runs
    package.convert(recorded.archive, tmp_path / "a.tflite")
    assert (tmp_path / "a.tflite").read_bytes() == kerf.convert(recorded.save(tmp_path))
    results = package.load(recorded.archive)(package.Tensor(feeds["inputs_0"]))
    oracle.assert_close(np.asarray(results[1]), expected[1])
    with pytest.raises(package.UsageError, match="args= is for a torch"):
        package.convert(recorded.archive, tmp_path / "a.tflite", args=())
