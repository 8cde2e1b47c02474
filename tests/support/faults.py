"""Converts with a wrong pass, registered through kerf/extend.h as a program's own would be."""

from ctypes import CFUNCTYPE, c_char_p, c_int, c_void_p

import kerf
from kerf._trace import Trace, api
from kerf.conversion import c_string, run_job

PASS = "planted"
_CALLBACK = CFUNCTYPE(None, c_void_p, c_void_p, c_void_p)

for _name, (_result, *_parameters) in {
    "kr_register_pass": (c_int, c_void_p, c_char_p, c_char_p, c_char_p, _CALLBACK, c_void_p),
    "kr_convert": (c_int, c_void_p, c_char_p, c_char_p),
    "kr_operation_type": (c_char_p, c_void_p),
    "kr_operation_name": (c_char_p, c_void_p),
    "kr_operation_input_count": (c_int, c_void_p),
    "kr_operation_input": (c_void_p, c_void_p, c_int),
    "kr_operation_set_output": (None, c_void_p, c_int, c_void_p),
}.items():
    getattr(api, _name).restype = _result
    getattr(api, _name).argtypes = _parameters


def convert(path, output, rewrite, before="decompose", **options):
    """`rewrite(source node, core op, operands)` returns a tensor for the op's place, or None."""
    errors = []

    def offer(_argument, _trace, node):
        try:
            count, trace = api.kr_operation_input_count(node), Trace()
            pointers = [api.kr_operation_input(node, index) for index in range(count)]
            operands = [kerf.Tensor._wrap(trace, pointer) for pointer in pointers]
            name, op = api.kr_operation_name(node).decode(), api.kr_operation_type(node).decode()
            if (result := rewrite(name, op, operands)) is not None:
                api.kr_operation_set_output(node, 0, result._operand())
        except Exception as error:  # ctypes would only print it
            errors.append(error)

    callback = _CALLBACK(offer)

    def start(job):
        status = api.kr_register_pass(job, PASS.encode(), b"", before.encode(), callback, None)
        return status or api.kr_convert(job, c_string(path), c_string(output))

    try:
        return run_job(start, options)
    finally:
        if errors:
            raise errors[0]


def replacing(name, op, wrong):
    """A rewrite that puts `wrong(*operands)` in the place of that op of that source node."""
    return lambda *node: wrong(*node[2]) if node[:2] == (name, op) else None
