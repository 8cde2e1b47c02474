"""The .pt2 file itself: how it is packed, what it is mistaken for, and damage."""

import json
import pickle
import random
import zipfile

import pytest

from support import kerf, pytorch

WEIGHTS = "archive/data/weights/model_weights_config.json"
RECORDED = pytorch.load("stored_weights")


def convert(tmp_path, content, name="model.pt2"):
    (tmp_path / name).write_bytes(content)
    return kerf.convert(tmp_path / name)


def edited(entry, edit):
    files = pytorch.entries(RECORDED.archive)
    edit(tree := json.loads(files[entry]))
    return pytorch.packed(files | {entry: json.dumps(tree).encode()})


def with_wide_numbers(files, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1)
    return pytorch.packed(files)


def indented(files):
    text = json.dumps(json.loads(files[pytorch.GRAPH]), indent=2, ensure_ascii=False)
    return files | {pytorch.GRAPH: text.replace("\n", "\r\n").encode()}


REPACKED = {
    "compressed": lambda files, _: pytorch.packed(files, zipfile.ZIP_DEFLATED),
    "zip64": with_wide_numbers,
    "in another folder": lambda files, _: pytorch.packed(
        {f"my models/{k}": x for k, x in files.items()}
    ),
    "with a comment": lambda files, _: pytorch.packed(files)[:-2] + b"\5\0hello",
    "indented": lambda files, _: pytorch.packed(indented(files)),
}


@pytest.mark.parametrize("how", REPACKED)
def test_an_archive_that_was_packed_again_gives_the_same_file(how, tmp_path, monkeypatch):
    repacked = REPACKED[how](pytorch.entries(RECORDED.archive), monkeypatch)
    assert repacked != RECORDED.archive
    assert convert(tmp_path, repacked, "any.name") == convert(tmp_path, RECORDED.archive)


def test_tied_weights_are_counted_and_stored_once(tmp_path):
    matrix = 40 * 40
    report = json.loads(kerf.output("inspect", RECORDED.save(tmp_path), "--json"))
    assert matrix < report["source"]["parameters"] < 2 * matrix
    assert (report["source"]["format"], report["source"]["producer"][:8]) == ("PyTorch", "torch 2.")
    stored = pytorch.entries(RECORDED.archive).values()
    weights = next(data for data in stored if len(data) == 4 * matrix)
    assert convert(tmp_path, RECORDED.archive).count(weights) == 1


def first_weight(edit):
    return edited(WEIGHTS, lambda tree: edit(next(iter(tree["config"].values()))))


def zip_of(*names):
    return pytorch.packed(dict.fromkeys(names, b"{}"))


SAVE = "torch.export.save(torch.export.export(model.eval(), example_inputs)"
REFUSED = {
    "a checkpoint": (lambda: zip_of("m/data.pkl", "m/data/0"), "checkpoint", SAVE),
    "an old checkpoint": (lambda: pickle.dumps({}, protocol=2), "pickle", SAVE),
    "TorchScript": (lambda: zip_of("m/data.pkl", "m/constants.pkl"), "TorchScript", SAVE),
    "torch 2.7": (lambda: zip_of("serialized_exported_program.json"), "2.8 or earlier", SAVE),
    "torch 2.8": (
        lambda: zip_of("m/archive_format", "m/models/model.json", "m/data/weights/model.pt"),
        "2.8 or earlier",
        SAVE,
    ),
    "AOTInductor": (
        lambda: zip_of("m/archive_format", "m/data/aotinductor/a.so"),
        "no graph",
        SAVE,
    ),
    "two programs": (
        lambda: zip_of("m/archive_format", "m/models/encode.json", "m/models/decode.json"),
        "encode, decode",
    ),
    "another zip": (lambda: zip_of("model.onnx"), "unpack it first"),
    "truncated": (lambda: RECORDED.archive[:-40], "truncated"),
    "a pickled weight": (lambda: first_weight(lambda w: w.update(use_pickle=True)), "pickle", SAVE),
    "a missing weight": (lambda: first_weight(lambda w: w.update(path_name="x")), "does not hold"),
    "a weight beyond its entry": (
        lambda: first_weight(lambda w: w["tensor_meta"]["storage_offset"].update(as_int=10**6)),
        "does not hold",
    ),
    "a negative stride": (
        lambda: first_weight(lambda w: w["tensor_meta"]["strides"][0].update(as_int=-1)),
        "does not hold",
    ),
    "a newer schema": (
        lambda: edited(pytorch.GRAPH, lambda tree: tree["schema_version"].update(major=9)),
        "version 9",
    ),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_a_file_that_cannot_be_read_is_told_apart(kind, tmp_path):
    make, *phrases = REFUSED[kind]
    with pytest.raises(kerf.Refused) as refusal:
        convert(tmp_path, make())
    assert [phrase for phrase in phrases if phrase not in str(refusal.value)] == []


def test_an_argument_that_kerf_does_not_know_is_refused(tmp_path):
    def add_argument(tree):
        new = {"name": "transposed", "arg": {"as_bool": True}}
        nodes = tree["graph_module"]["graph"]["nodes"]
        next(node for node in nodes if "linear" in node["target"])["inputs"].append(new)

    with pytest.raises(kerf.Refused, match='its argument "transposed"'):
        convert(tmp_path, edited(pytorch.GRAPH, add_argument))


def test_damage_never_crashes(tmp_path):
    generator, statuses = random.Random(0), set()
    for _ in range(100):
        content = bytearray(RECORDED.archive)
        content[generator.randrange(len(content))] = generator.choice(b'\0\xff"{}[],:-9\\')
        (tmp_path / "model.pt2").write_bytes(content)
        result = kerf.run("inspect", tmp_path / "model.pt2")
        assert "bug in kerf" not in result.stderr + result.stdout
        statuses.add(result.returncode)
    assert statuses == {0, 1}


@pytest.mark.slow
def test_weights_beyond_four_gigabytes(tmp_path):
    with (path := tmp_path / "large.pt2").open("wb") as file:
        file.write(b"PK\3\4")
        file.seek(5 << 30)  # a hole, which takes no room
        with zipfile.ZipFile(file, "w") as archive:
            for name, data in pytorch.entries(RECORDED.archive).items():
                archive.writestr(name, data)
    assert kerf.convert(path) == convert(tmp_path, RECORDED.archive)
