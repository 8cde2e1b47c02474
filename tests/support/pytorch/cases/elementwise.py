import torch
import torch.nn.functional as F

from . import between, case, fixed, flags, integers, reals

INF, NAN = float("inf"), float("nan")


def each(names, *arguments, of=torch):
    return [getattr(of, name)(*arguments) for name in names.split()]


@case(reals(3, 4))
def functions(x):
    names = "abs asinh atan cos cosh deg2rad erf erfc exp exp2 expm1 frac neg rad2deg sigmoid"
    return each(f"{names} sign sin sinc sinh square tanh", x)


@case(between(0.05, 0.95, 3, 4))
def functions_with_a_domain(x):
    names = "acos asin atanh log log10 log1p log2 logit reciprocal rsqrt sqrt tan"
    return each(names, x), torch.acosh(x + 1), torch.logit(x, 0.3)


@case(integers(1, 9, 5, dtype=torch.int32))
def functions_of_integers(x):
    return each("abs neg sign sqrt log sigmoid reciprocal floor round atan", x)


@case(fixed([1.0, 2.0, 8.0, 64.0, 128.0, 8192.0, 32768.0, 3.0, 1000.0]))
def floor_of_a_logarithm(x):
    return x.log2().floor(), x.log2().ceil()


@case(fixed([-2.5, -1.5, -0.7, 0.0, 0.5, 1.5, 2.567, 123.4]))
def rounding(x):
    return each("ceil floor round trunc", x), x.round(decimals=2), x.round(decimals=-1)


@case(reals(3, 4), reals(4))
def arithmetic(x, y):
    names = "add sub mul div atan2 maximum minimum fmax fmin fmod remainder hypot logaddexp max min"
    scaled = torch.add(x, y, alpha=2.5), torch.sub(x, 3, alpha=2), torch.rsub(x, y, alpha=3)
    mixed = torch.addcmul(x, x, y, value=0.5), torch.addcdiv(x, x, y, value=2), x.lerp(y, 0.3)
    powers = x**2, x.abs() ** y, 2**x, x**-1, x.abs() ** 0.5, torch.xlogy(x.relu(), y.abs())
    return each(names, x, y), scaled, mixed, powers, 1 - x, 2 / x


@case(fixed([7, -7, 7, -7, 0, 6]), fixed([2, 2, -2, -2, 5, 3]), fixed([1.0, -1, 5.5, -5.5, 0, 3]))
def division(i, j, x):
    modes = [torch.div(a, j, rounding_mode=m) for a in (i, x) for m in (None, "trunc", "floor")]
    return modes, i // 2, x // 0.1, i % j, i.fmod(j), x % -2, 7 // j, i**2


@case(
    integers(0, 200, 4, dtype=torch.uint8), integers(-9, 9, 4, dtype=torch.int8), reals(4), flags(4)
)
def promotion(u, i, x, b):
    scalar = torch.tensor(300)
    wrapped = u + u, u + 100, u + scalar, u * 2
    wider = u + i, u + 1.5, i * x, b + 1, b + b, b * b, b * x, u / 2, x + scalar.double()
    return wrapped, wider, i < u, i > 0.5, b > (x > 0), torch.where(b, i, 2.5), torch.cat([i, x])


@case(reals(6, dtype=torch.float16), notes={"tolerance": 2e-3})
def halves(x):
    return [y.float() for y in (x * 1e-3 * 1e5, x + x, x.softmax(0), x.bfloat16().half() / 3)]


@case(reals(3, 4), reals(4), integers(-9, 9, 4, dtype=torch.int8))
def clamps(x, y, i):
    tensors = x.clamp(y, y + 1), x.clamp(max=y), x.clamp_min(y)
    return (
        x.clamp(-0.5, 1),
        x.clamp(min=0),
        x.clamp_max(0.2),
        x.clamp(1, -1),
        tensors,
        i.clamp(-3, 4),
    )


@case(integers(-3, 3, 3, 4), integers(-3, 3, 4))
def comparisons(x, y):
    names = "eq ne lt le gt ge"
    return each(names, x, y), each(names, x, 1), torch.isin(x, y), torch.isin(x, y, invert=True)


@case(
    integers(-99, 99, 6, dtype=torch.int32),
    integers(0, 5, 6, dtype=torch.int32),
    flags(6),
    flags(6),
)
def bits(x, y, a, b):
    logical = each("logical_and logical_or logical_xor", y, a), y.logical_not()
    c = a.clone()
    c |= b
    c &= x > 0
    return x & y, x | y, x ^ 5, ~x, x << y, x >> y, x >> 2, a & b, a | b, a ^ b, ~a, logical, c


@case(fixed([INF, -INF, NAN, 1.0, -0.5]))
def special_values(x):
    tests = each("isnan isinf isfinite isposinf isneginf", x), x.isclose(x + 1e-6)
    return tests, x.nan_to_num(2, 3, -4), x.fmax(x.flip(0)), x.isclose(x, equal_nan=True)


@case(reals(3, 4), flags(4))
def choices(x, b):
    masked = x.masked_fill(b, -INF), x.masked_fill(b, x.sum())
    return torch.where(b, x, -x), torch.where(b, 1, 0), torch.where(b, 0.5, x), masked


@case(between(-8, 8, 2, 3, 4), reals(3))
def activations(x, slopes):
    names = (
        "relu relu6 elu selu celu gelu silu mish hardswish hardsigmoid hardtanh leaky_relu rrelu"
    )
    more = each("logsigmoid softplus softsign tanhshrink hardshrink softshrink glu", x, of=F)
    given = F.elu(x, 0.5), F.celu(x, 2), F.gelu(x, approximate="tanh"), F.softplus(x, 2, 3)
    others = F.hardtanh(x, -2, 3), F.leaky_relu(x, 0.3), F.threshold(x, 1, -2), F.prelu(x, slopes)
    return each(names, x, of=F), more, given, others, torch.ops.aten.elu(x, 0.5, 2, 0.25)


@case(reals(2, 3, 4))
def softmaxes(x):
    hidden = x.masked_fill(torch.tensor([[True], [False], [False]]), -INF)
    safe = torch.ops.aten._safe_softmax(hidden, -1)
    return x.softmax(1), x.log_softmax(-1), x[0, 0, 0].softmax(0), F.softmin(x, 0), safe


@case(between(-5, 5, 2, 4), integers(0, 255, 2, 4, dtype=torch.uint8))
def conversions(x, u):
    return x.int(), x.long(), x.bool(), x.double(), u.type_as(x), u.to(x), x.clone()


@case(reals(2, 4), integers(0, 255, 2, 4, dtype=torch.uint8))
def bytes_as_other_types(x, u):
    return x.view(torch.int32), u.view(torch.int32), x.view(torch.uint8)


@case(reals(3, 4), reals(3, 4))
def complex_numbers(x, y):
    z, w = torch.complex(x, y), torch.polar(y.abs(), x)
    arithmetic = z + w, z - 2j, z * w, z * y, z / w, z / y, 1 - z, -z, z * (1 + 2j), z.exp()
    moved = z.T[1:], torch.cat([z, x]), z.sum(1), z[torch.tensor([2, 0])], F.pad(z, (1, 1))
    parts = z.real, w.imag, z.abs(), z.angle(), z.conj() * w, torch.view_as_real(w)
    pairs = torch.view_as_complex(x.reshape(3, 2, 2))
    return arithmetic, moved, parts, pairs, z @ w.T, torch.einsum("ab,cb->ac", z, w), z.norm()
