"""Every corpus model in every scheme."""

import numpy as np
import pytest

from support import kerf, litert, oracle, quantized, tflite
from support.corpus import CONVOLUTIONAL, CORPUS, MARKS, OTHERS, recorded_feeds

pytestmark = MARKS

LAYERS = {"CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED"}


def is_weighted(op):
    return op.name in LAYERS or (
        op.name == "BATCH_MATMUL" and any(x.is_constant for x in op.inputs)
    )


@pytest.mark.parametrize("scheme", ["fp16", "dynamic", "int4", "int8", "int16x8"])
@pytest.mark.parametrize("name", CONVOLUTIONAL + OTHERS)
def test_runs_with_the_printed_accuracy(name, scheme):
    path = CORPUS / f"{name}.onnx"
    feeds = recorded_feeds(path)
    file, printed = quantized.convert(path, ["--quantize", scheme, *quantized.NO_FLOOR], [feeds])
    expected = oracle.run(path, feeds)
    for kernels in ("xnnpack", "builtin"):
        found = quantized.snrs([litert.run(file, feeds, kernels)], [expected])
        # One sample is a noisy measure, but a wrong kernel or scale costs far more than this.
        assert min(np.subtract(found, list(printed.values()))) > -3, kernels

    if scheme == "int8":
        assert all(op.outputs[0].dtype == np.int8 for op in file.operators if is_weighted(op))
        unquantized = tflite.describe(kerf.convert(path, "--skip-pass", "winograd")).content
        assert path.stat().st_size < 5e6 or len(file.content) <= 0.35 * len(unquantized)
