"""The interface that a converted file must have, given its source and the flags."""

import argparse

import numpy as np

from . import models

# What a LiteRT file has in place of the types that Android's APIs lack, by their names.
APP_TYPES = dict.fromkeys(["float16", "bfloat16", "float64"], "float32")
APP_TYPES |= {"uint16": "int32", "uint32": "int64", "uint64": "int64"}


def retyped(array, dtype):
    """The array in this dtype, if one of the two stands in for the other."""
    array = np.asarray(array)
    pair = array.dtype.name, np.dtype(dtype).name
    with np.errstate(over="ignore"):
        return array.astype(dtype) if {pair, pair[::-1]} & APP_TYPES.items() else array


class Interface:
    def __init__(self, model, flags=(), has_int64=True, has_app_types=False):
        parser = argparse.ArgumentParser(allow_abbrev=False)
        parser.add_argument("--shape", action="append", default=[])
        parser.add_argument("--dim", action="append", default=[])
        parser.add_argument("--channels-last", action="append", nargs="?", default=[])
        parser.add_argument("--io-type", default="float32")
        parser.add_argument("--keep-io-types", action="store_true")
        options, _ = parser.parse_known_args([str(flag) for flag in flags])

        self.dtypes = {np.dtype("float32"): np.dtype(options.io_type)}
        if not has_int64:
            self.dtypes[np.dtype("int64")] = np.dtype("int32")
        self.app_types = {
            own: usable
            for own, usable in APP_TYPES.items()
            if has_app_types and not options.keep_io_types and (has_int64 or usable != "int64")
        }
        self.inputs = models.inputs(model)
        self.outputs = list(model.graph.output)
        self.size_flags = [f"--shape={flag}" for flag in options.shape]
        self.size_flags += [f"--dim={flag}" for flag in options.dim]
        self.shapes = {
            name: [size if ".." in size else int(size) for size in sizes.split(",") if size]
            for name, sizes in (flag.rsplit("=", 1) for flag in options.shape)
        }
        self.symbols = {
            name: int(size)
            for name, size in (flag.rsplit("=", 1) for flag in options.dim)
            if ".." not in size
        }
        for value in self.inputs:
            # Fixing a shape fixes its symbols in the other inputs too.
            declared, fixed = models.declared_shape(value) or [], self.shapes.get(value.name, [])
            for dim, size in zip(declared, fixed, strict=False):
                if dim and isinstance(dim, str):
                    self.symbols[dim] = size

        everything = [value.name for value in self.inputs + self.outputs]
        self.channels_last = {
            name
            for names in options.channels_last
            for name in (names.split(",") if names else everything)
        }

    @classmethod
    def on(cls, target, model, flags=()):
        has_int64 = getattr(target, "HAS_INT64", True)
        return cls(model, flags, has_int64, getattr(target, "HAS_APP_TYPES", False))

    def _axes(self, name, rank):
        if name in self.channels_last and rank >= 3:
            return [0, *range(2, rank), 1]
        return list(range(rank))

    def arrange(self, name, array):
        """An array in the source's axis order, put in the file's."""
        return np.transpose(array, self._axes(name, np.ndim(array)))

    def narrow(self, array):
        """An expected output as int32, if the file has that for int64 and the numbers fit."""
        if array.dtype == np.int64 and array.dtype in self.dtypes:
            narrowed = array.astype(self.dtypes[array.dtype])
            return narrowed if np.array_equal(narrowed, array) else array
        return array

    def restore(self, outputs, expected):
        """The outputs in the source's dtypes, where the file has others for apps' sake."""
        return [
            retyped(got, want.dtype) if want.dtype.name in self.app_types else got
            for got, want in zip(outputs, expected, strict=True)
        ]

    def _assert_kept(self, value, tensor, may_become_static):
        dtype = models.declared_dtype(value)
        if dtype is not None and tensor.dtype != np.float64:  # which stays if its digits count
            dtype = self.app_types.get(np.dtype(dtype).name, dtype)
        dtype = dtype if dtype is None else self.dtypes.get(np.dtype(dtype), dtype)
        assert dtype is None or tensor.dtype == dtype, f"{value.name} changed its dtype"
        declared = self.shapes.get(value.name, models.declared_shape(value))
        if declared is None:
            return
        assert len(tensor.shape) == len(declared), f"{value.name} changed its rank"
        expected = []
        for axis, stored in zip(self._axes(value.name, len(declared)), tensor.shape, strict=True):
            dim = self.symbols.get(declared[axis], declared[axis])
            if isinstance(dim, str):
                dim = stored if may_become_static else -1
            expected.append(dim)
        assert tensor.shape == tuple(expected), f"{value.name} changed its shape"

    def assert_kept_by(self, file):
        assert [tensor.name for tensor in file.inputs] == [value.name for value in self.inputs]
        assert [tensor.name for tensor in file.outputs] == [value.name for value in self.outputs]
        for value, tensor in zip(self.inputs, file.inputs, strict=True):
            self._assert_kept(value, tensor, may_become_static=False)
        for value, tensor in zip(self.outputs, file.outputs, strict=True):
            self._assert_kept(value, tensor, may_become_static=True)
