"""Every op of the tensor API, in every dtype, against its declaration and against NumPy."""

import inspect
import re

import pytest
from op_cases import OPS
from op_running import Case

import kerf
from support import targets, tensor_op_page
from support.kerf import ROOT

DECLARED = tensor_op_page.declarations()
PARTS_OF_FUNCTIONS = {"input", "call"}  # each compiled case uses both
ACCEPTED = [(op, dtype) for op in OPS for dtype in DECLARED[op].dtypes]
FUNCTIONS = [name for name, op in OPS.items() if not op.call]


def test_page_is_current():
    page = ROOT / "docs" / "tensor-ops.md"
    assert page.read_text() == tensor_op_page.page(), "`make operators` rewrites it"


def test_every_op_has_cases():
    assert set(OPS) == set(DECLARED) - PARTS_OF_FUNCTIONS


def test_every_python_function_is_a_declared_op():
    functions = inspect.getmembers(kerf.ops, inspect.isfunction)
    own = {name for name, f in functions if f.__module__ == "kerf.ops" and name[0] != "_"}
    assert own == set(FUNCTIONS)


@pytest.mark.parametrize("op", FUNCTIONS)
def test_python_signature_is_the_declared_one(op):
    parameters = inspect.signature(getattr(kerf, op)).parameters.values()
    for python, declared in zip(parameters, DECLARED[op].parameters, strict=True):
        assert python.name == declared.name
        if (op, python.name) == ("arange", "stop"):  # Python alone takes a lone bound
            continue
        assert (python.default is python.empty) == (not declared.fallback)
        if python.default not in (python.empty, None):
            spelled = re.sub(r"e-0", "e-", str(python.default).lower())
            assert spelled == declared.fallback


@pytest.mark.parametrize("op", OPS)
def test_other_dtypes_are_refused(op):
    *others, last = DECLARED[op].dtypes
    allowed = " or ".join(filter(None, [", ".join(others), last]))
    for dtype in {dtype.value for dtype in kerf.DType} - {*others, last}:
        with pytest.raises(kerf.InvalidModelError, match=f"not (take )?{dtype}") as refusal:
            Case(op, dtype, seed=0, tame=True).apply({})
        assert allowed in str(refusal.value)


def check_cases(op, dtype, seeds):
    for seed in seeds:
        case = Case(op, dtype, seed)
        case.check_eagerly()
        case.check_compiled(dynamic=False)
        case.check_compiled(dynamic=True)


@pytest.mark.parametrize(("op", "dtype"), ACCEPTED)
def test_op_agrees_with_numpy(op, dtype):
    check_cases(op, dtype, range(12 if op == "index" else 2))


@pytest.mark.slow
@pytest.mark.parametrize(("op", "dtype"), ACCEPTED)
def test_op_agrees_with_numpy_on_more_cases(op, dtype):
    check_cases(op, dtype, range(2, 14))


@pytest.mark.slow
@pytest.mark.parametrize("target", targets.OTHERS)
@pytest.mark.parametrize("op", OPS)
def test_op_on_other_targets(op, target):
    for seed, dtype in enumerate(DECLARED[op].dtypes):
        dynamic = targets.load(target).HAS_DYNAMIC_SHAPES and seed % 2 == 1
        case = Case(op, dtype, seed, tame=True)
        if target == "openvino" and op == "cast" and case.arguments[1] == "float64":
            with pytest.raises(kerf.UnsupportedError, match="float64"):
                case.check_compiled(dynamic, target)
        else:
            case.check_compiled(dynamic, target)
