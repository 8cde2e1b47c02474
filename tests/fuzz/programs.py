"""What the fuzzer of exported programs starts from: the recorded ones, an output at a time."""

import json
import random
import re
import zipfile

from support import pytorch
from support.models import random as random_floats

UNREAD = ("requires_grad", "device", "layout", "kind", "metadata", "is_hop_single_tensor_return")
MOST_BYTES, SAMPLED = 12_000, 200


def _compact(tree):
    return json.dumps(tree, separators=(",", ":")).encode()


def _names(tree):
    return set(re.findall(r'name": "(\w+)"', json.dumps(tree)))


def _part(program, index):
    module = program["graph_module"]
    graph, signature = module["graph"], module["signature"]
    needed, nodes = _names(graph["outputs"][index]), []
    for node in reversed(graph["nodes"]):
        if _names(node["outputs"]) & needed or re.search(r"_\.\w+$", node["target"]):
            nodes.insert(0, node)
            needed |= _names([entry["arg"] for entry in node["inputs"]]) | _names(node["outputs"])
    inputs = [i for i, argument in enumerate(graph["inputs"]) if _names(argument) & needed]
    graph = {
        "inputs": [graph["inputs"][i] for i in inputs],
        "outputs": [graph["outputs"][index]],
        "nodes": nodes,
        **{
            key: {k: x for k, x in graph[key].items() if k in needed}
            for key in ("tensor_values", "sym_int_values")
        },
    }
    signature = {
        "input_specs": [signature["input_specs"][i] for i in inputs],
        "output_specs": [signature["output_specs"][index]],
    }
    return program | {"graph_module": {"graph": graph, "signature": signature}}


def _parsed(text):
    return json.loads(
        text, object_hook=lambda member: {k: x for k, x in member.items() if k not in UNREAD}
    )


def _parts(name):
    files = pytorch.entries(pytorch.load(name).archive)
    program, weights = _parsed(files[pytorch.GRAPH]), {}
    for path in (path for path in files if path.endswith("config.json")):
        weights |= {k: x | {"path_name": "all"} for k, x in _parsed(files[path])["config"].items()}
    for index in range(len(program["graph_module"]["graph"]["outputs"])):
        part = _compact(_part(program, index))
        used = {k: x for k, x in weights.items() if json.dumps(k).encode() in part}
        yield b"\0".join(
            [part, _compact({"config": used}), random_floats(256 * bool(used)).tobytes()]
        )


def seeds(is_short):
    names = pytorch.names()
    names = random.Random(0).sample(names, len(names) // 8) if is_short else names
    parts = [part for name in names for part in _parts(name) if len(part) <= MOST_BYTES]
    files = pytorch.entries(pytorch.load("named_outputs").archive)
    archives = [pytorch.packed(files, how) for how in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)]
    return archives + (parts[:SAMPLED] if is_short else parts)
