"""The `linear` tagger's table as a checkpoint holds it: a bit for each place, and 3 bytes for one in use."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from slotstream.taggers.base import Arrays
from slotstream.taggers.compiled import Floats, compiled, trailing_zeros
from slotstream.taggers.linear.table import SIZE, Weights

_ONE, _DROPPED_BITS = np.float32(1).view(np.int32), 20  # Squares keep their exponent and three more bits.


def pack(weights: Weights, squares: Floats) -> Arrays:
    used = np.packbits(weights != 0, bitorder="little").view("<i8")
    count = int(np.bitwise_count(used.view(np.uint64)).sum())
    codes = _gather(used, squares, np.empty(count, np.float32))
    codes += 1
    return {
        "used": used,
        "weights": _gather(used, weights, np.empty(count, np.int16)),
        "squares": np.minimum((codes.view(np.int32) - _ONE) >> _DROPPED_BITS, 255).astype(np.uint8),
    }


def unpack_weights(arrays: Arrays) -> Weights:
    return _spread(arrays["used"], arrays["weights"])


def unpack_squares(arrays: Arrays) -> Floats:
    bits = (arrays["squares"].astype(np.int32) << _DROPPED_BITS) + _ONE
    return _spread(arrays["used"], bits.view(np.float32) - 1)


def _spread(used: NDArray[np.int64], values: NDArray[Any]) -> NDArray[Any]:
    if (len(used) * 64, len(values)) != (SIZE, np.bitwise_count(used.view(np.uint64)).sum()):
        raise ValueError("the checkpoint's weights do not match their places")  # The kernel would not check.
    table = np.zeros(SIZE, values.dtype)
    _copy(used, table, values, False)
    return table


def _gather(used: NDArray[np.int64], table: NDArray[Any], values: NDArray[Any]) -> NDArray[Any]:
    _copy(used, table, values, True)
    return values


@compiled
def _copy(used: NDArray[np.int64], table: NDArray[Any], values: NDArray[Any], out_of_table: bool) -> None:
    count = 0
    for word in range(len(used)):
        bits = used[word]
        while bits:
            place = 64 * word + trailing_zeros(bits)
            if out_of_table:
                values[count] = table[place]
            else:
                table[place] = values[count]
            bits, count = bits & (bits - 1), count + 1
