"""Runs files on an old interpreter, whose package is the argument. It has an old Python too.

Arrays travel as plain tuples, since NumPy 1 and 2 cannot read each other's pickles.
"""

import importlib
import pickle
import sys

import numpy as np


def pack(arrays):
    return [(x.dtype.str, x.shape, x.tobytes()) for x in map(np.asarray, arrays)]


def unpack(packed):
    return [np.frombuffer(content, dtype).reshape(shape) for dtype, shape, content in packed]


def run(module, content, arrays, xnnpack):
    resolver = "AUTO" if xnnpack else "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
    interpreter = module.Interpreter(
        model_content=content,
        num_threads=1,
        experimental_op_resolver_type=module.OpResolverType[resolver],
    )
    feeds = {x["index"]: arrays[i] for i, x in enumerate(interpreter.get_input_details())}
    for index, array in feeds.items():
        if array.shape:  # the binding of LiteRT 1.0 dies of resizing a scalar
            interpreter.resize_tensor_input(index, array.shape)
    interpreter.allocate_tensors()
    for index, array in feeds.items():
        interpreter.set_tensor(index, array)
    interpreter.invoke()
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]


def serve(package):
    module = importlib.import_module(f"{package}.interpreter")
    while sys.stdin.buffer.peek():
        content, packed, xnnpack = pickle.load(sys.stdin.buffer)
        try:
            answer = pack(run(module, content, unpack(packed), xnnpack))
        except (RuntimeError, ValueError) as error:
            answer = str(error)
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.flush()


if __name__ == "__main__":
    serve(sys.argv[1])
