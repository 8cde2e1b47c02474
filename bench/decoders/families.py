"""The architectures, each with what sets its attention apart."""

from dataclasses import dataclass
from typing import Any

from . import templates

POSITIONS = 512
CACHE = 256  # where an exporter fixes its length
WINDOW = 24


@dataclass(frozen=True)
class Family:
    model_type: str
    style: templates.Style
    config: dict[str, Any]


def _config(**changes: Any) -> dict[str, Any]:
    return {
        "hidden_size": 128,
        "intermediate_size": 256,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": POSITIONS,
    } | changes


_LLAMA3_ROTARY = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
_GEMMA = _config(head_dim=32, query_pre_attn_scalar=24, sliding_window=WINDOW)

FAMILIES = {
    "llama": Family(
        "llama", templates.LLAMA, _config(rope_scaling=_LLAMA3_ROTARY, tie_word_embeddings=True)
    ),
    "qwen2": Family("qwen2", templates.SMOL, _config()),
    "qwen3": Family("qwen3", templates.QWEN, _config(head_dim=64, tie_word_embeddings=True)),
    "gemma2": Family(
        "gemma2",
        templates.GEMMA,
        _GEMMA | {"attn_logit_softcapping": 4.0, "final_logit_softcapping": 15.0},
    ),
    "gemma3": Family(
        "gemma3_text",
        templates.GEMMA,
        _GEMMA | {"num_hidden_layers": 6, "num_key_value_heads": 1},  # the sixth sees everything
    ),
    "phi": Family("phi", templates.BASE, _config(num_key_value_heads=4, partial_rotary_factor=0.5)),
    "phi3": Family(
        "phi3",
        templates.PHI,
        _config(
            intermediate_size=192,  # GenAI's builder takes any layer of 512 outputs for the head
            partial_rotary_factor=0.5,
            sliding_window=2 * WINDOW,
            original_max_position_embeddings=POSITIONS,
        ),
    ),
    "gpt2": Family(
        "gpt2", templates.BASE, {"n_embd": 128, "n_layer": 2, "n_head": 4, "n_positions": POSITIONS}
    ),
}

# By exporter. The first branch of a merged Gemma would crop a cache that the second wants whole.
UNWRITTEN = {("genai", "gpt2"), ("genai_int4", "gpt2"), ("merged", "gemma2"), ("merged", "gemma3")}
