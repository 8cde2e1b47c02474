"""A finished graph, with what is needed to check it."""

from dataclasses import dataclass, replace

import numpy as np
import onnx

from .conditioning import magnitude
from .graph import Graph, is_static


def _declared_size(size):
    """Sizes that vary between runs become symbols, which are equal where the sizes are."""
    return size if is_static(size) else "n" + "_".join(map(str, size))


@dataclass(frozen=True)
class Case:
    graph: Graph
    outputs: list
    usable: list  # the values that could be outputs, oldest first
    flags: tuple = ()
    cuts: tuple = ()  # values that are fed instead of computed
    mode: tuple = ()  # the flags that quantize it

    def _needed(self):
        needed = set(self.outputs)
        for value in reversed(self.graph.values):
            if value in needed and value not in self.cuts:
                needed.update(value.operands)
        return [value for value in self.graph.values if value in needed]

    def _inputs(self):
        return [x for x in self._needed() if x in self.cuts or not (x.node or x.constant)]

    def model(self):
        inputs = self._inputs()
        return self.graph.model(
            [value for value in self._needed() if value not in inputs],
            [value.declare(map(_declared_size, value.shape)) for value in inputs],
            [value.declare() for value in self.outputs],
        )

    def feeds(self):
        inputs = self._inputs()
        return [{x.name: x.runs[run] for x in inputs} for run in range(self.graph.run_count)]

    def greatest_angle(self):
        sines = (x for x in self._needed() if x.node and x.node.op_type in ("Sin", "Cos"))
        return max((magnitude(run) for x in sines for run in x.operands[0].runs), default=0)

    def simplifications(self):
        """Cases with less in them, the boldest first."""
        computed = [value for value in self._needed() if value in self.usable and value.node]
        computed = [value for value in computed if value not in self.cuts]
        if self.flags:
            yield replace(self, flags=())
        for value in computed:
            if [value] != self.outputs:
                yield replace(self, outputs=[value])
        for value in self.outputs if len(self.outputs) > 2 else []:
            yield replace(self, outputs=[other for other in self.outputs if other is not value])
        for value in reversed(computed):
            if value not in self.outputs and len(value.node.output) == 1:
                yield replace(self, cuts=(*self.cuts, value))

    def __str__(self):
        graph = self.model().graph
        graph.ClearField("initializer")
        lines = [f"opset {self.graph.opset} {' '.join(self.flags + self.mode)}"]
        for value in self._needed():
            if value.constant or value.steers:
                runs = value.runs[: 1 if value.constant else None]
                texts = (np.array2string(array.ravel(), 1000, 4, threshold=14) for array in runs)
                lines.append(f"{value.name}{list(value.shape)} = {', then '.join(texts)}")
        return "\n".join([onnx.printer.to_text(graph), *lines])
