"""What `commute` trained, and on what: the part of its report that depends on the kind of model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Setup:
    """Amounts are those of one book.

    Attributes:
        unit: What the model predicts: a `character` or a `token`.
        trained: The units read.
        held_out: The units scored.
        rare_shares: For each book, the share of units that are read as one symbol.
        widths: A dense network's. None for others.
        model: A language model's facts, for the JSON. None for the engine's own networks.
        transformer: The arguments of a `Transformer`. None for others.
    """

    unit: str
    trained: int
    held_out: int
    trained_characters: int
    held_out_characters: int
    rare_shares: tuple[float, ...]
    steps: int
    batch_size: int
    optimizer: str
    lr: float
    context: int
    n_params: int
    widths: tuple[int, ...] | None = None
    model: dict[str, Any] | None = None
    transformer: dict[str, Any] | None = None
