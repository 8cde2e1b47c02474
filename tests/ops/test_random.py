"""The random operators, by their distributions. Seeds make each outcome repeatable."""

import math

import numpy as np
import pytest

from support import kerf, litert, models, tflite
from support.nodes import build_node, check_node

COUNT = 20000
# A sample's distribution is further than this from the true one once in 10^10 times.
DISTANCE = math.sqrt(math.log(2e10) / (2 * COUNT))


def runs(model, feeds):
    file = tflite.describe(kerf.convert(model, "--keep-io-types"))
    arrays = [feeds[port.name] for port in file.inputs]
    fresh = (litert.load(file, kernels).run(arrays) for kernels in litert.KERNELS)
    return [kerf.evaluate(model, feeds), *fresh]


def node_runs(op, x, **attributes):
    model, feeds = build_node(op, x, **attributes)
    return [y for (y,) in runs(model, feeds[0])]


def assert_distribution(sample, cdf):
    assert sample.size == COUNT
    ranks = np.vectorize(cdf)(np.sort(sample.ravel().astype(float)))
    assert abs(ranks - np.arange(COUNT) / COUNT).max() < DISTANCE


@pytest.mark.parametrize(
    ("op", "attributes", "cdf"),
    [
        ("RandomUniform", "low=-2.0, high=6.0", lambda x: (x + 2) / 8),
        ("RandomNormal", "mean=1.0, scale=3.0", lambda x: (1 + math.erf((x - 1) / 18**0.5)) / 2),
    ],
)
def test_distributions(op, attributes, cdf):
    graph = f"""(int32[N,4] x) => (fixed, twin, like, one) {{
        fixed = {op}<{attributes}, shape=[{COUNT}]>()
        twin = {op}<{attributes}, shape=[{COUNT}]>()
        like = {op}Like<{attributes}, dtype=11, seed=0.0>(x)
        empty = {op}<shape=[0]>()
        scalar = ReduceSum<keepdims=0>(empty)
        one = {op}Like(scalar)
    }}"""
    x = np.zeros((COUNT // 4, 4), np.int32)
    for fixed, twin, like, one in runs(models.build(graph), {"x": x}):
        assert (like.shape, like.dtype, one.shape) == (x.shape, np.float64, ())
        assert abs(np.corrcoef(fixed, twin)[0, 1]) < 7 / math.sqrt(COUNT)
        for sample in (fixed, twin, like):
            assert_distribution(sample, cdf)


def test_a_seed_settles_the_numbers():
    x = models.random(8)
    first, again, other = (node_runs("RandomNormalLike", x, seed=s) for s in (0.0, 0.0, 1.0))
    np.testing.assert_array_equal(first, again)
    assert not np.isin(first, other).any()


@pytest.mark.parametrize("trips", [3, 300])
def test_each_trip_of_a_loop_draws_anew(trips):
    graph = """(float[N] x) => (y) {
        y = Loop<body = body (int64 i, bool go) => (bool on, float[N] drawn) {
            on = Identity(go)
            drawn = RandomUniformLike<seed=1.0>(x)
        }>(trips, yes)
    }"""
    for (y,) in runs(models.build(graph, {"trips": trips, "yes": True}), {"x": models.random(4)}):
        assert len(np.unique(y, axis=0)) == trips


def test_bernoulli():
    chances = np.float32([0, 0.2, 0.7, 1])
    for y in node_runs("Bernoulli", np.tile(chances, (COUNT, 1)), dtype=9, seed=1.0):
        assert y.dtype == bool
        assert not y[:, 0].any()
        assert y[:, 3].all()
        np.testing.assert_allclose(y.mean(0), chances, atol=DISTANCE)


def test_bernoulli_before_opset_22_is_inverted_as_in_onnx_runtime():
    check_node("Bernoulli", np.float32([0, 1, 1, 0, 0]), opset=15)


def test_dropout_in_training():
    x = models.random(COUNT)
    model, feeds = build_node("Dropout", x, 0.25, True, outputs=2, seed=3)
    for y, kept in runs(model, feeds[0]):
        assert abs(kept.mean() - 0.75) < DISTANCE
        np.testing.assert_allclose(y, x * kept / 0.75, rtol=1e-6)


def test_multinomial():
    chances = np.float32([[0.1, 0, 0.6, 0.3], [0, 0.5, 0.5, 0]])
    with np.errstate(divide="ignore"):
        logits = np.log(chances) + 100
    for y in node_runs("Multinomial", logits, sample_size=COUNT, seed=1.0):
        shares = np.array([np.bincount(row, minlength=4) for row in y]) / COUNT
        np.testing.assert_array_equal(shares == 0, chances == 0)
        np.testing.assert_allclose(shares, chances, atol=2 * DISTANCE)
