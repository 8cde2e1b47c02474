"""The C library, with the signatures of kerf/kerf.h. Its calls release the GIL."""

from ctypes import CDLL, CFUNCTYPE, POINTER, Structure, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path

PATH = Path(__file__).with_name("libkerf.so")
library = CDLL(str(PATH))

CancelCallback = CFUNCTYPE(c_int, c_void_p)


class Option(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("value", c_char_p),
        ("commands", c_char_p),
        ("help", c_char_p),
        ("heading", c_char_p),
        ("is_value_optional", c_int),
    )


def _declare(name: str, result: type | None, *parameters: type) -> None:
    function = getattr(library, name)
    function.restype = result
    function.argtypes = parameters


_declare("kr_version", c_char_p)
_declare("kr_job_new", c_void_p)
_declare("kr_job_free", None, c_void_p)
_declare("kr_set_option", c_int, c_void_p, c_char_p, c_char_p)
_declare("kr_option_at", Option, c_int)
_declare("kr_read_option", c_int, c_void_p, c_char_p, c_char_p)
_declare("kr_set_cancel", None, c_void_p, c_void_p, c_void_p)
_declare("kr_convert", c_int, c_void_p, c_char_p, c_char_p)
_declare("kr_convert_bytes", c_int, c_void_p, c_char_p, c_size_t, c_char_p, c_char_p)
_declare("kr_onnx2tf", c_int, c_void_p, c_void_p)
_declare("kr_onnx2tf_comparison", POINTER(c_char_p), c_void_p, c_void_p, c_void_p)
_declare("kr_job_report", c_char_p, c_void_p)
_declare("kr_job_notices", c_char_p, c_void_p)
_declare("kr_job_error", c_char_p, c_void_p)
