"""Language models: a small one that is built here, and those that `make decoders` exports."""

import json
import re

import numpy as np
import onnx
import onnxruntime
import pytest

from decoders import templates, vocabulary

from . import models
from .kerf import ROOT

EXPORTED = ROOT / ".decoders"  # EXPORTER/FAMILY
MARKS = [
    pytest.mark.corpus,
    pytest.mark.skipif(not EXPORTED.exists(), reason="run `make decoders` first"),
]

POSITIONS = 512

_PROLOGUE = """
    x0 = Gather(table, input_ids)
    count = Shape<start=1>(input_ids)
    past = Shape<start=2, end=3>("past_key_values.0.key")
    total = Add(past, count)
    batch = Shape<end=1>(input_ids)
    first = Squeeze(past)
    end = Squeeze(total)
    rows = Range(first, end, one)
    columns = Range(zero, end, one)
    column_of_rows = Unsqueeze(rows, axis1)
    distance = Sub(column_of_rows, columns)
    causal = GreaterOrEqual(distance, zero)
    near = Less(distance, window)
    is_token = Cast<to=9>(attention_mask)
    padding = Unsqueeze(is_token, axes12)
    seen = And(causal, padding)
    seen_near = And(seen, near)
    mask = Where(seen, nothing, lowest)
    window_mask = Where(seen_near, nothing, lowest)
    places = Cast<to=1>(position_ids)
    column_of_places = Unsqueeze(places, axes13)
    angles = Mul(column_of_places, frequencies)
    cos = Cos(angles)
    sin = Sin(angles)
    repeated = Concat<axis=0>(batch, groups, total, width)
    merged = Concat<axis=0>(batch, heads, total, width)
"""


def _norm(x, y):
    return f"""
    {y}_squares = Pow({x}, two)
    {y}_mean = ReduceMean({y}_squares, last)
    {y}_padded = Add({y}_mean, epsilon)
    {y}_root = Sqrt({y}_padded)
    {y}_unit = Div({x}, {y}_root)
    {y} = Mul({y}_gain, {y}_unit)
"""


def _project(x, y):
    return f"""
    {y}_flat = MatMul({x}, {y}_weight)
    {y}_split = Reshape({y}_flat, into_heads)
    {y} = Transpose<perm=[0, 2, 1, 3]>({y}_split)
"""


def _rotate(x):
    return f"""
    {x}_low, {x}_high = Split<axis=3, num_outputs=2>({x})
    {x}_negated = Neg({x}_high)
    {x}_turned = Concat<axis=3>({x}_negated, {x}_low)
    {x}_cos = Mul({x}, cos)
    {x}_sin = Mul({x}_turned, sin)
    {x}_rotated = Add({x}_cos, {x}_sin)
"""


def _append(fresh, cache, y):
    return f"""
    "present.{cache}" = Concat<axis=2>("past_key_values.{cache}", {fresh})
    {y}_grouped = Unsqueeze("present.{cache}", axis2)
    {y}_repeated = Expand({y}_grouped, repeated)
    {y} = Reshape({y}_repeated, merged)
"""


def _layer(i, mask):
    return f"""
    {_norm(f"x{i}", f"a{i}")}
    {_project(f"a{i}", f"q{i}")} {_project(f"a{i}", f"k{i}")} {_project(f"a{i}", f"v{i}")}
    {_rotate(f"q{i}")} {_rotate(f"k{i}")}
    {_append(f"k{i}_rotated", f"{i}.key", f"keys{i}")}
    {_append(f"v{i}", f"{i}.value", f"values{i}")}
    across{i} = Transpose<perm=[0, 1, 3, 2]>(keys{i})
    products{i} = MatMul(q{i}_rotated, across{i})
    scores{i} = Mul(products{i}, scale)
    masked{i} = Add(scores{i}, {mask})
    shares{i} = Softmax<axis=-1>(masked{i})
    mixed{i} = MatMul(shares{i}, values{i})
    by_token{i} = Transpose<perm=[0, 2, 1, 3]>(mixed{i})
    joined{i} = Reshape(by_token{i}, from_heads)
    o{i} = MatMul(joined{i}, o{i}_weight)
    y{i} = Add(x{i}, o{i})
    {_norm(f"y{i}", f"b{i}")}
    gate{i} = MatMul(b{i}, gate{i}_weight)
    open{i} = Sigmoid(gate{i})
    silu{i} = Mul(gate{i}, open{i})
    up{i} = MatMul(b{i}, up{i}_weight)
    gated{i} = Mul(silu{i}, up{i})
    down{i} = MatMul(gated{i}, down{i}_weight)
    x{i + 1} = Add(y{i}, down{i})
"""


def build(
    layers=2, heads=4, kv_heads=2, width=16, window=None, tokens=vocabulary.SIZE, seed=0, stop=None
):
    """A Llama with a tied table, as Optimum exports it. A window holds for its even layers.

    Greedily it generates varied tokens that depend on the context, all among vocabulary.SPOKEN;
    and every so often the token `stop`, if there is one."""
    generator = np.random.default_rng(seed)
    size = heads * width

    def normal(*shape, deviation):
        return (deviation * generator.standard_normal(shape)).astype(np.float32)

    table = normal(tokens, size, deviation=3 / size**0.5)
    table[np.setdiff1d(np.arange(tokens), vocabulary.SPOKEN)] *= 0.1
    if stop is not None:
        table[stop] *= 20
    frequencies = (10000 ** -np.linspace(0, 1, width // 2, endpoint=False)).astype(np.float32)
    constants = {
        "table": table,
        "head": table.T.copy(),
        # Random signs keep a tied table from always predicting the token that it has just read.
        "final_gain": np.sign(normal(size, deviation=1)),
        "frequencies": np.tile(frequencies, 2),
        **{"zero": 0, "one": 1, "window": window or 0, "two": 2.0, "epsilon": 1e-5},
        **{"nothing": 0.0, "lowest": np.finfo(np.float32).min, "scale": width**-0.5},
        **{"axis1": [1], "axis2": [2], "axes12": [1, 2], "axes13": [1, 3], "last": [-1]},
        **{"groups": [kv_heads, heads // kv_heads], "heads": [heads], "width": [width]},
        **{"into_heads": [0, 0, -1, width], "from_heads": [0, 0, size]},
    }
    matrices = dict.fromkeys("qo", (size, size)) | dict.fromkeys("kv", (size, kv_heads * width))
    matrices |= {"gate": (size, 2 * size), "up": (size, 2 * size), "down": (2 * size, size)}
    for i in range(layers):
        for name, shape in matrices.items():
            constants[f"{name}{i}_weight"] = normal(*shape, deviation=1.4 / shape[0] ** 0.5)
        for name in "ab":
            constants[f"{name}{i}_gain"] = 1 + normal(size, deviation=0.1)

    def caches(name, length):
        shape = f"float[batch_size,{kv_heads},{length},{width}]"
        parts = (f"{i}.{kind}" for i in range(layers) for kind in ("key", "value"))
        return ", ".join(f'{shape} "{name}.{part}"' for part in parts)

    total = '"past_sequence_length + sequence_length"'
    masks = ["window_mask" if window and i % 2 == 0 else "mask" for i in range(layers)]
    text = f"""
    (int64[batch_size,sequence_length] input_ids, int64[batch_size,{total}] attention_mask,
     int64[batch_size,sequence_length] position_ids,
     {caches("past_key_values", "past_sequence_length")})
    => (float[batch_size,sequence_length,{tokens}] logits, {caches("present", total)}) {{
        {_PROLOGUE}
        {"".join(_layer(i, mask) for i, mask in enumerate(masks))}
        {_norm(f"x{layers}", "final")}
        logits = MatMul(final, head)
    }}"""
    return models.build(text, constants)


def save(folder, model=None, style=templates.LLAMA):
    """Writes the model with its tokenizer and configuration, and returns its path."""
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model or build(), folder / "model.onnx")
    vocabulary.write_tokenizer(folder, style)
    tokens = vocabulary.token_settings(style)
    config = {"model_type": "llama", "max_position_embeddings": POSITIONS, **tokens}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "generation_config.json").write_text(json.dumps(tokens))
    return folder / "model.onnx"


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
