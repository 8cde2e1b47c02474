"""A verification on a chat runtime, which gives only the tokens that it generates greedily.

The source reads the same tokens, and says of each how far its log-probability falls short of the
likeliest's. So a near tie does no harm, and one difference does not spoil the tokens after it.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from kerf.errors import UnsupportedError, UsageError
from kerf.verification import sources
from kerf.verification.decoder import Decoder, State
from kerf.verification.findings import (
    MATCH,
    MISMATCH,
    NOT_COMPARED,
    Difference,
    Stage,
    Verification,
)
from kerf.verification.runtimes import chat, gist
from kerf.verification.runtimes.chat import ChatRuntime, Prompt
from kerf.verification.settings import SCHEMES, Settings
from kerf.verification.source import RefusedError

REPLY = 48  # tokens
LENGTHS = (150, 600)  # of the later prompts: past the ends of a prefill's chunks, and of windows
TIE = 2e-4  # of the logits' range: each of two may be off by half of that
# Of the mean shortfall, which is of the order of the KL divergence. An unrelated model's is over 3.
LIMITS = {"fp16": 0.02, "dynamic": 0.15, "int16x8": 0.15, "int8": 0.15, "int4": 0.6}
CANDIDATES, LONGEST_PIECE = 256, 8
QUESTION = "Why is the sky blue?"
ENDING = "...\n\nIn short, this story is about"  # so that the reply is no mere copy
WORDS = """
The ferry left the harbour at dawn, with forty passengers and a cargo of apples. Nobody on board had
seen the island before. The captain, who was born in Lisbon in 1961, kept a diary in which she noted
the wind, the depth of the water and the birds that followed them. By noon the coast had gone, and
two of the children had begun to count the waves. Their father explained how a compass works, why
the sea is salty, and what a lighthouse is for. Later a storm came up from the west, so that
""".split()  # noqa: SIM905


def compare(
    model: str | bytes, converted: str, settings: Settings, begin: Callable[[Stage], None]
) -> Verification:
    for name, value in vars(settings).items():
        if value and name not in ("runs", "seed", "atol", "quantize"):
            raise UsageError(f"--{name.replace('_', '-')} is not for a chat runtime's file")
    graph = sources.load(model)
    runtime = chat.load(Path(converted))
    signs = ["float32", *graph.precisions(), *runtime.precisions()]
    precision = settings.quantize or max(signs, key=SCHEMES.index)
    limit = LIMITS.get(precision) if settings.atol is None else settings.atol
    tolerance = f"each token the source's likeliest, or within {TIE:g} of its logits' range"
    if limit is not None:
        tolerance = f"log-probabilities a mean of {limit:g} below the source's likeliest"
    found = Verification(MATCH, runtime.version, graph.oracle_version, precision, tolerance)
    try:
        return _compare(Decoder(graph), runtime, settings, limit, found, begin)
    except RefusedError as error:
        raise UnsupportedError(f"{graph.oracle} fails to run the source: {error}") from None


def _compare(
    source: Decoder,
    runtime: ChatRuntime,
    settings: Settings,
    limit: float | None,
    found: Verification,
    begin: Callable[[Stage], None],
) -> Verification:
    generator = np.random.default_rng(settings.seed)
    room = min(filter(None, [runtime.context, source.room]), default=max(LENGTHS) + REPLY)
    count = min(REPLY, room // 2)
    for run in range(settings.runs):
        length = min(LENGTHS[(run - 1) % len(LENGTHS)] if run else 20, room - count)
        stage = Stage(f"generating after a prompt of about {length} tokens", found, tries_file=True)
        begin(stage)
        try:
            prompt = runtime.prompt(QUESTION, as_chat=True) if run == 0 else None
            if not prompt or len(prompt.tokens) > room - count:
                prompt = _prompt(runtime, length, generator, source.vocabulary)
            pieces = runtime.generate(prompt, count)
        except RuntimeError as error:
            return stage.failed(gist(error))
        begin(Stage("running the source"))
        found.runs.append({"prompt": [len(prompt.tokens)]})
        steps = list(_shortfalls(source, runtime, prompt, pieces, count))
        found.outputs.append(_judge(f"reply {run + 1}", steps, limit))
    verdicts = [output.verdict for output in found.outputs]
    if MISMATCH in verdicts:
        found.verdict = MISMATCH
    elif MATCH not in verdicts:
        found.verdict = NOT_COMPARED
    return found


def _prompt(
    runtime: ChatRuntime, length: int, generator: np.random.Generator, vocabulary: int
) -> Prompt:
    """Prose of at most this many tokens; or, with no tokenizer, any tokens."""
    start = int(generator.integers(len(WORDS)))
    text = " ".join([*islice(cycle(WORDS), start, start + length), ENDING])
    while (prompt := runtime.prompt(text)) and len(prompt.tokens) > length and len(text) > 1:
        text = text[-max(len(text) * length // len(prompt.tokens), 1) :]
    return prompt or Prompt(generator.integers(vocabulary, size=length).tolist())


def _shortfalls(
    source: Decoder, runtime: ChatRuntime, prompt: Prompt, pieces: Sequence[int | str], count: int
) -> Iterator[tuple[float, float]]:
    """For each token, with the range of its logits."""

    def shortfall(tokens: Sequence[int]) -> tuple[float, float]:
        logits = state.logits[np.isfinite(state.logits)]
        known = [state.logits[token] for token in tokens if token < len(state.logits)]
        return float(logits.max() - max(known, default=-np.inf)), float(np.ptp(logits))

    state = source.after(source.empty, prompt.tokens)
    for index, piece in enumerate(pieces):
        if isinstance(piece, int):
            tokens = [piece]
        else:  # a reply's first space may be dropped
            tokens = _tokens_of([piece, f" {piece}"][: 1 if index else 2], source, state, runtime)
        if not tokens:
            return
        for token in tokens:
            yield shortfall([token])
            if token >= len(state.logits):
                return
            state = source.after(state, [token])
    if state.length - len(prompt.tokens) < count and runtime.stops:
        yield shortfall(runtime.stops)


def _tokens_of(
    texts: Sequence[str], source: Decoder, state: State, runtime: ChatRuntime
) -> list[int]:
    """Several tokens may have one text, and the bytes of a character come together. The source's
    likeliest reading is taken. There is none of bytes that make no character."""
    is_whole = "\ufffd" not in texts[0]
    for token in np.argsort(-state.logits)[:CANDIDATES].tolist():
        if is_whole and runtime.decode([token]) in texts:
            return [token]
    tokens: list[int] = []
    while len(tokens) < LONGEST_PIECE and state.length < (source.room or np.inf):
        tokens.append(int(state.logits.argmax()))
        if runtime.decode(tokens) in texts:
            return tokens
        state = source.after(state, tokens[-1:])
    return runtime.encode(texts[0]) if is_whole else []


def _judge(name: str, steps: Sequence[tuple[float, float]], limit: float | None) -> Difference:
    if not steps:
        return Difference(name, NOT_COMPARED, remark="its text does not tell its tokens")
    shortfalls, ranges = np.array(steps).T
    is_wrong = shortfalls > TIE * ranges
    remark = f"{(~is_wrong).sum()} of {len(steps)} tokens are the source's likeliest"
    difference = Difference(name, MATCH, float(shortfalls.max()), remark=remark)
    if limit is None and is_wrong.any():
        difference.fail(f"token {is_wrong.argmax() + 1} is the first that is not")
    elif limit is not None:
        # A short reply is held to the whole of a full one's allowance: one token says little.
        is_within = shortfalls.sum() <= limit * max(len(steps), REPLY)
        (difference.note if is_within else difference.fail)(f"mean {shortfalls.mean():.3f}")
    return difference
