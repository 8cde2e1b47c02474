"""Samples improve the rounding of weights, in every scheme that has integer ones."""

import numpy as np
import pytest

from support import litert, models, oracle, quantized
from support.calibrated import weights
from support.models import random

CHANNELS = 64
LAYERS = {
    "dense": ("MatMul(x, w)", (256, CHANNELS), (CHANNELS, 96)),
    "pointwise": ("Conv(x, w)", (1, CHANNELS, 16, 16), (96, CHANNELS, 1, 1)),
    "padded": ("Conv<pads=[1,1,1,1], strides=[2,2]>(x, w)", (1, CHANNELS, 24, 24), (32, 64, 3, 3)),
    "grouped": ("Conv<group=2>(x, w)", (1, CHANNELS, 16, 16), (64, 32, 3, 3)),
}


def correlated(shape, seed):
    """Four sources, mixed into all the channels."""
    sources = random(*shape[:1], *shape[2:], 4, seed=seed)
    return {"x": np.ascontiguousarray(np.moveaxis(sources @ random(4, CHANNELS), -1, 1))}


def gain_from_samples(name, scheme, draw):
    text, shape, size = LAYERS[name]
    model = models.build(f"(float{list(shape)} x) => (y) {{ y = {text} }}", {"w": weights(*size)})
    samples, inputs = (
        [draw(shape, seed) for seed in seeds] for seeds in (range(16), range(20, 24))
    )
    expected = [oracle.run(model, feeds) for feeds in inputs]
    ratios = []
    for given in ([], samples):
        file, _ = quantized.convert(model, ["--quantize", scheme], given)
        ratios += quantized.snrs([litert.run(file, feeds) for feeds in inputs], expected)
    return ratios[1] - ratios[0]


def test_four_bit_weights_make_up_for_each_other():
    assert gain_from_samples("dense", "int4", correlated) > 8


@pytest.mark.parametrize("name", LAYERS)
def test_eight_bit_weights_do_too(name):
    """The data's own rounding is about half of the noise, and stays."""
    assert gain_from_samples(name, "dynamic", correlated) > 1


def test_nothing_is_lost_where_there_is_nothing_to_learn():
    def independent(shape, seed):
        return {"x": random(*shape, seed=seed)}

    assert gain_from_samples("dense", "int4", independent) > -0.2


def test_the_bias_takes_the_mean_error():
    def shifted(shape, seed):
        return {"x": random(*shape, seed=seed) + 3 * random(CHANNELS)}

    assert gain_from_samples("dense", "int4", shifted) > 8
