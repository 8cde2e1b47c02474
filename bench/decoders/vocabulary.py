"""A byte-level tokenizer in which a text tells its tokens: each character is one."""

import json
from pathlib import Path
from typing import Any

from .templates import Style

SIZE = 512
# Tokens are numbered so: the 256 bytes, these letters of two bytes each, and the special ones.
LETTERS = [chr(code) for code in range(0x100, 0x1F0)]
FIRST_SPECIAL = 256 + len(LETTERS)
# The models are made to generate only these, so that they never stop, or break a character.
SPOKEN = [*range(ord("!"), ord("~") + 1), *range(256, FIRST_SPECIAL)]


def special_ids(style: Style) -> dict[str, int]:
    names = dict.fromkeys([*filter(None, [style.start]), *style.stops, *style.others])
    return {name: FIRST_SPECIAL + index for index, name in enumerate(names)}


def _byte_names() -> list[str]:
    """GPT-2's: a visible character stands for itself, and the rest are numbered from 256."""
    hidden = [b for b in range(256) if not chr(b).isprintable() or b == ord(" ")]
    return [chr(256 + hidden.index(b) if b in hidden else b) for b in range(256)]


def _tokenizer(style: Style) -> dict[str, Any]:
    names, ids = _byte_names(), special_ids(style)
    merges = [[names[byte] for byte in letter.encode()] for letter in LETTERS]
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    bytewise = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    after: dict[str, Any] = bytewise
    if (start := style.start) and style.adds_start:
        single = [{"SpecialToken": {"id": start, "type_id": 0}}]
        single += [{"Sequence": {"id": "A", "type_id": 0}}]
        after = {
            "type": "TemplateProcessing",
            "single": single,
            "pair": [*single, {"Sequence": {"id": "B", "type_id": 0}}],
            "special_tokens": {start: {"id": start, "ids": [ids[start]], "tokens": [start]}},
        }
    vocabulary = {name: id for id, name in enumerate(names + ["".join(pair) for pair in merges])}
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": id, "content": n, "special": True, **flags} for n, id in ids.items()
        ],
        "pre_tokenizer": bytewise,
        "post_processor": after,
        "decoder": bytewise,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": merges},
    }


def token_settings(style: Style) -> dict[str, Any]:
    """What config.json and generation_config.json say of the tokens."""
    ids = special_ids(style)
    stops = [ids[stop] for stop in style.stops]
    return {
        "bos_token_id": ids[style.start or style.stops[-1]],
        "eos_token_id": stops if len(stops) > 1 else stops[0],
        "pad_token_id": stops[-1],
    }


def write_tokenizer(folder: Path, style: Style) -> None:
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "bos_token": style.start,
        "eos_token": style.stops[0],
        "clean_up_tokenization_spaces": False,
    }
    (folder / "tokenizer.json").write_text(json.dumps(_tokenizer(style)))
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    if style.template:
        (folder / "chat_template.jinja").write_text(style.template)
