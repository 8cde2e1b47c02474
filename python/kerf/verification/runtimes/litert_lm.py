"""LiteRT-LM on the CPU."""

import mmap
import struct
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, cast

import litert_lm
from flatbuffers.table import Table

from kerf.verification.runtimes.chat import ChatRuntime, Prompt
from kerf.verification.runtimes.litert import Flatbuffer

GREEDY = litert_lm.SamplerConfig(top_k=1, top_p=1.0, temperature=1.0)
HEADER, TFLITE = 32, 3


def tflite_of(path: Path) -> memoryview:
    """The model's section, mapped."""
    with path.open("rb") as file:
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    if content[:8] != b"LITERTLM":
        raise ValueError("it is not a .litertlm file")

    def follow(position: int) -> Any:
        return Table(content, position + struct.unpack_from("<I", content, position)[0])

    def field(table: Any, index: int) -> int:
        return int(table.Pos + table.Offset(4 + 2 * index))

    sections = follow(field(follow(HEADER), 1))
    first, count = sections.Vector(sections.Offset(4)), sections.VectorLen(sections.Offset(4))
    for section in map(follow, range(first, first + 4 * count, 4)):
        if content[field(section, 3)] == TFLITE:
            start, end = (struct.unpack_from("<Q", content, field(section, i))[0] for i in (1, 2))
            return memoryview(content)[start:end]
    raise ValueError("it holds no model")


class LiteRTLM(ChatRuntime):
    version = f"LiteRT-LM {metadata.version('litert-lm-api')}"

    def __init__(self, path: Path) -> None:
        self._model = Flatbuffer(cast(bytes, tflite_of(path)))
        litert_lm.set_min_log_severity(litert_lm.LogSeverity.ERROR)
        backend = litert_lm.Backend.CPU(thread_count=1)
        self.engine = litert_lm.Engine(str(path), backend, cache_dir=":nocache")
        with litert_lm.ModelInfo(path) as info:
            self.context = info.max_context_tokens
        self.stops = [ids[0] for ids in self.engine.eos_token_ids if len(ids) == 1]

    def precisions(self) -> Iterator[str]:
        return self._model.precisions()

    def prompt(self, text: str, as_chat: bool = False) -> Prompt:
        if as_chat:
            with self.engine.create_conversation() as conversation:
                text = conversation.render_message_to_string(text)
        start = self.engine.bos_token_id
        return Prompt(([] if start is None or start < 0 else [start]) + self.encode(text), text)

    def session(self, count: int) -> Any:
        return self.engine.create_session(
            apply_prompt_template=False, sampler_config=GREEDY, max_output_tokens=count
        )

    def generate(self, prompt: Prompt, count: int) -> list[str]:
        with self.session(count) as session:
            session.run_prefill([prompt.text])
            return [response.texts[0] for response in session.run_decode_async()]

    def encode(self, piece: str) -> list[int]:
        return list(self.engine.tokenize(piece))

    def decode(self, tokens: Sequence[int]) -> str:
        """As in the middle of a text: at its start, some tokenizers drop a space."""
        before = self.encode("a")
        try:
            text: str = self.engine.detokenize([*before, *tokens])
        except RuntimeError:  # a model may have more tokens than its tokenizer
            return ""
        return text.removeprefix(self.engine.detokenize(before))


load = LiteRTLM
