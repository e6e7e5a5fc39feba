"""The arrays that kernels work on, and how they grow."""

import mmap
from typing import Any, TypeVar

import numpy as np
from numba import types
from numpy.typing import DTypeLike, NDArray

from persunravel._runtime.jit import inlined, signed, subroutine

Scalar = TypeVar("Scalar", bound=np.generic)

#: Filtration values, in float32 or float64.
Values = NDArray[np.floating]

#: Coordinates, and whatever else is always in float64.
Floats = NDArray[np.float64]

#: Cells by number. One item has fewer than 2³¹ of each kind.
Indices = NDArray[np.int32]

#: Places in a packed array, which may be longer than that.
Offsets = NDArray[np.int64]


#: From this many bytes on, an array asks for huge pages.
_LARGE = 2**20

if hasattr(mmap, "MADV_HUGEPAGE"):
    _madvise = types.ExternalFunction("madvise", types.intc(types.intp, types.intp, types.intc))
    _ADVICE = mmap.MADV_HUGEPAGE
    _PAGE = mmap.PAGESIZE

    @inlined
    def _ask_for_huge_pages(address: int, size: int) -> None:
        _madvise(address - address % _PAGE, size + address % _PAGE, _ADVICE)

else:

    @inlined
    def _ask_for_huge_pages(address: int, size: int) -> None:
        pass


@subroutine
def scratch(length: int, dtype: DTypeLike) -> NDArray[Any]:
    """`np.empty` for a flat array that may be large.

    NumPy asks Linux to back such arrays with huge pages, and Numba does not. Without them, page
    faults and address translation take a third of the time on a large image.
    """
    array = np.empty(length, dtype)
    if array.nbytes >= _LARGE:
        _ask_for_huge_pages(signed(array.ctypes.data), array.nbytes)
    return array


@subroutine
def grown(buffer: NDArray[Scalar], length: int) -> NDArray[Scalar]:
    """A copy of a flat buffer with room for `length` entries, and at least twice as long.

    Call it only when the buffer is full, and outside the innermost loop: Numba counts references
    at each pass of a loop that may rebind an array.
    """
    longer = scratch(max(length, 2 * len(buffer)), buffer.dtype)
    for i in range(len(buffer)):
        longer[i] = buffer[i]
    return longer
