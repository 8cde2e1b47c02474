"""The one check that most tests need."""

import pytest

from . import kerf, litert, models, oracle, tflite
from .interface import Interface


def check(model, feeds=None, flags=(), tolerance=oracle.TOLERANCE, expect=oracle.run):
    """Assert that kerf evaluates and converts the model rightly; return the file's description.

    `feeds` maps input names to arrays in the source's axis order; inputs left out get random data.
    A list of such maps runs the one converted file on each. `expect(model, feeds)` is the oracle.
    """
    source = models.load(model)
    interface = Interface(source, flags)
    names = [value.name for value in interface.outputs]
    file = tflite.describe(kerf.convert(model, *flags))
    interface.assert_kept_by(file)

    def compare(runner, actual, expected):
        assert len(actual) == len(names), f"{runner} gave the wrong number of outputs"
        for name, got, want in zip(names, actual, expected, strict=True):
            oracle.assert_close(got, want, f"{name} from {runner}", tolerance)

    cases = feeds if isinstance(feeds, list) else [feeds or {}]
    assert cases, "there is nothing to run"
    for given in cases:
        case = models.complete_feeds(source, given, interface.symbols)
        expected = expect(model, case)
        compare("kerf run", kerf.evaluate(model, case, *interface.size_flags), expected)

        case = {name: interface.arrange(name, array) for name, array in case.items()}
        expected = [interface.arrange(*output) for output in zip(names, expected, strict=True)]
        for kernels in ("builtin", "xnnpack"):
            compare(f"LiteRT ({kernels})", litert.run(file, case, kernels), expected)
    return file


def assert_refused(model, *phrases):
    """Assert that kerf turns the model down, with a message that holds each phrase."""
    with pytest.raises(kerf.Refused) as refusal:
        kerf.convert(model)
    for phrase in phrases:
        assert phrase in str(refusal.value)
