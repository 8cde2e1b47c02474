"""A decoder is understood however its attention is spelled, or refused with the reason."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from decoders import templates
from kerf.verification.runtimes.litert_lm import LiteRTLM
from support import decoders, litert, tflite
from support import kerf as program
from support.decoders import Oracle, decode, encode
from support.kerf import Refused

PROMPT = "Pack my box with five dozen liquor jugs."


def edited(text, **constants):
    """A decoder of one layer, in which these nodes replace those that give the same tensors."""
    model = decoders.build(layers=1)
    graph = model.graph
    new = onnx.parser.parse_graph(f"edit () => () {{ {text} }}").node
    given = {name for node in new for name in node.output}
    waiting = [node for node in graph.node if not given & set(node.output)] + list(new)
    for name, value in constants.items():
        value = np.asarray(value)
        value = value.astype(np.float32) if value.dtype == np.float64 else value
        graph.initializer.append(numpy_helper.from_array(value, name))
    known, ordered = {x.name for x in (*graph.input, *graph.initializer)}, []
    while waiting:
        node = next(node for node in waiting if known >= set(node.input))
        waiting.remove(node)
        ordered.append(onnx.NodeProto.FromString(node.SerializeToString()))
        known |= set(node.output)
    del graph.node[:]
    graph.node.extend(ordered)
    return model


SPELLINGS = {
    "as it is": lambda: edited(""),
    "a scale on both sides": lambda: edited(
        """left = Mul(q0_rotated, root)  right = Mul(across0, root)
        scores0 = MatMul(left, right)""",
        root=0.5,
    ),
    "a mask that selects": lambda: edited("masked0 = Where(seen, scores0, lowest)"),
    "two masks": lambda: edited(
        """hidden = Where(causal, scores0, lowest)  gaps = Where(padding, nothing, lowest)
        masked0 = Add(gaps, hidden)"""
    ),
    "a soft cap": lambda: edited(
        "small = Div(scores0, cap)  bent = Tanh(small)  capped = Mul(bent, cap)"
        "  masked0 = Add(capped, mask)",
        cap=1.5,
    ),
    "a guard against NaN": lambda: edited(
        """mask = Where(seen, nothing, never)  raw = Softmax<axis=-1>(masked0)
        blind = IsNaN(raw)  shares0 = Where(blind, nothing, raw)""",
        never=-np.inf,
    ),
    "products of three axes": lambda: edited(
        """flat = Concat<axis=0>(last, total, width)  rows3 = Concat<axis=0>(last, count, width)
        square = Concat<axis=0>(batch, heads, count, total)
        square3 = Concat<axis=0>(last, count, total)
        wide = Concat<axis=0>(batch, heads, count, width)
        k3 = Reshape(keys0, flat)  v3 = Reshape(values0, flat)  q3 = Reshape(q0_rotated, rows3)
        across3 = Transpose<perm=[0, 2, 1]>(k3)  products3 = MatMul(q3, across3)
        products0 = Reshape(products3, square)  masked3 = Reshape(masked0, square3)
        shares3 = Softmax<axis=-1>(masked3)  mixed3 = MatMul(shares3, v3)
        mixed0 = Reshape(mixed3, wide)"""
    ),
    "positions from the mask": lambda: edited(
        """sums = CumSum(attention_mask, one)  all = Sub(sums, one)
        own = Slice(all, past, total, axis1)  places = Cast<to=1>(own)"""
    ),
    "a window": lambda: edited(
        "near = Less(distance, few)  masked0 = Add(scores0, window_mask)", few=7
    ),
    "one token in view": lambda: edited(
        "near = Less(distance, one)  masked0 = Add(scores0, window_mask)"
    ),
}

UNKNOWN = {
    "a bias": (
        "ALiBi",
        lambda: edited(
            "far = Cast<to=1>(distance)  bias = Mul(far, slope)  mask = Where(seen, bias, lowest)",
            slope=-0.1,
        ),
    ),
    "no causal mask": ("sees later", lambda: edited("mask = Where(padding, nothing, lowest)")),
    "attention in blocks": (
        "neither all earlier",
        lambda: edited(
            """own = Div(column_of_rows, block)  other = Div(columns, block)
            near = Equal(own, other)  masked0 = Add(scores0, window_mask)""",
            block=16,
        ),
    ),
    "a window that keeps the first token": (
        "neither all earlier",
        lambda: edited(
            """close = Less(distance, few)  is_first = Equal(columns, zero)
            near = Or(close, is_first)  masked0 = Add(scores0, window_mask)""",
            few=20,
        ),
    ),
    "a mask from the tokens": (
        "depends on the text",
        lambda: edited(
            """is_word = Greater(input_ids, zero)  is_read = Unsqueeze(is_word, axes13)
            both = And(causal, is_read)  mask = Where(both, nothing, lowest)"""
        ),
    ),
    "heads that take turns": (
        "not attention as kerf knows it",
        lambda: edited(
            """keys0_grouped = Unsqueeze("present.0.key", axis1)
            values0_grouped = Unsqueeze("present.0.value", axis1)"""
        ),
    ),
    "a cache that is read twice": (
        "more than attention",
        lambda: edited(
            """extra = ReduceSum<keepdims=0>("past_key_values.0.key")  sum = Add(y0, down0)
            x1 = Add(sum, extra)"""
        ),
    ),
}


def chat_file(folder, model, *flags):
    source = decoders.save(folder, model)
    program.output("convert", source, "-o", folder / "chat.litertlm", "--verify-passes", *flags)
    return folder / "chat.litertlm"


def padded_call(model, past=6, count=3):
    """Of two sequences, one begins with padding."""
    generator = np.random.default_rng(0)
    mask = np.ones((2, past + count), np.int64)
    mask[1, :2] = 0
    feeds = {
        "input_ids": generator.integers(1, 200, (2, count)),
        "attention_mask": mask,
        "position_ids": (mask.cumsum(1) - 1)[:, past:],
        "use_cache_branch": np.array([True]),
    }
    cache = lambda: generator.standard_normal((2, 2, past, 16), np.float32)  # noqa: E731
    return {x.name: feeds[x.name] if x.name in feeds else cache() for x in model.graph.input}


def check_plain_file(model):
    feeds = padded_call(model)
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)
    found = litert.run(tflite.describe(program.convert(model)), feeds)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def check_chat_file(path, model):
    runtime = LiteRTLM(path)
    prompt = encode(templates.LLAMA.start + PROMPT, templates.LLAMA)
    reply = "".join(runtime.generate(runtime.prompt(PROMPT), 30))
    assert reply == decode(Oracle(model).generate(prompt, 30))


@pytest.mark.parametrize("name", SPELLINGS)
def test_each_spelling_is_understood(tmp_path, name):
    model = SPELLINGS[name]()
    check_chat_file(chat_file(tmp_path, model, "--context", 128), model)
    check_plain_file(model)


@pytest.mark.parametrize("name", UNKNOWN)
def test_what_is_not_understood_converts_only_as_it_is(tmp_path, name):
    reason, build = UNKNOWN[name]
    model = build()
    with pytest.raises(Refused, match=reason):
        chat_file(tmp_path, model, "--context", 128)
    check_plain_file(model)


def test_a_model_may_take_only_one_token_at_a_time(tmp_path):
    model = edited("")
    check_chat_file(chat_file(tmp_path, model, "--dim", "sequence_length=1"), model)


def test_a_model_without_a_cache_is_refused(tmp_path):
    model = decoders.build(layers=1)
    del model.graph.output[1:]
    with pytest.raises(Refused, match="past keys and values"):
        chat_file(tmp_path, model)


def test_another_input_is_named(tmp_path):
    model = edited("")
    model.graph.input.append(helper.make_tensor_value_info("final_gain", 1, [64]))
    (gain,) = [x for x in model.graph.initializer if x.name == "final_gain"]
    model.graph.initializer.remove(gain)
    with pytest.raises(Refused, match='"final_gain" is an input other than'):
        chat_file(tmp_path, model)


def with_learned_positions(rows, offset):
    table = np.random.default_rng(1).standard_normal((rows, 64)) / 4
    return edited(
        """words = Gather(table, input_ids)  shifted = Add(position_ids, offset)
        where = Gather(by_position, shifted)  x0 = Add(words, where)""",
        by_position=table,
        offset=offset,
    )


def test_a_table_of_positions_limits_the_context(tmp_path):
    model = with_learned_positions(100, 0)
    with pytest.raises(Refused, match="room for only 100 tokens"):
        chat_file(tmp_path, model, "--context", 101)
    path = chat_file(tmp_path, model)
    assert LiteRTLM(path).context == 100
    check_chat_file(path, model)


def test_a_table_may_begin_with_rows_that_are_no_position(tmp_path):
    with pytest.raises(Refused, match="room for only 98 tokens"):
        chat_file(tmp_path, with_learned_positions(100, 2), "--context", 99)


def merged(model):
    """With the mask declared as in the first call, as Optimum does. Both branches use the cache."""
    graph = model.graph
    names = [x.name for x in graph.output]

    def branch(name):
        return helper.make_graph(graph.node, name, [], graph.output)

    choice = helper.make_node(
        "If", ["use_cache_branch"], [f"{name}!" for name in names],
        then_branch=branch("later"), else_branch=branch("first"),
    )  # fmt: skip
    del graph.node[:]
    graph.node.append(choice)
    for output in graph.output:
        output.name += "!"
    graph.input[1].type.tensor_type.shape.dim[1].dim_param = "sequence_length"
    graph.input.append(helper.make_tensor_value_info("use_cache_branch", 9, [1]))
    return model


def test_a_merged_model_has_a_mask_of_any_length(tmp_path):
    model = merged(edited(""))
    check_plain_file(model)
    check_chat_file(chat_file(tmp_path, model, "--context", 128), edited(""))


def test_check_finds_the_length_of_a_mask_whatever_its_name(tmp_path):
    model = edited("")
    model.graph.input[1].type.tensor_type.shape.dim[1].dim_param = "m"
    source = decoders.save(tmp_path, model)
    assert "check   passed" in program.output(
        "convert", source, "-o", tmp_path / "a.tflite", "--check"
    )


def test_a_chat_file_is_checked_by_verify_and_not_by_tensors(tmp_path):
    result = program.run(
        "convert", decoders.save(tmp_path), "-o", tmp_path / "a.litertlm", "--check"
    )
    assert result.returncode == 2
    assert "`kerf verify` compares the tokens" in result.stderr
    chat_file(tmp_path, decoders.build(), "--report", tmp_path / "report.html")
    assert "other inputs than its source" in (tmp_path / "report.html").read_text()
