"""Judging a model that magnifies rounding."""

import numpy as np

from . import float64, kerf, oracle, quantized, targets

MARGIN_DB = 10  # about three times the error


def check_against_float64(path, runs):
    """For inputs on which the model magnifies rounding, so that ONNX Runtime is no oracle.

    Which float32 result is nearer on one input is luck, so the errors of all the runs are pooled.
    """
    exact, session = [float64.run(path, feeds) for feeds in runs], oracle.session(path)

    def ratios(runner, actual):
        assert [[y.shape for y in run] for run in actual] == [[y.shape for y in r] for r in exact]
        found = np.array(quantized.snrs(actual, exact))
        print(f"{path.stem}, {runner}: {found.round(1)} dB")
        return found

    source = ratios("ONNX Runtime", [session.run(None, feeds) for feeds in runs])
    assert min(source) > 65, "the two references disagree by more than rounding"
    results = quantized.run_everywhere("litert", targets.load("litert").convert(path), runs)
    results["kerf run"] = [kerf.evaluate(path, feeds) for feeds in runs]
    for runner, actual in results.items():
        assert all(ratios(runner, actual) >= source - MARGIN_DB), runner
