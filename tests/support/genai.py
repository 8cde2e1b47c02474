"""OpenVINO GenAI. It has its own release of OpenVINO, in .genai, and so a process of its own."""

import collections
import functools
import os
import re
import subprocess
import sys

import numpy as np

from . import isolation, kerf

PACKAGES = kerf.ROOT / ".genai"
ENVIRONMENT = {
    "PYTHONPATH": str(PACKAGES),
    "PATH": f"{PACKAGES / 'bin'}{os.pathsep}{os.environ['PATH']}",
    "HF_HUB_OFFLINE": "1",
}

PAGED, STATEFUL = {"ATTENTION_BACKEND": "PA"}, {"ATTENTION_BACKEND": "SDPA"}
FLOAT32 = {"INFERENCE_PRECISION_HINT": "f32"}
EXACT = FLOAT32 | {"KV_CACHE_PRECISION": "f32"}

_worker = isolation.Worker()


def convert(model, folder, *flags):
    """Returns the command that kerf prints, if any."""
    result = kerf.run(
        "convert", model, "-o", folder, "--to=openvino-genai", "--verify-passes", *flags
    )
    if result.returncode == 1:
        raise kerf.Refused(result.stderr)
    assert result.returncode == 0, result.stderr
    command = re.search("convert_tokenizer .*", result.stderr)
    return command and command[0]


def run_command(command):
    subprocess.run(command, shell=True, check=True, env=os.environ | ENVIRONMENT)


def _import():
    assert PACKAGES.exists(), "run `make tools` first"
    if str(PACKAGES) not in sys.path:
        sys.path.insert(0, str(PACKAGES))
    import openvino._offline_transformations
    import openvino_genai

    return openvino, openvino_genai


class _Pipeline:
    def __init__(self, folder, settings):
        self.ov, self.genai = _import()
        self.folder = folder
        settings = {"INFERENCE_NUM_THREADS": 1, **settings}
        if chunk := settings.pop("chunk", None):
            settings["scheduler_config"] = self.genai.SchedulerConfig()
            settings["scheduler_config"].max_num_batched_tokens = chunk
        self.pipeline = self.genai.LLMPipeline(folder, "CPU", **settings)

    def generate(self, prompts, count, **settings):
        """The tokens of each result, and the sum of their log probabilities."""
        longest = max(map(len, prompts))
        ids = np.array([[0] * (longest - len(p)) + list(p) for p in prompts], np.int64)
        mask = np.array([[0] * (longest - len(p)) + [1] * len(p) for p in prompts], np.int64)
        inputs = self.genai.TokenizedInputs(self.ov.Tensor(ids), self.ov.Tensor(mask))
        config = self.genai.GenerationConfig(
            max_new_tokens=count, ignore_eos=True, logprobs=1, **settings
        )
        results = self.pipeline.generate(inputs, config)
        return results.tokens, results.scores

    def kernels(self, paged):
        """What the plugin runs, by type."""
        core = self.ov.Core()
        model = core.read_model(self.folder / "openvino_model.xml")
        if paged:
            self.ov._offline_transformations.paged_attention_transformation(model)
        ops = core.compile_model(model, "CPU", FLOAT32).get_runtime_model().get_ordered_ops()
        kernels = collections.defaultdict(list)
        for op in ops:
            types = [port.get_element_type().to_string() for port in op.inputs()]
            kernels[op.get_rt_info()["layerType"].astype(str)].append(types)
        return kernels

    def complete(self, texts, count):
        return self.pipeline.generate(texts, max_new_tokens=count, apply_chat_template=False).texts

    def chat(self, messages, count):
        self.pipeline.start_chat()
        replies = [str(self.pipeline.generate(text, max_new_tokens=count)) for text in messages]
        self.pipeline.finish_chat()
        return replies


_loaded = {}


def _load(folder, settings):
    _loaded["pipeline"] = _Pipeline(folder, settings)


def _call(method, *arguments, **settings):
    return getattr(_loaded["pipeline"], method)(*arguments, **settings)


class Pipeline:
    """Has _Pipeline's methods, until the next is made. `chunk` limits a step's tokens."""

    def __init__(self, folder, settings):
        _worker.call(_load, folder, settings)

    def __getattr__(self, method):
        return lambda *arguments, **settings: _worker.call(
            functools.partial(_call, method, *arguments, **settings)
        )
