"""The runtimes that generate text, behind one interface."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from kerf.errors import Error, InvalidModelError
from kerf.verification.runtimes import gist, require


@dataclass(frozen=True)
class Prompt:
    tokens: list[int]
    text: str = ""  # which the runtime turns into just those


class ChatRuntime(ABC):
    version: str
    context: int | None = None  # the most tokens that it holds
    stops: Sequence[int] = ()  # that end a reply early

    @abstractmethod
    def precisions(self) -> Iterator[str]:
        """The schemes of which the file shows signs."""

    @abstractmethod
    def prompt(self, text: str, as_chat: bool = False) -> Prompt | None:
        """None if it has no tokenizer."""

    @abstractmethod
    def generate(self, prompt: Prompt, count: int) -> Sequence[int | str]:
        """Greedily. A runtime that tells no ids gives each token's text, or that of a few."""

    def encode(self, piece: str) -> list[int]:
        raise NotImplementedError

    def decode(self, tokens: Sequence[int]) -> str:
        raise NotImplementedError


def kind_of(path: Path) -> tuple[str, ...] | None:
    """The module here that runs it, and the packages that it needs."""
    if path.suffix.lower() == ".litertlm" and path.is_file():
        return "litert_lm", "litert_lm", "ai_edge_litert"
    if (path / "openvino_model.xml").exists():
        return "openvino_genai", "openvino_genai"
    return None


def load(path: Path) -> ChatRuntime:
    module, *packages = kind_of(path) or ()
    require(*packages)
    try:
        runtime: ChatRuntime = importlib.import_module(f"{__package__}.{module}").load(path)
    except Error:
        raise
    except Exception as error:
        raise InvalidModelError(f"its runtime cannot load {path}: {gist(error)}") from None
    return runtime
