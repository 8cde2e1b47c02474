"""An archive of torch.export.save, run node by node on PyTorch's own operators.

torch.export.load would unpickle parts of it, and needs the classes of its inputs and outputs.
"""

import io
import json
import math
import operator
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import torch

from kerf.errors import UnsupportedError
from kerf.verification.runtimes import require

Json = dict[str, Any]

DTYPES = {
    **{1: torch.uint8, 2: torch.int8, 3: torch.int16, 4: torch.int32, 5: torch.int64},
    **{6: torch.float16, 7: torch.float32, 8: torch.float64, 9: torch.complex32},
    **{10: torch.complex64, 11: torch.complex128, 12: torch.bool, 13: torch.bfloat16},
    28: torch.uint16,
}
FORMATS = {1: "contiguous_format", 2: "channels_last", 3: "channels_last_3d", 4: "preserve_format"}
NAMESPACES = {  # and the module that registers the operators of each
    "aten": "torch",
    "quantized_decomposed": "torch.ao.quantization.fx._decomposed",
    "torchvision": "torchvision",
    "transformers": "transformers.integrations.moe",
}
USE_FILES = ("from_file", "save")
ARITHMETIC = (
    *("abs", "add", "and_", "ceil", "eq", "floor", "floordiv", "ge", "gt", "le", "lshift", "lt"),
    *("mod", "mul", "ne", "neg", "not_", "or_", "pos", "pow", "rshift", "sub", "truediv", "trunc"),
)
WEIGHT_KEYS = ("parameter_name", "buffer_name", "tensor_constant_name")


def only(union: Json) -> tuple[str, Any]:
    (item,) = union.items()
    return item


def names_in(argument: Any) -> Iterator[str]:
    """Of the tensors and computed numbers in an argument or a list of them."""
    if isinstance(argument, list):
        for item in argument:
            yield from names_in(item)
    elif isinstance(argument, dict) and "as_graph" not in argument:
        for key, value in argument.items():
            yield from [value] if key in ("name", "as_name") else names_in(value)


class Program:
    def __init__(self, model: str | bytes) -> None:
        self._zip = zipfile.ZipFile(io.BytesIO(model) if isinstance(model, bytes) else model)
        path = next((n for n in self._zip.namelist() if "models/" in n and n.endswith(".json")), "")
        if not path:
            raise ValueError("it is a zip archive, but not one that torch.export.save wrote")
        self._folder, _, name = path.removesuffix(".json").rpartition("models/")
        self.json = json.loads(self._zip.read(path))
        self.module = self.json["graph_module"]
        self.graph = self.module["graph"]
        stored = self._weights(name, "weights") | self._weights(name, "constants")

        self.weights: dict[str, torch.Tensor] = {}  # by the graph's names
        self.targets: dict[str, str] = {}  # the signature's name for each of those
        self.inputs: list[str] = []
        for kind, entry in map(only, self.module["signature"]["input_specs"]):
            if kind == "user_input":
                self.inputs += names_in(entry["arg"])
            elif target := next((entry[key] for key in WEIGHT_KEYS if key in entry), None):
                self.weights[entry["arg"]["name"]] = stored[target]
                self.targets[entry["arg"]["name"]] = target

    def _weights(self, program: str, kind: str) -> dict[str, torch.Tensor]:
        folder, tensors = f"{self._folder}data/{kind}/", {}
        read = cache(lambda path: bytearray(self._zip.read(folder + path)))
        for name, entry in json.loads(read(f"{program}_{kind}_config.json"))["config"].items():
            if entry["use_pickle"]:
                raise ValueError(f'its weight "{name}" is a pickle')
            meta, data = entry["tensor_meta"], read(entry["path_name"])
            sizes, strides = ([n["as_int"] for n in meta[key]] for key in ("sizes", "strides"))
            dtype = DTYPES[meta["dtype"]]
            tensors[name] = (
                torch.frombuffer(data, dtype=dtype).as_strided(
                    sizes, strides, meta["storage_offset"]["as_int"]
                )
                if data
                else torch.zeros(sizes, dtype=dtype)
            )
        return tensors


def evaluate(argument: Json, values: Mapping[str, Any]) -> Any:
    kind, value = only(argument)
    match kind:
        case "name" | "as_name":
            return values[value]
        case "as_tensor" | "as_sym_int" | "as_sym_float" | "as_sym_bool" | "as_optional_tensor":
            return evaluate(value, values)
        case (
            "as_tensors" | "as_optional_tensors" | "as_sym_ints" | "as_sym_floats" | "as_sym_bools"
        ):
            return [evaluate(item, values) for item in value]
        case "as_none":
            return None
        case "as_float":
            return float(value)
        case "as_floats":
            return list(map(float, value))
        case "as_complex":
            return complex(float(value["real"]), float(value["imag"]))
        case "as_scalar_type":
            return DTYPES[value]
        case "as_memory_format":
            return getattr(torch, FORMATS[value])
        case "as_layout":
            return torch.strided
        case "as_device":
            return torch.device("cpu")
        case "as_graph":
            return lambda *arguments: _call(value["graph"], arguments)
    return value


def run_node(node: Json, values: dict[str, Any]) -> None:
    named = [(entry, evaluate(entry["arg"], values)) for entry in node["inputs"]]
    function = _function(node["target"])
    if schema := getattr(function, "_schema", None):  # only a run of the first may go by position
        order = [a.name for a in schema.arguments if not a.kwarg_only]
        count = sum(entry["name"] == name for (entry, _), name in zip(named, order, strict=False))
    else:
        count = len(named)
    result = function(*(x for _, x in named[:count]), **{e["name"]: x for e, x in named[count:]})
    is_list = isinstance(result, list | tuple)
    outputs = [name for output in node["outputs"] for name in list(names_in(output)) or [""]]
    values.update(zip(outputs, result if is_list else [result], strict=False))


def _call(graph: Json, arguments: Sequence[Any]) -> list[Any]:
    pairs = zip(graph["inputs"], arguments, strict=True)
    values = {name: value for argument, value in pairs for name in names_in(argument)}
    for node in graph["nodes"]:
        run_node(node, values)
    return [evaluate(result, values) for result in graph["outputs"]]


def _while(condition: Any, body: Any, state: list[Any], others: list[Any]) -> list[Any]:
    while condition(*state, *others)[0]:
        state = body(*state, *others)
    return state


def _scan(step: Any, state: list[Any], stacks: list[Any], others: list[Any]) -> list[Any]:
    rows, count = [], len(state)
    for row in zip(*stacks, strict=True):
        results = step(*state, *row, *others)
        state = results[:count]
        rows.append(results[count:])
    return state + [torch.stack(column) for column in zip(*rows, strict=True)]


def _autocast(
    _device: str, dtype: Any, is_on: bool, _cache: bool, body: Any, *arguments: Any
) -> Any:
    with torch.autocast("cpu", dtype, is_on):
        return body(*arguments)


CONTROL: dict[str, Callable[..., Any]] = {
    "cond": lambda condition, then, otherwise, operands: (then if condition else otherwise)(
        *operands
    ),
    "while_loop": _while,
    "scan": _scan,
    "map_impl": lambda step, stacks, others: _scan(step, [], stacks, others),
    "wrap_with_autocast": _autocast,
    "wrap_with_set_grad_enabled": lambda _, body, *arguments: body(*arguments),
}


@cache
def _function(target: str) -> Any:
    match target.split("."):
        case ["torch", "ops", "higher_order", name] if name in CONTROL:
            return CONTROL[name]
        case ["torch", "ops", space, name, overload] if (
            space in NAMESPACES and name not in USE_FILES
        ):
            require(NAMESPACES[space])
            return getattr(getattr(getattr(torch.ops, space), name), overload)
        case ["_operator" | "math" as module, name] if name in ARITHMETIC:
            return getattr(math if module == "math" else operator, name)
        case ["torch", name] if "sym_" in name:
            return getattr(torch, name)
    raise UnsupportedError(f"verify does not run the operator {target}")
