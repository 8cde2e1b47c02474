"""The command. The program `kerf` hands its arguments to `main`."""

import io
import os
import signal
import sys
from typing import cast

from kerf.errors import Error, UsageError
from kerf.verification import compare
from kerf.verification.findings import MATCH, MISMATCH, NOT_COMPARED, Verification, printable
from kerf.verification.settings import SHARED, Settings

HELP = """\
Usage: kerf verify MODEL OUT [OPTION...]

Runs MODEL on ONNX Runtime, PyTorch or LiteRT, and OUT on its own runtime, and compares them. OUT is
.tflite or a C array, OpenVINO's .xml, a SavedModel or a frozen .pb, StableHLO's .mlir, or .onnx.
Of a .litertlm file or an OpenVINO GenAI folder, the tokens that it generates are compared.

Inputs:
  --feed [NAME=]FILE.npy       an input's data, instead of generated values
  --values [NAME=]LOW..HIGH    the range of generated values, or one number
  --shape NAME=1,3,224,224     the shape to try; ? leaves an axis free, and 1..8 bounds it
  --dim NAME=8                 the same, for a symbolic dimension
  --runs N, --seed N           how many sets of inputs to generate (3), and from which seed (0)

Tolerance; by default 1e-4 of an output's range, or a floor in dB that suits the file's precision:
  --atol A, --rtol R           each float may be off by A + R times its magnitude
  --min-snr DB                 each float output needs this signal-to-noise ratio
  --quantize SCHEME            take the tolerance of this scheme, or of float32

As they were given to convert, since the file cannot tell:
  --mean, --scale, --reverse-channels, --freeze, --range, --signature, --state
As for convert, to settle what would otherwise be found from the file:
  --layout, --channels-last, --input, --output, --batch

  --entry NAME[=MODEL]         the signature to compare, of a .tflite file that has several
  --profile micro              run a .tflite file on TensorFlow Lite Micro
  --profile gpu                run it on LiteRT's GPU accelerator, and judge it as float16
  --assume-float32             hold that accelerator to float32
  --verbose                    list every source tensor of a LiteRT file
  --json                       print one JSON object, also on failure

Exit status: 0 a match, 1 a mismatch, 2 wrong usage, 3 could not compare.
"""
STATUS = {MATCH: 0, MISMATCH: 1, NOT_COMPARED: 3}
WRONG_USAGE = 2
USUAL_COLUMNS = 80
ADVICE = "\n  try"  # any other line break in a message comes from a name
SWITCHES = ("--json", "--verbose")
OPTIONAL_VALUES = [f"--{name}" for name, option in SHARED.items() if option.is_value_optional]

Outcome = tuple[Verification, int]


def main(arguments: list[str]) -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    cast(io.TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    return respond(arguments)


def respond(arguments: list[str]) -> int:
    if "--help" in arguments or "-h" in arguments:
        print(HELP, end="")
        return 0
    found, status = _verify([word for word in arguments if word not in SWITCHES])
    _show_progress("")
    for notice in found.notices:
        print(f"kerf: notice: {printable(notice)}", file=sys.stderr)
    if found.error and not found.runtime:
        lines = map(printable, found.error.split(ADVICE))
        print("kerf: error:", ADVICE.join(lines), file=sys.stderr)
    if "--json" in arguments:
        print(found.to_json())
    elif found.runtime:
        print(found.report("--verbose" in arguments), end="")
    return status


def parse(arguments: list[str]) -> tuple[str, str, Settings]:
    settings, paths, words = Settings(), list[str](), iter(arguments)
    for word in words:
        flag, equals, value = word.partition("=")
        if word == "--":
            paths += words
        elif not word.startswith("-"):
            paths.append(word)
        elif equals:
            settings.set(flag.removeprefix("--"), value)
        else:
            settings.set(flag.lstrip("-"), None if flag in OPTIONAL_VALUES else next(words, None))
    if len(paths) != 2:
        raise UsageError("verify needs a model and its converted file\n  try: kerf verify --help")
    return paths[0], paths[1], settings


def _verify(arguments: list[str]) -> Outcome:
    try:
        found = compare(*parse(arguments), _show_progress)
    except UsageError as error:
        return _failure(str(error))[0], WRONG_USAGE
    except Error as error:
        return _failure(str(error))
    except Exception as error:  # a script still needs its JSON, and not the status of a mismatch
        return _failure(f"could not compare: {type(error).__name__}: {error}")
    return found, STATUS[found.verdict]


def _failure(message: str) -> Outcome:
    return Verification(NOT_COMPARED, error=message), STATUS[NOT_COMPARED]


def _show_progress(text: str) -> None:
    """It covers the last line, and must not wrap: a carriage return would then not go back."""
    if sys.stderr.isatty():
        room = (os.get_terminal_size(sys.stderr.fileno()).columns or USUAL_COLUMNS) - 1
        print(f"\r{printable(text):{room}.{room}}\r", end="", file=sys.stderr, flush=True)
