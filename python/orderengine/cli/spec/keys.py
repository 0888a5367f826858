"""Every key of a spec: the values that it takes, and how to say so."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from ...inputs.preparation import FILLS, SCALES

Test = Callable[[Any], bool]


class Key(NamedTuple):
    """`wanted` completes "but must be". The ranges that the engine checks are left to it."""

    accepts: Test
    wanted: str


def _of(*kinds: type) -> Test:
    return lambda value: type(value) in kinds


def _from(lowest: int, highest: int = 2**64 - 1) -> Test:
    return lambda value: type(value) is int and lowest <= value <= highest


def _among(*choices: object) -> Test:
    return lambda value: value in choices


def _either(*tests: Test) -> Test:
    return lambda value: any(test(value) for test in tests)


def _list(test: Test, shortest: int = 1) -> Test:
    return lambda value: type(value) is list and len(value) >= shortest and all(map(test, value))


def _several(test: Test, shortest: int = 1) -> Test:
    return _either(test, _list(test, shortest))


def _rows(test: Test) -> Test:
    """A list, or lists of one length."""
    return _either(_list(test), lambda value: _list(_list(test))(value) and len(set(map(len, value))) == 1)


def _name(example: str) -> Key:
    return Key(_TEXT, f'one name in quotes, such as "{example}"')


def _count(what: str, lowest: int = 1) -> Key:
    return Key(_from(lowest), f"one whole number from {lowest}: {what}")


_TEXT, _NUMBER = _of(str), _of(int, float)
_FLAG = Key(_among(True, False), "true or false")
_AXIS = Key(_several(_NUMBER), "a number without quotes, or a list of them for an axis")
_FILES = Key(_several(_TEXT), "a file's name in quotes, or a list of them")
_COLUMNS = Key(_several(_of(str, int), 0), "a name in quotes, a column's number from 1, or a list of them")
_SEEDS = Key(
    _either(_of(int, dict), _list(_from(0), 0)),
    "a count such as 100, a list of whole numbers from 0, or { start = 100, stop = 200 }",
)
_SCALES = Key(
    lambda table: type(table) is dict and all(map(_several(_NUMBER), table.values())),
    'patterns in quotes with their factors, such as { "*.bias" = 0 }',
)
_EXAMPLES = Key(_among("training", "held_out"), 'the examples to keep them for: "training" or "held_out"')
_SPAN = {"start": _count("the first seed", 0), "stop": _count("the seed after the last", 0)}

# By the name of their section; the top one's is empty.
KEYS: dict[str, dict[str, Key]] = {
    "": {
        "out": Key(_TEXT, 'a folder or a URL in quotes, such as "runs.zarr"'),
        "init_seeds": _SEEDS,
        "init_scheme": _name("gpt2"),
        "paired": Key(
            _either(_list(_TEXT, 2), _list(_list(_TEXT, 2))),
            'settings that move together, such as ["seed", "order"], or a list of such lists',
        ),
        "example_weights": Key(_TEXT, "a .npy file's name in quotes, with a weight for each training example"),
        "batch_size": Key(_several(_from(1)), "a whole number from 1, or a list of them for an axis"),
        "label_smoothing": _AXIS,
        "patience": _AXIS,
        "stop_at_loss": _AXIS,
        "dtype": _name("float32"),
        "backend": _name("cpu"),
        "precision": Key(_among("ieee", "tf32", "bf16"), '"ieee", "tf32" or "bf16"; for the numbers, set dtype'),
        "threads": _count("leave it out to use every core"),
        "device": Key(_from(0), 'a GPU\'s number, such as 0; to choose "cpu" or "cuda", set backend'),
        "memory": Key(_of(int, str), 'a size in quotes, such as "2 GiB"'),
        "shard_runs": _count("leave it out to have it chosen"),
        **{
            name: Key(_of(dict), f"a section: the line [{name}], and under it keys such as {example}")
            for name, example in {
                "data": 'path = "examples.csv"',
                "net": "hidden = [32]",
                "orders": 'kind = "shuffled"',
                "optimizer": 'kind = "adam"',
                "keep": "deltas = true",
            }.items()
        },
    },
    "data": {
        "path": _FILES,
        "format": _name("csv"),
        "held_out": Key(
            _either(_TEXT, lambda share: _NUMBER(share) and 0 <= share < 1),
            "a share from 0 to below 1, such as 0.2, or one file's name in quotes",
        ),
        "target": _COLUMNS,
        "features": _COLUMNS,
        "ignore": _COLUMNS,
        "separator": Key(
            lambda text: _TEXT(text) and len(text) == 1 and text not in '"\r\n',
            'one character, such as ";" or, in double quotes, "\\t"',
        ),
        "decimal": Key(_among(".", ","), '"." or ","'),
        "header": Key(_either(_of(bool), _from(0, 10**6)), "the number of the header's row, or true or false"),
        "encoding": _name("utf-8"),
        "missing_values": Key(_several(_of(str, int, float), 0), 'a list of cells, such as ["NA", -999]'),
        "categorical": Key(
            _either(_of(bool), _COLUMNS.accepts), f"true for all columns of words, or {_COLUMNS.wanted}"
        ),
        "missing": Key(
            _either(_among(*FILLS), lambda value: _NUMBER(value) and math.isfinite(value)),
            'what fills a gap: "mean", "median", "most_frequent" or a number',
        ),
        "scale": Key(_either(_of(bool), _among(*SCALES)), '"standard", "minmax", "robust" or false'),
        "held_out_target": _FILES,
        "every_position": _FLAG,
        "context": Key(_from(1, 4096), "a number of characters from 1 to 4096"),
    },
    "net": {
        "kind": _name("transformer"),
        "init": Key(_TEXT, "the name in quotes of a file that save_weights wrote"),
        "layers": Key(
            _either(_from(1), _list(_of(dict))),
            'a transformer\'s number of blocks, or a list of layers such as { kind = "linear", outputs = 32 }',
        ),
        "vocabulary": _count("leave it out to take the data's"),
        "outputs": _count("leave it out to take the data's"),
        "dim": _count("the width at each position"),
        "heads": _count("of each attention"),
        "norm": Key(lambda name: name is False or name in ("layer", "rms"), '"layer", "rms" or false'),
        "tied": _FLAG,
        "causal": _FLAG,
        "dropout": Key(_NUMBER, "one number; for several, give each a section such as [net.light]"),
        "hidden": Key(_several(_from(1), 0), "a list of widths from 1, such as [32, 32], or [] for no hidden layer"),
        "widths": Key(_list(_from(1), 2), "a list of widths from the inputs to the outputs, such as [4, 32, 3]"),
        "activation": _name("relu"),
        "loss": _name("mse"),
        "bias": _FLAG,
        "embedding": _count("the dim, since the text gives the vocabulary"),
    },
    "orders": {
        "kind": _name("shuffled"),
        "epochs": _count("the passes over the data"),
        "seeds": _SEEDS,
        "length": _count("the draws in an epoch"),
        "sequence": Key(
            _rows(_NUMBER),
            "the files' numbers from 0, such as [1, 0], or lists of one length, such as [[0, 1], [1, 0]]",
        ),
        "block_length": _count("the examples in a turn"),
        "keep": Key(_several(_NUMBER), "a number of examples or a share of them, or a list with one for each seed"),
        "examples": Key(
            _list(_several(_from(-1))), "a list of examples' numbers from 0, or of lists of them, one for each run"
        ),
        "k": _count("the folds", 2),
        "seed": _count("which deals the examples into folds", 0),
        "order_seeds": _SEEDS,
    },
    "optimizer": {
        "kind": _name("adam"),
        "lr": _AXIS,
        "momentum": _AXIS,
        "nesterov": _FLAG,
        "weight_decay": _AXIS,
        "betas": Key(
            lambda pair: _list(_several(_NUMBER))(pair) and len(pair) == 2,
            "two numbers, such as [0.9, 0.999], of which either may be a list for an axis",
        ),
        "eps": _AXIS,
        "alpha": _AXIS,
        "centered": _FLAG,
        "ns_coefficients": Key(lambda three: _list(_several(_NUMBER))(three) and len(three) == 3, "three numbers"),
        "ns_steps": _AXIS,
        "adjust_lr_fn": _name("match_rms_adamw"),
        "adamw_eps": _AXIS,
        "adamw_lr": _AXIS,
        "clip_norm": _AXIS,
        "lr_scale": _SCALES,
        "decay_scale": _SCALES,
        "schedule": Key(
            _either(_of(str, dict), _rows(_NUMBER)),
            'a shape such as "cosine" or { shape = "cosine", warmup = 100 }; or a list with a factor of lr for each '
            "step, such as [1, 0.5, 0.25], or lists of one length for an axis",
        ),
    },
    "optimizer.schedule": {"shape": _name("cosine")}
    | dict.fromkeys(("warmup", "steps", "end", "step_size", "gamma"), _AXIS),
    "keep": {
        "deltas": _FLAG,
        "projection": _count("the coordinates to keep", 0),
        "projection_seed": _count("a seed", 0),
        "curves": _FLAG,
        "records": _count("the intervals in a run"),
        "mean_over": _name("order"),
        "extremes": _count("how many best and worst runs to keep", 0),
        "rank_by": _name("held_out_loss"),
        "predictions": _EXAMPLES,
        "example_losses": _EXAMPLES,
        "membership": _FLAG,
    },
    "init_seeds": _SPAN,
    "orders.seeds": _SPAN,
    "orders.order_seeds": _SPAN,
}
