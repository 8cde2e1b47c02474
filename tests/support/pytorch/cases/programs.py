"""Control flow, quantization, and what the interface and the messages are tested on."""

import collections

import torch
import torch.ao.quantization.fx._decomposed  # it registers the operators
import torch.nn.functional as F
from torch import nn
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan, while_loop
from torch.export import Dim

from . import case, fixed, integers, reals

CODED = torch.ops.quantized_decomposed


@case(
    reals("n", 3), layers=lambda: [nn.Linear(3, 3)], sizes=({"n": 4}, {"n": 2}, {"n": 7}, {"n": 3})
)
def branches(layer, x):
    by_data = torch.cond(x.sum() > 0, lambda: (layer(x), x + 1), lambda: (x * x.shape[0], -x))
    return by_data, torch.cond(x.shape[0] > 3, lambda y: y.cos(), lambda y: y.sin(), (x,))


@case(reals(3), integers(0, 6), sizes=({}, {}, {}))
def loops(x, count):
    start = torch.zeros((), dtype=torch.int64), x + 1
    return while_loop(lambda i, y: i < count, lambda i, y: (i + 1, y * 0.5 + x), start)


@case(reals(5, 3), reals(3), decomposes=False)
def scans(x, y):
    scanned = scan(lambda total, row: (total * y + row, total - row), y + 1, x)
    return scanned, map_rows(lambda row: row.softmax(0) * y, x)


@case(reals(2, 3), layers=lambda: [nn.Linear(3, 4)], notes={"tolerance": 2e-2})
def modes(layer, x):
    with torch.no_grad():
        y = x + 1
    with torch.autocast("cpu", torch.bfloat16):
        z = layer(y)
    return y, z.float()


def rounded(x, scale, zero, low=-128, high=127, dtype=torch.int8):
    codes = CODED.quantize_per_tensor(x, scale, zero, low, high, dtype)
    return CODED.dequantize_per_tensor(codes, scale, zero, low, high, dtype)


class Coded(nn.Module):
    """Weights as convert_pt2e leaves them."""

    def __init__(self, *shape):
        super().__init__()
        self.register_buffer("codes", torch.randint(-127, 128, shape, dtype=torch.int8))
        self.register_buffer("scales", torch.rand(shape[0]) / 500 + 0.001)
        self.register_buffer("zeros", torch.zeros(shape[0], dtype=torch.int64))
        self.register_buffer("bias", torch.randn(shape[0]) / 10)

    def forward(self):
        arguments = self.codes, self.scales, self.zeros, 0, -127, 127, torch.int8
        return CODED.dequantize_per_channel(*arguments), self.bias


@case(
    reals(1, 8, 6, 6), layers=lambda: [Coded(16, 8, 3, 3), Coded(8, 256)], notes={"tolerance": 2e-2}
)
def quantized_network(first, second, x):
    x = rounded(F.conv2d(rounded(x, 0.03, 3), *first()).relu(), 0.02, -128)
    return rounded(F.linear(rounded(x.flatten(1), 0.02, -128), *second()), 0.04, 1)


@case(reals(3, 8), fixed([0.013, 0.02, 0.031]), fixed([1, -2, 0]))
def codes(x, scales, zeros):
    limits = -8, 7, torch.int8
    narrow = rounded(x, 0.11, 2, *limits), rounded(x, 0.013, 128, 0, 255, torch.uint8)
    channels = CODED.quantize_per_channel(x, scales, zeros, 0, -100, 100, torch.int8)
    grouped = (
        scales[:, None].expand(3, 2).contiguous() * 9,
        zeros[:, None].expand(3, 2).contiguous(),
    )
    groups = CODED.quantize_per_channel_group(x, *grouped, *limits, 4)
    reals_again = CODED.dequantize_per_channel_group(groups, *grouped, *limits, 4, torch.float32)
    fake = torch.fake_quantize_per_tensor_affine(x, 0.11, 3, 0, 15)
    by_row = torch.fake_quantize_per_channel_affine(x, scales, zeros.int(), 0, -128, 127)
    return narrow, channels, groups, reals_again, fake, by_row


@case(reals(3, 8), decomposes=False)
def scales_from_data(x):
    limits, results = (-128, 127, torch.int8), []
    for choose in (CODED.choose_qparams, CODED.choose_qparams_symmetric):
        coding = *choose.tensor(x, -128, 127, 1e-6, torch.int8), *limits
        results.append(
            CODED.dequantize_per_tensor.tensor(
                CODED.quantize_per_tensor.tensor(x + 0.01, *coding), *coding
            )
        )
    for choose in (CODED.choose_qparams_per_token, CODED.choose_qparams_per_token_asymmetric):
        coding = *choose(x, torch.int8), *limits
        results.append(
            CODED.dequantize_per_token(CODED.quantize_per_token(x, *coding), *coding, torch.float32)
        )
    return results


@case(reals(4000), decomposes=False, notes={"is_random": True})
def random_numbers(x):
    real = (
        torch.rand_like(x),
        torch.randn(4000),
        torch.empty(4000).uniform_(2, 4),
        torch.normal(x * 0 + 3, 2),
    )
    return real, torch.randint(2, 7, (4000,)), torch.bernoulli(x * 0 + 0.2), torch.randperm(4000)


class Storage(nn.Module):
    def __init__(self):
        super().__init__()
        whole = torch.randn(6, 8)
        self.first, self.second = nn.Linear(40, 40), nn.Linear(40, 40)
        self.second.weight = self.first.weight
        self.register_buffer("part", whole[1:5:2, 2:].T)
        self.register_buffer("whole", whole)
        self.register_buffer("repeated", torch.randn(3).expand(2, 3))
        self.register_buffer("none", torch.empty(0, 3))
        self.register_buffer("mask", torch.rand(5) > 0.5)
        self.register_buffer("phases", torch.randn(3, 2, dtype=torch.complex64).T)
        self.halves = nn.Parameter(torch.randn(4).half())
        self.größen = nn.Parameter(torch.randn(4).bfloat16())
        self.plain = torch.arange(3)


@case(reals(40), layers=lambda: [Storage()])
def stored_weights(m, x):
    tensors = (
        m.part,
        m.whole,
        m.repeated,
        m.mask,
        m.phases,
        m.halves.float(),
        m.größen.float(),
        m.plain,
    )
    return (
        m.second(m.first(x).relu()),
        [t * x[0] for t in tensors],
        torch.cat([m.none, x[None, :3]]),
    )


Pair = collections.namedtuple("Pair", ["low", "high"])
torch.utils._pytree._register_namedtuple(Pair, serialized_type_name="Pair")


@case(
    reals("n", "m"),
    reals("n"),
    dims={"n": Dim("rows", min=3, max=9), "m": 2 * Dim("half", min=2, max=6)},
    sizes=({"n": 4, "m": 6}, {"n": 9, "m": 12}),
)
def named_outputs(x, y):
    return {
        "logits": x.T * y,
        "states": [y + 1, None, y],
        "range": Pair(x.min(), x.max()),
        "version": 3,
    }


class Block(nn.Module):
    def forward(self, x):
        return torch.lgamma(x.relu())


@case(
    reals(3, 3),
    layers=lambda: [nn.Sequential(nn.Linear(3, 3), Block())],
    keeps_lines=True,
    decomposes=False,
    notes={"is_refused": True},
)
def missing_operators(block, x):
    return torch.digamma(block(x)).long().float() + torch.linalg.matrix_exp(x)


@case(
    reals(2, 3),
    layers=lambda: [nn.BatchNorm1d(3), nn.Dropout()],
    training=True,
    decomposes=False,
    notes={"is_refused": True},
)
def still_training(norm, dropout, x):
    return dropout(norm(x))


@torch.library.custom_op("example::clear", mutates_args=["x"])
def clear(x: torch.Tensor) -> None:
    x.zero_()


@case(reals(3), decomposes=False, notes={"is_refused": True})
def unknown_write(x):
    y = x + 1
    clear(y[1:])
    return y
