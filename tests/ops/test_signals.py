import pytest

from support import kerf
from support.models import random
from support.nodes import build_node, check_node, reference, shapes


@pytest.mark.parametrize(
    ("parts", "inverse", "onesided"), [(1, 0, 0), (1, 0, 1), (2, 0, 0), (2, 1, 0), (2, 1, 1)]
)
@pytest.mark.parametrize("length", [None, 5, 1030, (4, 13)])
def test_dft(parts, inverse, onesided, length):
    x = shapes((2, 9, 3, parts), (1, 6, 3, parts))
    check_node("DFT", x, length, 1, inverse=inverse, onesided=onesided, expect=reference)


@pytest.mark.parametrize("length", [1, 521, 3 * 23**3])
def test_dft_of_any_length(length):
    check_node("DFT", random(1, length, 2), opset=17, expect=reference)


def test_dft_along_an_axis_chosen_at_run_time():
    check_node("DFT", random(4, 5, 6, 1), None, (0, 1, -2), onesided=1)


def test_a_long_prime_length_is_refused():
    with pytest.raises(kerf.Refused, match="prime factor 65537"):
        kerf.convert(build_node("DFT", random(1, 2 * 65537, 1))[0])


@pytest.mark.parametrize(
    "operands",
    [(160, random(400)), (256, random(1024), 1024), (7, None, 16), ((3, 50), shapes((8,), (21,)))],
)
@pytest.mark.parametrize(("parts", "onesided"), [(1, 1), (2, 0)])
def test_stft(operands, parts, onesided):
    signals = shapes((2, 1700, parts), (1, 1024, parts))
    check_node("STFT", signals, *operands, onesided=onesided, expect=reference)


@pytest.mark.parametrize("op", ["HannWindow", "HammingWindow", "BlackmanWindow"])
@pytest.mark.parametrize("periodic", [0, 1])
def test_windows(op, periodic):
    check_node(op, (3, 8, 400), periodic=periodic)


@pytest.mark.parametrize("constants", [(400, 16000, 0.0, 8000.0), (2048, 44100, 27.5, 16000.0)])
def test_mel_weights(constants):
    check_node("MelWeightMatrix", (1, 40, 128), *constants)
