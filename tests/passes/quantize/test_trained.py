"""A trained depthwise network, which one scale for each tensor turns into noise."""

import numpy as np
import pytest

from support import mobilenet, oracle, profiles, quantized, targets
from support.calibrated import INT8, quantize

TABBY, EGYPTIAN_CAT = 281, 285  # ImageNet's cats are these and those between


def convert(*flags):
    samples, inputs = mobilenet.pictures()
    return quantize(mobilenet.model(), *flags, samples=samples, inputs=inputs)


def test_the_network_is_the_trained_one():
    cats = mobilenet.pictures()[1][::5]
    classes = [oracle.run(mobilenet.model(), feeds)[0].argmax() for feeds in cats]
    assert TABBY <= np.median(classes) <= EGYPTIAN_CAT


@pytest.mark.parametrize(
    ("flags", "least"),
    [(INT8, 18), ((*INT8, "--integer-only"), 18), (("--quantize", "dynamic"), 27)],
    ids=str,
)
def test_it_keeps_working(flags, least):
    result = convert(*flags)
    assert result.ratios[0] > least
    assert result.printed < result.ratios[0] + 3  # other photographs are a little noisier


def test_the_layers_on_either_side_of_the_worst_tensor_are_named():
    """Rounding the stem's result alone leaves next to nothing."""
    names = {line.split('"')[1] for line in convert(*INT8).lines("costly")[:2]}
    assert names == {"conv_stem", "blocks.0.0.conv_dw"}


@pytest.mark.parametrize(("scheme", "interface"), [("int8", "int8"), ("int16x8", "int16")])
def test_an_ethos_u_takes_it_whole(scheme, interface, tmp_path):
    device = targets.load("ethos_u")
    data = quantized.calibration_flags(mobilenet.pictures()[0], tmp_path)
    flags = ["--quantize", scheme, "--io-type", interface]
    device.assert_accepted(device.convert(mobilenet.model(), *flags, *data))


@pytest.mark.parametrize("target", ["openvino", "onnx", "gpu", "micro"])
def test_other_runtimes_take_its_spared_layers(target, tmp_path):
    runtime, (samples, inputs) = targets.load(target), mobilenet.pictures()
    file = runtime.convert(
        mobilenet.model(), *INT8, *quantized.calibration_flags(samples, tmp_path)
    )
    if target in profiles.NAMES:
        runtime.assert_accepted(file)
    expected = [oracle.run(mobilenet.model(), feeds) for feeds in inputs[:10]]
    for runner, actual in quantized.run_everywhere(target, file, inputs[:10]).items():
        assert quantized.snrs(actual, expected)[0] > 18, runner
