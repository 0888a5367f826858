"""What was read becomes the examples to train on and to hold out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .. import orders
from .._convert import Array, position
from .._data import Dataset
from . import characters, preparation
from .account import Account
from .books import read_book
from .errors import InputError, listed
from .guess import constant_guess
from .origin import Origin, ReadData
from .preparation import Preparation
from .tables.numbers import is_amount

Pair = tuple[Array, Array]
_REGRESSION = 'for regression set net.loss = "mse"'


@dataclass(frozen=True)
class Files:
    """Those to train on, and either those to hold out or the share of each to hold out."""

    trained: Sequence[Path]
    held_out: Sequence[Path] = ()
    share: float = 0

    @property
    def paths(self) -> list[Path]:
        return [*self.trained, *self.held_out]


class Examples(NamedTuple):
    """`sizes` are the examples of each file, which lie end to end in `data`."""

    data: ReadData
    held_out: Dataset | None
    sizes: list[int]


def from_pairs(files: Files, pairs: list[Pair], loss: str, asked: Preparation, account: Account) -> Examples:
    """`pairs` has each file's `x` and `y`. It is emptied, so that their memory is free as soon as it can be."""
    forms = [(x.shape[1], y.shape[1:], y.dtype.kind == "U") for x, y in pairs]
    for path, form in zip(files.paths, forms, strict=True):
        if form != forms[0]:
            raise InputError(
                f"'{path}' and '{files.paths[0]}' differ in their number of columns or their kind of target"
            )
    held = [_held_rows(len(y), files.share, path) for path, (_, y) in zip(files.trained, pairs, strict=False)]
    sizes = [int((~rows).sum()) for rows in held]
    is_held = np.concatenate(held + [np.ones(len(y), bool) for _, y in pairs[len(held) :]])
    x, y = pairs[0] if len(pairs) == 1 else (np.concatenate(side) for side in zip(*pairs, strict=True))
    pairs.clear()

    y, classes = _numbered(y, loss, account)
    outputs = y.shape[1] if y.ndim == 2 else 1 if classes is None or loss == "binary_cross_entropy" else len(classes)
    if are_tokens := loss == "cross_entropy" and y.shape == x.shape and y.dtype.kind in "iu" and not _is_one_hot(y):
        outputs = int(y.max()) + 1  # a label for each position
    held_x, held_y = x[is_held], y[is_held]
    if len(held_y):
        x, y = x[~is_held], y[~is_held]
    if classes and (unseen := [f"'{classes[label]}'" for label in np.setdiff1d(held_y, y).astype(int)]):
        account.notes.append(f"only held-out examples have the label {listed(unseen)}, so no run can learn it")
    plan = preparation.fit(x, Preparation(False) if are_tokens else asked, account)
    x, held_x = (
        preparation.apply(plan, each, account.categories, account.notes, "a held-out row has") for each in (x, held_x)
    )
    held_out = Dataset(held_x, held_y) if len(held_y) else None
    del held_x
    targets = (each[each >= 0] if are_tokens else each for each in (y, held_y if len(held_y) else y))
    origin = Origin(
        account=account,
        rows=len(y),
        held_out_rows=len(held_y),
        width=x.shape[1],
        outputs=outputs,
        guess=constant_guess(next(targets), next(targets), outputs, loss),
        classes=classes,
        plan=plan,
    )
    return Examples(ReadData(x, y, origin), held_out, sizes)


def _is_one_hot(y: Array) -> bool:
    return bool(y.min() == 0 and (y.sum(axis=1) == 1).all())


def _held_rows(rows: int, share: float, path: Path) -> Array:
    """A fixed random choice, since a table is often sorted by its target."""
    if not share:
        return np.zeros(rows, bool)
    count = round(share * rows)
    if not 0 < count < rows:
        raise InputError(f"data.held_out is {share}, but '{path}' has too few examples to split so: {rows}")
    held: Array = orders.shuffled(rows, seeds=2**64 - 1).to_array()[0] < count
    return held


def _numbered(y: Array, loss: str, account: Account) -> tuple[Array, list[str] | None]:
    """The targets as the engine takes them, and the classes if they are labels."""
    is_text = y.dtype.kind == "U"
    if is_text and y.ndim == 2:
        raise InputError(f"the target has {y.shape[1]} columns of text, but labels are one column")
    if not is_text and loss == "binary_cross_entropy":
        return _binary(y)
    if not is_text and (y.ndim == 2 or loss != "cross_entropy"):
        return y, None
    if y.dtype.kind == "f" and (fractions := ~np.isfinite(y) | (y != np.round(y))).any():
        raise InputError(f"a target is {y[position(fractions)]}, which is no label; {_REGRESSION}")
    names, labels = np.unique(y, return_inverse=True)
    classes = [str(name if is_text else int(name)) for name in names]
    are_rare = len(y) < 2 * len(classes)
    if len(classes) < 2 or (loss == "binary_cross_entropy" and len(classes) > 2) or (loss == "mse" and are_rare):
        raise InputError(
            f"the target has {len(classes):,} labels, such as '{classes[0]}', which doesn't suit {loss}; "
            "is data.target right?"
        )
    if is_text:
        look_like_amounts = (are_rare or len(names) > 10) and 2 * sum(map(is_amount, classes)) > len(classes)
    else:
        look_like_amounts = are_rare or (len(names) > 10 and np.diff(names).max() > 1)
    if look_like_amounts:
        account.notes.append(f"took the {len(names):,} values of the target as classes; {_REGRESSION}")
    return labels, classes


def _binary(y: Array) -> tuple[Array, list[str] | None]:
    """Two whole numbers, such as -1 and 1, are the classes. Anything else must be probabilities."""
    values = np.unique(y).astype(float)
    if len(values) == 2 and np.isfinite(values).all() and (values == np.round(values)).all():
        return (y == y.max()).astype(np.int64 if y.ndim == 1 else float), [str(int(value)) for value in values]
    if not 0 <= values[0] <= values[-1] <= 1:
        raise InputError(
            f"the target has the values {listed([f'{value:g}' for value in values[:3]])}{', ...' * (len(values) > 3)}, "
            "but binary_cross_entropy needs two labels, or probabilities from 0 to 1; see net.loss and data.target"
        )
    return y, None


def from_books(files: Files, context: int, encoding: str | None, loss: str, *, every_position: bool) -> Examples:
    """Each character is predicted from those before it. A share is held out from each book's end."""
    account, texts = Account([f"the {context} characters before"], ["the next character"]), []
    for path in files.paths:
        book = read_book(path, keep=max(1, path.stat().st_size), encoding=encoding, option="data.encoding")
        if book.encoding_guessed:
            account.note_encoding(path, book.encoding)
        texts.append(characters.code_points(book.ending))
    trained, scored = texts[: len(files.trained)], texts[len(files.trained) :]
    if files.share:
        cuts = [len(text) - round(files.share * len(text)) for text in trained]
        for path, text, cut in zip(files.trained, trained, cuts, strict=True):
            if not 0 < cut < len(text):
                raise InputError(f"data.held_out is {files.share}, but '{path}' is too short to split so")
        scored = [text[cut:] for text, cut in zip(trained, cuts, strict=True)]
        trained = [text[:cut] for text, cut in zip(trained, cuts, strict=True)]
    alphabet = characters.choose_alphabet(np.concatenate(trained))

    def windows(books: list[Array]) -> Dataset:
        """A gap as long as the context ends each book, so that no window sees two."""
        gap = np.zeros(context, np.uint16)
        pieces = (piece for book in books for piece in (characters.to_tokens(book, alphabet), gap))
        tokens = np.concatenate([gap, *pieces])
        if every_position:
            return Dataset(sliding_window_view(tokens[:-1], context), sliding_window_view(tokens[1:], context))
        return characters.windows(tokens, context)

    sizes, vocabulary = [len(text) + context for text in trained], len(alphabet) + 1
    data, held_out = windows(trained), windows(scored) if scored else None
    following = [each.y[:, -1] if each.y.ndim == 2 else each.y for each in (data, held_out or data)]
    origin = Origin(
        account=account,
        rows=len(data),
        held_out_rows=len(held_out or ()),
        width=context,
        outputs=vocabulary,
        guess=constant_guess(following[0], following[1], vocabulary, loss),
        vocabulary=vocabulary,
    )
    return Examples(ReadData(data.x, data.y, origin), held_out, sizes)
