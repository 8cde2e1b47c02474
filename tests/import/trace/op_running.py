"""Run a case of op_cases.py at once, or as a saved file, and compare it with NumPy."""

import tempfile
import warnings
from pathlib import Path

import numpy as np
from op_arguments import Draw, is_float, substitute
from op_cases import OPS

import kerf
from support import targets, tflite
from support.check import range_flags

# Both relative and absolute. The narrow types get two roundings.
TOLERANCES = {"float64": 1e-5, "float32": 1e-5, "float16": 2**-10, "bfloat16": 2**-7}
FILE_NAMES = {
    "litert": "f.tflite",
    "onnx": "f.onnx",
    "openvino": "f.xml",
    "saved_model": "saved_model",
    "stablehlo": "f.mlir",
}


def _promises(function, arrays):
    """The ranges of the integers that go in and come out."""
    names = function.input_names + function.output_names
    arrays = [*arrays, *(y.numpy() for y in _as_list(function(*arrays)))]
    integers = {name: x for name, x in zip(names, arrays, strict=True) if x.dtype.kind in "iu"}
    return [flag.removeprefix("--range=") for flag in range_flags([integers])]


def run_saved(function, arrays, name=targets.DEFAULT):
    """The outputs of a compiled function from each of the target's runners."""
    target, feeds = targets.load(name), dict(zip(function.input_names, arrays, strict=True))
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", kerf.Notice)
        path = Path(folder) / FILE_NAMES[name]
        options = {"to": name.replace("_", "-"), "verify_passes": True, "keep_io_types": True}
        if name == "openvino":  # which holds int64 in 32 bits
            options["range"] = _promises(function, arrays)
        function.save(path, **options)
        if name == "litert":
            file = tflite.describe(path.read_bytes())
        else:
            file = target.describe(path.read_text()) if name == "stablehlo" else target.File(path)
        return {runner: target.run(file, feeds, runner) for runner in target.RUNNERS}


def _crossing(dtype):
    """NumPy has no bfloat16, so that enters and leaves by a cast."""
    return "float32" if dtype == "bfloat16" else dtype


def _info(operand, unknown):
    """Axes are dynamic by their size, since one that must equal a static one is refused."""
    shape = [
        None if size in unknown and axis not in operand.static_axes else size
        for axis, size in enumerate(operand.array.shape)
    ]
    return kerf.InputInfo(shape, _crossing(operand.dtype))


def _as_list(results):
    return list(results) if isinstance(results, list | tuple) else [results]


class Case:
    def __init__(self, op, dtype, seed, tame=False):
        self.name, self.op, self.seed = op, OPS[op], seed
        self.draw = Draw(op, dtype, seed, tame)
        self.arguments = self.op.arguments(self.draw)

    def __str__(self):
        shown = substitute(self.arguments, lambda x: f"{x.dtype}{list(x.array.shape)}")
        return f"{self.name}{tuple(shown)} of seed {self.seed}"

    def _result_dtype(self, index):
        if self.name == "cast":
            return self.arguments[1]
        return (self.op.gives[index] if self.op.gives else None) or self.draw.dtype

    def apply(self, inputs):
        """The operands that are not among `inputs`, a map to tensors, are constants."""

        def tensor(operand):
            x = kerf.Tensor(inputs.get(operand, operand.array), operand.dtype)
            return x.shape[0] if operand.stands_for_length else x

        call = self.op.call or getattr(kerf, self.name)
        results = _as_list(call(*substitute(self.arguments, tensor)))
        assert [y.dtype for y in results] == list(map(self._result_dtype, range(len(results))))
        return [kerf.Tensor(y, _crossing(y.dtype)) for y in results]

    def assert_right(self, results, runner):
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            expected = self.op.oracle(*substitute(self.arguments, lambda x: x.for_numpy()))
        for index, (got, want) in enumerate(zip(results, _as_list(expected), strict=True)):
            dtype, label = self._result_dtype(index), f"{self} from {runner}"
            assert (got.dtype, got.shape) == (_crossing(dtype), np.shape(want)), label
            if is_float(dtype):
                with np.errstate(over="ignore"):
                    want = self.draw.rounded(want, dtype).astype(float)
                tolerance = TOLERANCES[dtype]
                np.testing.assert_allclose(got, want, tolerance, tolerance, err_msg=label)
            elif self.name == "resize":  # a tie may go either way
                np.testing.assert_allclose(got.astype(float), want, 0, 0.501, err_msg=label)
            else:
                np.testing.assert_array_equal(got, want, label)

    def check_eagerly(self):
        self.assert_right([y.numpy() for y in self.apply({})], "the evaluator")

    def check_compiled(self, dynamic, target=targets.DEFAULT):
        """Some operands after the first are left as constants, which targets treat otherwise."""
        first, rest = self.draw.operands[:1], self.draw.operands[1:]
        fed = first + [operand for operand in rest if self.draw.chance(0.7)]
        unknown = {size for size in range(99) if dynamic and self.draw.chance(0.7)}
        unknown -= {size for operand in rest if operand not in fed for size in operand.array.shape}
        function = kerf.compile(
            lambda *inputs: self.apply(dict(zip(fed, inputs, strict=True))),
            [_info(operand, unknown) for operand in fed],
        )
        arrays = [operand.array for operand in fed]
        self.assert_right([y.numpy() for y in function(*arrays)], "the compiled function")
        for runner, results in run_saved(function, arrays, target).items():
            self.assert_right(results, f"{target} ({runner})")
