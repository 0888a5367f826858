"""Reads several files as one table."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path

import pyarrow as pa

from ..._convert import Array
from ..account import Account
from .labels import read_labels
from .options import TableOptions
from .roles import Roles, find_columns, settle_roles, unused_columns
from .sheet import Sheet, read_sheet
from .values import read_matrix, refuse_totals


def read_tables(
    paths: Sequence[Path], options: TableOptions, account: Account, *, regression: bool = False
) -> list[tuple[Array, Array]]:
    """Each file's `x` and `y`, by the roles that the first one settles. `y` is text if it holds labels."""
    pairs: list[tuple[Array, Array]] = []
    roles, labels = None, set[str]()
    for path in paths:
        sheet = read_sheet(path, options, account)
        pa.default_memory_pool().release_unused()  # Arrow keeps what it has freed, unless it is told
        refuse_totals(sheet)
        if roles is None:
            roles = settle_roles(sheet, options, regression, account)
            account.inputs, account.target = list(map(roles.name, roles.inputs)), list(map(roles.name, roles.targets))
        pairs.append(_examples(sheet, roles, options, labels, account))
        if roles.labelled and len(pairs) < len(paths):
            labels.update(pairs[-1][1].tolist())
        del sheet
        pa.default_memory_pool().release_unused()
    return pairs


def _examples(
    sheet: Sheet, roles: Roles, options: TableOptions, labels: Collection[str], account: Account
) -> tuple[Array, Array]:
    here = find_columns(sheet, roles, account)
    inputs, targets = [here[column] for column in roles.inputs], [here[column] for column in roles.targets]
    account.left_out += unused_columns(sheet, inputs + targets, roles, options)
    if roles.labelled:
        return read_matrix(sheet, inputs, (), options), read_labels(sheet, targets[0], options, labels, account)
    numbers = read_matrix(sheet, inputs + targets, targets, options)
    return numbers[:, : len(inputs)], numbers[:, -1] if len(targets) == 1 else numbers[:, len(inputs) :]
