"""The wheel's `kerf` command. It is outside the package so as to start without importing NumPy."""

import os
import signal
import sys
from typing import NoReturn


def main() -> NoReturn:
    program = os.path.join(os.path.dirname(__file__), "kerf", "kerf")  # noqa: PTH118, PTH120
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would keep that
    os.environ.setdefault("KERF_PYTHON", sys.executable)  # for `kerf verify`
    os.execv(program, [program, *sys.argv[1:]])
