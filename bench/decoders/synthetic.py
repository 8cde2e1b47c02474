"""A decoder of any size that needs no PyTorch, for the quick tests and for measuring memory."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from . import templates, vocabulary
from .families import POSITIONS

Store = Callable[[NDArray[Any], str], onnx.TensorProto]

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


def _norm(x: str, y: str) -> str:
    return f"""
    {y}_squares = Pow({x}, two)
    {y}_mean = ReduceMean({y}_squares, last)
    {y}_padded = Add({y}_mean, epsilon)
    {y}_root = Sqrt({y}_padded)
    {y}_unit = Div({x}, {y}_root)
    {y} = Mul({y}_gain, {y}_unit)
"""


def _project(x: str, y: str) -> str:
    return f"""
    {y}_flat = MatMul({x}, {y}_weight)
    {y}_split = Reshape({y}_flat, into_heads)
    {y} = Transpose<perm=[0, 2, 1, 3]>({y}_split)
"""


def _rotate(x: str) -> str:
    return f"""
    {x}_low, {x}_high = Split<axis=3, num_outputs=2>({x})
    {x}_negated = Neg({x}_high)
    {x}_turned = Concat<axis=3>({x}_negated, {x}_low)
    {x}_cos = Mul({x}, cos)
    {x}_sin = Mul({x}_turned, sin)
    {x}_rotated = Add({x}_cos, {x}_sin)
"""


def _append(fresh: str, cache: str, y: str) -> str:
    return f"""
    "present.{cache}" = Concat<axis=2>("past_key_values.{cache}", {fresh})
    {y}_grouped = Unsqueeze("present.{cache}", axis2)
    {y}_repeated = Expand({y}_grouped, repeated)
    {y} = Reshape({y}_repeated, merged)
"""


def _layer(i: int, mask: str) -> str:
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
    layers: int = 2,
    heads: int = 4,
    kv_heads: int = 2,
    width: int = 16,
    window: int | None = None,
    tokens: int = vocabulary.SIZE,
    seed: int = 0,
    stop: int | None = None,
    store: Store = numpy_helper.from_array,
) -> onnx.ModelProto:
    """A Llama with a tied table, as Optimum exports it. A window holds for its even layers.

    Greedily it generates varied tokens that depend on the context, all among vocabulary.SPOKEN;
    and every so often the token `stop`, if there is one."""
    generator = np.random.default_rng(seed)
    size = heads * width

    def normal(*shape: int, deviation: float) -> NDArray[np.float32]:
        return (deviation * generator.standard_normal(shape)).astype(np.float32)

    table = normal(tokens, size, deviation=3 / size**0.5)
    table[np.setdiff1d(np.arange(tokens), vocabulary.SPOKEN)] *= 0.1
    if stop is not None:
        table[stop] *= 25
    frequencies = (10000 ** -np.linspace(0, 1, width // 2, endpoint=False)).astype(np.float32)
    constants: dict[str, Any] = {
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
    tensors = [store(table, "table"), store(table.T, "head")]
    for i in range(layers):
        for name, shape in matrices.items():
            weights = normal(*shape, deviation=1.4 / shape[0] ** 0.5)
            tensors.append(store(weights, f"{name}{i}_weight"))
        for name in "ab":
            constants[f"{name}{i}_gain"] = 1 + normal(size, deviation=0.1)

    def caches(name: str, length: str) -> str:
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
    graph = onnx.parser.parse_graph(f"decoder {text}")
    for name, value in constants.items():
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        tensors.append(numpy_helper.from_array(array, name))
    graph.initializer.extend(tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)


def save(
    folder: Path, model: onnx.ModelProto | None = None, style: templates.Style = templates.LLAMA
) -> Path:
    """Writes the model with its tokenizer and configuration, and returns its path."""
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model or build(), folder / "model.onnx")
    vocabulary.write_tokenizer(folder, style)
    tokens = vocabulary.token_settings(style)
    config = {"model_type": "llama", "max_position_embeddings": POSITIONS, **tokens}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "generation_config.json").write_text(json.dumps(tokens))
    return folder / "model.onnx"
