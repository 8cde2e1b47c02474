"""A folder for OpenVINO GenAI generates its source's tokens there, in both of its pipelines."""

import json

import numpy as np
import onnx
import pytest

from decoders import templates, vocabulary
from decoders.families import FAMILIES
from support import decoders, genai, kerf, models, targets
from support.check import check as check_target
from support.decoders import EXPORTS, Oracle, decode, encode, exported, on_exports
from support.genai import EXACT, FLOAT32, PAGED, STATEFUL, Pipeline

BOTH = pytest.mark.parametrize("backend", [PAGED, STATEFUL], ids=["paged", "stateful"])
WINDOW = 24


def prompts_of(*lengths):
    generator = np.random.default_rng(0)
    return [generator.choice(vocabulary.SPOKEN, length).tolist() for length in lengths]


def log_probabilities(oracle, prompt, reply):
    """Of each token of the reply, and of the likeliest in its place."""
    logits = oracle.logits(prompt + reply)[len(prompt) - 1 : -1].astype(np.float64)
    logits -= np.log(np.exp(logits).sum(-1, keepdims=True))
    return logits[np.arange(len(reply)), reply], logits.max(-1)


def check(pipeline, oracle, *lengths, count=30, error=1e-4):
    """The prompts go in one batch. The error is in the mean log probability."""
    prompts = prompts_of(*lengths)
    for prompt, reply, score in zip(prompts, *pipeline.generate(prompts, count), strict=True):
        chosen, best = log_probabilities(oracle, prompt, reply)
        assert len(reply) == count
        assert np.mean(best - chosen) <= error
        assert abs(score / count - chosen.mean()) <= error


def converted(folder, model, *flags):
    """The source's oracle, and the output."""
    source = decoders.save(folder / "source", model)
    genai.convert(source, folder / "out", *flags)
    return Oracle(source), folder / "out"


def with_nodes(model, text, **constants):
    """The nodes of the text take the place of the one that has the same last output."""
    nodes = onnx.parser.parse_graph(f"edit () => () {{ {text} }}").node
    (index,) = (i for i, node in enumerate(model.graph.node) if node.output == nodes[-1].output)
    del model.graph.node[index]
    for node in reversed(nodes):
        model.graph.node.insert(index, node)
    for name, value in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model


# ---- Generating ----


@pytest.fixture(scope="module")
def windowed(tmp_path_factory):
    return converted(tmp_path_factory.mktemp("windowed"), decoders.build(window=WINDOW))


@pytest.mark.parametrize(
    "backend", [PAGED, PAGED | {"chunk": 16}, STATEFUL], ids=["paged", "chunks", "stateful"]
)
def test_it_generates_the_sources_tokens(windowed, backend):
    """Past the ends of a window, of pages and of chunks, and in batches with padding."""
    oracle, folder = windowed
    pipeline = Pipeline(folder, backend | EXACT)
    for lengths in [1], [70], [40, 9, 1]:
        check(pipeline, oracle, *lengths)


@BOTH
def test_beams_keep_their_own_pasts(windowed, backend):
    oracle, folder = windowed
    prompts, count = prompts_of(30, 7), 12
    settings = {"num_beams": 3, "num_return_sequences": 3, "length_penalty": 0.0}
    replies, scores = Pipeline(folder, backend | EXACT).generate(prompts, count, **settings)
    assert len({tuple(reply) for reply in replies}) == 6
    for index, (reply, score) in enumerate(zip(replies, scores, strict=True)):
        chosen, _ = log_probabilities(oracle, prompts[index // 3], reply)
        assert score == pytest.approx(chosen.sum(), abs=1e-3)


@BOTH
@pytest.mark.parametrize(
    ("settings", "error"), [(FLOAT32, 0.003), ({}, 0.1)], ids=["f32", "default"]
)
def test_the_default_precisions_only_round(windowed, backend, settings, error):
    """With the plugin's own choice of cache, the batch would come out as garbage."""
    oracle, folder = windowed
    pipeline = Pipeline(folder, backend | settings)
    for lengths in [3], [70], [40, 9]:
        check(pipeline, oracle, *lengths, count=40, error=error)


def test_each_attention_and_rotation_is_one_kernel(windowed):
    pipeline = Pipeline(windowed[1], STATEFUL)
    paged, stateful = pipeline.kernels(paged=True), pipeline.kernels(paged=False)
    assert len(paged["PagedAttention"]) == len(stateful["ScaledDotProductAttention"]) == 2
    assert len(paged["RoPE"]) == len(stateful["RoPE"]) == 4


@pytest.mark.parametrize(("scheme", "codes", "error"), [("dynamic", "i8", 0.1), ("int4", "i4", 1)])
def test_weights_reach_their_kernels_as_codes(tmp_path, scheme, codes, error):
    oracle, folder = converted(tmp_path, decoders.build(layers=1), f"--quantize={scheme}")
    pipeline = Pipeline(folder, PAGED)
    check(pipeline, oracle, 20, error=error)
    weights = [types[1] for types in pipeline.kernels(paged=True)["FullyConnected"]]
    assert weights.count(codes) >= 4
    assert weights.count("i8") + weights.count("i4") >= 8


@pytest.mark.parametrize(("heads", "group"), [(12, 192), (8, 128), (4, 64), (6, 32)])
def test_data_is_rounded_in_the_longest_groups_that_fit(tmp_path, heads, group):
    model = decoders.build(layers=1, heads=heads)
    oracle, folder = converted(tmp_path, model, "--quantize=dynamic", "--calibration=none")
    assert f'GROUP_SIZE value="{group}"' in (folder / "openvino_model.xml").read_text()
    check(Pipeline(folder, PAGED), oracle, 20, count=8, error=0.1)


def test_a_tied_table_is_stored_once(tmp_path):
    tokens, size = 8192, 64
    for flags, width in ([], 4), (["--quantize=dynamic"], 1):
        _, folder = converted(tmp_path, decoders.build(layers=1, tokens=tokens), *flags)
        assert (folder / "openvino_model.bin").stat().st_size < 1.5 * tokens * size * width


# ---- Models that paged attention cannot run as they are ----

SHARED_POSITIONS = "row = Unsqueeze(rows, axis0) places = Cast<to=1>(row)"


def test_sequences_get_their_own_positions_though_the_source_shares_them(tmp_path):
    model = with_nodes(decoders.build(), SHARED_POSITIONS, axis0=[0])
    oracle, folder = converted(tmp_path, model)
    for backend in PAGED, STATEFUL:
        check(Pipeline(folder, backend | EXACT), oracle, 20, 3)


def frequencies_by_length(model):
    text = """is_long = Greater(end, limit) halved = Div(frequencies, two)
        chosen = Where(is_long, halved, frequencies) angles = Mul(column_of_places, chosen)"""
    return with_nodes(model, text, limit=40)


def shared_positions_and_last_logits(model):
    text = "at_end = Slice(final, last, far, axis1) logits = MatMul(at_end, head)"
    model = with_nodes(with_nodes(model, SHARED_POSITIONS, axis0=[0]), text, far=[2**31])
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = 1
    return model


def capped_scores(model):
    text = "x = Mul(products0, scale) y = Div(x, two) z = Tanh(y) scores0 = Mul(z, two)"
    return with_nodes(model, text)


@pytest.mark.parametrize(
    "edit", [frequencies_by_length, shared_positions_and_last_logits, capped_scores]
)
def test_the_stateful_pipeline_takes_over(tmp_path, edit):
    oracle, folder = converted(tmp_path, edit(decoders.build(window=WINDOW)))
    pipeline = Pipeline(folder, EXACT)
    for prompt in prompts_of(5, 50):
        assert pipeline.generate([prompt], 30)[0] == [oracle.generate(prompt, 30)]
    with pytest.raises(RuntimeError):
        Pipeline(folder, PAGED)


# ---- The logits ----

HEADS = {
    "plain": ("logits = MatMul(final, head)", ["MatMul"]),
    "scaled": ("raw = MatMul(final, head) logits = Mul(raw, scale)", ["MatMul"]),
    "capped": (
        "x = MatMul(final, head) y = Mul(x, scale) z = Tanh(y) logits = Mul(z, two)",
        ["Multiply", "Tanh", "Divide", "MatMul"],
    ),
}


@pytest.mark.parametrize("name", HEADS)
def test_genai_finds_the_product_that_gives_the_logits(tmp_path, name):
    """So that it computes them for only the last token of a prompt."""
    text, layers = HEADS[name]
    model = with_nodes(with_nodes(decoders.build(layers=1), SHARED_POSITIONS, axis0=[0]), text)
    oracle, folder = converted(tmp_path, model)
    node = targets.load("openvino").File(folder / "openvino_model.xml").model.output().node
    for layer in layers:
        node = node.input_value(0).node
        assert node.get_type_name() == layer
    assert len(node.get_input_partial_shape(0)) == 3
    check(Pipeline(folder, PAGED | EXACT), oracle, 9, 4, count=4)


# ---- Text ----


@pytest.fixture(scope="module")
def chatty(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chatty")
    (stop,) = encode("<|im_end|>", templates.SMOL)
    source = decoders.save(folder, decoders.build(window=WINDOW, stop=stop), templates.SMOL)
    genai.run_command(genai.convert(source, folder / "it's a folder"))
    return Oracle(source), folder / "it's a folder", stop


@BOTH
def test_a_chat_goes_on_from_turn_to_turn(chatty, backend):
    oracle, folder, stop = chatty
    questions = ["Hi", "And then?", "Why"]
    text, expected = "<|im_start|>system\nBe brief.<|im_end|>\n", []
    for question in questions:
        text += f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n"
        *reply, last = oracle.generate(encode(text, templates.SMOL), 120, stop)
        assert last == stop
        expected.append(decode(reply))
        text += f"{expected[-1]}<|im_end|>\n"
    assert len("".join(expected)) > 5
    assert Pipeline(folder, backend | EXACT).chat(questions, 120) == expected


@BOTH
def test_a_batch_of_unequal_texts(chatty, backend):
    oracle, folder, stop = chatty
    texts = ["A longer prompt than the other one", "Short"]
    replies = (oracle.generate(encode(text, templates.SMOL), 10, stop) for text in texts)
    expected = [decode(token for token in reply if token != stop) for reply in replies]
    assert all(expected)
    assert Pipeline(folder, backend | EXACT).complete(texts, 10) == expected


# ---- The folder ----


@pytest.fixture
def source(tmp_path):
    return decoders.save(tmp_path / "source", decoders.build(layers=1))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.slow
def test_a_tokenizer_and_a_stop_token_are_enough(source, tmp_path):
    for path in source.parent.glob("*config.json"):
        path.unlink()
    source.with_name("chat_template.jinja").unlink()
    with pytest.raises(kerf.Refused, match="needs a stop token"):
        genai.convert(source, tmp_path / "out")
    source.with_name("generation_config.json").write_text('{"eos_token_id": 497}')
    genai.run_command(genai.convert(source, tmp_path / "out"))
    expected = Oracle(source).generate(encode(f"{templates.LLAMA.start}Hi", templates.LLAMA), 9)
    assert Pipeline(tmp_path / "out", EXACT).complete(["Hi"], 9) == [decode(expected)]


def test_ids_need_no_tokenizer(source, tmp_path):
    for path in source.parent.glob("tokenizer*"):
        path.unlink()
    assert genai.convert(source, tmp_path / "out") is None
    check(Pipeline(tmp_path / "out", EXACT), Oracle(source), 5, count=3)
    with pytest.raises(kerf.Refused, match=r"there is no tokenizer\.json"):
        genai.convert(source, tmp_path / "out", "--tokenizer", source.parent)


def test_the_configuration_may_be_onnx_runtime_genais(source, tmp_path):
    for name in "config.json", "generation_config.json":
        source.with_name(name).unlink()
    model = {"bos_token_id": 496, "eos_token_id": [7, 8], "context_length": 300}
    search = {"do_sample": True, "top_k": 5, "top_p": 0.5, "repetition_penalty": 1.25}
    source.with_name("genai_config.json").write_text(json.dumps({"model": model, "search": search}))
    genai.convert(source, tmp_path, "--context=100")
    tokens = {"bos_token_id": 496, "eos_token_id": [7, 8, 497]}
    config, generation = (
        json.loads((tmp_path / name).read_text())
        for name in ("config.json", "generation_config.json")
    )
    assert config == tokens | {"max_position_embeddings": 300}
    assert generation == tokens | search | {"temperature": 1, "max_length": 100}


def test_an_earlier_models_tokenizer_stays_only_if_it_is_the_same(source, tmp_path):
    out = tmp_path / "out"
    assert genai.convert(source, out)
    for name in "openvino_tokenizer.xml", "notes.txt":
        (out / name).touch()
    assert genai.convert(source, out) is None
    source.with_name("chat_template.jinja").unlink()
    assert genai.convert(source, out)
    kept = {"openvino_tokenizer.xml", "chat_template.jinja", "notes.txt"} & contents(out).keys()
    assert kept == {"notes.txt"}


def test_a_failure_leaves_the_old_folder(source, tmp_path):
    out = tmp_path / "out"
    genai.convert(source, out, "--context=100")
    (out / "openvino_model.bin").unlink()
    before = contents(out)
    (out / "openvino_model.bin").mkdir()
    with pytest.raises(kerf.Refused, match=r"openvino_model\.bin"):
        genai.convert(source, out)
    (out / "openvino_model.bin").rmdir()
    assert contents(out) == before


def test_the_sources_folder_is_not_overwritten(source):
    before = contents(source.parent)
    result = kerf.run("convert", source, "-o", source.parent, "--to=openvino-genai")
    assert "is part of the input" in result.stderr
    assert contents(source.parent) == before


@pytest.mark.parametrize(
    ("flag", "cause"),
    [("--cache=int8", "wrong tokens for some batches"), ("--dim=batch_size=2", "one sequence")],
)
def test_refusals(source, tmp_path, flag, cause):
    with pytest.raises(kerf.Refused, match=cause):
        genai.convert(source, tmp_path / "out", flag)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("target", ["openvino-genai", "litert-lm"])
def test_the_interface_is_the_runtimes_own(source, tmp_path, target):
    result = kerf.run("convert", source, "-o", tmp_path / "out", "--to", target, "--channels-last")
    assert "decides what the model takes and gives" in result.stderr


def test_only_a_decoder_is_taken(source, tmp_path):
    onnx.save(models.build("(float[2] x) => (y) { y = Relu(x) }"), source)
    with pytest.raises(kerf.Refused, match="not a decoder"):
        genai.convert(source, tmp_path / "out")


def test_a_plain_file_keeps_the_sources_interface():
    """And it copies no cache for each head."""
    model, generator = decoders.build(window=4), np.random.default_rng(0)
    feeds = {
        value.name: generator.standard_normal((2, 2, 6, 16), np.float32)
        for value in model.graph.input[3:]
    }
    mask = np.int64([[1] * 9, [0] * 4 + [1] * 5])
    feeds |= {"input_ids": np.int64(prompts_of(3, 3)), "attention_mask": mask}
    feeds["position_ids"] = mask.cumsum(1)[:, -3:] - 1
    file = check_target(model, feeds, target="openvino")
    assert [kind for kind, _ in file.kernels()].count("RoPE") == 4
    assert max(len(port) for port in file.xml.iter("port")) == 4


# ---- Each exporter's models ----


@on_exports
@pytest.mark.parametrize(("exporter", "family"), EXPORTS)
def test_each_export_generates_pytorchs_tokens(tmp_path, exporter, family):
    source = exported(exporter, family)
    genai.convert(source, tmp_path)
    runs = json.loads(source.with_name("greedy.json").read_text())
    count = min(len(run["tokens"]) for run in runs)
    has_soft_cap = "attn_logit_softcapping" in FAMILIES[family].config
    for backend in [{}] if has_soft_cap else [PAGED | {"chunk": 64}, STATEFUL]:
        replies, _ = Pipeline(tmp_path, backend | EXACT).generate(
            [r["prompt"] for r in runs], count
        )
        assert replies == [run["tokens"][:count] for run in runs]


@on_exports
@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_continues_a_text(tmp_path, family):
    source = exported("optimum" if family == "gpt2" else "genai", family)
    genai.run_command(genai.convert(source, tmp_path))
    for run in json.loads(source.with_name("greedy.json").read_text()):
        assert Pipeline(tmp_path, EXACT).complete([run["text"]], 20) == [run["reply"][:20]]


# ---- kerf verify ----


@pytest.mark.parametrize("has_tokenizer", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_verify_tells_a_model_from_one_with_another_window(tmp_path, monkeypatch, has_tokenizer):
    source = decoders.save(tmp_path / "source", decoders.build(window=WINDOW))
    other = decoders.save(tmp_path / "other", decoders.build(window=WINDOW + 1))
    command = genai.convert(source, tmp_path / "out")
    if has_tokenizer:
        genai.run_command(command)
    monkeypatch.setenv("PYTHONPATH", str(genai.PACKAGES))
    assert "48 of 48 tokens" in kerf.output("verify", source, tmp_path / "out", "--runs=2")
    assert kerf.run("verify", other, tmp_path / "out", "--runs=2").returncode == 1
