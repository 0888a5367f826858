"""The loss, on tiles of whole rows of the outputs."""

import triton
import triton.language as tl

from ..functions import sigmoid
from .tiles import Arrays, place_of, read, write


@triton.jit
def _target_of(r: tl.tensor, A: Arrays, M: tl.constexpr, S: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """Where a row's label or targets are, and whether it is scored"""
    example, position = tl.load(A.slots + r // S.after.positions, r < S.after.rows, -1), r % S.after.positions
    target, is_scored = A.y + example * A.y_stride, example >= 0
    if not M.scores_each_position:
        is_scored &= position == S.after.positions - 1
    elif M.has_labels:
        target += position
        is_scored = tl.load(target, is_scored, -1) >= 0
    else:
        target += position * S.after.width
    return target, is_scored


@triton.jit
def _wanted(
    target: tl.tensor, is_scored: tl.tensor, o: tl.tensor, A: Arrays, M: tl.constexpr, S: tl.constexpr
) -> tl.tensor:
    """t; a label means a one-hot row"""
    exists = is_scored & (o < S.after.width)
    t = tl.where(tl.load(target, is_scored, -1) == o, 1.0, 0.0) if M.has_labels else tl.load(target + o, exists, 0.0)
    if M.smoothing >= 0:
        share = tl.load(A.signals + M.smoothing)
        t = tl.where(exists, t * (1 - share) + share / S.after.width, 0.0)
    return t


@triton.jit
def loss(tile: tl.tensor, A: Arrays, M: tl.constexpr, S: tl.constexpr) -> None:
    """For outputs z and targets t, the tile's summed loss, its right answers, and d = scale x error:

    cross_entropy         -sum_o t log softmax(z)     softmax(z) sum_o t - t
    mse                   sum_o (z - t)^2             2 (z - t)
    binary_cross_entropy  sum_o softplus(z) - t z     sigmoid(z) - t
    """
    r, first_outputs = place_of(tile, S)
    target, is_scored = _target_of(r, A, M, S)
    factor = tl.load(A.factors + r // S.after.positions, is_scored, 0.0) if M.has_factors else 1.0
    scale = tl.load(A.numbers) * factor
    zeros = tl.zeros((S.tile_rows, 1), tl.float32)

    # The largest output and the largest target of each example, and the first place of each.
    top, top_target = zeros - float("inf"), zeros - float("inf")
    answer, truth, mass = zeros, zeros, zeros
    if M.loss == "cross_entropy" or M.task == "score":
        for start in range(0, S.after.width, S.tile_columns):
            o = start + first_outputs
            z = tl.where(o < S.after.width, read(A, S.after.values, r, o, S.after), -float("inf"))
            t = _wanted(target, is_scored, o, A, M, S)
            mass += tl.sum(t, 1, keep_dims=True)
            if M.task == "score":
                answer = _first_largest(z, o, top, answer)
                truth = _first_largest(t, o, top_target, truth)
                top_target = tl.maximum(top_target, tl.max(t, 1, keep_dims=True))
            top = tl.maximum(top, tl.max(z, 1, keep_dims=True))

    denominator = zeros
    if M.loss == "cross_entropy":
        for start in range(0, S.after.width, S.tile_columns):
            o = start + first_outputs
            powers = tl.exp(read(A, S.after.values, r, o, S.after) - top)
            denominator += tl.sum(tl.where(o < S.after.width, powers, 0.0), 1, keep_dims=True)

    losses = zeros
    rights = tl.where(is_scored & (answer == truth), 0.0 if M.loss == "binary_cross_entropy" else 1.0, 0.0)
    for start in range(0, S.after.width, S.tile_columns):
        o = start + first_outputs
        exists = is_scored & (o < S.after.width)
        z = read(A, S.after.values, r, o, S.after)
        t = _wanted(target, is_scored, o, A, M, S)
        if M.loss == "cross_entropy":
            terms, error = t * (tl.log(denominator) - (z - top)), tl.exp(z - top) * (mass / denominator) - t
        elif M.loss == "mse":
            terms, error = (z - t) * (z - t), 2 * (z - t)
        else:
            terms, error = tl.maximum(z, 0.0) - t * z + tl.log(1 + tl.exp(-tl.abs(z))), sigmoid(z) - t
            rights += tl.sum(tl.where(exists & ((z > 0) == (t > 0.5)), 1.0, 0.0), 1, keep_dims=True)
        losses += tl.sum(tl.where(exists, terms, 0.0), 1, keep_dims=True)
        if M.task == "learn":
            write(A, S.after.errors, r, o, S.after, tl.where(exists, scale * error, 0.0))
    tl.store(A.scores + 2 * tile, tl.sum(losses * factor))
    tl.store(A.scores + 2 * tile + 1, tl.sum(rights))


@triton.jit
def _first_largest(values: tl.tensor, places: tl.tensor, best: tl.tensor, best_place: tl.tensor) -> tl.tensor:
    """The first place of each row's largest value, if that beats `best`, and otherwise `best_place`"""
    largest = tl.max(values, 1, keep_dims=True)
    place = tl.min(tl.where(values == largest, places.to(tl.float32), float("inf")), 1, keep_dims=True)
    return tl.where(largest > best, place, best_place)
