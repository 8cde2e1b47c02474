"""An exported program as the source, with the names that its converted file has."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from onnx import NodeProto, TensorProto, helper

from kerf.errors import UnsupportedError
from kerf.verification.runtimes import Port, gist
from kerf.verification.settings import ANY_SIZE, Array, Bounds
from kerf.verification.source import RefusedError, Session, TooLargeError
from kerf.verification.sources.outline import OTHER, Outline, node
from kerf.verification.sources.program import (
    DTYPES,
    Json,
    Program,
    evaluate,
    names_in,
    only,
    run_node,
)

BFLOAT16 = helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)
KINDS = {
    **dict.fromkeys(
        ["to", "_to_copy", "view", "reshape", "flatten", "squeeze", "unsqueeze"], "Identity"
    ),
    **dict.fromkeys(["clone", "alias", "contiguous", "detach"], "Identity"),
    **dict.fromkeys(["slice", "select", "expand", "permute", "transpose"], "Transpose"),
    **dict.fromkeys(["nonzero", "masked_select", "nms", "_unique2"], "NonZero"),
    **dict.fromkeys(["item", "_local_scalar_dense"], "ConstantOfShape"),
    **dict.fromkeys(["conv1d", "conv2d", "conv3d", "convolution", "linear", "addmm"], "Gemm"),
    **dict.fromkeys(["embedding", "index_select", "gather", "index_copy", "index"], "Gather"),
    **{
        "sym_size": "Shape",
        "cat": "Concat",
        "argmax": "ArgMax",
        "argmin": "ArgMin",
        "topk": "TopK",
    },
}


class PyTorchGraph(Outline):
    oracle, oracle_version = "PyTorch", f"PyTorch {torch.__version__}"

    def __init__(self, model: str | bytes) -> None:
        self.program = program = Program(model)
        self._symbols: dict[str, str] = {}
        self.results = dict(self._results())  # each output's argument
        self.states = {program.targets.get(name, name): name for name in self._written()}
        for name, own in self.states.items():
            self.results.setdefault(f"{name}_next", {"name": own})
        inputs = list(dict.fromkeys([*program.inputs, *self.states]))

        declared = program.graph["tensor_values"]
        ports = {
            name: self._port(name, declared[name])
            for name in [*program.inputs, *declared]
            if name in declared
        }
        ports |= {
            name: Port(name, np.dtype(np.int64), ()) for name in program.graph["sym_int_values"]
        }
        ports |= {name: replace(ports[own], name=name) for name, own in self.states.items()}
        nodes = [
            node("state", "Identity", [name], [own])
            for name, own in self.states.items()
            if name != own
        ]
        nodes += [
            self._node(each, ports)
            for each in program.graph["nodes"]
            if any(names_in(each["outputs"]))
        ]
        nodes += [self._ending(name, nodes) for name in self.results if name not in declared]
        super().__init__(nodes, inputs, list(self.results), ports)

    def _results(self) -> Iterator[tuple[str, Json]]:
        module = self.program.module
        tree = json.loads(module["module_call_graph"][0]["signature"]["out_spec"])[1]
        names = _leaves(tree, None, module.get("treespec_namedtuple_fields", {}))
        for spec, result in zip(
            module["signature"]["output_specs"], module["graph"]["outputs"], strict=True
        ):
            kind, entry = only(spec)
            target = next(
                value for key, value in entry.items() if key != "arg" or kind == "user_output"
            )
            name = next(names) if kind == "user_output" else f"{target}_next"
            if "as_none" not in result:
                yield name, result

    def _written(self) -> list[str]:
        """The inputs and buffers that the signature says are changed, or that a node writes to."""
        program, owners, written = self.program, dict[str, str](), set[str]()

        def follow(graph: Json, owners: dict[str, str]) -> None:
            for each in graph["nodes"]:
                operands = [owners.get(n, n) for n in names_in([e["arg"] for e in each["inputs"]])]
                if "wrap_with" in each["target"]:
                    inner = next(
                        e["arg"]["as_graph"]["graph"]
                        for e in each["inputs"]
                        if "as_graph" in e["arg"]
                    )
                    follow(inner, dict(zip(names_in(inner["inputs"]), operands, strict=False)))
                elif operands and (alias := _alias_of_result(each)):
                    owners |= dict.fromkeys(names_in(each["outputs"]), operands[0])
                    written.update(
                        operands[
                            : alias.is_write and not each["target"].endswith("detach_.default")
                        ]
                    )

        follow(program.graph, owners)
        listed = [*program.weights, *program.inputs]
        return [
            n for n in listed if n in written or f"{program.targets.get(n, n)}_next" in self.results
        ]

    def _port(self, name: str, meta: Json) -> Port:
        dtype, shape, bounds = DTYPES.get(meta["dtype"], torch.float32), list[int | str](), {}
        for axis, size in enumerate(meta["sizes"]):
            if (text := size.get("as_expr", {}).get("expr_str")) is None:
                shape.append(size["as_int"])
            else:
                shape.append(self._symbols.setdefault(text, f"{name}:{axis}"))
                bounds[axis] = self._bounds(text)
        parts = [2] * dtype.is_complex
        return Port(name, _array(torch.zeros((), dtype=dtype)).dtype, (*shape, *parts), bounds)

    def _bounds(self, text: str) -> Bounds:
        symbol = re.match(r"Symbol\('(\w+)'", text)
        known = self.program.json["range_constraints"].get(symbol and symbol[1], {})
        low, high = known.get("min_val") or 0, known.get("max_val") or ANY_SIZE[1]
        return low if low != 2 else 0, high

    def _node(self, each: Json, ports: Mapping[str, Port]) -> NodeProto:
        op, arguments = (
            each["target"].removeprefix("torch.ops."),
            {e["name"]: e["arg"] for e in each["inputs"]},
        )
        reads, name = list(names_in([e["arg"] for e in each["inputs"]])), [*op.split("."), ""][1]
        kind, axis = (
            KINDS.get(name, OTHER),
            arguments.get("dim", {}).get("as_int", -(name == "topk")),
        )
        if name == "index" and any(n in ports and ports[n].dtype.kind == "b" for n in reads[1:]):
            kind = "Compress"
        elif (name == "index" and "as_tensors" not in arguments["indices"]) or (
            kind.startswith("Arg") and "as_int" not in arguments.get("dim", {})
        ):
            kind = OTHER
        return node(op, kind, reads, list(names_in(each["outputs"])), axis=axis)

    def _ending(self, name: str, nodes: Sequence[NodeProto]) -> NodeProto:
        """Writes through views may make an output depend on any tensor before it."""
        has_writes = [
            n for each in nodes if re.search(r"_\.\w+$", each.doc_string) for n in each.output
        ]
        return node(
            "output", "Identity", [*names_in(self.results[name]), *has_writes] or [""], [name]
        )

    def precisions(self) -> Iterator[str]:
        dtypes = {
            DTYPES.get(meta["dtype"]) for meta in self.program.graph["tensor_values"].values()
        }
        if dtypes & {torch.float16, torch.bfloat16}:
            yield "fp16"
        ops = " ".join(each.doc_string for each in self.nodes)
        if ".dequantize" in ops:
            yield "dynamic"
        if re.search(r"\.quantize_per_tensor\.default|fake_quant", ops):
            yield "int8"

    def session(self, inputs: Mapping[str, np.dtype[Any]], outputs: Sequence[str]) -> Session:
        torch.set_num_threads(1)  # so that a fork is safe
        return PyTorchSession(self, outputs)


class PyTorchSession:
    def __init__(self, graph: PyTorchGraph, outputs: Sequence[str]) -> None:
        self._graph, self._outputs = graph, outputs

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        try:
            with torch.no_grad():
                return self._run(feeds)
        except UnsupportedError:
            raise
        except Exception as error:
            raise (TooLargeError if "allocate" in str(error) else RefusedError)(
                gist(error)
            ) from None

    def _run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        """A node is left out if a cut has replaced its results, or has left it without operands."""
        graph, program = self._graph, self._graph.program
        given = {graph.states.get(name, name): x for name, x in feeds.items()}
        declared = program.graph["tensor_values"]
        given_values = {name: _tensor(x, declared.get(name)) for name, x in given.items()}
        values, found = program.weights | given_values, dict(feeds)
        inner = set(self._outputs) - graph.results.keys()
        for each in program.graph["nodes"]:
            if set(self._outputs) <= found.keys():
                break
            if all(name in values for name in names_in([entry["arg"] for entry in each["inputs"]])):
                run_node(each, values)
                values |= given_values
                found |= {
                    name: _array(values[name])
                    for name in names_in(each["outputs"])
                    if name in inner
                }
        return {
            name: found[name] if name in found else _array(evaluate(graph.results[name], values))
            for name in self._outputs
        }


def _alias_of_result(each: Json) -> Any:
    """What the operator's schema says of the memory of its first result; or None."""
    space, name, overload = f"..{each['target']}".split(".")[-3:]
    op = getattr(getattr(torch.ops.aten, name, None), overload, None) if space == "aten" else None
    if not op or not op._schema.returns or not op._schema.arguments[0].alias_info or name == "to":
        return None
    return op._schema.returns[0].alias_info


def _leaves(tree: Json, stem: str | None, tuples: Json) -> Iterator[str]:
    if tree["type"] is None:
        yield stem or "output"
        return
    context = tree["context"] if isinstance(tree["context"], str) else ""
    keys = (
        json.loads(context)
        if context.startswith("[")
        else tuples.get(context, {}).get("field_names", [])
    )
    for index, child in enumerate(tree["children_spec"]):
        key = keys[index] if len(keys) == len(tree["children_spec"]) else None
        if isinstance(key, str):
            yield from _leaves(child, f"{stem}_{key}" if stem else key, tuples)
        else:
            yield from _leaves(child, f"{stem or 'output'}_{index}", tuples)


def _tensor(array: Array, meta: Json | None) -> Any:
    """In the memory order that the program was exported for, which its views rely on."""
    if meta is None:
        return array.item()
    dtype = DTYPES[meta["dtype"]]
    tensor = torch.tensor(array.astype(np.float32) if dtype == torch.bfloat16 else array)
    tensor = (torch.view_as_complex(tensor) if dtype.is_complex else tensor).to(dtype)
    strides = [
        n.get("as_int", (n.get("as_expr", {}).get("hint") or {}).get("as_int", 0))
        for n in meta["strides"]
    ]
    order = sorted(range(tensor.dim()), key=lambda axis: -strides[axis])
    return torch.empty_permuted(tensor.shape, order, dtype=dtype).copy_(tensor)


def _array(value: Any) -> Array:
    tensor = torch.as_tensor(value, dtype=torch.float64 if isinstance(value, float) else None)
    if tensor.dtype == torch.bfloat16:
        return np.asarray(tensor.float().numpy(), BFLOAT16)
    return np.array(
        (torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor)
        .resolve_neg()
        .numpy()
    )
