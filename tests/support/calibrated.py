"""Small models that are hard to quantize, and a way to quantize one and run it on LiteRT."""

import re
from dataclasses import dataclass

import numpy as np

from . import litert, models, oracle, quantized, tflite
from .models import random

INT8 = ("--quantize", "int8")

# Rounding a normal tensor to 8 bits leaves about 40 dB. Ten such roundings leave 30, and a range
# that is wrong by a factor of 4 costs 12.
SOUND = 28


@dataclass
class Result:
    file: tflite.Description
    report: str
    got: list  # for each sample, the outputs as reals
    wanted: list

    @property
    def ratios(self):
        return quantized.snrs(self.got, self.wanted)

    @property
    def printed(self):
        return float(re.search(r"^snr +\S+ +(\S+) dB", self.report, re.MULTILINE)[1])

    def ratio_of(self, part):
        return quantized.snr(*([run[0][part] for run in runs] for runs in (self.got, self.wanted)))

    def lines(self, label):
        return [line for line in self.report.splitlines() if line.startswith(label)]

    def dtypes(self, name):
        return [op.inputs[0].dtype.name for op in self.file.operators if op.name == name]


def draw(model, count=16, first=0):
    return [models.random_feeds(model, seed) for seed in range(first, first + count)]


def quantize(model, *flags, samples=None, inputs=None):
    samples = samples or draw(model)
    file, report = quantized.convert_and_report(model, flags or INT8, samples)
    got = []
    for feeds in inputs or samples:
        codes = {tensor.name: tensor.encode(feeds[tensor.name]) for tensor in file.inputs}
        outputs = litert.run(file, codes)
        got.append([tensor.decode(y) for tensor, y in zip(file.outputs, outputs, strict=True)])
    return Result(file, report, got, [oracle.run(model, feeds) for feeds in inputs or samples])


def weights(*shape, seed=0):
    """They keep the variance of the data, with the outputs first."""
    return random(*shape, seed=seed) / np.sqrt(np.prod(shape[1:]), dtype=np.float32)


def chain(count, tail="", **replaced):
    """Dense layers named L0, L1... with ReLU between. A tail makes y from the last z."""
    steps = " ".join(
        f"[L{i}] z{i} = Gemm<transB=1>(a{i}, w{i}, b{i}) a{i + 1} = Relu(z{i})"
        for i in range(count)
    )
    constants = {f"w{i}": weights(64, 64, seed=i) for i in range(count)}
    constants |= {f"b{i}": random(64, seed=i) / 10 for i in range(count)}
    text = f"(float[32,64] a0) => ({'y' if tail else f'z{count - 1}'}) {{ {steps} {tail} }}"
    return models.build(text, constants | replaced)


def chain_with_a_cancelling_layer(offset, **more):
    """L1 adds an offset that takes most of the codes, and L2 takes it away again."""
    centred = weights(64, 64, seed=2)
    return chain(
        5, b1=np.full(64, offset, np.float32), w2=centred - centred.mean(1, keepdims=True), **more
    )


DETECTOR = """(float[1,8,16,16] x) => (y) {
    b = Conv(x, wb) unit = Sigmoid(b) boxes = Mul(unit, side) s = Conv(x, ws) scores = Sigmoid(s)
    y = Concat<axis=1>(boxes, scores) }"""


def detector():
    constants = {"wb": weights(4, 8, 1, 1), "ws": weights(6, 8, 1, 1), "side": 640.0}
    return models.build(DETECTOR, constants)
