"""The released runtimes that `make old-runtimes` installs, each in a process of its own."""

import os
import pickle
import re
import subprocess

from ..kerf import ROOT
from . import worker

FOLDER = ROOT / ".old-runtimes"
NAMES = re.findall(r"^[^#].*", (ROOT / "requirements" / "old-runtimes.txt").read_text(), re.M)


class Failure(Exception):
    """The runtime refused the file, or died of it."""


class OldRuntime:
    def __init__(self, name):
        package, _, release = name.replace("-", "_").partition("==")
        is_litert_2 = package == "ai_edge_litert" and release.startswith("2.")
        self.version = "2.20" if is_litert_2 else release  # for --litert-version
        self.command = [FOLDER / "bin" / "python", worker.__file__, package]
        self.environment = os.environ | {"PYTHONPATH": str(FOLDER / "runtimes" / name)}
        self.process = None

    def run(self, file, feeds, kernels):
        """As `litert.run`."""
        arrays = [feeds[tensor.name] for tensor in file.inputs]
        self.process = self.process or subprocess.Popen(
            self.command, env=self.environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        pickle.dump(
            (file.content, worker.pack(arrays), kernels == "xnnpack"),
            self.process.stdin,
            protocol=4,
        )
        self.process.stdin.flush()
        try:
            answer = pickle.load(self.process.stdout)
        except EOFError:
            raise Failure(f"it died with status {self.close()}") from None
        if isinstance(answer, str):
            raise Failure(answer)
        return worker.unpack(answer)

    def close(self):
        process, self.process = self.process, None
        if process:
            process.communicate()
        return process and process.returncode
