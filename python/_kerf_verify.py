#!/usr/bin/env python3
"""What `kerf verify` runs. It is installed beside the program, as kerf-verify, and is outside the
package so that it can say when the package is missing."""

import json
import os
import sys
from pathlib import Path

FOLDER = Path(sys.argv[0]).parent
sys.path[0] = f"{FOLDER}/python"  # where a build tree has the package


def enter_checkout_environment() -> None:
    """A build tree uses the runtimes that `make` installed, unless the user has chosen others."""
    python = f"{FOLDER}/../.venv/bin/python"
    is_chosen = os.environ.get("KERF_PYTHON") or sys.prefix != sys.base_prefix
    if not is_chosen and os.access(python, os.X_OK):
        os.execve(python, [python, *sys.argv], os.environ | {"KERF_PYTHON": python})


def main() -> int:
    enter_checkout_environment()
    try:
        from kerf.verification import command
    except (ImportError, OSError) as error:
        text = (
            f"{sys.executable} cannot verify: {error}\n"
            "  try: pip install 'kerf-onnx[verify]', or set KERF_PYTHON to a Python that has it"
        )
        if "--json" in sys.argv:
            print(json.dumps({"verdict": "not compared", "error": text}))
        print("kerf: error:", text, file=sys.stderr)
        return 3
    return command.main(sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
