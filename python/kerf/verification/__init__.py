"""`kerf verify`: the source against the converted file, each on its own runtime.

Nothing here computes with the compiler, so that its faults cannot hide themselves; the library only
parses options. Importing this package imports no runtime.
"""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from kerf._models import Model, stored
from kerf.errors import UnsupportedError
from kerf.verification.findings import NOT_COMPARED, Stage, Verification
from kerf.verification.isolation import EndedError, in_worker
from kerf.verification.runtimes import chat, require
from kerf.verification.settings import Settings

__all__ = ["Verification", "verify"]


def verify(
    model: Model,
    converted: str | os.PathLike[str],
    /,
    **options: object,
) -> Verification:
    """Compares a converted file, on its own runtime, with its source on that one's.

    The options are the flags of `kerf verify`, given as to `convert`; `feed` also takes arrays.
    The result is true only for a match, and prints as the command's report:

        assert (found := verify("a.onnx", "a.tflite", feed={"image": pixels})), found

    What keeps the comparison from starting, such as a missing runtime, raises a `kerf.Error`.
    """
    with stored(model, options) as source:
        return compare(source, os.fspath(converted), Settings.from_keywords(options))


def compare(
    model: str | bytes,
    converted: str,
    settings: Settings,
    show_progress: Callable[[str], None] = lambda text: None,
) -> Verification:
    stages = [Stage("starting")]

    def hear(stage: Stage) -> None:
        stages[0] = stage
        show_progress(stage.text)

    try:
        return in_worker(partial(_compare_here, model, converted, settings), hear)
    except EndedError as end:
        cause = f"a runtime ended the process: {end}"
        if stages[0].found is None or not end.is_crash:
            raise UnsupportedError(cause) from None
        found = stages[0].failed(cause)
        return replace(found, verdict=NOT_COMPARED) if found else found


def _compare_here(
    model: str | bytes, converted: str, settings: Settings, begin: Callable[[Stage], None]
) -> Verification:
    begin(Stage("loading the models"))
    require("onnx", "onnxruntime")
    from kerf.verification import comparison, generation

    method = generation if chat.kind_of(Path(converted)) else comparison
    found: Verification = method.compare(model, converted, settings, begin)
    return found
