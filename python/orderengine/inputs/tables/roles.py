"""What each column is for. The training file settles that, and every other file follows it."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ..account import Account, LeftOut
from ..errors import InputError, listed, suggestion
from .labels import holds_labels
from .numbers import MARKS, holds, narrow, read_numbers
from .options import TableOptions
from .sheet import Sheet

_ROWS_SAMPLED = 200
_ROW_NAMES = re.compile(r"|Unnamed: 0(\.\d+)?")  # as R and pandas write them, and as pandas writes them again


@dataclass(frozen=True)
class Roles:
    """Columns are counted from 0, in the training file.

    Attributes:
        path: The training file.
        names: Of all its columns, or None without a header.
        named_by_comment: Whether its header is a comment, and so may be mere prose.
        filled: The columns that are neither empty nor row names. A file without a header has these, in this order.
        labelled: Whether the target is one column of text labels, and not numbers.
        categorical: The inputs that are categories.
        decimal: The decimal mark, if the first rows show it.
    """

    path: str
    names: list[str] | None
    named_by_comment: bool
    filled: list[int]
    inputs: list[int]
    targets: list[int]
    labelled: bool
    categorical: list[int]
    separator: str
    decimal: str | None

    def name(self, column: int) -> str:
        return (self.names[column] if self.names else "") or f"column {column + 1}"


def settle_roles(sheet: Sheet, options: TableOptions, regression: bool, account: Account) -> Roles:
    def chosen(key: str, wanted: Sequence[str | int]) -> list[int]:
        return [_column(sheet, one, f"data.{key}") for one in wanted]

    filled, ignored = _filled(sheet), chosen("ignore", options.ignore)
    used = [column for column in filled if column not in ignored]
    targets = chosen("target", options.target) or used[-1:]
    inputs = chosen("features", options.features) or [column for column in used if column not in targets]
    if not inputs or not targets:
        remedy = "see data.ignore and data.target" if len(filled) > 1 else "is data.separator right?"
        raise InputError(f"'{sheet.path}' has no column besides the target; {remedy}")
    if both := set(inputs) & set(targets):
        clash = "in data.target" if options.target else "the target, since it is the last; set data.target"
        raise InputError(f"column {min(both) + 1} of '{sheet.path}' is in data.features, but is also {clash}")
    last = len(sheet.columns) - 1
    if not options.target and last not in ignored and sheet.name(last) and sheet.is_empty(last):
        account.notes.append(
            f"the last column of '{sheet.path}', '{sheet.name(last)}', is empty, "
            f"so the target is '{sheet.name(targets[0])}'; data.target overrides this"
        )
    labelled = len(targets) == 1 and holds_labels(sheet, targets[0], options, regression)
    if isinstance(options.categorical, bool):
        categorical = [each for each in inputs if options.categorical and holds_labels(sheet, each, options, True)]
    else:
        categorical = chosen("categorical", options.categorical)
    if strays := set(categorical) - set(inputs):
        raise InputError(f"column {min(strays) + 1} of '{sheet.path}' is in data.categorical, but is no input")
    names = sheet.layout.names or None
    return Roles(
        str(sheet.path),
        names,
        _named_by_comment(sheet),
        filled,
        inputs,
        targets,
        labelled,
        categorical,
        sheet.layout.separator,
        _decimal_mark(sheet, inputs),
    )


def _decimal_mark(sheet: Sheet, columns: Iterable[int]) -> str | None:
    for column in columns:
        cells = sheet.columns[column][:_ROWS_SAMPLED]
        if any(holds(cells, mark) for mark in MARKS):
            points, commas = (int(np.isfinite(read_numbers(cells, mark)).sum()) for mark in MARKS)
            if points != commas:
                return "." if points > commas else ","
    return None


def find_columns(sheet: Sheet, roles: Roles, account: Account) -> dict[int, int]:
    """For each input and target of the training file, the column of `sheet` that holds it."""
    wanted, names = roles.inputs + roles.targets, sheet.layout.names
    if str(sheet.path) == roles.path or (names is not None and names == roles.names):
        return {column: column for column in wanted}
    if names is not None and roles.names is not None:
        shared = set(map(_key, names)) & set(map(_key, roles.names))
        if shared or not (roles.named_by_comment or _named_by_comment(sheet)):
            found = {column: _namesake(sheet, roles.names[column], roles.path) for column in wanted}
            if len(set(found.values())) < len(found):
                raise InputError(f"two columns of '{roles.path}' have one name, so '{sheet.path}' can't be matched")
            return found
    filled = _filled(sheet)
    if len(filled) != len(roles.filled) or not set(wanted) <= set(roles.filled):
        raise InputError(
            f"'{sheet.path}' has {len(filled)} columns and '{roles.path}' has {len(roles.filled)}; "
            "give both a header, so that they can be matched by name"
        )
    if names or roles.names:
        account.notes.append(f"matched the columns of '{sheet.path}' to those of '{roles.path}' by position")
    return dict(zip(roles.filled, filled, strict=True))


def find_inputs(sheet: Sheet, roles: Roles) -> dict[int, int]:
    """The same for a file of new rows, which needs no target."""
    names = sheet.layout.names
    if names is not None and roles.names is not None:
        if names == roles.names:
            return {column: column for column in roles.inputs}
        lacking = [f"'{roles.name(column)}'" for column in roles.inputs if not _matches(names, roles.names[column])]
        if lacking[1:]:
            raise InputError(f"'{sheet.path}' lacks the columns {listed(lacking, 20)} of '{roles.path}'")
        return {column: _namesake(sheet, roles.names[column], roles.path) for column in roles.inputs}
    whole = range(max(*roles.filled, *roles.inputs) + 1)
    for layout in (list(whole), [column for column in whole if column not in roles.targets], sorted(roles.inputs)):
        if len(layout) == len(sheet.columns):
            return {column: layout.index(column) for column in roles.inputs}
    raise InputError(
        f"'{sheet.path}' has {len(sheet.columns)} columns, but needs the {len(whole)} of '{roles.path}', "
        f"or its {len(roles.inputs)} inputs"
    )


def unused_columns(sheet: Sheet, used: Iterable[int], roles: Roles, options: TableOptions) -> list[LeftOut]:
    filled, known = set(_filled(sheet)), set(map(_key, roles.names or ()))

    def reason(column: int) -> str:
        if column not in filled:
            return "empty" if sheet.is_empty(column) else "row names"
        if known and sheet.name(column) and _key(sheet.name(column)) not in known:
            return "not in the training file"
        return "not in data.features" if options.features else "in data.ignore"

    unused = sorted(set(range(len(sheet.columns))) - set(used))
    return [LeftOut(str(sheet.path), reason(one), column=one + 1, name=sheet.name(one) or None) for one in unused]


def _named_by_comment(sheet: Sheet) -> bool:
    return sheet.layout.header is not None and sheet.layout.header.is_comment


def _filled(sheet: Sheet) -> list[int]:
    filled = [column for column in range(len(sheet.columns)) if not sheet.is_empty(column)]
    if sheet.layout.names is None:
        return filled
    return list(itertools.dropwhile(lambda column: _ROW_NAMES.fullmatch(sheet.name(column)), filled))


def _key(name: str) -> str:
    return re.sub(r"[\s_]+", " ", narrow(name.lstrip("# ") or name).strip().casefold())


def _matches(names: list[str], wanted: str) -> list[int]:
    """Exact ones, or else those that differ in case, spacing or a leading `#`."""
    if wanted in names:
        return [column for column, name in enumerate(names) if name == wanted]
    return [column for column, name in enumerate(names) if _key(name) == _key(wanted)]


def _namesake(sheet: Sheet, name: str, source: str) -> int:
    names = sheet.layout.names or []
    matches = _matches(names, name)
    if not matches:
        raise InputError(f"'{sheet.path}' lacks the column '{name}' of '{source}'; {suggestion(name, names)}")
    if len(matches) > 1:
        raise InputError(f"'{sheet.path}' has {len(matches)} columns named '{name}'; give each its own name")
    return matches[0]


def _column(sheet: Sheet, wanted: str | int, key: str) -> int:
    width, names = len(sheet.columns), sheet.layout.names
    if isinstance(wanted, int):
        if not 1 <= wanted <= width:
            raise InputError(f"{key} is {wanted}, but the columns of '{sheet.path}' are numbered 1 to {width}")
        return wanted - 1
    if names is None:
        raise InputError(f"{key} is '{wanted}', but '{sheet.path}' has no header; give a number, or set data.header")
    matches = _matches(names, wanted)
    if len(matches) > 1:
        both = f"{matches[0] + 1} and {matches[1] + 1}"
        raise InputError(f"{key} is '{wanted}', which names columns {both} of '{sheet.path}'; give a number")
    if not matches:
        remedy = suggestion(wanted, filter(None, names))
        if wanted.isdecimal() or "," in wanted:
            remedy = 'write several names as ["a", "b"], and a column\'s number without quotes'
        raise InputError(f"{key} is '{wanted}', but '{sheet.path}' has no such column; {remedy}")
    return matches[0]
