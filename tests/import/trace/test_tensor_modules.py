"""Modules and their state, and each layer against ONNX Runtime."""

import numpy as np
import pytest

import kerf
from support import litert, models, oracle
from support.traced import check_function, saved


def loaded(module):
    """Gives the module random parameters, and returns them."""
    state = {}
    for seed, (name, parameter) in enumerate(module.state_dict().items(), 1):
        values = models.random(*parameter.shape, seed=seed)
        state[name] = np.abs(values) + np.float32(0.1) if name.endswith("var") else values
    module.load_state_dict(state)
    return state


def on_onnx_runtime(body, state, x):
    kind = "float" if x.dtype == np.float32 else "int64"
    sizes = ",".join(map(str, x.shape))
    state = {name.replace(".", "_"): value for name, value in state.items()}
    model = models.build(f"({kind}[{sizes}] x) => (float[] y) {{ {body} }}", state, opset=21)
    return oracle.run(model, {"x": x})


def check_layer(layer, x, body, batch=None):
    expected = on_onnx_runtime(body, loaded(layer), x)
    oracle.assert_close(layer(x).numpy(), expected[0])
    function = kerf.compile(layer, [kerf.InputInfo([batch or len(x), *x.shape[1:]], x.dtype)])
    return check_function(function, [x], expected)


LINEAR = "w = Transpose(weight) p = MatMul(x, w) y = Add(p, bias)"
LAYERS = {
    "linear": (lambda: kerf.Linear(5, 3), (2, 5), LINEAR),
    "linear of rank 3": (lambda: kerf.Linear(5, 3), (2, 4, 5), LINEAR),
    "linear without bias": (lambda: kerf.Linear(5, 3, False), (2, 5), "y=Gemm<transB=1>(x,weight)"),
    "conv 1d": (lambda: kerf.Conv(2, 3, [3], bias=False), (2, 2, 7), "y = Conv(x, weight)"),
    "conv 2d": (
        lambda: kerf.Conv(4, 6, (3, 2), [(1, 2), (0, 1)], (2, 1), 2, (1, 2)),
        (2, 4, 7, 8),
        "y = Conv<pads=[1,0,2,1], strides=[2,1], group=2, dilations=[1,2]>(x, weight, bias)",
    ),
    "conv 3d": (lambda: kerf.Conv(2, 3, (2, 2, 2)), (2, 2, 3, 4, 5), "y = Conv(x, weight, bias)"),
    "conv transpose": (
        lambda: kerf.ConvTranspose(4, 6, (3, 2), [(1, 0), (0, 1)], (2, 3), 2),
        (2, 4, 5, 4),
        "y = ConvTranspose<pads=[1,0,0,1], strides=[2,3], group=2>(x, weight, bias)",
    ),
    "layer norm": (
        lambda: kerf.LayerNorm((3, 5), eps=0.1),
        (2, 4, 3, 5),
        "y = LayerNormalization<axis=-2, epsilon=0.1>(x, weight, bias)",
    ),
    "group norm": (
        lambda: kerf.GroupNorm(2, 6),
        (2, 6, 3, 5),
        "y = GroupNormalization<num_groups=2>(x, weight, bias)",
    ),
    "instance norm": (
        lambda: kerf.InstanceNorm(3),
        (2, 3, 4, 5),
        "y = InstanceNormalization(x, weight, bias)",
    ),
    "batch norm": (
        lambda: kerf.BatchNorm(3, eps=0.1),
        (2, 3, 4),
        "y = BatchNormalization<epsilon=0.1>(x, weight, bias, running_mean, running_var)",
    ),
}


@pytest.mark.parametrize("batch", [None, "batch"])
@pytest.mark.parametrize(("make", "shape", "body"), LAYERS.values(), ids=LAYERS)
def test_layers(make, shape, body, batch):
    check_layer(make(), models.random(*shape), body, batch)


def test_embedding():
    check_layer(kerf.Embedding(10, 4), models.random(2, 3, dtype=np.int64), "y = Gather(weight, x)")


def test_linear_is_one_operator():
    assert check_layer(kerf.Linear(5, 3), models.random(2, 5), LINEAR).ops == {"FULLY_CONNECTED": 1}


def test_batch_norm_and_relu_join_the_convolution():
    block = kerf.Sequential({"c": kerf.Conv(3, 4, (3, 3)), "n": kerf.BatchNorm(4)}, kerf.relu)
    body = """c = Conv(x, c_weight, c_bias)
        n = BatchNormalization(c, n_weight, n_bias, n_running_mean, n_running_var) y = Relu(n)"""
    file = check_layer(block, models.random(1, 3, 6, 6), body)
    assert file.ops == {"CONV_2D": 1, "TRANSPOSE": 2}


@pytest.mark.parametrize("input_scale", [None, 0.03])
@pytest.mark.parametrize("dim", [None, 0, 1])
def test_quantized_linear(dim, input_scale):
    def rounded(x, scale):
        return x if scale is None else np.rint(x / scale).clip(-128, 127) * scale

    x, weight, bias = models.random(2, 16), models.random(8, 16, seed=1), models.random(8, seed=2)
    scale = np.abs(weight).max(None if dim is None else 1 - dim, keepdims=True) / 127
    layer = kerf.Linear(16, 8, quant_dtype=kerf.int8, weight_quant_dim=dim)
    layer.load_state_dict({"weight": weight, "bias": bias, "weight_scale": scale.squeeze()})
    layer.input_scale = input_scale and kerf.Tensor(input_scale)
    expected = rounded(x, input_scale) @ rounded(weight, scale).T + bias
    function = kerf.compile(layer, [kerf.InputInfo(x.shape)])
    file = check_function(function, [x], [expected])
    constants = [t for t in file.tensors[0] if t.is_constant and np.prod(t.shape) == weight.size]
    assert [tensor.dtype for tensor in constants] == [np.int8]


def test_quantized_layers_in_a_row_compute_in_integers():
    layer = kerf.Linear(16, 8, quant_dtype=kerf.int8, weight_quant_dim=0)
    layer.weight, layer.bias = models.random(8, 16), models.random(8, seed=1)
    layer.weight_scale, layer.input_scale = kerf.full([8], 0.03), kerf.Tensor(0.03)
    step = kerf.Tensor(0.125)
    function = kerf.compile(lambda x: kerf.quantize(layer(x), step), [kerf.InputInfo([2, 16])])
    file, x = saved(function), models.random(2, 16, seed=2)
    (product,) = (op for op in file.operators if op.name == "FULLY_CONNECTED")
    assert [tensor.dtype for tensor in product.inputs] == [np.int8, np.int8, np.int32]
    weight, bias = np.rint(layer.weight.numpy() / 0.03), layer.bias.numpy()
    expected = np.rint((np.rint(x / 0.03) @ weight.T * 0.03**2 + bias) / 0.125)
    assert np.abs(litert.run(file, {"x": x})[0] - expected).max() <= 1


@pytest.mark.parametrize("layer", [kerf.LayerNorm(3), kerf.BatchNorm(3), kerf.GroupNorm(1, 3)])
def test_a_norm_does_not_broadcast_its_input(layer):
    loaded(layer)
    with pytest.raises(ValueError, match=r"last sizes must|\(3\) and the channels \(1\)"):
        layer(kerf.ones((2, 1)))


class Nested(kerf.Module):
    def __init__(self):
        self.gain = kerf.ones([1])
        self.blocks = [kerf.Linear(2, 2, bias=False), {"norm": kerf.LayerNorm(2)}]
        self.head = kerf.Sequential(kerf.relu, kerf.Embedding(3, 2))


def test_a_module_finds_its_members():
    module = Nested()
    assert [name for name, _ in module.named_parameters()] == ["gain"]
    assert [name for name, _ in module.named_children()] == ["blocks.0", "blocks.1.norm", "head"]
    state = loaded(module)
    assert list(state) == [
        "gain",
        "blocks.0.weight",
        "blocks.1.norm.weight",
        "blocks.1.norm.bias",
        "head.1.weight",
    ]
    for name, parameter in module.state_dict().items():
        np.testing.assert_array_equal(parameter.numpy(), state[name])
    assert "head: Sequential(\n    1: Embedding(\n      weight: float32[3, 2])" in repr(module)


def test_a_faulty_state_changes_nothing():
    module = Nested()
    state = loaded(module) | {"gain": np.float32([7])}
    before = module.gain
    for fault in np.ones((2, 3), np.float32), np.ones((3, 2), np.float16):
        with pytest.raises(ValueError, match=r"head.1.weight must be float32\[3, 2\]"):
            module.load_state_dict(state | {"head.1.weight": fault})
    state["head.1.weigth"] = state.pop("head.1.weight")
    with pytest.raises(KeyError, match=r"is it head.1.weight\?"):
        module.load_state_dict(state)
    assert module.gain is before
    assert module.load_state_dict(state, strict=False) == ({"head.1.weight"}, {"head.1.weigth"})
    assert module.gain.tolist() == [7]
