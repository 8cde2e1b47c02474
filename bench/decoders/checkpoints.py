"""Each family as transformers saves it, and what PyTorch generates with it."""

import json
from pathlib import Path
from typing import Any

import torch
import transformers

from . import vocabulary
from .families import CACHE, Family

# A token a character: the last passes the end of a prefill's chunk of 128.
PROMPTS = ["Hello", "The quick brown fox jumps over the lazy dog. " * 3 + "Then"]


def _seed(model: Any) -> None:
    """Weights under which attention is sharp and every layer counts, so that greedy tokens are
    varied and depend on the context."""
    torch.manual_seed(0)
    tables = [model.get_input_embeddings().weight, model.get_output_embeddings().weight]
    norms = [module for module in model.modules() if "Norm" in type(module).__name__]
    offset = float(norms[0].weight.mean())  # Gemma's gains are stored less one
    for name, weight in model.named_parameters():
        if any(weight is table for table in tables) or "wpe" in name:
            weight.normal_(std=0.25)
        elif weight.ndim == 2:
            inputs = weight.shape[0 if ".c_" in name else 1]  # GPT-2's are transposed
            weight.normal_(std=1.4 * inputs**-0.5)
        else:
            weight.normal_(std=0.1)
    for norm in norms:
        norm.weight += offset
    # Random signs keep a tied table from always predicting the token that it has just read.
    last = norms[-1].weight
    last.copy_((last + 1 - offset) * torch.randn_like(last).sign() - 1 + offset)
    tables[1][[id for id in range(vocabulary.SIZE) if id not in vocabulary.SPOKEN]] *= 0.1


def _greedy(model: Any, tokenizer: Any, text: str) -> dict[str, Any]:
    prompt = tokenizer(text).input_ids
    ids = torch.tensor([prompt])
    whole = model.generate(ids, attention_mask=torch.ones_like(ids), max_length=CACHE)
    tokens = whole[0, len(prompt) :].tolist()
    if len(set(tokens)) < 20 or not set(tokens) <= set(vocabulary.SPOKEN):
        raise RuntimeError(f"these tokens would test little: {tokens}")
    return {"text": text, "prompt": prompt, "tokens": tokens, "reply": tokenizer.decode(tokens)}


def load(folder: Path) -> Any:
    # Only the eager attention applies Gemma 2's soft cap.
    capped = getattr(transformers.AutoConfig.from_pretrained(folder), "attn_logit_softcapping", 0)
    return transformers.AutoModelForCausalLM.from_pretrained(
        folder, attn_implementation="eager" if capped else "sdpa"
    ).eval()


def write(family: Family, folder: Path) -> None:
    tokens = vocabulary.token_settings(family.style)
    config = transformers.AutoConfig.for_model(
        family.model_type, vocab_size=vocabulary.SIZE, **family.config, **tokens
    )
    model = transformers.AutoModelForCausalLM.from_config(config)
    with torch.no_grad():
        _seed(model)
    model.save_pretrained(folder)
    vocabulary.write_tokenizer(folder, family.style)
    model, tokenizer = load(folder), transformers.AutoTokenizer.from_pretrained(folder)
    runs = [_greedy(model, tokenizer, text) for text in PROMPTS]
    (folder / "greedy.json").write_text(json.dumps(runs))
