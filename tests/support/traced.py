"""Save a function of the tensor API for LiteRT, and compare it and the evaluator with an oracle."""

import tempfile
from pathlib import Path

import numpy as np

from . import litert, oracle, tflite


def saved(function, **options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.tflite"
        function.save(path, verify_passes=True, **options)
        return tflite.describe(path.read_bytes())


def evaluated(function, *arrays):
    """The outputs, in order."""
    results = function(*arrays)
    if isinstance(results, dict):
        results = tuple(results.values())
    return [np.asarray(y) for y in (results if isinstance(results, tuple) else [results])]


def check_function(function, arrays, expected, **options):
    """Returns the file."""
    file = saved(function, **options)
    feeds = dict(zip(function.input_names, arrays, strict=True))
    runs = {kernels: litert.run(file, feeds, kernels) for kernels in litert.KERNELS}
    for runner, outputs in (runs | {"the evaluator": evaluated(function, *arrays)}).items():
        for actual, wanted in zip(outputs, expected, strict=True):
            oracle.assert_close(actual, np.asarray(wanted), runner)
    return file
