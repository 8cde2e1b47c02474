"""In place of the onnx2tf package: `from kerf import onnx2tf`. See docs/migrating.md."""

import os
import re
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from ctypes import byref, c_char_p, c_int
from itertools import takewhile
from pathlib import Path
from typing import Any, NoReturn

from kerf._library import PATH, library
from kerf._models import ModelProto, serialized
from kerf._options import as_text
from kerf._signals import interruptible
from kerf.conversion import c_string, decoded, new_job, require_success
from kerf.errors import CheckError, Error, Notice, UsageError
from kerf.verification import compare
from kerf.verification.command import parse
from kerf.verification.findings import MATCH, MISMATCH

__all__ = ["convert", "main"]

_WITHOUT_FLAG_OR_EFFECT = ("onnxruntime_output_memmap", "tf_input_cache")
_CALLER = 4  # the stack level of whoever called `convert`, from a function that `_run` calls


def convert(
    input_onnx_file_path: str | os.PathLike[str] | None = None,
    *,
    onnx_graph: ModelProto | None = None,
    **options: Any,
) -> None:
    """Takes onnx2tf's long flags as keywords, and writes the files that it would.

    A failure raises `kerf.Error`, and notices are warnings of the class `kerf.Notice`.
    """
    with ExitStack() as stack:
        if onnx_graph is not None:
            if input_onnx_file_path:
                raise UsageError("give input_onnx_file_path or onnx_graph, not both")
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            input_onnx_file_path = Path(folder, "model.onnx")
            input_onnx_file_path.write_bytes(serialized(onnx_graph))
        _run([*_arguments({"input_onnx_file_path": input_onnx_file_path, **options})])


def main() -> NoReturn:
    """Becomes `kerf onnx2tf`, with this process's arguments."""
    program = str(PATH.with_name("kerf"))
    sys.stdout.flush()
    os.environ.setdefault("KERF_PYTHON", sys.executable)  # for the checks
    os.execv(program, [program, "onnx2tf", *sys.argv[1:]])


def _arguments(options: Mapping[str, Any]) -> Iterator[str]:
    operands = dict(re.findall(r"--(\w+) ?(.*)", _ask("--help")))
    for name, value in options.items():
        if name in operands:
            yield from _words(f"--{name}", operands[name], value)
        elif name not in _WITHOUT_FLAG_OR_EFFECT:
            raise TypeError(f"convert() got an unexpected keyword argument {name!r}")


def _words(flag: str, operands: str, value: Any) -> list[str]:
    """`operands` is as the help shows them."""
    if not operands:
        return [flag] if value else []
    if value is None or value is False or as_text(value) in ("", "[]"):
        return []
    if flag == "--custom_input_op_name_np_data_path":
        return [word for entry in value for word in (flag, *map(as_text, entry))]
    if operands.endswith("...") and not isinstance(value, str):
        return [flag, *map(as_text, value)]
    return [f"{flag}={as_text(value)}"]


def _start(job: int, arguments: Sequence[str]) -> int:
    words = (c_char_p * (len(arguments) + 1))(*map(c_string, arguments))
    return interruptible(library.kr_onnx2tf, words)(job)


def _ask(flag: str) -> str:
    with new_job() as job:
        require_success(job, _start(job, [flag]))
        return decoded(library.kr_job_report(job))


def _run(arguments: Sequence[str]) -> None:
    with new_job() as job:
        status = _start(job, arguments)
        _warn(decoded(library.kr_job_notices(job)).splitlines())
        require_success(job, status)
        sys.stdout.write(decoded(library.kr_job_report(job)))
        _warn(_verify(job))


def _warn(notices: Sequence[str]) -> None:
    for notice in notices:
        warnings.warn(notice, Notice, stacklevel=_CALLER)


def _verify(job: int) -> list[str]:
    """Makes the comparison that the flags asked for, if any. Returns the notices."""
    must_run, must_match = c_int(), c_int()
    arguments = library.kr_onnx2tf_comparison(job, byref(must_run), byref(must_match))
    if not arguments:
        return []
    words = [os.fsdecode(word) for word in takewhile(bool, arguments)]
    try:
        found = compare(*parse([word for word in words if word != "--verbose"]))
    except Error as error:
        if must_run:
            raise
        return [f"could not compare: {error}"]
    sys.stdout.write(found.report("--verbose" in words))
    if found.verdict == MATCH:
        return found.notices
    if must_match if found.verdict == MISMATCH else must_run:
        raise CheckError(f"the check against ONNX Runtime failed:\n{found.report(False)}")
    return [*found.notices, f"the check against ONNX Runtime gave: {found.verdict}"]


__version__ = _ask("--version").strip()

if __name__ == "__main__":
    main()
