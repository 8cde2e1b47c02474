"""The one check that most tests need."""

import os
import warnings

import numpy as np
import pytest

from . import kerf, models, oracle, targets
from .interface import Interface

# Set this to try the models of LiteRT's tests on another target, which may refuse some.
BORROWING_TARGET = os.environ.get("KERF_TARGET")


def shape_flags(feeds):
    return [f"--shape={name}={','.join(map(str, np.shape(x)))}" for name, x in feeds.items()]


def range_flags(runs):
    """Promises that fit these runs, each a map from the names of inputs and outputs to data."""
    flags = []
    for name in runs[0]:
        values = np.concatenate([np.ravel(run[name]).astype(np.float64) for run in runs])
        if values.size and np.isfinite(values).all():
            flags.append(f"--range={name}={float(values.min())!r}..{float(values.max())!r}")
    return flags


def _compare(runner, names, actual, expected, tolerance):
    assert len(actual) == len(names), f"{runner} gave the wrong number of outputs"
    for name, got, want in zip(names, actual, expected, strict=True):
        oracle.assert_close(got, want, f"{name} from {runner}", tolerance)


def _check_target(name, model, flags, runs, tolerance):
    """`runs` pairs feeds with expected outputs. Returns the file, or the last of several."""
    target, source, file = targets.load(name), models.load(model), None
    for feeds, expected in runs:
        if file is None or not target.HAS_DYNAMIC_SHAPES:
            own_flags = [*flags]
            if not target.HAS_DYNAMIC_SHAPES:
                fixed = Interface(source, flags).shapes
                own_flags += shape_flags({k: x for k, x in feeds.items() if k not in fixed})
            interface = Interface.on(target, source, own_flags)
            file = target.convert(model, *own_flags)
            interface.assert_kept_by(file)
        names = [value.name for value in interface.outputs]
        feeds = {name: interface.arrange(name, array) for name, array in feeds.items()}
        expected = [interface.arrange(*output) for output in zip(names, expected, strict=True)]
        expected = [interface.narrow(array) for array in expected]
        for runner in targets.runners(target, file):
            actual = interface.restore(target.run(file, feeds, runner), expected)
            _compare(f"{name} ({runner})", names, actual, expected, tolerance)
    return file


def check(
    model,
    feeds=None,
    flags=(),
    tolerance=oracle.TOLERANCE,
    expect=oracle.run,
    target=targets.DEFAULT,
):
    """Assert that kerf converts the model rightly; return the file's description.

    `feeds` maps input names to arrays in the source's axis order; inputs left out get random data.
    A list of such maps runs the one converted file on each. `expect(model, feeds)` is the oracle.
    The default target's check covers `kerf run` too.
    """
    source = models.load(model)
    interface = Interface(source, flags)
    cases = feeds if isinstance(feeds, list) else [feeds or {}]
    assert cases, "there is nothing to run"
    cases = [models.complete_feeds(source, given, interface.symbols) for given in cases]
    runs = [(case, expect(model, case)) for case in cases]

    if target == targets.DEFAULT and BORROWING_TARGET:
        try:
            _check_target(BORROWING_TARGET, model, flags, runs, tolerance)
        except kerf.Refused as refusal:
            if "bug in kerf" in str(refusal):
                raise
            warnings.warn(str(refusal), stacklevel=2)
        return targets.load(target).convert(model, *flags)

    file = _check_target(target, model, flags, runs, tolerance)
    for case, expected in runs if target == targets.DEFAULT else []:
        actual = kerf.evaluate(model, case, *interface.size_flags)
        names = [value.name for value in interface.outputs]
        _compare("kerf run", names, actual, expected, tolerance)
    return file


def assert_refused(model, *phrases):
    """Assert that kerf turns the model down, with a message that holds each phrase."""
    with pytest.raises(kerf.Refused) as refusal:
        kerf.convert(model)
    for phrase in phrases:
        assert phrase in str(refusal.value)
