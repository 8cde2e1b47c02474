"""`kerf convert` as a function."""

import os
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from kerf._library import library
from kerf._models import Model, stored
from kerf._options import stored_samples, texts
from kerf._signals import interruptible
from kerf.errors import Notice, OutOfMemoryError, UsageError, error_for


def convert(
    model: Model,
    output: str | os.PathLike[str],
    /,
    **options: object,
) -> str:
    """Writes a model for the target that `output` or `to=` names, and returns the report.

    The model is an ONNX, .pt2 or .tflite file, as a path or bytes; a ModelProto or ExportedProgram;
    or a torch.nn.Module, with the `args`, `kwargs` and `dynamic_shapes` of torch.export.export.

    The options are the command's flags, with _ for -. A dict gives values by name, a list of
    strings repeats the flag, True gives it bare, and False or None leaves it out:

        convert("a.onnx", "a.tflite", shape={"image": [1, 3, 224, 224]}, channels_last=True)

    `feed` also takes an array or a dict of arrays; `calibration` those, or an iterable of samples.
    `entry` takes a dict with the options of each, among which `model` is its own source:

        convert("a.onnx", "a.tflite", entry={"short": {"dim": {"T": 8}}, "other": {"model": b}})

    Notices are warnings of the class `Notice`.
    """
    target = c_string(output)
    with stored(model, options) as source:
        if isinstance(source, str):
            command = interruptible(library.kr_convert, c_string(source), target)
        else:
            command = interruptible(library.kr_convert_bytes, source, len(source), None, target)
        return run_job(command, options)


def run_job(start: Callable[[int], int], options: Mapping[str, object]) -> str:
    """Calls `start` with a job that has the options, and returns the report. The status that it
    gives may raise. Notices are laid at the line that called this function's caller."""
    with new_job() as job:
        status = _start_with(job, start, options)
        for notice in decoded(library.kr_job_notices(job)).splitlines():
            warnings.warn(notice, Notice, stacklevel=3)
        require_success(job, status)
        return decoded(library.kr_job_report(job))


@contextmanager
def new_job() -> Iterator[int]:
    job = library.kr_job_new()
    if not job:
        raise OutOfMemoryError("there is no memory for a job")
    try:
        yield job
    finally:
        library.kr_job_free(job)


def c_string(text: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise UsageError(f"{text!r} has a null character")
    return encoded


def _start_with(job: int, start: Callable[[int], int], options: Mapping[str, object]) -> int:
    with ExitStack() as files:
        _set_options(job, options, files)
        return start(job)


def _set_options(job: int, options: Mapping[str, object], files: ExitStack) -> None:
    """The entries come last, since what follows one is for it alone."""
    for name, value in options.items():
        if name in ("calibration", "feed") and value is not None and value is not False:
            _set_option(job, name, stored_samples(value, _new_folder(files) / name))
        elif name != "entry":
            _set_option(job, name, value)
    if not isinstance(entries := options.get("entry"), Mapping):
        _set_option(job, "entry", entries)
        return
    for name, given in entries.items():
        own = dict(given) if isinstance(given, Mapping) else {"model": given}
        model = own.pop("model", None)
        _set_option(job, "entry", name if model is None else {name: _path_of(model, own, files)})
        _set_options(job, own, files)


def _new_folder(files: ExitStack) -> Path:
    return Path(files.enter_context(tempfile.TemporaryDirectory(prefix="kerf-")))


def _path_of(model: Model, options: dict[str, object], files: ExitStack) -> str | Path:
    if isinstance(source := files.enter_context(stored(model, options)), str):
        return source
    (path := _new_folder(files) / "model").write_bytes(source)
    return path


def _set_option(job: int, name: str, value: object) -> None:
    flag = c_string(name.replace("_", "-"))
    for text in texts(value):
        require_success(
            job, library.kr_set_option(job, flag, None if text is None else c_string(text))
        )


def require_success(job: int, status: int) -> None:
    if status:
        raise error_for(status, decoded(library.kr_job_error(job)))


def decoded(text: bytes) -> str:
    return text.decode(errors="replace")
