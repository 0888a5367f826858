"""The command's experiment on a network that the engine trains."""

from __future__ import annotations

import argparse
from collections.abc import Callable

from ..._network import AnyNetwork
from ..._optimizer_base import Optimizer
from ...analysis.commutation import commute
from ...analysis.shelf import Books
from ...analysis.verdict import Measurements


def measure(
    net: AnyNetwork,
    books: Books,
    held_out: Books,
    optimizer: Optimizer,
    batch_size: int,
    arguments: argparse.Namespace,
    progress: Callable[[float], object],
) -> Measurements:
    result = commute(
        net,
        books,
        held_out=held_out,
        optimizer=optimizer,
        carry_optimizer=True,
        seeds=range(arguments.seeds),
        batch_size=batch_size,
        max_orders=2,
        pairs=False,
        threads=arguments.threads,
        progress=progress,
    )
    return Measurements.of(result)
