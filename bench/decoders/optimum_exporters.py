"""Optimum's exports with a cache."""

import tempfile
from pathlib import Path

from optimum.exporters.onnx import export, onnx_export_from_model
from optimum.exporters.tasks import TasksManager
from optimum.onnx import merge_decoders

from . import checkpoints


def optimum(checkpoint: Path, folder: Path) -> None:
    model = checkpoints.load(checkpoint)
    onnx_export_from_model(model, folder, task="text-generation-with-past", do_validation=False)


def merged(checkpoint: Path, folder: Path) -> None:
    """As older versions of Optimum wrote: `use_cache_branch` chooses between two decoders."""

    model = checkpoints.load(checkpoint)
    configure = TasksManager.get_exporter_config_constructor(
        "onnx", model, task="text-generation", library_name="transformers"
    )
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch, "first.onnx"), Path(scratch, "later.onnx")]
        for path, past in zip(paths, [False, True], strict=True):
            export(model, configure(model.config, use_past=True, use_past_in_inputs=past), path)
        merge_decoders(*paths, save_path=folder / "model.onnx", strict=False)
