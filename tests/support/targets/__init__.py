"""Each target's real runtime, behind one interface. A module here has:

convert(model, *flags)      the converted file; raises kerf.Refused
RUNNERS                     the names of the ways to run it
more_runners(file)          if only some files can be run in further ways: those for this one
run(file, feeds, runner)    its outputs, in order
HAS_DYNAMIC_SHAPES
narrow(array)               if the runtime takes only some values of a dtype: the nearest of those

A file has `inputs` and `outputs`, as Ports that are read from it, and `ops`, a Counter by name.
"""

import importlib
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .. import kerf

DEFAULT = "litert"
OTHERS = sorted({path.stem for path in Path(__file__).parent.glob("[a-z]*.py")} - {DEFAULT})


@dataclass(frozen=True)
class Port:
    name: str
    dtype: np.dtype
    shape: tuple  # -1 marks a dynamic axis


def load(name):
    """Runtimes are slow to import, so each is only when it is needed. A profile will do too."""
    if name not in (DEFAULT, *OTHERS):
        return importlib.import_module("..profiles", __name__).load(name)
    return importlib.import_module(f"{__name__}.{name}")


def runners(target, file):
    """Every way in which the loaded target can run this file."""
    return (
        *target.RUNNERS,
        *(target.more_runners(file) if hasattr(target, "more_runners") else ()),
    )


def write(model, name, *flags):
    """Converts to a file of this name. Returns its path, and its folder, which must be kept."""
    folder = tempfile.TemporaryDirectory()
    path = Path(folder.name) / "converted" / name
    path.parent.mkdir()
    kerf.output("convert", kerf.on_disk(model, folder.name), "-o", path, "--verify-passes", *flags)
    return path, folder
