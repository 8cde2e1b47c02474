"""A .litertlm file generates its source's tokens on LiteRT-LM, from the prompts of transformers."""

import json
import struct
import subprocess
from dataclasses import replace

import litert_lm
import pytest

import kerf
from decoders import templates, vocabulary
from decoders.families import CACHE, FAMILIES
from kerf.verification.runtimes.litert_lm import GREEDY, LiteRTLM
from support import decoders
from support import kerf as program
from support.decoders import EXPORTS, Oracle, decode, encode, exported, on_exports
from support.kerf import ROOT, Refused
from support.models import build

CONTEXT = 256
PROSE = "The quick brown fox jumps over the lazy dog. " * 6


def convert(source, *flags, context=CONTEXT, to=None):
    path = (to or source.parent) / "chat.litertlm"
    flags = ["--context", context, *flags] if context else flags
    program.output("convert", source, "-o", path, "--verify-passes", *flags)
    return path


def load(source, *flags, **options):
    return LiteRTLM(convert(source, *flags, **options))


def continuation(runtime, text, count):
    return "".join(runtime.generate(runtime.prompt(text), count))


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.fixture
def source(tmp_path):
    return decoders.save(tmp_path, decoders.build(layers=1))


# ---- Generating ----


@pytest.fixture(scope="module")
def windowed(tmp_path_factory):
    source = decoders.save(tmp_path_factory.mktemp("windowed"), decoders.build(window=24))
    return Oracle(source), load(source)


@pytest.mark.parametrize("length", [1, 30, 32, 33, 128, 129, 170, CONTEXT - 20, CONTEXT - 3])
def test_it_generates_the_sources_tokens(windowed, length):
    """Past the ends of chunks and of a window; and from the longer prompts, until it is full."""
    oracle, runtime = windowed
    prompt = encode(templates.LLAMA.start + PROSE[:length], templates.LLAMA)
    expected = oracle.generate(prompt, min(30, CONTEXT - len(prompt)))
    assert continuation(runtime, PROSE[:length], 30) == decode(expected)


def test_a_session_goes_on_until_it_is_full(windowed):
    """The later prompts begin at odd places, and the last has less room than a chunk."""
    oracle, runtime = windowed
    tokens = encode(templates.LLAMA.start, templates.LLAMA)
    with runtime.session(10) as session:
        for length in (7, 140, 50, 18):
            tokens += PROSE[:length].encode()
            reply = oracle.generate(tokens, 10)
            session.run_prefill([PROSE[:length]])
            assert session.run_decode().texts == [decode(reply)]
            tokens += reply
    assert len(tokens) == CONTEXT


@on_exports
@pytest.mark.parametrize(("exporter", "family"), EXPORTS)
def test_each_export_generates_its_own_runtimes_tokens(tmp_path, exporter, family):
    source = exported(exporter, family)
    runtime = load(source, context=CACHE, to=tmp_path)
    for run in json.loads(source.with_name("greedy.json").read_text()):
        assert runtime.prompt(run["text"]).tokens == run["prompt"]
        assert continuation(runtime, run["text"], CACHE) == run["reply"]
        with runtime.session(20) as session:  # in turns, which read what it would have generated
            session.run_prefill([run["text"]])
            assert session.run_decode().texts == [run["reply"][:20]]
            session.run_prefill([run["reply"][20:60]])
            assert session.run_decode().texts == [run["reply"][60:80]]


@on_exports
@pytest.mark.parametrize("family", [family for family in FAMILIES if family != "gpt2"])
def test_an_export_that_comes_quantized_verifies(tmp_path, family):
    source = exported("genai_int4", family)
    found = kerf.verify(source, convert(source, to=tmp_path))
    assert found, found


# ---- Chatting ----

CHATML = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
BRIEF = "<|im_start|>system\nBe brief.<|im_end|>\n"
HEADER = "<|start_header_id|>%s<|end_header_id|>\n\n"
# What comes first, a user's turn, the token that ends a reply, and what follows that.
CHATS = {
    "SMOL": (BRIEF, CHATML, "<|im_end|>", "\n"),
    "QWEN": (BRIEF, CHATML, "<|im_end|>", "\n"),
    "LLAMA": (
        f"<|begin_of_text|>{HEADER % 'system'}<|eot_id|>",
        f"{HEADER % 'user'}{{}}<|eot_id|>{HEADER % 'assistant'}",
        "<|eot_id|>",
        "",
    ),
    "GEMMA": (
        "<bos>",
        "<start_of_turn>user\n{}<end_of_turn>\n<start_of_turn>model\n",
        "<end_of_turn>",
        "\n",
    ),
    "PHI": ("", "<|user|>\n{}<|end|>\n<|assistant|>\n", "<|end|>", "\n"),
    "BASE": ("", "{}", "<|endoftext|>", ""),
}
QUESTIONS = ["Hi", "And then?", "Why"]


def stopping(folder, style, stop):
    return decoders.save(folder, decoders.build(stop=vocabulary.special_ids(style)[stop]), style)


def check_chat(source, style, opening, turn, stop, after, messages=None):
    """Each reply depends on all the tokens before it, and the runtime also counts them."""
    oracle, tokens, replies = Oracle(source), encode(opening, style), ""
    (stop_id,) = encode(stop, style)
    engine = load(source, context=decoders.POSITIONS).engine
    with engine.create_conversation(sampler_config=GREEDY, messages=messages) as chat:
        for question in QUESTIONS:
            tokens += encode(turn.format(question), style)
            *reply, last = oracle.generate(tokens, 120, stop_id)
            assert last == stop_id
            parts = chat.send_message(question)["content"]
            assert "".join(part["text"] for part in parts).replace(" ", "") == decode(reply)
            tokens += [*reply, last]
            assert chat.token_count == len(tokens)
            tokens += encode(after, style)
            replies += decode(reply)
    assert len(replies) > 5


@pytest.mark.parametrize("name", CHATS)
def test_a_chat_has_the_tokens_of_its_template(tmp_path, name):
    style = getattr(templates, name)
    check_chat(stopping(tmp_path, style, CHATS[name][2]), style, *CHATS[name])


APPLY_TEMPLATE = """
import json, sys, transformers
for folder, messages in json.load(sys.stdin):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    print(tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"])
"""


@on_exports
def test_transformers_gives_those_tokens_too(tmp_path):
    cases, expected = [], []
    for name, (opening, turn, stop, after) in list(CHATS.items())[:-1]:
        style = getattr(templates, name)
        (tmp_path / name).mkdir()
        vocabulary.write_tokenizer(tmp_path / name, style)
        said = [("user", "Hi"), ("assistant", "Yes"), ("user", "Why")]
        cases.append((str(tmp_path / name), [{"role": r, "content": c} for r, c in said]))
        text = f"{opening}{turn.format('Hi')}Yes{stop}{after}{turn.format('Why')}"
        expected.append(encode(text, style))
    command = [ROOT / ".corpus-env/bin/python", "-I", "-c", APPLY_TEMPLATE]
    lines = subprocess.check_output(command, input=json.dumps(cases), text=True).splitlines()
    assert list(map(json.loads, lines)) == expected


def test_a_chat_may_begin_with_a_history(tmp_path):
    parts = [{"type": "text", "text": text} for text in ("Be ", "kind.")]
    said = [("system", parts), ("user", "One"), ("assistant", "Two")]
    opening = f"<|im_start|>system\nBe kind.<|im_end|>\n{CHATML.format('One')}Two<|im_end|>\n"
    source = stopping(tmp_path, templates.SMOL, "<|im_end|>")
    messages = [{"role": role, "content": content} for role, content in said]
    check_chat(source, templates.SMOL, opening, *CHATS["SMOL"][1:], messages)


def test_a_template_without_the_start_token_gets_none(tmp_path):
    """Though its tokenizer puts one before plain text."""
    style = replace(templates.PHI, adds_start=True)
    check_chat(stopping(tmp_path, style, "<|end|>"), style, *CHATS["PHI"])


def test_a_stop_token_may_take_the_spaces_after_it(tmp_path):
    source = stopping(tmp_path, templates.PHI, "<|end|>")
    added = json.loads((tmp_path / "tokenizer.json").read_text())["added_tokens"]
    edit(tmp_path / "tokenizer.json", added_tokens=[token | {"rstrip": True} for token in added])
    check_chat(source, templates.PHI, "", "<|user|>{}<|end|><|assistant|>", "<|end|>", "")


def test_a_template_may_mark_only_the_last_reply(tmp_path):
    """So that a chat's text is no longer the start of the next turn's."""
    last = "{% if loop.last and m.role == 'assistant' %}<think></think>{% endif %}"
    template = templates.PHI.template.replace("{% endfor %}", f"{last}{{% endfor %}}")
    style = replace(templates.PHI, template=template)
    check_chat(stopping(tmp_path, style, "<|end|>"), style, *CHATS["PHI"])


def rendered(source, text="Hi"):
    with load(source).engine.create_conversation() as chat:
        return chat.render_message_to_string(text)


def test_a_template_is_read_as_python_reads_it(source):
    cases = {
        "{% set x = none %}{{ 1 if x is none else 0 }}{{ 1 if x is  not none else 0 }}": "10",
        "{{ 1 if missing is none else 0 }}{{ 1 if tools is none else 0 }}": "01",
        "{{ 'x is none' }} is none {# it's none #}": "x is none is none ",
        "{{ messages[0].get('role') }}{{ messages[0].get('to', 'all').upper() }}": "userALL",
        "{{ 1 if messages[0].get('to') is none }}{{ {'a': [7]}.get('a')[0] }}": "17",
        "{{ {'a': 1}.keys() | join }}{{ {'a': 1}.values() | join }}{{ 'ab c'.title() }}": "a1Ab C",
        "{% generation %}{{ messages[0].content }}{%- endgeneration %}": "Hi",
        "{{ eos_token }}a\r\nb": "<|eot_id|>a\nb",
    }
    source.with_name("chat_template.jinja").write_bytes(("|".join(cases) + "\n").encode())
    assert rendered(source) == "|".join(cases.values())


@pytest.mark.parametrize(
    "listed",
    ["ours", [{"name": "tool_use", "template": "no"}, {"name": "default", "template": "ours"}]],
    ids=["string", "list"],
)
def test_the_template_may_be_in_the_tokenizers_configuration(source, listed):
    source.with_name("chat_template.jinja").unlink()
    edit(source.with_name("tokenizer_config.json"), chat_template=listed, model_max_length=10**30)
    assert rendered(source) == "ours"


# ---- The tokenizer and the configuration ----


def test_a_tokenizer_does_not_truncate_or_pad(source):
    truncation = {"max_length": 4, "strategy": "LongestFirst", "stride": 0, "direction": "Right"}
    padding = {"strategy": {"Fixed": 9}, "direction": "Right", "pad_id": 0, "pad_type_id": 0}
    edit(
        source.with_name("tokenizer.json"),
        truncation=truncation,
        padding=padding | {"pad_token": "!"},
    )
    assert load(source).encode("abcdef") == list(b"abcdef")


def pieces(style):
    """With the ids of the usual tokenizer. Capital letters begin a word."""
    names = [f"<0x{byte:02X}>" for byte in range(256)] + vocabulary.LETTERS
    names[ord("!") : ord("~") + 1] = [chr(code) for code in range(ord("!"), ord("~") + 1)]
    names[256:400] = [f"\u2581{letter}" for letter in names[256:400]]
    names[ord(" ")] = "\u2581"
    return names + list(vocabulary.special_ids(style))


def write_sentencepiece(folder, style):
    def field(number, content):
        return bytes([number << 3 | 2, len(content)]) + content

    def piece(id, name):
        kind = 2 if id == 0 else 3 if name == style.start else 4 if id >= 496 else 1
        return field(
            1, field(1, name.encode()) + b"\x15" + struct.pack("<f", -1) + bytes([24, kind])
        )

    (folder / "tokenizer.json").unlink()
    content = b"".join(piece(*each) for each in enumerate(pieces(style)))
    (folder / "tokenizer.model").write_bytes(content + field(3, b"\x18\x00"))


def write_metaspace(folder, style):
    """As transformers converts a SentencePiece model."""
    spaces = {"type": "Replace", "pattern": {"String": "\u2581"}, "content": " "}
    strip = {"type": "Strip", "content": " ", "start": 1, "stop": 0}
    steps = [spaces, {"type": "ByteFallback"}, {"type": "Fuse"}, strip]
    vocab = {name: id for id, name in enumerate(pieces(style))}
    edit(
        folder / "tokenizer.json",
        pre_tokenizer=None,
        decoder={"type": "Sequence", "decoders": steps},
        model={"type": "BPE", "vocab": vocab, "merges": [], "byte_fallback": True},
    )


@pytest.mark.parametrize("write", [write_sentencepiece, write_metaspace])
def test_a_reply_keeps_the_spaces_that_begin_its_tokens(source, write):
    write(source.parent, templates.LLAMA)
    prompt = encode(f"{templates.LLAMA.start}Hello", templates.LLAMA)
    names = pieces(templates.LLAMA)
    expected = "".join(names[id] for id in Oracle(source).generate(prompt, 20))
    assert expected.count("\u2581") > 3
    path = convert(source)
    assert (
        continuation(LiteRTLM(path), "Hello", 20).strip() == expected.replace("\u2581", " ").strip()
    )
    found = kerf.verify(source, path, runs=1)
    assert found, found


@pytest.mark.parametrize(("first", "opening"), [("", ""), ("Chat:", " Chat:")])
def test_a_tokenizer_that_begins_a_text_with_a_space_does_so_only_once(tmp_path, first, opening):
    style = replace(templates.PHI, template=first + templates.PHI.template)
    source = stopping(tmp_path, style, "<|end|>")
    write_metaspace(tmp_path, style)
    splitter = {"type": "Metaspace", "replacement": "\u2581", "prepend_scheme": "first"}
    edit(tmp_path / "tokenizer.json", pre_tokenizer=splitter | {"split": False})
    check_chat(source, style, opening, *CHATS["PHI"][1:])


def test_the_template_needs_tokens_that_sentencepiece_finds(source):
    write_sentencepiece(source.parent, replace(templates.LLAMA, others=()))
    added = {"500": {"content": "<|end_header_id|>"}}
    edit(source.with_name("tokenizer_config.json"), added_tokens_decoder=added)
    with pytest.raises(
        Refused, match=r"uses the token <\|end_header_id\|>, which .*tokenizer.model"
    ):
        convert(source)


def test_stop_tokens_come_from_the_file_that_knows_best(source):
    """The tokenizer's own eos_token is always among them."""
    folder = source.parent
    edit(folder / "config.json", eos_token_id=40)
    (folder / "genai_config.json").write_text('{"model": {"eos_token_id": [41, 42]}}')
    edit(folder / "generation_config.json", eos_token_id=[43])
    assert load(source).stops == [43, 497]
    edit(folder / "generation_config.json", eos_token_id=None)
    assert load(source).stops == [41, 42, 497]
    (folder / "genai_config.json").unlink()
    assert load(source).stops == [40, 497]


def test_it_samples_as_the_model_asks(source):
    def replies():
        engine = load(source).engine
        with engine.create_session(apply_prompt_template=False, max_output_tokens=20) as session:
            session.run_prefill(["Hi"])
            return session.run_decode().texts

    prompt = encode(f"{templates.LLAMA.start}Hi", templates.LLAMA)
    greedy = [decode(Oracle(source).generate(prompt, 20))]
    assert replies() == greedy
    edit(source.with_name("generation_config.json"), do_sample=True, temperature=2, top_p=0.75)
    assert replies() != greedy
    with litert_lm.ModelInfo(source.with_name("chat.litertlm")) as info:
        sampler = info.llm.default_sampler_params
    assert (sampler.top_k, sampler.top_p, sampler.temperature) == (50, 0.75, 2)


@pytest.mark.parametrize(("positions", "context"), [(300, 300), (100_000, 4096), (None, 4096)])
def test_the_usual_context_is_within_the_models_limit(source, positions, context):
    edit(source.with_name("config.json"), max_position_embeddings=positions)
    assert load(source, context=None).context == context


def test_the_files_may_be_elsewhere(source, tmp_path):
    expected = convert(source).read_bytes()
    for name in ("onnx", "other"):
        (tmp_path / name).mkdir()
    source = source.rename(tmp_path / "onnx" / "model.onnx")
    assert convert(source).read_bytes() == expected
    source = source.rename(tmp_path / "other" / "model.onnx")
    with pytest.raises(Refused, match=r"there is no tokenizer.json or .*\n.*--tokenizer DIR"):
        convert(source)
    kerf.convert(source, tmp_path / "out.bin", to="litert-lm", context=CONTEXT, tokenizer=tmp_path)
    assert (tmp_path / "out.bin").read_bytes() == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("tokenizer.json", "version https://git-lfs", r"tokenizer.json: it is not valid JSON"),
        ("tokenizer.json", '{"model": {}}', r"tokenizer.json: it has no vocabulary"),
        (
            "tokenizer.json",
            '{"model": {"vocab": {"a": 512}}}',
            "513 tokens, but the model has only 512",
        ),
        ("config.json", '{"eos_token_id": "two"}', r'config.json: .*"two" where an integer'),
        (
            "generation_config.json",
            '{"eos_token_id": 512}',
            "513 tokens, but the model has only 512",
        ),
        ("chat_template.jinja", "{% for m in messages %}{%- break %}{% endfor %}", "`break`"),
    ],
)
def test_a_file_that_does_not_fit_is_refused_and_the_old_output_stays(
    source, name, content, message
):
    source.with_name("chat.litertlm").write_text("old")
    source.with_name(name).write_text(content)
    with pytest.raises(Refused, match=message):
        convert(source)
    assert source.with_name("chat.litertlm").read_text() == "old"


def test_other_targets_pass_over_files_that_make_no_sense(tmp_path):
    (tmp_path / "config.json").write_text("[")
    source = program.on_disk(build("(float[2] x) => (y) { y = Relu(x) }"), tmp_path)
    program.output("convert", source, "-o", tmp_path / "out.tflite", "--quantize", "dynamic")


def test_a_plain_file_takes_no_context(source):
    result = program.run("convert", source, "-o", source.with_suffix(".tflite"), "--context=64")
    assert (result.returncode, "--context is for a chat runtime" in result.stderr) == (2, True)


def test_the_output_may_not_replace_the_tokenizer(source):
    result = program.run(
        "convert", source, "--to=litert-lm", "-o", source.with_name("tokenizer.json")
    )
    assert (result.returncode, "is part of the input" in result.stderr) == (2, True)


def test_a_new_file_at_the_same_path_does_not_get_the_old_ones_weights(tmp_path):
    """By default the runtime keeps packed weights beside the file."""
    prompt = encode(f"{templates.LLAMA.start}Hi", templates.LLAMA)
    for seed in (0, 1):
        source = decoders.save(tmp_path, decoders.build(layers=1, seed=seed))
        with (
            litert_lm.Engine(str(convert(source))) as engine,
            engine.create_session(max_output_tokens=8) as session,
        ):
            session.run_prefill(["Hi"])
            assert session.run_decode().texts == [decode(Oracle(source).generate(prompt, 8))]


# ---- kerf verify ----


@pytest.mark.parametrize("scheme", [None, "dynamic"])
def test_verify_tells_a_model_from_one_with_another_window(tmp_path, scheme):
    source = decoders.save(tmp_path, decoders.build(window=24))
    other = decoders.save(tmp_path / "other", decoders.build(window=16 if scheme else 25))
    path = convert(source, *(["--quantize", scheme] if scheme else []))
    found = kerf.verify(source, path)
    assert found, found
    assert (found.precision == "float32") == (not scheme)
    assert max(run["prompt"][0] for run in found.runs) > 128
    assert program.run("verify", other, path).returncode == 1


def test_verify_judges_a_reply_that_ends_early(tmp_path):
    source = stopping(tmp_path, templates.LLAMA, "<|eot_id|>")
    path = convert(source)
    found = kerf.verify(source, path)
    assert found, found
    assert kerf.verify(decoders.save(tmp_path / "other"), path).verdict == "mismatch"


def test_verify_fits_its_prompts_to_a_short_context(source):
    found = kerf.verify(source, convert(source, context=12))
    assert found, found
