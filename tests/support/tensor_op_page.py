"""Read the declarations of the tensor API's ops, and print docs/tensor-ops.md from them."""

import functools
import subprocess
from dataclasses import dataclass

from . import kerf

INTRODUCTION = """# Tensor ops

The ops of the [tensor API](tensors.md), with their arguments in order. In C each has this name. In
Python most are functions of `kerf`, and the rest are operators, layers, or parts of `compile`.

The arguments in **bold** share one dtype, which must be among those listed. After `=` comes what
omitting an argument means. *Floats* are float32, float16 and bfloat16. `make operators` writes this
page from the declarations that kerf checks each call against.

| Op | Arguments | Dtypes | Result |
|---|---|---|---|
"""

FLOATS = ("float32", "float16", "bfloat16")


@dataclass(frozen=True)
class Parameter:
    name: str
    has_dtype: bool
    fallback: str  # empty if it is required


@dataclass(frozen=True)
class Declaration:
    parameters: tuple
    dtypes: tuple
    summary: str


def _parameter(text):
    name, _, fallback = text.partition("=")
    return Parameter(name.removeprefix("*"), name.startswith("*"), fallback)


@functools.cache
def declarations():
    listing = subprocess.check_output([kerf.PROGRAM.with_name("list_tensor_ops")], text=True)
    rows = (line.split("\t") for line in listing.splitlines())
    return {
        name: Declaration(
            tuple(map(_parameter, parameters.split(","))), tuple(dtypes.split(",")), summary
        )
        for name, parameters, dtypes, summary in rows
    }


def _parameter_text(parameter):
    name = f"**{parameter.name}**" if parameter.has_dtype else parameter.name
    return f"{name}={parameter.fallback}" if parameter.fallback else name


def _dtypes_text(dtypes):
    if dtypes == declarations()["cast"].dtypes:
        return "any"
    if set(FLOATS) <= set(dtypes):
        dtypes = ["floats", *(dtype for dtype in dtypes if dtype not in FLOATS)]
    return ", ".join(dtypes)


def page():
    return INTRODUCTION + "".join(
        f"| `{name}` | {', '.join(map(_parameter_text, op.parameters))} "
        f"| {_dtypes_text(op.dtypes)} | {op.summary} |\n"
        for name, op in declarations().items()
    )


if __name__ == "__main__":
    print(page(), end="")
