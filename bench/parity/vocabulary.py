"""Whether kerf takes every flag and keyword that the installed onnx2tf declares."""

import json
import subprocess
import tempfile
import warnings
from collections.abc import Iterator
from typing import Any

from common import KERF, ROOT
from kerf import onnx2tf
from parity.records import ONNX2TF_TOOLS

# Its parser exists only inside main(), which is stopped where it would parse.
DESCRIBE = """
import argparse, inspect, json, sys
import onnx2tf.onnx2tf as module

def describe(parser):
    flags = [[a.option_strings, a.nargs, list(a.choices or ["3"])] for a in parser._actions]
    keywords = {p.name: p.default for p in inspect.signature(module.convert).parameters.values()}
    print(json.dumps([flags, keywords]))
    sys.exit()

argparse.ArgumentParser.parse_args = describe
module.main()
"""


def uses(names: list[str], count: int | str | None, values: list[str]) -> Iterator[list[str]]:
    for name in names:
        for value in values:
            yield [name] + [value] * {0: 0, None: 1}.get(count, 2)  # type: ignore[arg-type]


def refused_flags(flags: list[Any]) -> list[str]:
    """With -V, kerf stops once it has read the flags."""
    return [
        " ".join(words)
        for flag in flags
        for words in uses(*flag)
        if subprocess.run([KERF, "onnx2tf", "-V", *words], capture_output=True).returncode
    ]


def convert_with_defaults(keywords: dict[str, Any]) -> None:
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        model = ROOT / "examples" / "digits.onnx"
        keywords.update(input_onnx_file_path=model, output_folder_path=folder, non_verbose=True)
        onnx2tf.convert(**keywords)


def check() -> bool:
    described = subprocess.check_output([ONNX2TF_TOOLS / "python", "-c", DESCRIBE], text=True)
    flags, keywords = json.loads(described)
    refused = refused_flags(flags)
    convert_with_defaults(keywords)
    print(f"{len(flags)} flags and {len(keywords)} keywords; refused: {refused or 'none'}\n")
    return not refused
