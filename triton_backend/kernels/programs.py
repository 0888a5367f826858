"""The two kernels. Both run the same stages."""

from dataclasses import dataclass
from typing import Any

import triton
import triton.language as tl

from .functions import IS_INTERPRETED
from .stages import attention, linear, loss, moves, norm, tables, units
from .stages.tiles import NUMBERS, Arrays


@dataclass(frozen=True)
class _Constants:
    """Hands each part of a plan to the compiler as a constexpr, which it doesn't make of plain attributes."""

    _source: Any

    def __getattr__(self, name: str) -> tl.constexpr:
        if name.startswith("_"):
            raise AttributeError(name)
        return tl.constexpr(as_constants(getattr(self._source, name)))

    def __getitem__(self, index: int) -> tl.constexpr:
        return tl.constexpr(as_constants(self._source[index]))


def as_constants(value: Any) -> Any:
    return value if IS_INTERPRETED or isinstance(value, (int, float, str)) else _Constants(value)


@triton.jit
def _own(A: Arrays, run: tl.tensor, cell: tl.tensor, M: tl.constexpr) -> Arrays:
    """The entries of one run and step, where cell = step x runs + run"""
    row = run * M.params
    return Arrays(
        A.weights + row,
        A.firsts + row,
        A.seconds + row,
        A.thirds + row,
        A.signals + run * M.signals,
        A.seeds + run,
        A.slots + cell * M.batch,
        A.factors + cell * M.batch,
        A.numbers + cell * NUMBERS,
        A.counters + cell,
        A.scores + cell * M.loss_tiles * 2,
        A.x,
        A.y,
        A.x_stride,
        A.y_stride,
    )


@triton.jit
def _forward_tile(tile: tl.tensor, A: Arrays, M: tl.constexpr, S: tl.constexpr) -> None:
    if S.kind == "gather":
        tables.gather(tile, A, M, S)
    elif S.kind == "embed":
        tables.embed(tile, A, M, S)
    elif S.kind == "add_positions":
        tables.add_positions(tile, A, M, S)
    elif S.kind == "forward":
        linear.forward(tile, A, M, S)
    elif S.kind == "norm_forward":
        norm.forward(tile, A, S)
    elif S.kind == "attention_forward":
        attention.forward(tile, A, M, S)
    elif S.kind == "units_forward":
        units.forward(tile, A, S)
    else:
        loss.loss(tile, A, M, S)


@triton.jit
def _run_tile(tile: tl.tensor, A: Arrays, M: tl.constexpr, S: tl.constexpr, RULE: tl.constexpr) -> None:
    if S.kind == "backward":
        linear.backward(tile, A, M, S)
    elif S.kind == "norm_backward":
        norm.backward(tile, A, S)
    elif S.kind == "attention_backward":
        attention.backward(tile, A, M, S)
    elif S.kind == "units_backward":
        units.backward(tile, A, S)
    elif S.kind == "update":
        linear.update(tile, A, M, S, RULE)
    elif S.kind == "update_embedding":
        tables.update_embedding(tile, A, M, S, RULE)
    elif S.kind == "update_positions":
        tables.update_positions(tile, A, M, S, RULE)
    elif S.kind == "norm_update":
        norm.update(tile, A, M, S, RULE)
    elif S.kind == "square":
        moves.square(tile, A, M, S)
    elif S.kind == "move_clipped":
        moves.move_clipped(tile, A, M, S, RULE)
    else:
        _forward_tile(tile, A, M, S)


@triton.jit(do_not_specialize=["steps", "runs"])
def fused(steps: tl.tensor, runs: tl.tensor, arrays: Arrays, PLAN: tl.constexpr, RULE: tl.constexpr) -> None:
    """One program takes one run through every stage of every step.

    Its weights and signals go through global memory, where they stay in the chip's caches. A stage reads what other
    threads of the program wrote in the stage before, or overwrites what they read, hence the barriers.
    """
    run = tl.program_id(0).to(tl.int64)
    for step in range(steps):
        A = _own(arrays, run, run + step * runs.to(tl.int64), PLAN.model)
        if tl.load(A.numbers) != 0:
            for index in tl.static_range(PLAN.stage_count):
                for tile in range(PLAN.stages[index].tiles):
                    _run_tile(tile, A, PLAN.model, PLAN.stages[index], RULE)
                if PLAN.stages[index].needs_barrier:
                    tl.debug_barrier()


@triton.jit(do_not_specialize=["runs"])
def tiled(
    clock: tl.tensor, runs: tl.tensor, arrays: Arrays, M: tl.constexpr, S: tl.constexpr, RULE: tl.constexpr
) -> None:
    """One program takes one tile of one stage, and reads nothing that it wrote.

    The step's number comes from `clock`, so that a CUDA graph of these launches can be replayed.
    """
    run = (tl.program_id(0) // S.tiles).to(tl.int64)
    A = _own(arrays, run, run + tl.load(clock) * runs, M)
    if tl.load(A.numbers) != 0:
        _run_tile(tl.program_id(0) % S.tiles, A, M, S, RULE)
