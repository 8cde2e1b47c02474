"""Trained models that others published, as `make published` fetches them."""

# ruff: noqa: RUF001 (the phonetic alphabet)

import itertools
import json
from functools import cache

import numpy as np
import onnx
import pytest

from kerf.verification import runtimes
from kerf.verification.runtimes.litert import LiteRT
from support import kerf, litert, oracle, quantized, targets, webgpu
from support.check import check, shape_flags
from support.conditioning import check_against_float64
from support.isolation import Worker
from support.kerf import ROOT

PUBLISHED = ROOT / ".published"
VOICE = PUBLISHED / "piper" / "en_US-ljspeech-medium.onnx"
VOICE_RATE = 22050
SENTENCES = [
    "ɡˈʊd mˈɔːɹnɪŋ.",
    "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps.",
    "həlˈoʊ wˈɜːld.",
    "ðɪs ɪz ɐ tˈɛst.",
    "hˌaʊ ɑːɹ juː tədˈeɪ?",
    "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ.",
    "ʃiː sˈɛlz sˈiːʃɛlz baɪ ðə sˈiːʃɔːɹ.",
    "ðə ɹˈɪvɚ ɹˈʌnz pˈæst ðɪ ˈoʊld mˈɪl.",
    "ɪt ɪz ɹˈeɪnɪŋ ɐɡˈɛn.",
]
WHISPER_PROMPT = [50258, 50259, 50359, 50363]  # transcribe English, without timestamps
END_OF_TEXT = 50257

pytestmark = [
    pytest.mark.published,
    pytest.mark.skipif(not PUBLISHED.exists(), reason="run `make published` first"),
]


def tokenized(*sentences):
    words = (PUBLISHED / "minilm" / "vocab.txt").read_text(encoding="utf-8").split("\n")
    rows = [[words.index(word) for word in f"[CLS] {text} [SEP]".split()] for text in sentences]
    length = max(map(len, rows))
    ids = np.array([row + [0] * (length - len(row)) for row in rows])
    return {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": ids * 0}


def test_minilm():
    long = "the river runs past the old mill and turns east towards the sea . " * 9
    batches = [["hello"], ["a cat sat on the mat .", "dogs bark", "it is raining again"], [long]]
    check(PUBLISHED / "minilm" / "model.onnx", [tokenized(*batch) for batch in batches])


@webgpu.needs_driver
def test_minilm_in_float16_on_a_gpu():
    path = PUBLISHED / "minilm" / "model.onnx"
    long = "the river runs past the old mill and turns east towards the sea . " * 2
    feeds = tokenized("a cat sat on the mat .", "dogs bark", long)
    (actual,) = webgpu.run(targets.load("gpu").convert(path, *shape_flags(feeds)), feeds)
    (expected,) = oracle.run(path, feeds)
    words = zip(actual, expected, feeds["attention_mask"] == 1, strict=True)
    snrs = [quantized.snr([got[kept]], [want[kept]]) for got, want, kept in words]
    snrs.append(quantized.snr([actual], [expected]))
    print(f"each sentence, and all with the padding: {np.round(snrs, 1)} dB")
    assert min(snrs) > 40


def utterance(phonemes):
    """Both scales of noise are zero, so that the voice says the same each time."""
    table = json.loads(VOICE.with_suffix(".onnx.json").read_bytes())["phoneme_id_map"]
    ids = [number for symbol in "_".join(f"^{phonemes}$") for number in table[symbol]]
    return {
        "input": np.array([ids]),
        "input_lengths": np.array([len(ids)]),
        "scales": np.array([0, 1, 0], np.float32),
    }


def test_piper():
    check(VOICE, [utterance(phonemes) for phonemes in SENTENCES[:2]])


def test_piper_is_as_near_to_float64_as_its_source():
    check_against_float64(VOICE, [utterance(phonemes) for phonemes in SENTENCES])


def test_kokoro_on_openvino():
    """Its vocoder reads the phase of a spectrum, which is rounding noise in the quiet bins: ONNX
    Runtime agrees with itself to under 10 dB once it optimizes. So the whole model is compared up
    to there, and a second file is given the source's phase."""
    path, runtime = PUBLISHED / "kokoro" / "model.onnx", targets.load("openvino")
    pitch, phase = (f"/decoder/decoder/generator/{n}_output_0" for n in ("Transpose", "Where_1"))
    names = ["waveform", pitch, "/decoder/decoder/decode.3/Div_4_output_0"]
    model = onnx.load(path)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in [*names[1:], phase])
    session = oracle.session(model)
    whole = runtime.convert(path, *(f"--output={name}" for name in names))
    vocoder = runtime.convert(path, f"--input={phase}")
    for tokens in ([0, 50, 83, 54, 156, 57, 135, 0], [0, 50, 156, 43, 102, 0]):
        feeds = {"input_ids": np.array([tokens]), "speed": np.float32([1.5])}
        feeds["style"] = np.zeros((1, 256), np.float32)
        *expected, given = session.run(None, feeds)
        actual = runtime.run(whole, feeds)
        assert actual[0].shape == expected[0].shape
        assert np.isfinite(actual[0]).all()
        actual[0] = runtime.run(vocoder, feeds | {phase: given})[0]
        ratios = quantized.snrs([actual], [expected])
        print(np.round(ratios, 1))
        assert min(ratios) > 50


@cache
def speech(rate):
    samples = oracle.run(VOICE, utterance(SENTENCES[1]))[0].ravel()
    times = np.arange(0, len(samples), VOICE_RATE / rate)
    return np.interp(times, np.arange(len(samples)), samples).astype(np.float32)


def frames(count, rate=16000):
    """Frames of 32 ms, each with the 4 ms before it, spread over a sentence."""
    windows = np.lib.stride_tricks.sliding_window_view(speech(rate), rate * 36 // 1000)
    return windows[np.linspace(0, len(windows) - 1, count).astype(int)]


@pytest.mark.parametrize(
    ("name", "rates"), [("silero_vad", [16000, 8000]), ("silero_vad_16k_op15", [16000])]
)
def test_silero_vad_frame_by_frame(name, rates):
    path = PUBLISHED / "silero-vad" / f"{name}.onnx"
    feeds = []
    for rate, batch in [(rate, batch) for rate in rates for batch in (1, 4)]:
        state = np.zeros((2, batch, 128), np.float32)
        for chunk in frames(4 * batch, rate).reshape(4, batch, -1)[:3]:
            feeds.append({"input": chunk, "state": state, "sr": np.array(rate)})
            state = oracle.run(path, feeds[-1])[1]
    check(path, feeds)


def test_silero_vad_on_a_sequence():
    rest = np.zeros((1, 1, 128), np.float32)
    feeds = [{"input": frames(count), "h": rest, "c": rest} for count in (3, 60)]
    check(PUBLISHED / "silero-vad" / "silero_vad_16k_sequence.onnx", feeds)


def picture(name):
    """Channels first, from -1 to 1."""
    pixels = np.load(PUBLISHED / "pictures" / f"{name}.npy")
    return pixels.transpose(2, 0, 1) / np.float32(127.5) - 1


def pages(batch, height, width):
    """Parts of a printed page, enlarged to 48 pixels a line. Each starts a line further down."""
    page = picture("page").repeat(3, axis=1).repeat(3, axis=2)
    return np.stack([page[:, 150 + 54 * i :][:, :height, -width:] for i in range(batch)])


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("PP-OCRv6_det_small", [(1, 416, 1152), (2, 128, 224)]),
        ("PP-OCRv6_rec_small", [(1, 48, 320), (3, 48, 173)]),
        ("ch_ppocr_mobile_v2.0_cls_mobile", [(1, 48, 192), (4, 48, 130)]),
    ],
)
def test_rapidocr(name, sizes):
    check(PUBLISHED / "rapidocr" / f"{name}.onnx", [{"x": pages(*size)} for size in sizes])


def test_rapidocr_classifier_is_as_near_to_float64_as_its_source():
    """On the crops that it scores nearest to 50%, where its output has almost no range."""
    path = PUBLISHED / "rapidocr" / "ch_ppocr_mobile_v2.0_cls_mobile.onnx"
    page, session = picture("page").repeat(3, axis=1).repeat(3, axis=2), oracle.session(path)
    corners = itertools.product(range(0, 520, 12), range(0, 960, 64))
    runs = [{"x": page[None, :, top : top + 48, left : left + 192]} for top, left in corners]
    runs.sort(key=lambda feeds: np.ptp(session.run(None, feeds)[0]))
    check_against_float64(path, runs[:24])


def ends_of(*files):
    """The first and the last 1024 bytes of each file."""
    contents = [(ROOT / file).read_bytes() for file in files]
    return {"bytes": np.array([list(data[:1024] + data[-1024:]) for data in contents], np.int32)}


def test_magika():
    several = ends_of("src/ir/build.h", "Makefile", "examples/digits.onnx")
    check(PUBLISHED / "magika" / "model.onnx", [ends_of("LICENSE"), several])


def padded(*pictures):
    batch = np.zeros((len(pictures), *np.max([x.shape for x in pictures], axis=0)), np.float32)
    mask = np.zeros_like(batch[:, 0], np.int64)
    for i, x in enumerate(pictures):
        batch[i, :, : x.shape[1], : x.shape[2]] = 2.2 * x  # about ImageNet's normalization
        mask[i, : x.shape[1], : x.shape[2]] = 1
    return {"pixel_values": batch, "pixel_mask": mask}


def test_detr():
    cat, cup = picture("chelsea"), picture("coffee")
    check(PUBLISHED / "detr" / "detr.onnx", [padded(cup), padded(cat, cup[:, ::2, ::2])])


def drawings(height, width):
    """Waves, and a box and a disc on a gradient. They are unlike anything that DETR was shown."""
    y, x = np.mgrid[:height, :width].astype(np.float32)
    shapes = np.stack([x / width, y / height, (x + y) / (height + width)]) * 2 - 1
    shapes[:, height // 4 : height // 2, width // 8 : width // 2] = [[[1]], [[-1]], [[-1]]]
    shapes[:, np.hypot(y - 0.7 * height, x - 0.7 * width) < height / 6] = [[-1], [-1], [1]]
    return [np.sin(np.stack([x / 17, y / 23, (x + y) / 29])), shapes]


def test_detr_is_as_near_to_float64_as_its_source():
    pictures = [*drawings(352, 480), *drawings(320, 416)]
    check_against_float64(PUBLISHED / "detr" / "detr.onnx", [padded(x) for x in pictures])


def decoding_step(batch, tokens, past, frames):
    with np.load(PUBLISHED / "whisper" / "inputs.npz") as recorded:
        lengths = {name: past if "decoder" in name else frames for name in recorded}
        feeds = {name: recorded[name][:batch] for name in recorded}
    ids = feeds.pop("input_ids")[:, :tokens]
    return {"input_ids": ids} | {name: x[:, :, : lengths[name]] for name, x in feeds.items()}


def test_whisper_decoder_with_its_cache():
    steps = [(1, 1, 4, 1500), (2, 3, 2, 1500), (1, 2, 0, 300)]
    check(PUBLISHED / "whisper" / "decoder_with_past.onnx", [decoding_step(*s) for s in steps])


@pytest.mark.parametrize("runner", ["xnnpack", "builtin", "openvino"])
@pytest.mark.parametrize("name", ["mask-rcnn", "keypoint-rcnn"])
def test_rcnn_over_a_frame_without_detections(name, runner, tmp_path):
    source = PUBLISHED / name / "model.onnx"
    with np.load(PUBLISHED / name / "frames.npz") as recorded:
        images = list(recorded.values())
    session = oracle.session(source)
    expected = [session.run(None, {"image": image}) for image in images]
    assert [len(boxes) for boxes, *_ in expected] == [5, 0, 5]

    converted = tmp_path / ("model.xml" if runner == "openvino" else "model.tflite")
    kerf.output("convert", source, "-o", converted)
    with Worker() as worker:
        actual = worker.call(run_on_one_model, converted, runner, images)
    for frame, results in enumerate(zip(actual, expected, strict=True)):
        for output, got, want in zip(session.get_outputs(), *results, strict=True):
            oracle.assert_close(got, want, f"{output.name} of frame {frame}")


def run_on_one_model(path, runner, images):
    model = LiteRT(path, xnnpack=False) if runner == "builtin" else runtimes.load(path, None)
    return [model.run([image]) for image in images]


def log_mel(samples):
    """Whisper's input: 80 of Slaney's bands, every 10 ms, for 30 s at 16 kHz."""
    sound = np.pad(np.pad(samples, (0, 480000 - len(samples))), 200, "reflect")
    windows = np.lib.stride_tricks.sliding_window_view(sound, 400)[:-1:160]
    power = np.abs(np.fft.rfft(windows * np.hanning(401)[:-1])) ** 2
    step = np.log(6.4) / 27  # the scale is linear up to 1 kHz, which is 15 mels
    mels = np.linspace(0, 15 + np.log(8) / step, 82)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(step * (mels - 15)))
    bands = [
        np.interp(np.arange(201) * 40, [low, middle, high], [0, 2 / (high - low), 0])
        for low, middle, high in np.lib.stride_tricks.sliding_window_view(edges, 3)
    ]
    levels = np.log10(np.maximum(bands @ power.T, 1e-10))
    return np.float32(np.maximum(levels, levels.max() - 8) / 4 + 1)[None]


def transcribe(decode, audio):
    """Greedily, as Optimum does. The first step has an empty cache and fills it; the later ones
    give empty tensors for the encoder's part of it."""
    parts = itertools.product(range(4), ["decoder", "encoder"], ["key", "value"])
    past = {".".join(map(str, part)): np.zeros((1, 6, 0, 64), np.float32) for part in parts}
    tokens = []
    while END_OF_TEXT not in tokens and len(tokens) < 20:
        results = decode(
            input_ids=np.array([tokens[-1:] or WHISPER_PROMPT]),
            encoder_hidden_states=audio,
            use_cache_branch=np.array([bool(tokens)]),
            **{f"past_key_values.{part}": x for part, x in past.items()},
        )
        past |= {p: results[f"present.{p}"] for p in past if "decoder" in p or not tokens}
        tokens.append(int(results["logits"][0, -1].argmax()))
    return tokens


def transcribe_on_litert(path, kernels, audio):
    runtime = LiteRT(path, xnnpack=kernels == "xnnpack")
    return transcribe(runtime.interpreter.get_signature_runner(), audio)


@pytest.mark.parametrize("kernels", litert.KERNELS)
def test_optimums_merged_whisper_decoder_transcribes(kernels, tmp_path):
    folder = PUBLISHED / "whisper-optimum"
    source, converted = folder / "decoder_model_merged.onnx", tmp_path / "model.tflite"
    audio = oracle.run(folder / "encoder_model.onnx", {"input_features": log_mel(speech(16000))})[0]
    session = oracle.session(source)
    names = [output.name for output in session.get_outputs()]
    expected = transcribe(lambda **x: dict(zip(names, session.run(None, x), strict=True)), audio)
    words = {n: word for word, n in json.loads((folder / "vocab.json").read_bytes()).items()}
    assert "the quick brown" in "".join(map(words.get, expected)).replace("Ġ", " ").lower()

    kerf.output("convert", source, "-o", converted)
    with Worker() as worker:
        assert worker.call(transcribe_on_litert, converted, kernels, audio) == expected
