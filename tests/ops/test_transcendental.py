"""Relative accuracy, which a tolerance on the output's range would not show."""

import numpy as np
import pytest

from support import models
from support.check import check
from support.nodes import check_evaluation, formula

SMALL = [1e-30, 1e-9, 1e-5, 1e-3, 0.1, 0.49, 0.51, 0.9, 0.999]
LARGE = [1.001, 3, 19, 21, 80]
HUGE = [1e5, 3e8, 1e20, 2e38]


def both_signs(values):
    return values + [-value for value in values]


def softplus(x):
    return np.logaddexp(x, 0)


FUNCTIONS = {
    "Acos": (np.arccos, both_signs(SMALL)),
    "Acosh": (np.arccosh, [1.000001, *LARGE, *HUGE]),
    "Asin": (np.arcsin, both_signs([*SMALL, 1])),
    "Asinh": (np.arcsinh, both_signs(SMALL + LARGE + HUGE)),
    "Atan": (np.arctan, both_signs(SMALL + LARGE + HUGE)),
    "Atanh": (np.arctanh, both_signs(SMALL)),
    "Cosh": (np.cosh, both_signs([*SMALL, *LARGE, 89.2])),
    "Expm1": (np.expm1, both_signs(SMALL + LARGE)),
    "Log1p": (np.log1p, both_signs(SMALL) + LARGE + HUGE),
    "Mish": (lambda x: x * np.tanh(softplus(x)), both_signs(SMALL + LARGE) + HUGE),
    "Sinh": (np.sinh, both_signs([*SMALL, *LARGE, 89.2])),
    "Softplus": (softplus, [-11, *both_signs(SMALL + LARGE), *HUGE]),
    "Softsign": (lambda x: x / (1 + abs(x)), both_signs(SMALL + LARGE + HUGE)),
    "Tan": (np.tan, both_signs(SMALL + LARGE)),
}


@pytest.mark.parametrize("op", FUNCTIONS)
def test_relative_accuracy(op):
    function, points = FUNCTIONS[op]
    x = np.array(points, np.float32)
    exact = function(x.astype(np.float64)).astype(np.float32)
    size = f"float[{len(x)}]"
    model = models.build(f"({size} x, {size} e) => (r) {{ y = {op}(x) r = Div(y, e) }}", opset=29)
    check(model, {"x": x, "e": exact}, expect=formula(lambda x, _: np.ones_like(x)), tolerance=1e-5)


@pytest.mark.parametrize("op", sorted(set(FUNCTIONS) - {"Tan"}))
def test_poles_and_limits(op):
    x = np.array([-np.inf, -2, -1, 0, 1, 2, np.inf], np.float32)
    with np.errstate(all="ignore"):
        check_evaluation(op, x, opset=29, expect=formula(FUNCTIONS[op][0]))
