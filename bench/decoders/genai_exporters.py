"""ONNX Runtime GenAI's model builder, for the CPU."""

import importlib
import json
import sys
import tempfile
from pathlib import Path

import onnxruntime_genai
import transformers

from .families import CACHE


def _build(checkpoint: Path, folder: Path, precision: str) -> None:
    # It is written to be run from its own folder, and has a `quantization` as this one does.
    sys.path.insert(0, str(Path(onnxruntime_genai.__file__).with_name("models")))
    builder = importlib.import_module("builder")
    with tempfile.TemporaryDirectory() as cache:
        arguments = (None, str(checkpoint), str(folder), precision, "cpu", cache)
        # Its Phi-3 has no window, and fails in a cache that has only room for one.
        flags = ["hf_token=false", f"windowed_kv_cache={str(checkpoint.name != 'phi3').lower()}"]
        options = builder.parse_extra_options(*arguments, flags)
        config = options["hf_details"]["hf_config"]
        if local := config.rope_parameters.get("sliding_attention"):
            # For Gemma 3 it still reads these as transformers 4 had them.
            config.rope_local_base_freq = local["rope_theta"]
            config.rope_parameters = config.rope_parameters["full_attention"]
        builder.create_model(*arguments, **options)
    _record(folder)


def _record(folder: Path) -> None:
    """What its own runtime generates, since the builder changes some models."""
    model = onnxruntime_genai.Model(str(folder))
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    runs = json.loads((folder / "greedy.json").read_text())
    for run in runs:
        parameters = onnxruntime_genai.GeneratorParams(model)
        parameters.set_search_options(do_sample=False, max_length=CACHE)
        generator = onnxruntime_genai.Generator(model, parameters)
        generator.append_tokens(run["prompt"])
        while not generator.is_done():
            generator.generate_next_token()
        run["tokens"] = generator.get_sequence(0)[len(run["prompt"]) :].tolist()
        run["reply"] = tokenizer.decode(run["tokens"])
    (folder / "greedy.json").write_text(json.dumps(runs))


def genai(checkpoint: Path, folder: Path) -> None:
    _build(checkpoint, folder, "fp32")


def genai_int4(checkpoint: Path, folder: Path) -> None:
    _build(checkpoint, folder, "int4")
