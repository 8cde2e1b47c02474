"""Seeded random arguments for the ops of the tensor API."""

import math
import random
from dataclasses import dataclass

import ml_dtypes
import numpy as np


def is_float(dtype):
    return "float" in dtype


@dataclass(eq=False)
class Operand:
    """A tensor among the arguments. A bfloat16 one is held as float32."""

    array: np.ndarray
    dtype: str
    static_axes: tuple = ()  # those that stay fixed even in a function with dynamic sizes
    stands_for_length: bool = False  # the argument is its `shape[0]`

    def for_numpy(self):
        if self.stands_for_length:
            return len(self.array)
        return self.array.astype(np.float64) if is_float(self.dtype) else self.array


def substitute(argument, replace):
    """The argument with `replace(operand)` for each operand, however deep."""
    if isinstance(argument, list | tuple):
        return type(argument)(substitute(item, replace) for item in argument)
    if isinstance(argument, slice):
        return slice(*substitute((argument.start, argument.stop, argument.step), replace))
    return replace(argument) if isinstance(argument, Operand) else argument


class Draw(random.Random):
    """Choices for one case. Tame ones have no empty tensors, huge integers or computed sizes."""

    def __init__(self, op, dtype, seed, tame=False):
        super().__init__(f"{op} {dtype} {seed}")
        self.dtype, self.tame, self.operands = dtype, tame, []

    def chance(self, odds=0.5):
        return self.random() < odds

    def length(self, least=0):
        return 0 if not least and not self.tame and self.chance(0.06) else self.randint(1, 5)

    def shape(self, least_rank=0, least_size=0):
        return [self.length(least_size) for _ in range(self.randint(least_rank, 4))]

    def part_of(self, shape):
        """A shape that broadcasts to this one."""
        kept = shape[self.randint(0, len(shape)) :] if self.chance(0.3) else shape
        return [1 if self.chance(0.25) else size for size in kept]

    def axis(self, rank):
        return self.randrange(-rank, rank)

    def axes(self, rank):
        chosen = self.sample(range(rank), self.randint(0, rank))
        return tuple(axis - rank * self.chance() for axis in chosen)

    def number(self, dtype=None):
        dtype = dtype or self.dtype
        if dtype == "bool":
            return self.chance()
        if is_float(dtype):  # halves make ties
            return self.randint(-6, 6) / 2 if self.chance(0.3) else self.gauss(0, 2)
        limits = np.iinfo(dtype)
        if self.tame or self.chance(0.7):
            return self.randint(max(limits.min, -9), 9)
        near_limits = [limits.min, limits.min + 1, limits.max - 1, limits.max]
        return self.choice([*near_limits, self.randint(limits.min, limits.max)])

    def rounded(self, values, dtype=None):
        dtype = dtype or self.dtype
        if dtype == "bfloat16":
            return np.array(values, ml_dtypes.bfloat16).astype(np.float32)
        return np.array(values, dtype)

    def operand(self, values, dtype=None, **traits):
        self.operands.append(Operand(self.rounded(values, dtype), dtype or self.dtype, **traits))
        return self.operands[-1]

    def tensor(self, shape, dtype=None, number=None, **traits):
        values = [number() if number else self.number(dtype) for _ in range(math.prod(shape))]
        return self.operand(self.rounded(values, dtype).reshape(shape), dtype, **traits)

    def data(self, shape, number=None):
        """A tensor, or at times a Python number."""
        if self.chance(0.2):
            return self.rounded((number or self.number)()).item()
        return self.tensor(shape, number=number)

    def size(self, value):
        """The integer itself, a tensor that holds it, or the length of a tensor."""
        if self.tame or self.chance(0.7):
            return value
        if value >= 0 and self.chance():
            return self.operand(np.zeros(value), "float32", stands_for_length=True)
        return self.operand(value, self.choice(["int32", "int64"]))

    def sizes(self, values):
        return [self.size(value) for value in values]
