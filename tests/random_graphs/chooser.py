"""The random choices that steps share, and the spellings that vary with the opset."""

import random

import numpy as np

from .graph import Graph, at, is_static, require

OPSETS = [9, 10, 11, 13, 13, 14, 17, 17, 18, 18, 19, 19, 20, 21, 22, 23]


class Chooser(Graph):
    def __init__(self, seed):
        self.random = random.Random(seed)
        super().__init__(self.one(*OPSETS), self.one(1, 1, 1, 1, 3, 3), np.random.default_rng(seed))
        self.pool = []  # the values that steps may use
        # With few distinct sizes, a mix-up of axes gives wrong numbers instead of an error.
        self.sizes = [self.one(2, 3, 4, 4, 5, 6, 8, 12) for _ in range(self.one(1, 2, 4))]

    def one(self, *options):
        return self.random.choice(options)

    def between(self, low, high):
        require(low <= high)
        return self.random.randint(low, high)

    def chance(self, probability):
        return self.random.random() < probability

    def shuffled(self, items):
        return self.random.sample(list(items), len(items))

    def size(self):
        return 1 if self.chance(0.15) else self.one(*self.sizes)

    def divisor(self, size):
        require(is_static(size) and size > 0)
        return self.one(*(n for n in range(1, size + 1) if size % n == 0))

    def axis(self, x):
        return self.between(0, x.rank - 1)

    def axes(self, x):
        count = min(self.between(1, x.rank), self.between(1, x.rank))
        return self.random.sample(range(x.rank), count)

    def spell(self, axis, rank):
        """An axis, counted from either end."""
        return axis - rank if self.opset >= 11 and self.chance(0.3) else axis

    def near(self, number):
        """A pattern's constant, now and then just wrong enough to show."""
        return number * self.one(0.98, 1.01, 1.1, -1.0) if self.chance(0.07) else number

    def array(self, shape, dtype=np.float32, scale=1.0):
        if np.dtype(dtype).kind == "f":
            return np.asarray(self.generator.standard_normal(shape) * scale, dtype)
        low, high = (0, 2) if np.dtype(dtype) == bool else (-9, 10)
        return np.asarray(self.generator.integers(low, high, shape), dtype)

    def positive(self, shape):
        return np.asarray(self.generator.uniform(0.5, 2, shape), np.float32)

    def fed(self, shape, dtype=np.float32, scale=1.0):
        shapes = ([at(size, run) for size in shape] for run in range(self.run_count))
        return self.input([self.array(sizes, dtype, scale) for sizes in shapes])

    def tensor(self, shape, dtype=np.float32, scale=1.0, fed=0.1):
        """A constant, or else a new input."""
        if is_static(*shape) and not self.chance(fed):
            return self.constant(self.array(shape, dtype, scale))
        return self.fed(shape, dtype, scale)

    def broadcastable(self, shape):
        """A shape that broadcasts to the given one."""
        share = self.one(0, 0.3, 0.6, 1)
        shape = [size if self.chance(share) else 1 for size in shape]
        return shape[self.one(0, self.between(0, len(shape))) :]

    def operand(self, items, dtype=np.int64, fed=0.1):
        """A list of numbers, known either now or only at run time."""
        if not any(isinstance(item, tuple) for item in items) and not self.chance(fed):
            return self.constant(np.array(items, dtype))
        runs = [[at(item, run) for item in items] for run in range(self.run_count)]
        return self.input(np.array(runs, dtype), steers=True)

    def size_of(self, x, axis):
        """An int if the size is static, or else mostly; otherwise read from Shape, as a list."""
        if is_static(x.shape[axis]) and self.chance(0.85):
            return x.shape[axis]
        if self.opset >= 15 and self.chance(0.3):
            return self.op("Shape", x, start=axis % x.rank, end=axis % x.rank + 1)
        if self.chance(0.5):
            return self.op("Gather", self.op("Shape", x), [axis])
        return self.with_axes("Unsqueeze", self.op("Gather", self.op("Shape", x), axis), [0])

    def sizes_of(self, x, axes):
        return [self.size_of(x, axis) for axis in axes]

    def arithmetic(self, op, a, b):
        """Add or Mul of two results of `size_of`."""
        if is_static(a, b):
            return a + b if op == "Add" else a * b
        return self.op(op, *([size] if is_static(size) else size for size in (a, b)))

    def size_list(self, sizes):
        if is_static(*sizes):
            return self.operand(sizes, fed=0.02)
        return self.op("Concat", *([size] if is_static(size) else size for size in sizes), axis=0)

    def either_way(self, op, a, b):
        return self.op(op, *self.shuffled([a, b]))

    def with_axes(self, op, x, axes, **attributes):
        if self.opset >= (18 if op.startswith("Reduce") and op != "ReduceSum" else 13):
            return self.op(op, x, axes, **attributes)
        return self.op(op, x, axes=axes, **attributes)

    def reshape(self, x, sizes):
        return self.op("Reshape", x, self.size_list(sizes))

    def transpose(self, x, *perm):
        return self.op("Transpose", x, perm=perm)

    def slice(self, x, starts, ends, axes, steps=None):
        if self.opset >= 10:
            return self.op("Slice", x, starts, ends, axes, steps)
        require(steps is None)
        return self.op("Slice", x, starts=starts, ends=ends, axes=axes)

    def split(self, x, axis, sizes):
        if self.opset >= 13:
            return self.ops(len(sizes), "Split", x, self.operand(sizes, fed=0.03), axis=axis)
        return self.ops(len(sizes), "Split", x, split=sizes, axis=axis)

    def clip(self, x, low, high):
        if self.opset >= 11:
            return self.op("Clip", x, low, high)
        return self.op("Clip", x, min=low, max=high)

    def pad(self, x, amounts, mode="constant", fill=None):
        if self.opset >= 11:
            return self.op("Pad", x, amounts, fill, mode=mode)
        return self.op(
            "Pad", x, pads=amounts, mode=mode, value=None if fill is None else float(fill)
        )
