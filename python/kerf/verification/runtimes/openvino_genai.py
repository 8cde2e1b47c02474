"""OpenVINO GenAI on the CPU, held to float32. It needs no tokenizer."""

import json
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

import numpy as np
import openvino as ov
import openvino_genai as genai

from kerf.verification.runtimes import openvino
from kerf.verification.runtimes.chat import ChatRuntime, Prompt

SETTINGS = {**openvino.SETTINGS, "KV_CACHE_PRECISION": "f32"}


class OpenVINOGenAI(ChatRuntime):
    version = f"OpenVINO GenAI {metadata.version('openvino-genai')}"

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._pipeline = genai.LLMPipeline(folder, "CPU", **SETTINGS)
        if (folder / "config.json").exists():
            config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
            self.context = config.get("max_position_embeddings", config.get("n_positions"))

    def precisions(self) -> Iterator[str]:
        return openvino.precisions(openvino.core().read_model(self._folder / "openvino_model.xml"))

    def prompt(self, text: str, as_chat: bool = False) -> Prompt | None:
        if not (self._folder / "openvino_tokenizer.xml").exists():
            return None
        tokenizer = self._pipeline.get_tokenizer()
        if as_chat := as_chat and bool(tokenizer.chat_template):
            text = tokenizer.apply_chat_template([{"role": "user", "content": text}], True)
        return Prompt(tokenizer.encode(text, not as_chat).input_ids.data[0].tolist(), text)

    def generate(self, prompt: Prompt, count: int) -> list[int]:
        greedy = genai.GenerationConfig(max_new_tokens=count, ignore_eos=True)
        tokens = ov.Tensor(np.array([prompt.tokens], np.int64))
        return list(self._pipeline.generate(tokens, greedy).tokens[0])


load = OpenVINOGenAI
