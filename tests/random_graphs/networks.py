"""Seeded networks of every kind of layer, with features and gains of very different sizes."""

from dataclasses import dataclass, field

import numpy as np

from support import models, oracle

SAMPLES = 8


@dataclass(frozen=True)
class Step:
    """Nodes in ONNX's text, from the tensor `source` to the tensor `name`."""

    name: str
    source: str
    text: str
    constants: dict
    kind: str  # a layer's op, "norm" or "plain"

    @property
    def is_layer(self):
        return self.kind not in ("norm", "plain")

    def run(self, samples, constants=None):
        text = f"(float{list(samples[0].shape)} {self.source}) => ({self.name}) {{ {self.text} }}"
        session = oracle.session(models.build(text, constants or self.constants))
        return np.stack([session.run(None, {self.source: x})[0] for x in samples])


@dataclass
class Network:
    rng: np.random.Generator
    values: dict  # of each tensor, for all samples
    steps: list = field(default_factory=list)
    outputs: list = field(default_factory=list)
    flags: tuple = ()  # that stand for the first two steps

    def add(self, source, text, kind="plain", **constants):
        """In the text, {x} is the source, {y} the result, and a constant's name is in braces."""
        name = f"t{len(self.steps)}"
        names = {key: f"{name}_{key}" for key in constants}
        arrays = {names[key]: np.asarray(x) for key, x in constants.items()}
        arrays = {k: np.float32(x) if x.dtype.kind == "f" else x for k, x in arrays.items()}
        self.steps.append(Step(name, source, text.format(x=source, y=name, **names), arrays, kind))
        self.values[name] = self.steps[-1].run(self.values[source])
        return name

    def model(self, steps, outputs):
        source = steps[0].source
        return models.build(
            f"""(float{list(self.values[source].shape[1:])} {source}) => ({", ".join(outputs)}) {{
                {" ".join(step.text for step in steps)} }}""",
            {name: x for step in steps for name, x in step.constants.items()},
        )

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def width(self, x):
        return self.values[x].shape[2]

    def by_channel(self, x, numbers):
        return np.reshape(numbers, [-1] + [1] * (self.values[x].ndim - 3))

    def moments(self, x):
        channels = np.moveaxis(self.values[x], 2, 0).reshape(self.width(x), -1)
        return channels.mean(1), np.maximum(channels.std(1), 1e-4 * channels.std())

    def gains(self, count):
        """Nearly even, spread over up to three decades, or with a few that stand out."""
        gains = self.rng.uniform(0.9, 1.1, count)
        form = self.pick("even", "spread", "spread", "few")
        if form == "spread":
            gains *= self.pick(10, 100, 1000) ** self.rng.uniform(-0.5, 0.5, count)
        if form == "few":
            gains[self.rng.choice(count, 1 + count // 32)] *= self.pick(1 / 100, 100)
        return gains


# ---- Before a layer. Each returns its result, and the factors that the weights are to undo. ----


def _nothing(net, x):
    return x, 1


def _scaler(net, x):
    mean, deviation = net.moments(x)
    if net.pick(False, True):
        x = net.add(x, "{y} = Sub({x}, {mean})", mean=net.by_channel(x, mean))
    return net.add(x, "{y} = Div({x}, {deviation})", deviation=net.by_channel(x, deviation)), 1


def _batch_norm(net, x, gains=None):
    mean, deviation = net.moments(x)
    gains = net.rng.uniform(0.5, 1.5, len(mean)) if gains is None else gains
    text = "{y} = BatchNormalization<epsilon=0.0>({x}, {gain}, {shift}, {mean}, {variance})"
    shift = gains * net.rng.normal(0, 0.3, len(mean))
    return net.add(x, text, gain=gains, shift=shift, mean=mean, variance=deviation**2), 1


def _norm(net, x):
    """Its gains even out its channels, or are undone by the weights, or neither."""
    centring = net.pick(
        "{y}c = Identity({x})", "{y}m = ReduceMean({x}, {axis}) {y}c = Sub({x}, {y}m)"
    )
    text = """{y}s = Mul({y}c, {y}c) {y}v = ReduceMean({y}s, {axis}) {y}e = Add({y}v, {epsilon})
        {y}r = Sqrt({y}e) {y} = Div({y}c, {y}r)"""
    x = net.add(x, f"{centring} {text}", "norm", axis=[1], epsilon=1e-12)
    gains = net.gains(net.width(x))
    gains, undone = net.pick((1 / net.moments(x)[1], 1), (gains, gains), (gains, 1))
    if net.pick(False, True):
        gains = gains * net.rng.uniform(0.3, 1.5, len(gains))
    x = net.add(x, "{y} = Mul({x}, {gain})", gain=net.by_channel(x, gains))
    if net.pick(False, True):
        shift = net.moments(x)[1] * net.rng.normal(0, 0.3, len(gains))
        x = net.add(x, "{y} = Add({x}, {shift})", shift=net.by_channel(x, shift))
    return x, undone


def _one_factor(net, x):
    return net.add(x, "{y} = Mul({x}, {factor})", factor=1 / net.values[x].std()), 1


# ---- Layers ----


def _weights(net, x, outputs, groups, window, undone):
    """As a convolution has them, and of a size that gives results of about 1 before the gains."""
    inputs = net.width(x) // groups
    weights = net.rng.normal(size=(groups, outputs // groups, inputs, int(np.prod(window))))
    weights /= np.broadcast_to(undone, groups * inputs).reshape(groups, 1, inputs, 1)
    weights /= np.sqrt(weights[0, 0].size)
    if net.pick(False, False, True):
        weights *= net.gains(outputs).reshape(groups, -1, 1, 1)
    return weights.reshape(outputs, inputs, *window)


def _dense(net, x, outputs, undone, size=1):
    weights = size * _weights(net, x, outputs, 1, [], undone)
    return net.add(x, "{y} = MatMul({x}, {w})", "MatMul", w=weights.T)


def _conv(net, x, outputs, undone, size=1, groups=1, window=1, step=1, dilation=1, padded=True):
    rank = net.values[x].ndim - 3
    weights = size * _weights(net, x, outputs, groups, [window] * rank, undone)
    form = f"group={groups}, strides={[step] * rank}, dilations={[dilation] * rank}"
    pads = [padded * dilation * (window // 2)] * 2 * rank
    return net.add(x, f"{{y}} = Conv<{form}, pads={pads}>({{x}}, {{w}})", "Conv", w=weights)


def _transposed(net, x, outputs, undone, groups):
    rank, window = net.values[x].ndim - 3, net.pick(2, 3, 4)
    weights = _weights(net, x, outputs, groups, [window] * rank, undone)
    weights = weights.reshape(groups, -1, *weights.shape[1:]).swapaxes(1, 2)
    weights = weights.reshape(net.width(x), -1, *[window] * rank)
    step = 2 if net.values[x].shape[-1] < 12 else 1
    text = f"{{y}} = ConvTranspose<group={groups}, strides={[step] * rank}>({{x}}, {{w}})"
    return net.add(x, text, "ConvTranspose", w=weights)


def _layer(net, x, undone):
    width, outputs, extent = net.width(x), net.pick(32, 64, 64), net.values[x].shape[-1]
    if net.values[x].ndim == 3:
        return _dense(net, x, outputs, undone)
    groups = net.pick(1, 1, 1, 4, width) if width % 4 == 0 else 1
    outputs = width if groups == width else outputs
    form = net.pick("pointwise", "window", "window", "strided", "dilated", "transposed")
    if form == "transposed":
        return _transposed(net, x, outputs, undone, groups)
    given = {
        "pointwise": {},
        "window": {"window": net.pick(3, 7) if groups == width else 3},
        "strided": {"window": 3, "step": 2},
        "dilated": {"window": 3, "dilation": max(1, 2 * extent // 3)},
    }[form]
    padded = form == "dilated" or extent < 8 or net.pick(False, True)
    return _conv(net, x, outputs, undone, groups=groups, padded=padded, **given)


def _heads(net, x, undone):
    """Narrow layers side by side, or one whose result is cut; their ranges differ."""
    layer = _dense if net.values[x].ndim == 3 else _conv
    if net.pick(False, False, True):
        y = layer(net, x, 64, undone)
        text = "{y} = Slice({x}, {start}, {end}, {axis})"
        return [net.add(y, text, start=[i], end=[i + 32], axis=[1]) for i in (0, 32)]
    sizes = net.pick((1, 1), (1, 100), (0.01, 1, 1))
    return [layer(net, x, net.pick(2, 4, 8), undone, size) for size in sizes]


def _after_layer(net, y):
    form = net.pick("nothing", "batch norm", "gains", "one factor")
    gains = net.gains(net.width(y))
    if form == "batch norm":
        y, _ = _batch_norm(net, y, net.pick(None, gains))
    if form == "gains":
        y = net.add(y, "{y} = Mul({x}, {gain})", gain=net.by_channel(y, gains))
    if form == "one factor":
        y = net.add(y, "{y} = Mul({x}, {factor})", factor=net.pick(1e-5, 0.1, 1e3))
    return net.add(y, "{y} = Relu({x})") if net.pick(False, True) else y


def generate(seed):
    rng = np.random.default_rng(seed)
    net = Network(rng, {})
    width, image = net.pick(32, 64, 128), net.pick((), (), (24,), (8, 8), (8, 8), (4, 4, 4))
    if len(image) == 2 and net.pick(False, False, True):
        width, image = 3, (16, 16)
    net.values["x"] = np.empty((SAMPLES, 1 if image else 32, width, *image))
    deviation = net.by_channel("x", net.gains(width) * net.pick(1, 1, 60, 1e4))
    mean = deviation * net.pick(0, 0, 2, 50) * net.by_channel("x", rng.uniform(0.8, 1, width))
    net.values["x"] = np.float32(rng.normal(mean, deviation, net.values["x"].shape))

    x = "x"
    if mean.any():
        x = net.add(x, "{y} = Sub({x}, {mean})", mean=mean)
        x = net.add(x, "{y} = Div({x}, {deviation})", deviation=deviation)
        lists = [",".join(map(str, np.float32(numbers).ravel())) for numbers in (mean, deviation)]
        net.flags = ("--mean", lists[0], "--scale", lists[1]) if len(image) == 2 else ()
    for left in reversed(range(net.pick(1, 1, 2, 3))):
        before = net.pick(_nothing, _scaler, _scaler, _batch_norm, _norm, _norm, _one_factor)
        x, undone = (_nothing if x == "t1" and mean.any() else before)(net, x)
        if not left and net.pick(False, False, True):
            net.outputs = _heads(net, x, undone)
            return net
        x = _after_layer(net, _layer(net, x, undone))
    net.outputs = [x]
    return net
