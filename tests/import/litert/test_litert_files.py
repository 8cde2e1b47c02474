"""What a .tflite file holds besides its operators, and what happens when it is damaged."""

import io
import re
import struct
import zipfile

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import kerf as library
from kerf.verification.runtimes.compiled_model import CompiledModel
from kerf.verification.runtimes.litert import LiteRT
from kerf.verification.runtimes.micro import Micro
from support import kerf, oracle, profiles, tflite
from support.tflite_builder import Fed, Graph, Type, Weight, single, table
from support.tflite_cases import CASES, STATEFUL
from support.tflite_cases.making import VALID, codes, ints, reals, x
from support.tflite_cases.nested import row_replaced
from support.tflite_cases.quantized import level, nibbles, sparse
from support.tflite_cases.variables import handle, initialize, running_total
from support.tflite_cases.whole_file import DESCRIPTION, described, network
from support.tflite_check import check, check_with_state, convert, saved


def refusal(graph, *flags):
    with pytest.raises(kerf.Refused) as caught:
        convert(graph.content(), *flags)
    return str(caught.value)


def notices(content, folder, *flags, to="out.tflite"):
    result = kerf.run("convert", saved(content, folder), "-o", folder / to, *flags)
    assert result.returncode == 0, result.stderr
    return result.stderr


# ---- The interface ----


def two_signatures():
    g = Graph()
    first, second = g.tensor(x(2)), g.tensor(Fed(reals(5), dynamic=(0,)))
    results = g.op("NEG", first), g.op("EXP", second)
    g.give(*results).sign("predict", {"z": second, "a": first}, {"e": results[1], "n": results[0]})
    other = g.subgraph()
    given = other.tensor(x(3))
    result = other.op("SIN", given)
    other.give(result).sign("wave", {"angle": given}, {"height": result})
    return g


def test_several_signatures_are_listed(tmp_path):
    path = saved(two_signatures().content(), tmp_path)
    assert "predict, wave" in kerf.run("convert", path, "-o", tmp_path / "out.onnx").stderr
    result = kerf.run("inspect", saved(two_signatures().content(), tmp_path), "--signature=none")
    assert result.returncode == 2
    assert "predict, wave" in result.stderr


@pytest.mark.parametrize("key", ["predict", "wave"])
def test_a_signature_keeps_its_key_and_names(key):
    content = two_signatures().content()
    source = Interpreter(model_content=content).get_signature_runner(key)
    file = convert(content, "--signature", key)
    ours = Interpreter(model_content=file.content).get_signature_runner(key)
    feeds = {name: reals(*port["shape"]) for name, port in source.get_input_details().items()}
    for name, port in ours.get_input_details().items():
        theirs = source.get_input_details()[name]
        for field in ("name", "shape", "shape_signature"):
            np.testing.assert_array_equal(port[field], theirs[field])
    expected, actual = source(**feeds), ours(**feeds)
    assert list(actual) == list(expected)
    for name in expected:
        oracle.assert_close(actual[name], expected[name])
    (signature,) = file.signatures
    assert list(signature.inputs) == {"predict": ["z", "a"], "wave": ["angle"]}[key]


def test_a_new_tflite_keeps_all_signatures():
    content = two_signatures().content()
    source, ours = (Interpreter(model_content=c) for c in (content, convert(content).content))
    assert ours.get_signature_list() == source.get_signature_list()
    angle = reals(3)
    oracle.assert_close(ours.get_signature_runner("wave")(angle=angle)["height"], np.sin(angle))


def test_an_output_may_be_an_input_or_come_twice():
    g = Graph()
    given = g.tensor(x(2))
    result = g.op("NEG", given)
    file = convert(g.give(result, given, result).content())
    np.testing.assert_array_equal(
        LiteRT(file.content).run(g.feeds), LiteRT(g.content()).run(g.feeds)
    )
    assert [y.name for y in file.outputs] == ["t1", "t0", "t1"]


def metadata_of(content):
    model = tflite.schema.ModelT.InitFromPackedBuf(content, 0)
    return {entry.name: bytes(model.buffers[entry.buffer].data) for entry in model.metadata}


def test_metadata_and_labels_are_kept(tmp_path):
    said = notices(described(), tmp_path, "--quantize=fp16")
    assert "not text is dropped: vendor" in said
    assert "TFLITE_METADATA" not in said
    content = (tmp_path / "out.tflite").read_bytes()
    assert metadata_of(content) == {b"TFLITE_METADATA": DESCRIPTION, b"licence": b"CC0"}
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        assert archive.read("labels_fr.txt") == b"chat\nchien\n"
    # Python would mend offsets that have not moved with the archive, but MediaPipe does not.
    (directory,) = struct.unpack("<I", content[-6:-2])
    (first,) = struct.unpack_from("<I", content, directory + 42)
    assert (content[directory:][:4], content[first:][:4]) == (b"PK\1\2", b"PK\3\4")


@pytest.mark.parametrize("flag", ["--output=t4", "--batch=2", "--mean=127", "--input-type=uint8"])
def test_metadata_goes_when_the_interface_changes(flag, tmp_path):
    said = notices(described(), tmp_path, flag)
    assert "TFLITE_METADATA and its packed files are dropped" in said
    assert metadata_of((tmp_path / "out.tflite").read_bytes()) == {b"licence": b"CC0"}
    assert not zipfile.is_zipfile(tmp_path / "out.tflite")


def test_another_target_keeps_only_text(tmp_path):
    assert "TFLITE_METADATA and its packed" in notices(described(), tmp_path, to="out.onnx")
    assert b"CC0" in (tmp_path / "out.onnx").read_bytes()


# ---- Options ----


def test_a_shape_is_changed_as_litert_resizes():
    graph, image = network(), reals(2, 9, 4, 3)
    source = Interpreter(model_content=graph.content())
    source.resize_tensor_input(0, image.shape)
    source.allocate_tensors()
    source.set_tensor(0, image)
    source.invoke()
    (actual,) = LiteRT(convert(graph.content(), "--shape=t0=2,9,4,3").content).run([image])
    oracle.assert_close(actual, source.get_tensor(source.get_output_details()[0]["index"]))


def test_setting_an_item_of_a_list_keeps_its_size_static():
    assert convert(row_replaced().content()).outputs[0].shape == (5, 2)


def test_custom_operators_are_all_named_and_can_be_cut_away():
    g = Graph()
    middle = g.op("TANH", g.op("Mystery", x(3), out=Type(shape=(3,))))
    g.give(g.op("HASHTABLE_SIZE", g.op("FlexErf", middle)))
    assert re.search(r"\(Mystery\).*\n.*that fail: FlexErf, HASHTABLE_SIZE\n", refusal(g))
    file = convert(g.content(), "--input=t1", "--output=t2")
    oracle.assert_close(LiteRT(file.content).run(g.feeds)[0], np.tanh(g.feeds[0]))


def test_from_python_and_as_a_function(tmp_path):
    graph = network()
    (expected,) = LiteRT(graph.content()).run(graph.feeds)
    library.convert(graph.content(), tmp_path / "out.tflite")
    oracle.assert_close(LiteRT(tmp_path / "out.tflite").run(graph.feeds)[0], expected)
    function = library.load(saved(graph.content(), tmp_path))
    oracle.assert_close(np.asarray(function(*graph.feeds)), expected)


def test_what_is_only_for_onnx_says_so(tmp_path):
    path = saved(network().content(), tmp_path)
    assert "is for an ONNX model" in kerf.run("inspect", path, "--resize-size-rule=epsilon").stderr
    assert "only ONNX" in kerf.run("onnx2tf", "-i", path, "-o", tmp_path / "out").stderr


@pytest.mark.parametrize("profile", ["gpu", "micro"])
def test_profiles(profile, tmp_path):
    graph, device = network(), profiles.load(profile)
    file = device.convert(saved(graph.content(), tmp_path))
    (actual,) = device.run(file, {"t0": graph.feeds[0]}, device.RUNNERS[0])
    oracle.assert_close(actual, LiteRT(graph.content()).run(graph.feeds)[0])


# ---- Weights ----


def with_halves():
    g = Graph()
    weights = g.op("DEQUANTIZE", reals(64, 64).astype(np.float16), out=np.float32)
    return g.give(g.op("FULLY_CONNECTED", x(32, 64), weights, reals(64)))


def weights_of(file):
    return max((t for t in file.tensors[0] if t.is_constant), key=lambda t: np.prod(t.shape))


def test_float16_weights_stay_so():
    assert weights_of(check(with_halves())).dtype == np.float16


@pytest.mark.parametrize("scheme", ["dynamic", "int8"])
def test_float16_weights_can_be_quantized(scheme, tmp_path):
    graph = with_halves()
    np.save(tmp_path / "x.npy", graph.feeds[0])
    file = convert(graph.content(), "--quantize", scheme, "--calibration", tmp_path / "x.npy")
    assert weights_of(file).dtype == np.int8
    (expected,) = LiteRT(graph.content()).run(graph.feeds)
    oracle.assert_close(LiteRT(file.content).run(graph.feeds)[0], expected, tolerance=0.02)


def blocks(g):
    scales = g.tensor(reals(8, 2, low=0.1, high=0.2).astype(np.float16))
    details = table("BlockwiseQuantization", scales=scales.index, zeroPoints=-1, blockSize=32)
    quantization = table("QuantizationParameters", detailsType=2, details=details)
    kind = Type("INT4", (8, 64), fields={"quantization": quantization})
    return g.declare(kind, nibbles(ints(8, 64, low=-8, high=8)))


@pytest.mark.parametrize("weights", [lambda _: Weight(codes(8, 64), reals(8, low=1)), blocks])
def test_a_hybrid_layer_stays_hybrid(weights):
    g = Graph()
    options = table("FullyConnectedOptions", asymmetricQuantizeInputs=True)
    g.give(g.op("FULLY_CONNECTED", x(4, 64), weights(g), reals(8), options=options))
    file = convert(g.content())
    assert file.ops == {"FULLY_CONNECTED": 1}
    assert weights_of(file).dtype == np.int8
    assert weights_of(file).is_packed == (weights is blocks)
    oracle.assert_close(LiteRT(file.content).run(g.feeds)[0], LiteRT(g.content()).run(g.feeds)[0])


@pytest.mark.parametrize("io_type", ["int8", "uint8"])
def test_a_full_integer_file_stays_so(io_type, tmp_path):
    np.save(tmp_path / "x.npy", reals(8, 6, 6, 3))
    flags = "--quantize=int8", "--calibration", tmp_path / "x.npy", "--integer-only"
    source = convert(network().content(), *flags, "--io-type", io_type)
    file = convert(source.content)
    assert not [t for t in file.tensors[0] if t.dtype == np.float32]
    feeds = [codes(1, 6, 6, 3, dtype=io_type)]
    ours, theirs = LiteRT(file.content), LiteRT(source.content)
    assert (ours.inputs, ours.outputs) == (theirs.inputs, theirs.outputs)
    np.testing.assert_array_equal(ours.run(feeds)[0], theirs.run(feeds)[0])


@pytest.mark.parametrize("is_turned", [False, True])
def test_a_channel_shuffle_folds_into_filters(is_turned):
    """In either layout. One part has its rows and columns swapped, which no shape shows."""
    g, steps = Graph(), {"strideH": 2, "strideW": 2, "padding": VALID}
    part = g.tensor(x(1, 5, 5, 6))
    swapped = g.op("TRANSPOSE", part, [0, 2, 1, 3])
    y = g.op("CONCATENATION", part, swapped, options=table("ConcatenationOptions", axis=3))
    if is_turned:
        y = g.op("RESHAPE", g.op("TRANSPOSE", y, [0, 3, 1, 2]), [1, 2, 6, 5, 5])
        y = g.op("RESHAPE", g.op("TRANSPOSE", y, [0, 2, 1, 3, 4]), [1, 12, 5, 5])
        y = g.op("TRANSPOSE", y, [0, 2, 3, 1])
    else:
        y = g.op("TRANSPOSE", g.op("RESHAPE", y, [1, 5, 5, 2, 6]), [0, 1, 2, 4, 3])
        y = g.op("RESHAPE", y, [1, 5, 5, 12])
    y = g.op("PAD", y, [[0, 0], [1, 1], [1, 1], [0, 0]])
    options = table("DepthwiseConv2DOptions", depthMultiplier=1, **steps)
    y = g.op("DEPTHWISE_CONV_2D", y, reals(1, 3, 3, 12), reals(12), options=options)
    y = g.op("CONV_2D", y, reals(7, 1, 1, 12), reals(7), options=table("Conv2DOptions", **steps))
    assert check(g.give(y)).ops["TRANSPOSE"] == 1


def test_a_slow_integer_kernel_stays_too():
    assert convert(CASES["RSQRT-1"]().content()).ops == {"RSQRT": 1}


def test_weights_outside_the_flatbuffer():
    """As in a file of over 2 GB."""
    weights, position = reals(5), 4096
    g = single("ADD", x(5), weights)
    g.model.buffers[1] = table("Buffer", offset=position, size=weights.nbytes)
    content = g.content().ljust(position, b"\0") + weights.tobytes()
    oracle.assert_close(LiteRT(convert(content).content).run(g.feeds)[0], g.feeds[0] + weights)
    with pytest.raises(kerf.Refused, match="an offset leads outside it"):
        convert(content[:-1])


# ---- Variables ----


def test_a_variable_starts_with_its_first_value(tmp_path):
    first = np.float32([1, 2, 3])
    graph = running_total(first)
    file = check_with_state(graph, initial=[first])
    assert (len(file.inputs), len(file.outputs), file.ops["VAR_HANDLE"]) == (1, 1, 2)
    assert "total" not in kerf.output(
        "convert", saved(graph.content(), tmp_path), "-o", tmp_path / "out.tflite"
    )

    said = notices(graph.content(), tmp_path, to="out.onnx")
    assert '"total_next"' in said
    assert "--output total_initial" in said
    (given,) = kerf.evaluate(tmp_path / "source.bin", {}, "--output=total_initial")
    np.testing.assert_array_equal(given, first)


def test_variables_on_the_other_runtimes():
    graph = running_total()
    source = LiteRT(graph.content())
    on_micro = convert(graph.content(), "--profile=micro")
    runtimes = CompiledModel(convert(graph.content()).content), Micro(on_micro.content)
    for _ in range(3):
        (expected,) = source.run(graph.feeds)
        for runtime in runtimes:
            oracle.assert_close(runtime.run(graph.feeds)[0], expected)


def test_a_variable_is_a_pair_where_the_runtime_has_none(tmp_path):
    content = running_total().content()
    assert "start it filled with 0" in notices(content, tmp_path, "--avoid=VAR_HANDLE")
    file = tflite.describe((tmp_path / "out.tflite").read_bytes())
    assert (file.inputs[-1].name, file.outputs[-1].name) == ("total", "total_next")


# ---- Files that are refused ----


def altered(change):
    g = single("ADD", x(4), Weight(reals(4)))
    change(g)
    return g


def calling_itself():
    options = table("IfOptions", thenSubgraphIndex=0, elseSubgraphIndex=0)
    return single("IF", Fed(True), options=options)


def sparse_beyond_its_shape():
    levels = [level(4), level(0, [0, 1, 1, 1, 1], [6])]
    return sparse([0, 1], [], levels, 1)


def assigning_by_flex():
    g = Graph()
    initialize(g, total=[0.0])
    g.op("FlexAssignAddVariableOp", handle(g), x(1), out=[])
    return g.give(g.op("READ_VARIABLE", handle(g), out=Type(shape=(1,))))


REFUSED = {
    "FlexAssignAddVariableOp": assigning_by_flex(),
    "fewer bytes than its shape needs": altered(
        lambda g: setattr(g.table.tensors[1], "shape", [5])
    ),
    "item 9 of a list of 2": altered(lambda g: setattr(g.table.tensors[1], "buffer", 9)),
    "item 3 of a list of 1": altered(lambda g: setattr(g.table.operators[0], "opcodeIndex", 3)),
    "tensor 7 of a subgraph": altered(lambda g: setattr(g.table.operators[0], "inputs", [0, 7])),
    "its input 1 is missing": altered(lambda g: setattr(g.table.operators[0], "inputs", [0])),
    "read before anything": altered(lambda g: setattr(g.table.operators[0], "inputs", [0, 2])),
    "written twice": altered(lambda g: setattr(g.table.operators[0], "outputs", [0])),
    "version 4": altered(lambda g: setattr(g.model, "version", 4)),
    "operator 999": altered(lambda g: setattr(g.model.operatorCodes[0], "builtinCode", 999)),
    "holds strings": altered(lambda g: setattr(g.table.tensors[0], "type", 5)),
    "declared to be int32": single("EXP", x(2), out=np.int32),
    "a subgraph calls itself": calling_itself(),
    "indices do not fit": sparse_beyond_its_shape(),
    "scales that do not fit": single("DEQUANTIZE", Weight(codes(3), [1, 2]), out=np.float32),
    "its codes cannot have": single("DEQUANTIZE", Fed(codes(3), (1, 200)), out=np.float32),
    "fused activation": single(
        "ADD", x(2), x(2), options=table("AddOptions", fusedActivationFunction=4)
    ),
    "axes are computed": single("SUM", x(2, 2), Fed([0])),
    "soft suppression": single("NON_MAX_SUPPRESSION_V5", x(2, 4), x(2), 1, 0.5, 0.0, 0.5),
    "not a map": single("TFLite_Detection_PostProcess", x(1), options=b"\xff\x24\1"),
}


@pytest.mark.parametrize("words", REFUSED)
def test_refusals(words):
    assert words in refusal(REFUSED[words])


def damaged(content, count):
    """Cut short, or with one word changed."""
    random = np.random.default_rng(len(content))
    yield from (content[:size] for size in random.integers(8, len(content), count // 8))
    for _ in range(count):
        words = np.frombuffer(content[: len(content) // 4 * 4], np.int32).copy()
        values = [*range(-2, 9), 255, 65535, 2**31 - 1, -(2**31), random.integers(len(content))]
        words[random.integers(2, len(words))] = random.choice(values)
        yield words.tobytes()


def error_for(content, output):
    try:
        library.convert(content, output)
    except library.Error as error:
        return str(error)
    return ""


@pytest.mark.filterwarnings("ignore::kerf.Notice")
@pytest.mark.parametrize("count", [8, pytest.param(400, marks=pytest.mark.slow)])
def test_damage_is_refused_or_harmless(count, tmp_path):
    refused = 0
    for name, build in (CASES | STATEFUL).items():
        for content in damaged(build().content(), count):
            error = error_for(content, tmp_path / "out.tflite")
            assert "bug in kerf" not in error, name
            refused += bool(error)
    assert refused > 50 * count
