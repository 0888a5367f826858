"""Reads several files as one table."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..._convert import Array
from ..account import Account
from ..errors import InputError
from .categories import read_categories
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
            account.table = {"roles": dataclasses.asdict(roles), "options": dataclasses.asdict(options)}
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
    used = [here[column] for column in roles.inputs + roles.targets]
    account.left_out += unused_columns(sheet, used, roles, options)
    targets = used[len(roles.inputs) :]
    x, y = read_values(sheet, roles, here, [] if roles.labelled else targets, options, account)
    if roles.labelled:
        return x, read_labels(sheet, targets[0], options, labels, account)
    return x, y[:, 0] if len(targets) == 1 else y


def read_values(
    sheet: Sheet, roles: Roles, here: dict[int, int], targets: list[int], options: TableOptions, account: Account
) -> tuple[Array, Array]:
    """The inputs, and these columns of numbers."""
    numeric = [place for place, column in enumerate(roles.inputs) if column not in roles.categorical]
    numbers = read_matrix(sheet, [here[roles.inputs[place]] for place in numeric] + targets, targets, options)
    x = numbers[:, : len(numeric)]
    if roles.categorical:
        x = np.empty((len(numbers), len(roles.inputs)))
        x[:, numeric] = numbers[:, : len(numeric)]
        for place, column in enumerate(roles.inputs):
            if column in roles.categorical:
                x[:, place] = read_categories(sheet, here[column], options, account.categories.setdefault(place, []))
    if options.allows_gaps and x.shape[1] > 1 and len(blank := sheet.lines[np.isnan(x).all(axis=1)]):
        raise InputError(f"'{sheet.path}', row {blank[0]}, has no value in any input; remove it, or begin it with #")
    for place in np.flatnonzero(np.isnan(x).any(axis=0)).tolist() if options.allows_gaps else ():
        name = roles.name(roles.inputs[place])
        account.gaps[name] = account.gaps.get(name, 0) + int(np.isnan(x[:, place]).sum())
    return x, numbers[:, len(numeric) :]
