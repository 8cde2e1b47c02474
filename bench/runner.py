"""A .tflite file on ai-edge-litert, with one thread, fed in the layout that it asks for."""

import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.typing import NDArray

Array = NDArray[Any]
MOVERS = ("TRANSPOSE", "GATHER", "GATHER_ND")


def channels_last(array: Array) -> Array:
    return np.moveaxis(array, 1, -1) if array.ndim >= 3 else array


def error_share(actual: Array, expected: Array) -> float:
    if actual.shape != expected.shape:
        return float("inf")
    return float(np.abs(actual - expected).max() / np.ptp(expected))


class Runner:
    def __init__(self, path: Path, inputs: dict[str, Array], delegate: bool = True) -> None:
        kernels = (
            OpResolverType.BUILTIN if delegate else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        )
        self.interpreter = Interpreter(
            str(path), num_threads=1, experimental_op_resolver_type=kernels
        )
        self.turned: list[str] = []  # the inputs that the file takes channels-last
        self.fixed: list[str] = []  # and those whose shape it fixes
        self.feeds: dict[int, Array] = {}
        for detail, (name, array) in zip(
            self.interpreter.get_input_details(), inputs.items(), strict=True
        ):
            if -1 in detail["shape_signature"]:
                self.interpreter.resize_tensor_input(detail["index"], array.shape)
            else:
                self.fixed.append(name)
            if name in self.fixed and tuple(detail["shape"]) != array.shape:
                self.turned.append(name)
                array = channels_last(array)
            self.feeds[detail["index"]] = np.ascontiguousarray(array, detail["dtype"])
        self.interpreter.allocate_tensors()
        self.run_ms()

    def run_ms(self) -> float:
        """The thread's processor time, which other work on the machine disturbs least."""
        for index, array in self.feeds.items():
            self.interpreter.set_tensor(index, array)
        start = time.thread_time()
        self.interpreter.invoke()
        return 1000 * (time.thread_time() - start)

    def run(self, inputs: dict[str, Array]) -> list[Array]:
        """On other inputs, which must be in the file's own layout."""
        self.feeds = dict(zip(self.feeds, inputs.values(), strict=True))
        self.run_ms()
        return self.outputs()

    def outputs(self) -> list[Array]:
        return [
            self.interpreter.get_tensor(d["index"]) for d in self.interpreter.get_output_details()
        ]

    def moved_bytes(self) -> int:
        """What transposes and gathers write. Only without the delegate are all sizes known."""
        tensors = {detail["index"]: detail for detail in self.interpreter.get_tensor_details()}
        results = [tensors[op["outputs"][0]] for op in self._ops() if op["op_name"] in MOVERS]
        return sum(int(np.prod(t["shape"])) * np.dtype(t["dtype"]).itemsize for t in results)

    def ops_outside_xnnpack(self) -> Counter[str]:
        """A delegate's node stands for all that lie between its inputs and its outputs."""
        ops = [op for op in self._ops() if op["op_name"] != "DELEGATE"]
        producers = {tensor: op for op in ops for tensor in op["outputs"]}
        delegated = set()
        for part in (op for op in self._ops() if op["op_name"] == "DELEGATE"):
            pending, seen = list(part["outputs"]), set(part["inputs"])
            while pending:
                tensor = pending.pop()
                if tensor not in seen and tensor in producers:
                    seen.add(tensor)
                    delegated.add(producers[tensor]["index"])
                    pending += list(producers[tensor]["inputs"])
        return Counter(op["op_name"] for op in ops if op["index"] not in delegated)

    def _ops(self) -> list[dict[str, Any]]:
        return list(self.interpreter._get_ops_details())
