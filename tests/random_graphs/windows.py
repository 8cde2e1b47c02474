"""Steps with convolution and pooling."""

from .graph import is_static, require


def require_image(x):
    require(x.is_float and 3 <= x.rank <= 5)


def _each_axis(g, x, *options):
    if g.chance(0.5):
        return [g.one(*options)] * (x.rank - 2)
    return [g.one(*options) for _ in x.shape[2:]]


def _window(g, x, extra_padding=2):
    """A kernel, and the attributes that place it."""
    kernel = _each_axis(g, x, 1, 1, 2, 2, 3, 3, 3, 4, 5)
    strides = _each_axis(g, x, 1, 1, 2, 2, 3) if g.chance(0.6) else None
    dilations = _each_axis(g, x, 1, 2, 2, 3) if g.chance(0.2) else None
    attributes = {"strides": strides, "dilations": dilations}
    style = g.one("none", "centred", "centred", "any", "any", "auto")
    if style == "auto":
        # ONNX Runtime refuses SAME with dilation in a Conv, and ignores the dilation in a pool.
        attributes["auto_pad"] = "VALID" if dilations else g.one("SAME_UPPER", "SAME_LOWER")
    elif style == "centred":
        attributes["pads"] = [size // 2 for size in kernel] * 2
    elif style == "any":
        extra = g.one(0, 0, extra_padding)
        attributes["pads"] = [g.between(0, size - 1 + extra) for size in kernel * 2]
    return kernel, attributes


def _filter(g, shape):
    return g.tensor(shape, scale=0.6 / max(shape[2:]), fed=0.05)


def _groups(g, x):
    require(is_static(x.shape[1]))
    return g.one(1, 1, 1, x.shape[1], g.divisor(x.shape[1]))


def conv(g, x, width=None):
    require_image(x)
    kernel, attributes = _window(g, x)
    groups = 1 if width else _groups(g, x)
    width = width or (g.size() if groups == 1 else groups * g.one(1, 1, 2, 3))
    require(is_static(x.shape[1]))
    weights = _filter(g, [width, x.shape[1] // groups, *kernel])
    bias = g.one(None, g.tensor([width], fed=0.05))
    stated = g.one(None, kernel)
    return g.op("Conv", x, weights, bias, group=groups, kernel_shape=stated, **attributes)


def conv_transpose(g, x):
    require_image(x)
    kernel, attributes = _window(g, x)
    strides = attributes["strides"] or [1] * len(kernel)
    if g.chance(0.3):
        attributes["output_padding"] = [g.between(0, stride - 1) for stride in strides]
    elif g.chance(0.2) and is_static(*x.shape[2:]) and "pads" not in attributes:
        axes = zip(x.shape[2:], strides, kernel, strict=True)
        attributes["output_shape"] = [(n - 1) * s + g.between(1, k) for n, s, k in axes]
    groups = _groups(g, x)
    width = g.size() if groups == 1 else g.one(1, 1, 2)
    weights = _filter(g, [x.shape[1], width, *kernel])
    bias = g.one(None, g.tensor([width * groups], fed=0.05))
    return g.op("ConvTranspose", x, weights, bias, group=groups, **attributes)


def pool(g, x):
    require(3 <= x.rank <= 5)
    if g.chance(0.15):
        return g.op(g.one("GlobalAveragePool", "GlobalMaxPool"), x)
    kernel, attributes = _window(g, x, extra_padding=0)
    if g.opset >= 10 and "auto_pad" not in attributes:
        attributes["ceil_mode"] = g.one(0, 0, 1)
    if g.chance(0.5):
        y = g.op("MaxPool", x, kernel_shape=kernel, **attributes)
        # ONNX does not say what a dilated window gives if it has only padding in it.
        require(not attributes["dilations"] or y.is_bounded)
        return y
    return g.op("AveragePool", x, kernel_shape=kernel, count_include_pad=g.one(0, 1), **attributes)


STEPS = {conv: 12, conv_transpose: 5, pool: 7}
