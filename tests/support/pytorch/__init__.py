"""Small exported programs, with what PyTorch computes for them.

PyTorch is too large for the quick tests, so `make pytorch-cases` runs it on cases/ and keeps the
archives and the results in recorded.tar.xz.
"""

import functools
import io
import json
import os
import tarfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

RECORDING = Path(os.environ.get("KERF_PYTORCH_CASES", Path(__file__).with_name("recorded.tar.xz")))
GRAPH = "archive/models/model.json"


@dataclass(frozen=True)
class Recorded:
    archive: bytes
    runs: list  # of the inputs by name, and the outputs in order
    notes: dict

    def save(self, folder):
        path = Path(folder) / "model.pt2"
        path.write_bytes(self.archive)
        return path


@functools.cache
def _files():
    with tarfile.open(RECORDING) as recording:
        return {entry.name: recording.extractfile(entry).read() for entry in recording}


def names():
    """Each case as exported, and most also as NAME.core, after run_decompositions."""
    return [name.removesuffix(".pt2") for name in _files() if name.endswith(".pt2")]


def load(name):
    stem = name.removesuffix(".core")
    notes = json.loads(_files()[f"{stem}.json"])
    arrays = np.load(io.BytesIO(_files()[f"{stem}.npz"]))
    runs = [
        (
            {key: arrays[f"{run} in {i}"] for i, key in enumerate(notes["inputs"])},
            [arrays[f"{run} out {i}"] for i in range(notes["outputs"])],
        )
        for run in range(notes["runs"])
    ]
    return Recorded(_files()[f"{name}.pt2"], runs, notes)


def entries(archive):
    with zipfile.ZipFile(io.BytesIO(archive)) as opened:
        return {name: opened.read(name) for name in opened.namelist()}


def packed(files, compression=zipfile.ZIP_STORED):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data, compression)
    return content.getvalue()
