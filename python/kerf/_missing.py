"""The error for an attribute that does not exist."""

import difflib
from collections.abc import Iterable

# What NumPy and PyTorch call some things.
_OUR_NAMES = {
    "T": "transpose",
    "array": "Tensor",
    "asarray": "Tensor",
    "astype": "cast",
    "broadcast_to": "expand",
    "cat": "concatenate",
    "expand_dims": "unsqueeze",
    "interpolate": "resize",
    "take": "gather",
    "to": "cast",
    "view": "reshape",
}


def missing(owner: str, name: str, members: Iterable[str] = ()) -> AttributeError:
    """Suggests one of the owner's members, or of the package's."""
    from kerf import __all__ as exported

    known = {other: f"kerf.{other}" for other in exported}
    known |= {other: other for other in members if not other.startswith("_")}
    wanted = _OUR_NAMES.get(name, name)
    nearest = [] if name.startswith("_") else difflib.get_close_matches(wanted, known, n=1)
    advice = "".join(f"; did you mean {known[other]}?" for other in nearest)
    return AttributeError(f"{owner} has no attribute {name!r}{advice}")
