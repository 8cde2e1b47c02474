import torch
import torch.nn.functional as F
from torch import nn

from . import between, case, fixed, flags, reals

IMAGES = ({"n": 9, "m": 12}, {"n": 16, "m": 7}, {"n": 6, "m": 21})


def of_each(*arguments):
    *layers, x = arguments
    return [layer(x) for layer in layers]


def layers_case(name, layers, x, **options):
    def function(*arguments):
        return of_each(*arguments)

    function.__name__ = name
    case(x, layers=layers, **options)(function)


def convolutions():
    return [
        nn.Conv2d(4, 6, 3, 2, 1, groups=2),
        nn.Conv2d(4, 2, (2, 4), padding="same", dilation=(3, 1), bias=False),
        nn.Conv2d(4, 4, 3, padding=1, groups=4, padding_mode="reflect"),
        nn.Conv2d(4, 3, 3, padding="valid").to(memory_format=torch.channels_last),
        nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2),
        nn.ConvTranspose2d(4, 2, (2, 3), (1, 3), dilation=2),
        nn.utils.parametrizations.weight_norm(nn.Conv2d(4, 2, 1)),
        nn.Unfold(3, 2, 1, 2),
    ]


layers_case("convolutions", convolutions, reals(2, 4, 7, 8))
layers_case("dynamic_convolutions", convolutions, reals(1, 4, "n", "m"), sizes=IMAGES)
layers_case(
    "convolutions_without_a_batch",
    lambda: [
        nn.Conv1d(2, 3, 3, 2),
        nn.ConvTranspose1d(2, 2, 4, 2, 1),
        nn.MaxPool1d(2),
        nn.AvgPool1d(3, 2, 1),
    ],
    reals(2, 9),
)
layers_case(
    "volumes",
    lambda: [
        nn.Conv3d(2, 3, 2, padding=(1, 0, 1)),
        nn.ConvTranspose3d(2, 1, 2, 2),
        nn.MaxPool3d(2, return_indices=True),
        nn.AvgPool3d(3, 2, 1, ceil_mode=True),
        nn.AdaptiveAvgPool3d((2, 3, 1)),
        nn.AdaptiveMaxPool3d((3, 2, 2), return_indices=True),
        nn.BatchNorm3d(2),
        nn.Upsample((5, 3, 7), mode="trilinear"),
        nn.Upsample(scale_factor=2),
        nn.Upsample((5, 3, 7), mode="nearest-exact"),
    ],
    reals(1, 2, 4, 5, 4),
)
layers_case("folds", lambda: [nn.Fold((4, 5), 2, 1, 1, 2)], reals(2, 8, 9))


def pools():
    return [
        nn.MaxPool2d(3, 2, 1),
        nn.MaxPool2d(2, ceil_mode=True),
        nn.MaxPool2d(2, 3, 1, ceil_mode=True),
        nn.MaxPool2d((2, 3), 2, 1, 2, return_indices=True, ceil_mode=True),
        nn.AvgPool2d(3, 2, 1),
        nn.AvgPool2d(3, 2, 1, ceil_mode=True),
        nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False),
        nn.AvgPool2d(2, ceil_mode=True, divisor_override=3),
        nn.AdaptiveAvgPool2d(1),
        nn.AdaptiveAvgPool2d((4, 3)),
        nn.AdaptiveMaxPool2d(1),
        nn.AdaptiveMaxPool2d((4, 3), return_indices=True),
    ]


layers_case("pools", pools, reals(2, 2, 8, 7))
layers_case("dynamic_pools", pools, reals(1, 2, "n", "m"), sizes=IMAGES, decomposes=False)


@case(reals(2, 3, 8))
def pools_of_rows(x):
    images = x.view(1, 2, 6, 4)
    unpooled = F.max_unpool2d(*F.max_pool2d(images, 2, return_indices=True), 2)
    return F.adaptive_avg_pool1d(x, 3), F.adaptive_max_pool1d(x, 5), F.lp_pool1d(x, 2, 2), unpooled


layers_case(
    "norms",
    lambda: [
        nn.BatchNorm2d(4),
        nn.BatchNorm2d(4, affine=False),
        nn.BatchNorm2d(4, track_running_stats=False),
        nn.InstanceNorm2d(4),
        nn.InstanceNorm2d(4, affine=True),
        nn.GroupNorm(2, 4),
        nn.GroupNorm(1, 4, affine=False),
        nn.LayerNorm((3, 5), 1e-2),
        nn.LayerNorm(5, bias=False),
        nn.LayerNorm(5, elementwise_affine=False),
        nn.RMSNorm(5),
        nn.RMSNorm((3, 5), 0.1, False),
        nn.LocalResponseNorm(2),
        nn.Dropout(),
        nn.Dropout2d(),
    ],
    reals(2, 4, 3, 5),
)


@case(
    reals(2, 4, 3),
    reals(4),
    layers=lambda: [nn.InstanceNorm1d(4, track_running_stats=True)],
    decomposes=False,
)
def statistics_of_norms(norm, x, w):
    aten = torch.ops.aten
    groups = aten.native_group_norm(x, w, w, 2, 4, 3, 2, 1e-5), norm(x)
    return (
        aten.native_layer_norm(x, [3], None, None, 1e-5),
        groups,
        aten.native_dropout(x, 0.5, False),
    )


def interpolations(x):
    modes = "nearest", "nearest-exact", "bilinear", "bicubic"
    scaled = [F.interpolate(x, None, f, mode) for f in (2, 0.5, (1.7, 2.3)) for mode in modes]
    sized = [F.interpolate(x, size, None, mode) for size in ((11, 4), (1, 82)) for mode in modes]
    aligned = [F.interpolate(x, (10, 5), None, mode, True) for mode in modes[2:]]
    return scaled, sized, aligned


@case(reals(1, 2, 6, 14))
def static_interpolations(x):
    smooth = [F.interpolate(x, (9, 5), mode=m, antialias=True) for m in ("bilinear", "bicubic")]
    rows = [F.interpolate(x[0], 9, mode=m) for m in ("nearest", "nearest-exact", "linear", "area")]
    return interpolations(x), smooth, rows, F.interpolate(x, scale_factor=1.05, mode="bilinear")


@case(reals(1, 2, "n", "m"), sizes=IMAGES, decomposes=False)
def dynamic_interpolations(x):
    return interpolations(x), F.interpolate(x[..., ::2, ::2], x.shape[2:], mode="bilinear") + x


@case(reals(2, 2, 4, 5), between(-1.3, 1.3, 2, 3, 3, 2), reals(2, 2, 3))
def grids(x, grid, theta):
    modes = [
        ("bilinear", "zeros", False),
        ("nearest", "border", True),
        ("bicubic", "reflection", False),
    ]
    sampled = [F.grid_sample(x, grid, *mode) for mode in modes]
    return sampled, [F.affine_grid(theta, (2, 1, 3, 4), aligned) for aligned in (False, True)]


@case(reals(2, 4, "n", 8), reals(2, 2, "m", 8), flags("n", "m"), reals(2, 1, 1, "m"))
def attention(q, k, mask, bias):
    attend, v = F.scaled_dot_product_attention, k.flip(-1)[..., :6]
    grouped = attend(q, k, v, is_causal=True, enable_gqa=True)
    q, blind = q[:, :2], mask & mask[:, :1]
    others = (
        attend(q[0, 0], k[0, 0], v[0, 0]),
        attend(q[0], k[0], v[0], mask),
        attend(q[None], k[:1], v[:1]),
    )
    return grouped, attend(q, k, v, blind), attend(q, k, v, bias, scale=0.7), others


@case(
    reals(2, "n", 8),
    layers=lambda: [
        nn.MultiheadAttention(8, 2, batch_first=True),
        nn.TransformerEncoderLayer(8, 2, 12),
    ],
)
def transformer_layers(attend, encode, x):
    return attend(x, x, x, key_padding_mask=x[..., 0] > 1.5), encode(x)


layers_case(
    "recurrent_layers",
    lambda: [
        nn.LSTM(3, 4, 2, batch_first=True, bidirectional=True),
        nn.LSTM(3, 4, bias=False, proj_size=2, bidirectional=True),
        nn.GRU(3, 4, 2),
        nn.RNN(3, 2, bidirectional=True),
        nn.RNN(3, 2, nonlinearity="relu"),
    ],
    reals(2, 3, 3),
    decomposes=False,
)


@case(
    reals(2, 3),
    reals(2, 4),
    layers=lambda: [
        nn.LSTMCell(3, 4),
        nn.GRUCell(3, 4),
        nn.RNNCell(3, 4),
        nn.RNNCell(3, 4, False, "relu"),
    ],
)
def cells(lstm_cell, gru_cell, tanh_cell, relu_cell, x, h):
    others = gru_cell(x, h), tanh_cell(x, h), relu_cell(x, h)
    return lstm_cell(x, (h, -h)), others


@case(reals(3, 2, 3), layers=lambda: [nn.LSTM(3, 4), nn.LSTM(3, 4)], decomposes=False)
def last_states(encoder, decoder, x):
    _, (h, c) = encoder(x)
    return decoder(x, (h.view(1, 2, 4), c.view(1, 2, 4)))[0], h[-1].relu(), c.squeeze(0)


@case(between(0, 10, "n", 4), reals("n"), sizes=({"n": 30}, {"n": 2}, {"n": 70}), decomposes=False)
def suppression(corners, scores):
    from torchvision import ops

    boxes = torch.cat([corners[:, :2], corners[:, :2] + corners[:, 2:]], 1)
    return ops.nms(boxes, scores, 0.3)


@case(reals(2, 2, 6, 7), fixed([[0, 1.2, 0.5, 9, 8.3], [1, -1, 2, 4.4, 14]]), reals(2, 8, 3, 6))
def regions(x, boxes, offsets):
    from torchvision import ops

    aligned = [ops.roi_align(x, boxes, (2, 3), 0.5, *rest) for rest in ((2, True), (-1, False))]
    weights, mask = x[:, :, :2, :2], offsets[:, :4].sigmoid()
    deformed = [ops.deform_conv2d(x, offsets, weights, None, (2, 1), mask=m) for m in (None, mask)]
    return aligned, ops.roi_pool(x, boxes, 2, 0.5), deformed
