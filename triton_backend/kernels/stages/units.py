"""The operations that take one unit at a time."""

import triton
import triton.language as tl

from ..functions import activate
from .masks import dropped
from .tiles import Arrays, place_of, read, write


@triton.jit
def _with_dropout(values: tl.tensor, r: tl.tensor, k: tl.tensor, A: Arrays, S: tl.constexpr) -> tl.tensor:
    return dropped(values, r // S.after.positions, r % S.after.positions * S.after.width + k, A, S)


@triton.jit
def forward(tile: tl.tensor, A: Arrays, S: tl.constexpr) -> None:
    """The next h is f(h), f(h's first half) x its second half, h x mask, or h + skip."""
    r, k = place_of(tile, S)
    h = read(A, S.before.values, r, k, S.before)
    if S.operation == "activation":
        h = activate(h, S.activation)[0]
    elif S.operation == "gated":
        h = activate(h, S.activation)[0] * read(A, S.before.values, r, S.after.width + k, S.before)
    elif S.operation == "dropout":
        h = _with_dropout(h, r, k, A, S)
    else:
        h += read(A, S.skip.values, r, k, S.skip)
    write(A, S.after.values, r, k, S.after, h)


@triton.jit
def backward(tile: tl.tensor, A: Arrays, S: tl.constexpr) -> None:
    """The earlier d. Positions pass d on as it is, and a residual's start adds the errors of its sum."""
    r, k = place_of(tile, S)
    d = read(A, S.after.errors, r, k, S.after)
    exists = (r < S.after.rows) & (k < S.after.width)
    earlier = A.signals + S.before.errors + r * S.before.width + k
    if S.operation == "activation":
        d *= activate(read(A, S.before.values, r, k, S.before), S.activation)[1]
    elif S.operation == "gated":
        gate, slope = activate(read(A, S.before.values, r, k, S.before), S.activation)
        tl.store(earlier + S.after.width, d * gate, exists)
        d *= read(A, S.before.values, r, S.after.width + k, S.before) * slope
    elif S.operation == "dropout":
        d = _with_dropout(d, r, k, A, S)
    elif S.operation == "residual":
        d += read(A, S.skip.errors, r, k, S.skip)
    tl.store(earlier, d, exists)
