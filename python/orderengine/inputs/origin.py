"""What is known of examples that were read from files: enough to read new rows alike, and to name the answers."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._convert import Array
from .._data import Dataset
from . import arrays, preparation
from .account import Account, LeftOut
from .errors import InputError
from .preparation import Column
from .tables import TableOptions
from .tables.new_rows import read_frame, read_inputs
from .tables.roles import Roles


@dataclass(frozen=True, kw_only=True)
class Origin:
    """Plain data, which a store can keep.

    Attributes:
        width: The inputs of the network, after `plan`.
        classes: What each output stands for, if the targets are labels. A single output stands for the second.
        vocabulary: The number of tokens, if the files are text.
        guess: The `loss` and `accuracy` of the best constant answer, on the held-out rows if there are any.
    """

    account: Account
    rows: int
    held_out_rows: int
    width: int
    outputs: int
    guess: dict[str, float | None]
    classes: list[str] | None = None
    vocabulary: int | None = None
    plan: list[Column] | None = None

    def as_plain_data(self) -> dict[str, Any]:
        """Of the categories, only the plan's are needed again."""
        return dataclasses.asdict(dataclasses.replace(self, account=dataclasses.replace(self.account, categories={})))

    @classmethod
    def from_plain_data(cls, data: dict[str, Any]) -> Origin:
        told = data["account"]
        account = Account(**told | {"left_out": [LeftOut(**part) for part in told["left_out"]]})
        plan = None if data["plan"] is None else [Column(**column) for column in data["plan"]]
        return dataclasses.replace(cls(**data), account=account, plan=plan)

    def read_rows(self, source: Path | ArrayLike) -> tuple[Array, Array, list[str]]:
        """The network's inputs for new rows, each row's number in its file or from 1, and notes."""
        if self.vocabulary is not None:
            raise InputError("the sweep was trained on text, but only tables and arrays have rows to predict")
        plan, name = self.plan or [], f"'{source}'" if isinstance(source, Path) else "rows"
        account = Account(categories={k: list(each.categories) for k, each in enumerate(plan) if each.categories})
        numbers = None
        if (table := self.account.table) is None:
            x = arrays.read_inputs(source, self.account.inputs[0])
            if x.shape[1] != (width := len(plan) or self.width):
                raise InputError(f"{name} has {x.shape[1]:,} inputs a row, but the sweep was trained on {width:,}")
        elif isinstance(source, Path):
            x, numbers = read_inputs(source, Roles(**table["roles"]), TableOptions(**table["options"]), account)
        else:
            x = read_frame(source, Roles(**table["roles"]), TableOptions(**table["options"]), account)
        if account.gaps:
            account.notes.append(f"filled {account.gaps_in_words} of {name}")
        x = preparation.apply(self.plan, x, account.categories, account.notes, f"{name} has")
        return x, np.arange(1, len(x) + 1) if numbers is None else numbers, account.notes


class ReadData(Dataset):
    """Training data that knows its origin. A sweep's store keeps both."""

    def __init__(self, x: ArrayLike, y: ArrayLike, origin: Origin) -> None:
        super().__init__(x, y)
        self.origin = origin
