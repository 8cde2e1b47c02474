"""Which values any correct runtime computes to well within the tolerance.

Every float is computed twice, the second time from operands with a little noise. A value that the
noise moves far, or that is small beside its operands, may be neither an output nor an operand.
One that is large or infinite may be an output, but only the steps in extremes.py compute with it.
"""

import numpy as np

from support.oracle import TOLERANCE

NOISE = 5e-7  # a few float32 roundings
LARGEST = 1000


def magnitude(array):
    return float(np.abs(array[np.isfinite(array)]).max(initial=0))


def disturb(array, generator):
    noise = generator.uniform(-NOISE, NOISE, array.shape) * magnitude(array)
    return np.asarray(array + noise, array.dtype)


def is_bounded(array):
    return bool(np.all(np.abs(array.astype(np.float64)) <= LARGEST))


def is_stable(array, disturbed, operand_magnitude):
    finite = np.isfinite(array)
    if not np.array_equal(array[~finite], disturbed[~finite]):
        return False
    array, disturbed = array[finite].astype(np.float64), disturbed[finite]
    if array.size == 0:
        return True
    # Activations such as tanh and ELU are computed to an absolute error, even near zero.
    error = np.abs(array - disturbed).max() + NOISE * max(operand_magnitude, magnitude(array), 1)
    return error <= TOLERANCE / 5 * (np.ptp(array) or abs(array.flat[0]))
