"""Trained models that others published, as `make published` fetches them."""

import json
from functools import cache

import numpy as np
import pytest

from support import oracle
from support.check import check
from support.kerf import ROOT

PUBLISHED = ROOT / ".published"
VOICE = PUBLISHED / "piper" / "en_US-ljspeech-medium.onnx"
VOICE_RATE = 22050
# The voice magnifies rounding: on some sentences ONNX Runtime is itself further than the tolerance
# from the result in float64. On these it is within half of it.
PHONEMES = ["ɡˈʊd mˈɔːɹnɪŋ.", "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps."]  # noqa: RUF001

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
    check(VOICE, [utterance(phonemes) for phonemes in PHONEMES])


@cache
def speech(rate):
    samples = oracle.run(VOICE, utterance(PHONEMES[1]))[0].ravel()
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


def decoding_step(batch, tokens, past, frames):
    with np.load(PUBLISHED / "whisper" / "inputs.npz") as recorded:
        lengths = {name: past if "decoder" in name else frames for name in recorded}
        feeds = {name: recorded[name][:batch] for name in recorded}
    ids = feeds.pop("input_ids")[:, :tokens]
    return {"input_ids": ids} | {name: x[:, :, : lengths[name]] for name, x in feeds.items()}


def test_whisper_decoder_with_its_cache():
    steps = [(1, 1, 4, 1500), (2, 3, 2, 1500), (1, 2, 0, 300)]
    check(PUBLISHED / "whisper" / "decoder_with_past.onnx", [decoding_step(*s) for s in steps])
