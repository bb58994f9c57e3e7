"""What the Numba kernels share. Their machine code is cached on disk between runs."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic
from numpy.typing import NDArray

from slotstream.caches import ensure_writable_cache

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]

LANES = 16
_Kernel = TypeVar("_Kernel", bound=Callable[..., Any])
inlined = njit(fastmath=True, error_model="numpy", inline="always")


def compiled(function: _Kernel) -> _Kernel:
    """Numba raises if it finds nowhere to cache. With nowhere at all, each run compiles afresh."""
    jit = partial(njit, fastmath=True, nogil=True, error_model="numpy")
    for _ in range(2):
        with suppress(RuntimeError):
            return cast(_Kernel, jit(cache=True)(function))
        ensure_writable_cache()
    return cast(_Kernel, jit()(function))


@inlined
def whole_lanes(count: int) -> int:
    return (count + LANES - 1) // LANES * LANES


@inlined
def exp_of_negative(x: np.float32) -> np.float32:
    """As (e^(x / 32))^32, which compiles to vectors. At least e^-25, so that products stay within float32."""
    x = min(np.float32(0), max(np.float32(-25), x)) * np.float32(1 / 32)
    y = np.float32(1 / 720)
    for coefficient in (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        y = y * x + np.float32(coefficient)
    for _ in range(5):
        y *= y
    return y


def _add_lanes(_: Any, target: Any, to: Any, source: Any, start: Any, weight: Any) -> Any:
    """`target.flat[to:][:LANES] += weight * source.flat[start:][:LANES]`, unchecked, as one vector.

    Rows are as short as the tag set, and the compiler's own vectors would leave most of one to a scalar tail.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def address(argument: int) -> Any:
            kind = signature.args[argument]
            array = context.make_array(kind)(context, builder, values[argument])
            vector = ir.VectorType(context.get_data_type(kind.dtype), LANES)
            return builder.bitcast(builder.gep(array.data, [values[argument + 1]]), vector.as_pointer())

        weights = ir.Constant(ir.VectorType(ir.FloatType(), LANES), None)
        for lane in range(LANES):
            weights = builder.insert_element(weights, values[4], ir.IntType(32)(lane))
        addends = builder.load(address(2), align=1)
        if source.dtype in types.signed_domain:
            addends = builder.sitofp(addends, weights.type)
        product = builder.fmul(addends, weights, flags=["fast"])
        total = builder.fadd(builder.load(address(0), align=1), product, flags=["fast"])
        builder.store(total, address(0), align=1)

    return types.void(target, types.int64, source, types.int64, types.float32), generate


def _trailing_zeros(_: Any, bits: Any) -> Any:
    return bits(bits), lambda _, builder, __, values: builder.cttz(values[0], ir.IntType(1)(0))


add_lanes: Any = intrinsic(_add_lanes)
trailing_zeros: Any = intrinsic(_trailing_zeros)
