"""LiteRT's GPU accelerator with its default options, and so in float16; or held to float32."""

from collections.abc import Iterator
from pathlib import Path

from kerf.errors import UnsupportedError
from kerf.verification.runtimes import Runtime, gist
from kerf.verification.runtimes.compiled_model import CompiledModel


class Gpu(CompiledModel):
    def precisions(self) -> Iterator[str]:
        yield "fp16"
        yield from super().precisions()


def load(path: Path, in_float32: bool) -> Runtime:
    try:
        return (CompiledModel if in_float32 else Gpu)(path.read_bytes(), "gpu", in_float32)
    except RuntimeError as error:  # which does not say why
        raise UnsupportedError(
            f"LiteRT's GPU accelerator does not start, or does not take {path}: {gist(error)}\n"
            "  try: convert with --profile gpu, and install a Vulkan driver, such as lavapipe"
        ) from None
