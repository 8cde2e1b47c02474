"""What a case is made of. A size that is a letter is dynamic."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch.utils import _pytree as pytree

CASES = {}
SIZES = ({"n": 5, "m": 6}, {"n": 8, "m": 11}, {"n": 3, "m": 4})


@dataclass(frozen=True)
class Input:
    shape: tuple
    draw: Callable

    def sample(self, sizes):
        return self.draw([sizes.get(size, size) for size in self.shape])

    def dynamic_axes(self, dims):
        dynamic = {i: size for i, size in enumerate(self.shape) if isinstance(size, str)}
        return {i: dims.get(size, torch.export.Dim.DYNAMIC) for i, size in dynamic.items()} or None


def reals(*shape, dtype=torch.float32):
    return Input(shape, lambda sizes: torch.randn(sizes, dtype=dtype))


def between(low, high, *shape):
    return Input(shape, lambda sizes: torch.rand(sizes) * (high - low) + low)


def integers(low, high, *shape, dtype=torch.int64):
    return Input(shape, lambda sizes: torch.randint(low, high, sizes, dtype=dtype))


def flags(*shape):
    return Input(shape, lambda sizes: torch.rand(sizes) > 0.5)


def fixed(values):
    return Input((), lambda _: torch.tensor(values))


def _is_unsavable(result):
    return type(result).__module__ == "torch.return_types"


class Function(torch.nn.Module):
    """Layers become the first arguments of the function."""

    def __init__(self, function, layers):
        super().__init__()
        self.function, self.layers = function, torch.nn.ModuleList(layers)
        for name, tensor in self.state_dict().items():
            if tensor.is_floating_point() and tensor.numel() and tensor.min() == tensor.max():
                tensor.add_(torch.rand_like(tensor) - (0 if name.endswith("var") else 0.5))

    def forward(self, *inputs):
        results = self.function(*self.layers, *inputs)
        return pytree.tree_map(
            lambda x: tuple(x) if _is_unsavable(x) else x, results, is_leaf=_is_unsavable
        )


@dataclass(frozen=True)
class Case:
    build: Callable
    inputs: tuple
    sizes: tuple
    dims: dict = field(default_factory=dict)  # by letter, in place of Dim.DYNAMIC
    writes: tuple = ()  # the buffers and inputs that it changes
    decomposes: bool = True
    keeps_lines: bool = False
    notes: dict = field(default_factory=dict)  # for the tests


def case(*inputs, layers=list, sizes=None, training=False, notes=None, **options):
    is_dynamic = any(spec.dynamic_axes({}) for spec in inputs)
    runs = sizes or (SIZES if is_dynamic else ({},))

    def register(function):
        def build():
            return Function(function, layers()).train(training)

        assert function.__name__ not in CASES
        CASES[function.__name__] = Case(build, inputs, runs, notes=notes or {}, **options)

    return register
