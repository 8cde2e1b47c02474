"""Whole models: kerf's own files for random graphs, its peers' files, and published ones."""

import numpy as np
import pytest

from kerf.verification.runtimes.litert import LiteRT
from random_graphs import round_trip
from support import kerf, oracle, targets, tflite
from support.conditioning import MARGIN_DB
from support.tflite_check import assert_alike

PEERS = sorted((kerf.ROOT / ".peers" / "out").glob("*/*.tflite"))
PUBLISHED = sorted((kerf.ROOT / ".published").glob("tflite-*/*.tflite"))
# LiteRT itself lacks a custom operator of these.
UNRUNNABLE = {"face_landmark_with_attention": "TransformLandmarks", "wav2vec2_small": "ONNX_CONV"}
# LiteRT's own result is up to 4e-4 of the range from the model computed in float64.
MAGNIFYING = {"pose_landmark_full"}
# Groups without static channels, a bitcast, six computed sizes, one beside a size of 0, and a mean
# over four axes.
FOUND = [130, 569, 1076, 2225, 8560, 16193]
DYNAMIC_SIZE = {"melspectrogram": 1760}  # of any axis but the first; 64 for the others


@pytest.mark.parametrize(
    "seeds",
    [
        [*range(50), *FOUND],
        *(pytest.param(range(n, n + 500), marks=pytest.mark.slow) for n in range(0, 20_500, 500)),
    ],
    ids=lambda seeds: f"{len(seeds)} from {seeds[0]}",
)
def test_random_graphs_come_back(seeds):
    reports = list(round_trip.run(seeds))
    assert not any(reports), "\n".join(filter(None, reports))
    assert len(reports) >= 0.98 * len(seeds), "the oracle refuses too many graphs"


def feed_for(port, path, random):
    length = DYNAMIC_SIZE.get(path.stem, 64)
    shape = [n if n != "?" else length if axis else 1 for axis, n in enumerate(port.shape)]
    if port.dtype.kind == "f":
        return random.random(shape, port.dtype)
    return random.integers(*(-128, 0) if port.encoding else (0, 2), shape, port.dtype)


def nudged(x, random):
    """Floats move by one unit in the last place."""
    if x.dtype.kind != "f":
        return x
    return np.nextafter(x, random.choice([-np.inf, np.inf], x.shape).astype(x.dtype))


def assert_near(actual, expected, path, feeds):
    """A source that magnifies rounding is also allowed what nudging its inputs does to it."""
    random = np.random.default_rng(1)
    magnifies = path.stem in MAGNIFYING or path in PEERS
    others = [LiteRT(path).run([nudged(x, random) for x in feeds]) for _ in range(2 * magnifies)]
    for got, want, *theirs in zip(actual, expected, *others, strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        noise = 10 ** (MARGIN_DB / 20) * np.max(
            [np.abs(want.astype(float) - other) for other in theirs], initial=0
        )
        extent = (np.ptp(want) or abs(want.flat[0])) if want.size else 0
        np.testing.assert_allclose(got, want, 0, oracle.TOLERANCE * extent + noise)


def check_file(path):
    source = LiteRT(path)
    random = np.random.default_rng(0)
    feeds = [feed_for(port, path, random) for port in source.inputs]
    if path.stem in UNRUNNABLE and UNRUNNABLE[path.stem].encode() in path.read_bytes():
        with pytest.raises(RuntimeError, match="unresolved custom op"):
            source.run(feeds)
        with pytest.raises(kerf.Refused, match=UNRUNNABLE[path.stem]):
            kerf.convert(path)
        return
    expected = source.run(feeds)
    content = kerf.convert(path)
    converted = LiteRT(content)
    assert converted.inputs == source.inputs
    assert_alike(converted.run(feeds), expected, source.outputs, "LiteRT")
    if tflite.describe(content).ops["VAR_HANDLE"]:
        assert_alike(converted.run(feeds), source.run(feeds), source.outputs, "a second run")

    pure = targets.load("onnx").convert(path)
    states = [
        np.full(x.shape, -128 * (x.dtype == np.int8), x.dtype) for x in pure.inputs[len(feeds) :]
    ]
    named = dict(zip([x.name for x in pure.inputs], feeds + states, strict=True))
    actual = targets.load("onnx").run(pure, named, "as written")[: len(expected)]
    assert_near(actual, expected, path, feeds)


@pytest.mark.corpus
@pytest.mark.parametrize("path", PEERS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_the_peers_files(path):
    """`make bench` leaves them."""
    check_file(path)


@pytest.mark.published
@pytest.mark.parametrize("path", PUBLISHED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_published_files(path):
    check_file(path)
