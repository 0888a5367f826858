"""The command's experiment on a network that the engine trains."""

from __future__ import annotations

import argparse
from collections.abc import Callable

from ..._network import AnyNetwork
from ..._optimizers import SGD, AdamW
from ...analysis.commutation import commute
from ...analysis.shelf import Books
from ...analysis.verdict import Measurements

OPTIMIZERS: dict[str, type[SGD | AdamW]] = {"sgd": SGD, "adamw": AdamW}


def optimizer_of(arguments: argparse.Namespace) -> SGD | AdamW:
    return OPTIMIZERS[arguments.optimizer](arguments.lr)


def measure(
    net: AnyNetwork,
    books: Books,
    held_out: Books,
    batch_size: int,
    arguments: argparse.Namespace,
    progress: Callable[[float], object],
) -> Measurements:
    result = commute(
        net,
        books,
        held_out=held_out,
        optimizer=optimizer_of(arguments),
        carry_optimizer=True,
        seeds=range(arguments.seeds),
        batch_size=batch_size,
        max_orders=2,
        pairs=False,
        threads=arguments.threads,
        progress=progress,
    )
    return Measurements.of(result)
