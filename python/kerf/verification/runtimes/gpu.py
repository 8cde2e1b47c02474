"""LiteRT's GPU accelerator with its default options, and so in float16."""

from collections.abc import Iterator
from pathlib import Path

from kerf.verification.runtimes import Runtime
from kerf.verification.runtimes.compiled_model import CompiledModel


class Gpu(CompiledModel):
    def precisions(self) -> Iterator[str]:
        yield "fp16"
        yield from super().precisions()


def load(path: Path) -> Runtime:
    return Gpu(path.read_bytes(), "gpu")
