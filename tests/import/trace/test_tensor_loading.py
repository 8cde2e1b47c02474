"""`load`: ONNX models as parts of traced functions, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

import kerf
from kerf import InputInfo
from support import models, oracle
from support.kerf import ROOT
from support.traced import check_function, saved


def dense(seed=0, width=20):
    return models.build(
        f"(float[N,{width}] x) => (float[N,{width}] y, int64[N] best)"
        "{ p = MatMul(x, w) y = Tanh(p) best = ArgMax<axis=1, keepdims=0>(p) }",
        {"w": models.random(width, width, seed=seed) / 4},
    )


def store(model, path, external):
    path.with_name("weights").unlink(missing_ok=True)
    onnx.save(model, path, save_as_external_data=external, location="weights")
    return path


@pytest.mark.parametrize("form", ["proto", "bytes", "path", "external"])
def test_a_model_is_called_twice_with_other_batches(tmp_path, form):
    source = {"proto": dense(), "bytes": dense().SerializeToString()}.get(form)
    model = kerf.load(source or store(dense(), tmp_path / "m.onnx", form == "external"))

    def twice(x):
        y, _ = model(x * 2)
        return model(x=kerf.concatenate([y, x]))

    x = models.random(3, 20)
    y, _ = oracle.run(dense(), {"x": x * 2})
    expected = oracle.run(dense(), {"x": np.concatenate([y, x])})
    oracle.assert_close(twice(kerf.Tensor(x))[0].numpy(), expected[0])
    file = check_function(kerf.compile(twice, [InputInfo(["batch", 20])]), [x], expected)
    assert (
        file.content.count(onnx.numpy_helper.to_array(dense().graph.initializer[0]).T.tobytes())
        == 1
    )


@pytest.mark.parametrize("sign", [1, -1])
def test_control_flow(sign):
    model = models.build(
        """(float[N] x, int64 count) => (float[N] y) {
            total = ReduceSum<keepdims=0>(x) positive = Greater(total, zero)
            start = If(positive) <then_branch = a () => (float[N] t) { t = Neg(x) },
                                  else_branch = b () => (float[N] e) { e = Exp(x) }>
            y = Loop(count, "", start) <body = c (int64 i, bool go, float[N] v)
                => (bool on, float[N] next) { on = Identity(go) next = Add(v, x) }>
        }""",
        {"zero": np.float32(0)},
    )
    loop = kerf.load(model)
    function = kerf.compile(
        lambda x, n: loop(x * 2, n + 1) - 1, [InputInfo([None]), InputInfo([], kerf.int64)]
    )
    x = np.float32([1, 2, -1]) * sign
    (y,) = oracle.run(model, {"x": x * 2, "count": np.array(3)})
    check_function(function, [x, np.array(2)], [y - 1])


def test_sizes_that_depend_on_elements():
    find = kerf.load(models.build("(float[N] x) => (int64[1,M] y) { y = NonZero(x) }"))

    def kept(x):
        places = find(x)[0]
        return x[places], places.shape[0]

    x = np.float32([0, 2, 0, 3, 4])
    function = kerf.compile(kept, [InputInfo([5])])
    with pytest.warns(kerf.Notice, match="--pad-outputs"):
        check_function(function, [x], [x[x != 0], np.int32(3)])
    assert [y.shape for y in saved(function, pad_outputs=True).outputs] == [(5,), (), ()]


def test_a_loaded_model_is_saved_with_the_options_of_a_file():
    x = models.random(2, 20)
    file = saved(kerf.load(dense()), output="p", shape={"x": x.shape})
    assert [(tensor.name, tensor.shape) for tensor in file.outputs] == [("p", (2, 20))]


def test_metadata_is_kept(tmp_path):
    first, second = dense(), dense(1)
    onnx.helper.set_model_props(first, {"labels": "cat,dog"})
    onnx.helper.set_model_props(second, {"labels": "other", "licence": "MIT"})
    f, g = kerf.load(first), kerf.load(second)
    function = kerf.compile(lambda x: g(f(f(x)[0])[0]), [InputInfo([1, 20])])
    function.save(tmp_path / "f.onnx")
    properties = [(p.key, p.value) for p in onnx.load(tmp_path / "f.onnx").metadata_props]
    assert properties == [("labels", "cat,dog"), ("licence", "MIT")]
    assert b"cat,dog" in saved(function).content


@pytest.mark.parametrize("width", [20, 1100])
@pytest.mark.parametrize("external", [False, True])
def test_a_file_that_changes_is_refused(tmp_path, external, width):
    path, other = tmp_path / "m.onnx", dense(1, width)
    model, x = kerf.load(store(dense(0, width), path, external)), models.random(1, width)
    pending, function = model(x)[0], kerf.compile(model, [InputInfo(x.shape)])
    store(other, path, external)
    for use in pending.eval, lambda: model(x), lambda: saved(model), lambda: saved(function):
        with pytest.raises(kerf.FileError, match="has changed since it was loaded"):
            use()
    path.write_bytes(b"")
    with pytest.raises(kerf.Error):
        pending.eval()


def test_saving_does_not_overwrite_a_loaded_model(tmp_path):
    path = store(dense(), tmp_path / "m.onnx", False)
    with pytest.raises(kerf.Error, match=r"m\.onnx"):
        kerf.compile(kerf.load(path), [InputInfo([1, 20])]).save(path)
    assert onnx.load(path) == dense()


@pytest.mark.corpus
def test_a_real_model_with_its_preprocessing():
    path = ROOT / ".corpus" / "mobilenet_v3_large.onnx"
    classify, mean = kerf.load(path), [124, 116, 104]

    def pipeline(image):
        pixels = (kerf.cast(image, kerf.float32) - mean) / 58
        return classify(kerf.permute(pixels, (2, 0, 1))[None])

    image = np.random.default_rng(0).integers(0, 256, (224, 224, 3), np.uint8)
    pixels = ((image - np.float32(mean)) / 58).transpose(2, 0, 1)[None]
    expected = oracle.run(path, {classify.input_names[0]: pixels})
    check_function(kerf.compile(pipeline, [InputInfo(image.shape, kerf.uint8)]), [image], expected)
