"""ONNX Runtime GenAI's model builder, for the CPU."""

import importlib
import sys
import tempfile
from pathlib import Path

import onnxruntime_genai


def _build(checkpoint: Path, folder: Path, precision: str) -> None:
    # It is written to be run from its own folder, and has a `quantization` as this one does.
    sys.path.insert(0, str(Path(onnxruntime_genai.__file__).with_name("models")))
    builder = importlib.import_module("builder")
    with tempfile.TemporaryDirectory() as cache:
        arguments = (None, str(checkpoint), str(folder), precision, "cpu", cache)
        options = builder.parse_extra_options(*arguments, ["hf_token=false"])
        config = options["hf_details"]["hf_config"]
        if local := config.rope_parameters.get("sliding_attention"):
            # For Gemma 3 it still reads these as transformers 4 had them.
            config.rope_local_base_freq = local["rope_theta"]
            config.rope_parameters = config.rope_parameters["full_attention"]
        builder.create_model(*arguments, **options)


def genai(checkpoint: Path, folder: Path) -> None:
    _build(checkpoint, folder, "fp32")


def genai_int4(checkpoint: Path, folder: Path) -> None:
    _build(checkpoint, folder, "int4")
