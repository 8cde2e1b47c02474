"""Operands for the cases, and the ways to add one."""

from functools import partial

import numpy as np

from ..tflite_builder import Fed, single, table

CASES, STATEFUL = {}, {}
SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6, TANH = 1, 2, 3, 4

_random = np.random.default_rng(0)


def reals(*shape, low=-2.0, high=2.0):
    return _random.uniform(low, high, shape).astype(np.float32)


def ints(*shape, low=-9, high=10, dtype=np.int32):
    return _random.integers(low, high, shape).astype(dtype)


def codes(*shape, dtype=np.int8):
    limits = np.iinfo(dtype)
    return ints(*shape, low=limits.min + 1, high=limits.max, dtype=dtype)


def x(*shape, **bounds):
    return Fed(reals(*shape, **bounds))


def flags(*shape):
    return Fed(ints(*shape) > 0)


def _add(cases, name, build):
    number = sum(key.partition("-")[0] == name for key in cases)
    cases[f"{name}-{number}"] = build


def case(name, *operands, kind=None, out=None, cases=CASES, **fields):
    """`kind` is that of the options, less "Options"."""
    options = table(f"{kind}Options", **fields) if isinstance(kind, str) else kind
    _add(cases, name, partial(single, name, *operands, options=options, out=out))


def model(name, *arguments, cases=CASES):
    """For a function that builds a whole model, once with each argument."""

    def register(build):
        for argument in arguments or [()]:
            _add(cases, name, partial(build, *argument))
        return build

    return register
