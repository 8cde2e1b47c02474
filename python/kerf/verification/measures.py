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


@dataclass(frozen=True)
class Tolerance:
    """With neither a floor nor an absolute and a relative error, it is a share of the range."""

    floor_db: float | None
    elementwise: tuple[float, float] | None
    is_lossy: bool

    @classmethod
    def of(cls, precision: str, settings: Settings) -> "Tolerance":
        is_lossy = precision in FLOORS_DB
        if settings.atol is not None or settings.rtol is not None:
            return cls(settings.min_snr, (settings.atol or 0, settings.rtol or 0), is_lossy)
        floor = FLOORS_DB.get(precision) if settings.min_snr is None else settings.min_snr
        return cls(floor, None, is_lossy)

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
        scores = scores[np.isfinite(scores)].astype(np.float64)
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


def _figures(name: str, got: Array, want: Array) -> Difference:
    errors = got - want
    signal, noise, own = (float(np.square(x).sum()) for x in (want, errors, got))
    snr = 10 * float(np.log10(np.float64(signal) / noise)) if noise else math.inf
    cosine = float((got * want).sum()) / math.sqrt(signal * own) if signal * own else None
    return Difference(name, MATCH, float(np.abs(errors).max()), cosine, snr)


def _of_integers(name: str, got: Array, want: Array, tolerance: Tolerance) -> Difference:
    difference = _figures(name, got.astype(np.float64), want.astype(np.float64))
    if wrong := np.count_nonzero(got != want):
        difference.remark = f"{wrong} of {want.size} values differ"
        if not tolerance.is_lossy or want.size - wrong < LOSSY_AGREEMENT * want.size:
            difference.verdict = MISMATCH
    return difference


def _of_floats(name: str, got: Array, want: Array, tolerance: Tolerance) -> Difference:
    """NaN and infinities must be the same and in the same places; the figures are of the rest."""
    finite = np.isfinite(want) & np.isfinite(got)
    unlike = np.count_nonzero(~finite & (got != want) & ~(np.isnan(got) & np.isnan(want)))
    if np.isnan(want).all() and not unlike:
        return Difference(name, NOT_COMPARED, remark="it is NaN throughout, in the source too")
    difference, faults = Difference(name, MATCH), []
    if finite.any():
        got, want = got[finite], want[finite]
        difference = _figures(name, got, want)
        if beyond := np.count_nonzero(np.abs(got - want) > tolerance.allowed_error(want)):
            faults.append(f"{beyond} of {finite.size} values are too far off")
        if tolerance.floor_db is not None and not (difference.snr_db or 0) >= tolerance.floor_db:
            faults.append(f"that is below {tolerance.floor_db:g} dB")
    if unlike:
        faults.append(f"{unlike} of {finite.size} values differ by being NaN or infinite")
    if faults:
        difference.verdict, difference.remark = MISMATCH, "; ".join(faults)
    elif not finite.all():
        difference.remark = f"{np.count_nonzero(~finite)} values are NaN or infinite in both"
    return difference
