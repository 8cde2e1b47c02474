"""A source of another format, as an ONNX graph that is only looked at.

Verification chooses inputs and judges outputs by a few kinds of node, such as a lookup in a table
or an arg max. In an outline those have ONNX's names and operands, and the rest only link them.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from onnx import NodeProto, ValueInfoProto, helper

from kerf.verification.runtimes import Port
from kerf.verification.source import OUTLINE, Graph

OTHER = "Other"


def node(
    op: str, kind: str, reads: Sequence[str], writes: Sequence[str], **attributes: Any
) -> NodeProto:
    return helper.make_node(kind, reads, writes, doc_string=op, domain=OUTLINE, **attributes)


class Outline(Graph):
    def __init__(
        self,
        nodes: Sequence[NodeProto],
        inputs: Sequence[str],
        outputs: Sequence[str],
        ports: Mapping[str, Port],
    ) -> None:
        given, taken = ([ValueInfoProto(name=n) for n in names] for names in (inputs, outputs))
        super().__init__(helper.make_model(helper.make_graph(nodes, "outline", given, taken)))
        self._ports = ports

    def port(self, name: str) -> Port | None:
        return self._ports.get(name)
