"""The sanitized command, linked with the faults of tests/base/faults."""

import os
import subprocess

from .kerf import ROOT, TIMEOUT_SECONDS

PROGRAM = ROOT / "build" / "sanitize" / "kerf-faulty"


def run(folder, *args, **faults):
    """The finished process. Each fault is a number, such as KERF_FAIL_AT=3."""
    return subprocess.run(
        [PROGRAM, *args],
        cwd=folder,
        capture_output=True,
        text=True,
        env=os.environ | {name: str(number) for name, number in faults.items()},
        timeout=3 * TIMEOUT_SECONDS,
    )


def files_under(folder):
    """The bytes of each file, by its path within the folder. A folder has none."""
    return {
        str(path.relative_to(folder)): path.read_bytes() if path.is_file() else None
        for path in folder.rglob("*")
    }
