"""How far apart two tensors are, and how far they may be."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kerf.verification.findings import MATCH, MISMATCH, NOT_COMPARED, Difference
from kerf.verification.settings import Array, Settings

SHARE_OF_RANGE = 1e-4
ROUNDING = 8 * float(np.finfo(np.float32).eps)  # for a range that is tiny beside its values
FLOORS_DB = {"fp16": 40.0, "dynamic": 15.0, "int16x8": 15.0, "int8": 10.0, "int4": 6.0}
LOSSY_AGREEMENT = 0.9  # the share of integers that a file of low precision must get right
MASK_LEVEL, MASK_GAP = -5000, 20  # a mask is below this, and this many times all other values


@dataclass(frozen=True)
class Tolerance:
    """With neither a floor nor an absolute and a relative error, it is a share of the range."""

    floor_db: float | None
    elementwise: tuple[float, float] | None
    is_lossy: bool
    is_default: bool

    @classmethod
    def of(cls, precision: str, settings: Settings) -> "Tolerance":
        is_lossy = precision in FLOORS_DB
        if settings.atol is not None or settings.rtol is not None:
            return cls(settings.min_snr, (settings.atol or 0, settings.rtol or 0), is_lossy, False)
        if settings.min_snr is not None:
            return cls(settings.min_snr, None, is_lossy, False)
        return cls(FLOORS_DB.get(precision), None, is_lossy, True)

    @property
    def is_of_range(self) -> bool:
        return self.floor_db is None and self.elementwise is None

    def __str__(self) -> str:
        terms = []
        if self.elementwise:
            terms.append("an error of {:g} + {:g} of each value".format(*self.elementwise))
        if self.floor_db is not None:
            terms.append(f"noise {self.floor_db:g} dB below the signal")
        floats = " and ".join(terms) or f"an error of {SHARE_OF_RANGE:g} of the range"
        integers = f"{LOSSY_AGREEMENT:.0%} equal" if self.is_lossy else "equal"
        return f"{floats}; integers {integers}"

    def allowed_error(self, expected: Array) -> Array | float:
        """For each of these finite values."""
        if self.elementwise:
            return self.elementwise[0] + self.elementwise[1] * np.abs(expected)
        if self.floor_db is not None:
            return math.inf
        magnitude = float(np.abs(expected).max())
        return max(SHARE_OF_RANGE * (float(np.ptp(expected)) or magnitude), ROUNDING * magnitude)

    def tie_width(self, scores: Array) -> float:
        """How close two of these may be for the file to order them differently."""
        scores = scores.astype(np.float64)
        scores = scores[np.isfinite(scores) & ~_masked(scores)]
        if not scores.size:
            return 0
        if self.floor_db is not None:
            return float(2 * scores.std() * 10 ** (-self.floor_db / 20))
        return 2 * float(np.max(self.allowed_error(scores)))


def is_float(dtype: np.dtype[np.generic]) -> bool:
    return dtype.kind == "f" or "float" in dtype.name


def measure(
    name: str, actual: Sequence[Array], expected: Sequence[Array], tolerance: Tolerance
) -> Difference:
    """Of one tensor over several runs, in each of which the shapes are equal."""
    got, want = (np.concatenate([run.ravel() for run in runs]) for runs in (actual, expected))
    if not want.size:
        return Difference(name, NOT_COMPARED, remark="it is empty in every run")
    with np.errstate(all="ignore"):
        if is_float(want.dtype):
            return _of_floats(name, got.astype(np.float64), want.astype(np.float64), tolerance)
        return _of_integers(name, got, want, tolerance)


def snr_db(actual: Array, expected: Array) -> float:
    """The signal-to-noise ratio, in decibels. It is infinite if the two are equal."""
    signal = np.asarray(expected, np.float64)
    with np.errstate(all="ignore"):
        noise = np.square(actual - signal).sum()
        return 10 * float(np.log10(np.square(signal).sum() / noise)) if noise else math.inf


def _figures(name: str, got: Array, want: Array) -> Difference:
    lengths = math.sqrt(float(np.square(got).sum()) * float(np.square(want).sum()))
    cosine = float((got * want).sum()) / lengths if lengths else None
    return Difference(name, MATCH, float(np.abs(got - want).max()), cosine, snr_db(got, want))


def _of_integers(name: str, got: Array, want: Array, tolerance: Tolerance) -> Difference:
    difference = _figures(name, got.astype(np.float64), want.astype(np.float64))
    if wrong := np.count_nonzero(got != want):
        difference.note(f"{wrong} of {want.size} values differ")
        if not tolerance.is_lossy or want.size - wrong < LOSSY_AGREEMENT * want.size:
            difference.verdict = MISMATCH
    return difference


def _of_floats(name: str, got: Array, want: Array, tolerance: Tolerance) -> Difference:
    """NaN, infinities and masks must be the same and in the same places. The figures are of the
    rest, whose errors they would hide."""
    if np.isnan(want).all() and np.isnan(got).all():
        return Difference(name, NOT_COMPARED, remark="it is NaN throughout, in the source too")
    masked = _masked(want) & (tolerance.elementwise is None)
    plain = np.isfinite(want) & np.isfinite(got) & ~masked
    alike = (got == want) | (np.isnan(got) & np.isnan(want))
    if tolerance.is_lossy:
        alike |= masked & (got < MASK_LEVEL)
    else:
        alike |= masked & (np.abs(got - want) <= SHARE_OF_RANGE * np.abs(want))
    difference = Difference(name, MATCH)
    if plain.any():
        difference = _of_plain_floats(name, got[plain], want[plain], tolerance)
    if unlike := int(np.count_nonzero(~plain & ~alike)):
        difference.unlike = unlike
        difference.fail(f"{unlike} of {want.size} values differ by being NaN, infinite or masked")
    elif not plain.all():
        difference.note(f"{np.count_nonzero(~plain)} values are NaN, infinite or masked in both")
    return difference


def _of_plain_floats(name: str, got: Array, want: Array, tolerance: Tolerance) -> Difference:
    difference = _figures(name, got, want)
    if beyond := np.count_nonzero(np.abs(got - want) > tolerance.allowed_error(want)):
        difference.fail(f"{beyond} of {want.size} values are too far off")
    if tolerance.floor_db is None:
        return difference
    if not (difference.snr_db or 0) >= tolerance.floor_db:
        difference.fail(f"the ratio is below {tolerance.floor_db:g} dB")
    elif tolerance.is_default and np.ptp(want) and np.square(got - want).mean() >= want.var():
        difference.verdict = NOT_COMPARED
        difference.note("it varies so little on these inputs that a constant would be as close")
    return difference


def _masked(values: Array) -> Array:
    """Where a number such as -10000 or the least float stands in for minus infinity."""
    finite = np.isfinite(values)
    low = finite & (values < MASK_LEVEL)
    rest = np.abs(values[finite & ~low])
    is_apart = rest.size and low.any() and MASK_GAP * rest.max() < -values[low].max()
    return np.asarray(low & bool(is_apart))
