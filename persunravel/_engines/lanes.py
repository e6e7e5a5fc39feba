"""The operations on vectors that only the engines need, beside those of `simd`."""

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from persunravel._engines.arrays import Values
from persunravel._runtime import simd
from persunravel._runtime.jit import inlined, signed, unsigned
from persunravel._runtime.numba_internals import Context, Signature
from persunravel._runtime.simd import Lowering, VectorType

#: One cache line. Four rows of sums in `simd`'s own width would not fit AVX2's registers.
_BYTES = 64


@intrinsic
def zeros(_: object, array: types.Array) -> Lowering:
    """A vector of zeros, of an array's type."""
    vector = VectorType(array.dtype, 8 * _BYTES // array.dtype.bitwidth)
    return vector(array), lambda context, *_: context.get_value_type(vector)(None)


@intrinsic
def least_lane(_: object, vector: VectorType) -> Lowering:
    """The first lane that holds the least number of a vector without NaN, and that number."""
    result = types.Tuple([types.intp, vector.dtype])

    def generate(
        context: Context, builder: ir.IRBuilder, signature: Signature, arguments: simd.Values
    ) -> ir.Value:
        least = lanes = arguments[0]
        indices = ir.VectorType(ir.IntType(32), vector.count)
        for bit in range(vector.count.bit_length() - 1):
            partners = indices([lane ^ 1 << bit for lane in range(vector.count)])
            other = builder.shuffle_vector(least, least, partners)
            least = builder.select(builder.fcmp_ordered("<", other, least), other, least)
        mask = builder.bitcast(builder.fcmp_ordered("==", lanes, least), ir.IntType(vector.count))
        lane = builder.cttz(builder.zext(mask, ir.IntType(64)), ir.IntType(1)(0))
        value = builder.extract_element(least, ir.IntType(32)(0))
        return context.make_tuple(builder, result, [lane, value])

    return result(vector), generate


@intrinsic
def converted(_: object, vector: VectorType, dtype: types.NumberClass) -> Lowering:
    """Floats rounded towards 0, or integers widened, to an integer type that holds them."""
    result = VectorType(dtype.instance_type, vector.count)

    def generate(
        context: Context, builder: ir.IRBuilder, _: Signature, args: simd.Values
    ) -> ir.Value:
        convert = builder.fptosi if isinstance(vector.dtype, types.Float) else builder.sext
        return convert(args[0], context.get_value_type(result))

    return result(vector, dtype), generate


@intrinsic
def plus(_: object, u: VectorType, v: VectorType) -> Lowering:
    """The sum of two vectors of integers."""
    return u(u, v), lambda _, builder, __, args: builder.add(*args)


@intrinsic
def where_at_most(
    _: object, u: VectorType, v: VectorType, then: VectorType, otherwise: VectorType
) -> Lowering:
    """`then` in the lanes where the integers have u ≤ v, and `otherwise` in the others."""

    def generate(
        context: Context, builder: ir.IRBuilder, _: Signature, args: simd.Values
    ) -> ir.Value:
        return builder.select(builder.icmp_signed("<=", args[0], args[1]), args[2], args[3])

    return then(u, v, then, otherwise), generate


@intrinsic
def any_at_most(_: object, u: VectorType, v: VectorType) -> Lowering:
    """Whether the integers have u ≤ v in some lane."""

    def generate(
        context: Context, builder: ir.IRBuilder, _: Signature, args: simd.Values
    ) -> ir.Value:
        mask = builder.bitcast(builder.icmp_signed("<=", *args), ir.IntType(u.count))
        return builder.icmp_unsigned("!=", mask, mask.type(0))

    return types.boolean(u, v), generate


@inlined
def lanes_for(values: Values) -> int:
    """How many numbers of this type a vector holds."""
    return signed(simd.lanes_of(zeros(values)))


@inlined
def padded(values: Values, count: int) -> int:
    """`count`, rounded up to whole vectors."""
    lanes = lanes_for(values)
    return (count + lanes - 1) // lanes * lanes


@inlined
def place_of(values: Values, least: tuple[int, float]) -> int:
    """Where a value stands, given its `least_lane`. A lane of nothing but NaN reads as ∞ too."""
    place, value = least
    step = lanes_for(values) if value < np.inf else 1
    while place + step < len(values) and values[unsigned(place)] != value:
        place += step
    return place


@inlined
def overwrite(values: Values, first: int, vector: simd.Vector) -> None:
    """Store a minimum or maximum where one of its arguments came from.

    Without the sum LLVM stores only the lanes that change, which takes AMD processors far longer.
    """
    simd.store(values, first, vector + 0.0)
