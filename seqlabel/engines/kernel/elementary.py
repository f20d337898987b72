"""exp, log, tanh and their kin on float32 vectors, to a few units in the last place.

LLVM would call the C library for each lane. These keep infinities and NaN, and take subnormal numbers for 0,
as XLA does.
"""

import math
from collections.abc import Sequence

from llvmlite import ir

from seqlabel.engines.kernel.emitter import INT32, Emitter, Vector

MANTISSA_BITS, EXPONENT_BIAS = 23, 127
LN2_HIGH = 0.693359375  # so few bits that its product with an exponent is exact
LN2_LOW = math.log(2) - LN2_HIGH
ROUNDER = 1.5 * 2**MANTISSA_BITS  # adding it rounds to an integer, which then lies in the sum's low bits
EXPM1_SERIES = [1 / math.factorial(n) for n in range(2, 8)]  # of (exp(r) - 1 - r) / r²
ATANH_SERIES = [2 / n for n in range(3, 11, 2)]  # of (2 atanh(s) - 2 s) / s³, in s²

# The minimax rational approximation of tanh(x) / x in x² that Eigen and XLA use. It reaches 1 at the limit.
TANH_LIMIT = 7.99881172180175781
TANH_NUMERATOR = [
    *(4.89352455891786e-03, 6.37261928875436e-04, 1.48572235717979e-05, 5.12229709037114e-08),
    *(-8.60467152213735e-11, 2.00018790482477e-13, -2.76076847742355e-16),
]
TANH_DENOMINATOR = [4.89352518554385e-03, 2.26843463243900e-03, 1.18534705686654e-04, 1.19825839466702e-06]


def like(code: Emitter, x: Vector, value: float | Vector) -> Vector:
    return code.splat(value, x.type.count) if isinstance(value, int | float) else value


def integers(x: Vector, value: int) -> Vector:
    return ir.Constant(ir.VectorType(INT32, x.type.count), [value] * x.type.count)


def bits(code: Emitter, x: Vector) -> Vector:
    return code.bitcast(x, ir.VectorType(INT32, x.type.count))


def where(
    code: Emitter, x: Vector, relation: str, limit: float, yes: float | Vector, no: float | Vector
) -> Vector:
    """`yes` where `x` stands in that relation to `limit`. NaN stands in none."""
    holds = code.fcmp_ordered(relation, x, like(code, x, limit))
    return code.select(holds, like(code, x, yes), like(code, x, no))


def _clamp(code: Emitter, x: Vector, low: float, high: float) -> Vector:
    x = where(code, x, ">", high, high, x)
    return where(code, x, "<", low, low, x)


def _multiply_add(code: Emitter, x: Vector, factor: float | Vector, term: float | Vector) -> Vector:
    return code.intrinsic("fmuladd", x, like(code, x, factor), like(code, x, term))


def _polynomial(code: Emitter, x: Vector, coefficients: Sequence[float]) -> Vector:
    result = like(code, x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = _multiply_add(code, x, result, coefficient)
    return result


def _reduced_exp(code: Emitter, x: Vector, shift: int = 0) -> tuple[Vector, Vector]:
    """2^(n - shift) and exp(r) - 1, where x = n ln 2 + r. The first is 0 at 2^-127 and infinite at 2^128."""
    rounder = ROUNDER + EXPONENT_BIAS - shift
    rounded = _multiply_add(code, x, 1 / math.log(2), rounder)
    n = code.fsub(rounded, like(code, x, rounder))
    r = _multiply_add(code, n, -LN2_LOW, _multiply_add(code, n, -LN2_HIGH, x))
    power = code.bitcast(code.shl(bits(code, rounded), integers(x, MANTISSA_BITS)), x.type)
    return power, _multiply_add(code, code.fmul(r, r), _polynomial(code, r, EXPM1_SERIES), r)


def exp(code: Emitter, x: Vector) -> Vector:
    # Half the power and twice the rest, because exp(x) is still finite a little past 2^127.5.
    half_power, rest = _reduced_exp(code, _clamp(code, x, -87.5, 89.0), shift=1)
    return code.fmul(half_power, _multiply_add(code, rest, 2.0, 2.0))


def expm1(code: Emitter, x: Vector) -> Vector:
    half_power, rest = _reduced_exp(code, _clamp(code, x, -20.0, 89.0), shift=1)
    half = _multiply_add(code, half_power, rest, code.fsub(half_power, like(code, x, 0.5)))
    return code.fadd(half, half)


def logistic(code: Emitter, x: Vector) -> Vector:
    power, rest = _reduced_exp(code, _clamp(code, code.fneg(x), -88.0, 89.0))
    one = like(code, x, 1.0)
    return code.fdiv(one, _multiply_add(code, power, code.fadd(rest, one), one))


def tanh(code: Emitter, x: Vector) -> Vector:
    x = _clamp(code, x, -TANH_LIMIT, TANH_LIMIT)
    square = code.fmul(x, x)
    numerator = code.fmul(x, _polynomial(code, square, TANH_NUMERATOR))
    return code.fdiv(numerator, _polynomial(code, square, TANH_DENOMINATOR))


def log(code: Emitter, x: Vector) -> Vector:
    """n ln 2 + 2 atanh((m - 1) / (m + 1)), where x = 2^n m and m lies between √½ and √2."""
    one, shift = like(code, x, 1.0), integers(x, MANTISSA_BITS)
    exponent = code.ashr(code.sub(bits(code, x), bits(code, like(code, x, math.sqrt(0.5)))), shift)
    m = code.bitcast(code.sub(bits(code, x), code.shl(exponent, shift)), x.type)
    s = code.fdiv(code.fsub(m, one), code.fadd(m, one))
    square = code.fmul(s, s)
    series = code.fmul(s, _multiply_add(code, square, _polynomial(code, square, ATANH_SERIES), 2.0))
    result = _multiply_add(code, code.sitofp(exponent, x.type), math.log(2), series)
    result = where(code, x, ">", 0.0, result, where(code, x, "==", 0.0, -math.inf, math.nan))
    return where(code, x, "==", math.inf, x, result)


def log1p(code: Emitter, x: Vector) -> Vector:
    """log(1 + x), corrected to first order for what the sum rounded away."""
    one = like(code, x, 1.0)
    total = code.fadd(x, one)
    correction = code.fdiv(code.fsub(x, code.fsub(total, one)), total)
    is_number = code.fcmp_ordered("ord", correction, correction)  # not at -1 and at infinity
    return code.fadd(log(code, total), code.select(is_number, correction, like(code, x, 0.0)))
