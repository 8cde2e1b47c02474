"""Exports the cases with PyTorch, and writes them to the recording. Names limit it to some."""

import importlib
import io
import json
import pkgutil
import re
import sys
import tarfile
import warnings

import numpy as np
import torch
from torch.utils import _pytree as pytree

from . import GRAPH, RECORDING, _files, cases, entries, packed

UNREAD = ("sample_inputs", ".data/")


def as_array(value):
    """Complex numbers are pairs, as in a converted file."""
    tensor = torch.tensor(value, dtype=torch.float64) if isinstance(value, float) else value
    tensor = torch.as_tensor(tensor).detach().resolve_conj()
    return (torch.view_as_real(tensor) if tensor.is_complex() else tensor).numpy().copy()


def without_places(graph, keeps_lines):
    """Stack traces name the folders of whoever records."""

    def clean(member):
        if "stack_trace" in member and keeps_lines:
            pattern = r'File "[^"]*?((/torch/[^"]*)|/[^/"]*)"'
            member["stack_trace"] = re.sub(pattern, r'File "\1"', member["stack_trace"])
        elif "target" in member and not keeps_lines:
            member["metadata"] = {}
        return member

    return json.dumps(json.loads(graph, object_hook=clean)).encode()


def saved(program, case):
    torch.export.save(program, content := io.BytesIO())
    files = entries(content.getvalue())
    files[GRAPH] = without_places(files[GRAPH], case.keeps_lines)
    return packed({k: x for k, x in files.items() if not any(part in k for part in UNREAD)})


def results(model, arguments, case):
    """After its own outputs come the buffers and inputs that the model writes to."""
    outputs = [x for x in pytree.tree_leaves(model(*arguments)) if x is not None]
    written = {f"inputs_{i}": x for i, x in enumerate(arguments)} | dict(model.named_buffers())
    return [as_array(x) for x in (*outputs, *(written[name] for name in case.writes))]


def record(name, case):
    torch.manual_seed(0)
    model = case.build()
    examples = [[spec.sample(sizes) for spec in case.inputs] for sizes in case.sizes]
    shapes = ([spec.dynamic_axes(case.dims) for spec in case.inputs],)
    program = torch.export.export(
        model,
        tuple(x.clone() for x in examples[0]),
        dynamic_shapes=(tuple(shapes[0]),) if any(shapes[0]) else None,
    )
    files = {f"{name}.pt2": saved(program, case)}
    if case.decomposes:
        files[f"{name}.core.pt2"] = saved(program.run_decompositions(), case)

    buffers = dict(model.named_buffers())
    states = [key for key in case.writes if key in buffers]
    inputs = [*(f"inputs_{i}" for i in range(len(case.inputs))), *states]
    arrays = {}
    for run, arguments in enumerate(examples):
        fed = [*arguments, *(buffers[key] for key in states)]
        arrays |= {f"{run} in {i}": as_array(x) for i, x in enumerate(fed)}
        outputs = results(model, arguments, case)
        arrays |= {f"{run} out {i}": x for i, x in enumerate(outputs)}
    stored = {f"{key}.npy": _npy(array) for key, array in arrays.items()}
    notes = {"inputs": inputs, "outputs": len(outputs), "runs": len(examples), **case.notes}
    return files | {f"{name}.npz": packed(stored), f"{name}.json": json.dumps(notes).encode()}


def _npy(array):
    np.save(content := io.BytesIO(), array)
    return content.getvalue()


def main(chosen):
    warnings.simplefilter("ignore")
    for module in pkgutil.iter_modules(cases.__path__):
        importlib.import_module(f"{cases.__name__}.{module.name}")
    files = {k: x for k, x in _files().items() if k.split(".")[0] not in chosen} if chosen else {}
    failures = []
    for name in chosen or cases.CASES:
        try:
            files |= record(name, cases.CASES[name])
        except Exception as error:  # one broken export should not cost the others
            failures.append(f"{name}: {error}"[:600])
    with tarfile.open(RECORDING, "w:xz") as recording:
        for name, data in sorted(files.items()):
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            recording.addfile(entry, io.BytesIO(data))
    sys.exit("\n".join(failures) or None)


main(sys.argv[1:])
