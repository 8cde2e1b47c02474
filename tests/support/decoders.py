"""Language models: their oracle, and those that `make decoders` exports."""

import re

import numpy as np
import onnx
import onnxruntime
import pytest

from decoders import vocabulary
from decoders.families import FAMILIES, POSITIONS, UNWRITTEN
from decoders.synthetic import build, save

from .kerf import ROOT

__all__ = ["POSITIONS", "build", "save"]

EXPORTED = ROOT / ".decoders"  # EXPORTER/FAMILY
MARKS = [
    pytest.mark.corpus,
    pytest.mark.skipif(not EXPORTED.exists(), reason="run `make decoders` first"),
]
EXPORTS = [
    (exporter, family)
    for exporter in ("optimum", "merged", "genai", "pt2", "pt2_static", "attention", "scatter")
    for family in FAMILIES
    if (exporter, family) not in UNWRITTEN
]


def exported(exporter, family):
    folder = EXPORTED / exporter / family
    return folder / ("model.pt2" if exporter.startswith("pt2") else "model.onnx")


def on_exports(test):
    for mark in MARKS:
        test = mark(test)
    return test


def encode(text, style):
    """As the tokenizer of `save` does, without a start token."""
    ids = vocabulary.special_ids(style) | {c: 256 + i for i, c in enumerate(vocabulary.LETTERS)}
    pieces = re.findall("|".join([*map(re.escape, ids), "."]), text, re.DOTALL)
    return [id for piece in pieces for id in ([ids[piece]] if piece in ids else piece.encode())]


def decode(tokens):
    """Of those in vocabulary.SPOKEN."""
    return "".join(chr(id) if id < 256 else vocabulary.LETTERS[id - 256] for id in tokens)


class Oracle:
    """ONNX Runtime on a model in Optimum's style. It never uses the cache."""

    def __init__(self, model):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
        self._session = onnxruntime.InferenceSession(source, options)

    def logits(self, tokens):
        """[len(tokens), vocabulary]"""
        ids = np.array([tokens], np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
        given["position_ids"] = np.arange(len(tokens))[None]
        feeds = {
            value.name: given[value.name]
            if value.name in given
            else np.zeros((1, value.shape[1], 0, value.shape[3]), np.float32)
            for value in self._session.get_inputs()
        }
        return self._session.run(["logits"], feeds)[0][0]

    def generate(self, prompt, count, stop=None):
        """The `count` greedy tokens that follow the prompt, or those up to and with `stop`."""
        tokens = list(prompt)
        for _ in range(count):
            tokens.append(int(self.logits(tokens)[-1].argmax()))
            if tokens[-1] == stop:
                break
        return tokens[len(prompt) :]
