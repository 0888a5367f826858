"""Lists what programs may rely on. Run it to print tests/fixtures/public-surface.txt anew."""

import argparse
import contextlib
import dataclasses
import functools
import inspect
import io
import json
import tempfile
from pathlib import Path

import numpy as np

import orderengine as oe
from orderengine import cli
from orderengine.cli.spec import keys as spec_keys
from orderengine.inputs.sample_books import sample_books

MODULES = [oe, oe.nn, oe.orders, oe.schedules, oe.analysis, oe.sweeps, oe.studies, oe.studies.kit]
MADE_BY_US = [
    oe.Evaluation,
    oe.GpuArray,
    oe.Influence,
    oe.Optimizer,
    oe.Orders,
    oe.Result,
    oe.Timings,
    oe.Watch,
    oe.schedules.Schedule,
]
PROTOCOLS = ("__add__", "__array__", "__dlpack__", "__dlpack_device__", "__getitem__", "__len__")
SPEC = "init_seeds = 2\n[data]\npath = 'a.npz'\n[net]\nhidden = [2]\n"


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    plain = [one.replace(annotation=one.empty) for one in parameters if one.name != "self" and one.name[0] != "_"]
    return str(inspect.Signature(plain))


def members(kind):
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    ours = [base for base in kind.__mro__ if base.__module__.startswith("orderengine")]
    for name in sorted({*fields, *(name for base in ours for name in [*vars(base), *inspect.get_annotations(base)])}):
        if (name[0] != "_" or name in PROTOCOLS) and (kind, name) != (oe.GpuArray, "memory"):
            member = getattr(kind, name, None)
            is_method = inspect.isroutine(member) and not isinstance(member, functools.cached_property)
            yield name + signature(member) if is_method else name


def python_lines():
    for module in MODULES:
        for name in module.__all__:
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            if not callable(thing) or (inspect.isclass(thing) and issubclass(thing, Exception)):
                yield path
                continue
            yield path if thing in MADE_BY_US else path + signature(thing)
            if inspect.isclass(thing):
                yield from (f"{path}.{member}" for member in members(thing))


def flag_lines():
    commands = next(action for action in cli._parser()._actions if isinstance(action, argparse._SubParsersAction))
    for name, command in commands.choices.items():
        for action in command._actions:
            yield f"orderengine {name} {' '.join(action.option_strings) or action.metavar} nargs={action.nargs}"
    for section, keys in spec_keys.KEYS.items():
        yield f"spec [{section}] {' '.join(sorted(keys))}"


def key_lines(value, path):
    if isinstance(value, dict) and value and not path.endswith(".unavailable"):  # which depends on the machine
        yield f"{path}: {' '.join(sorted(value))}"
        for key in sorted(value):
            yield from key_lines(value[key], f"{path}.{key}")


def json_lines():
    commands = {
        "commute": ["commute", "a.txt", "b.txt", "--seeds", "2", "--steps", "10"],
        "study": ["study", "forgetting", "--seeds", "2"],
        "sweep --dry-run": ["sweep", "spec.toml", "--dry-run"],
        "sweep": ["sweep", "spec.toml"],
        "info": ["info"],
        "config": ["config"],
    }
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        first, second = (book.ending[:4000] for book in sample_books())
        for name, text in {"a.txt": first, "b.txt": second, "spec.toml": SPEC}.items():
            Path(name).write_text(text)
        np.savez("a.npz", x=np.eye(4), y=[0, 1, 0, 1])
        for name, arguments in commands.items():
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                assert cli.main([*arguments, "--json"]) == 0
            yield from key_lines(json.loads(printed.getvalue()), f"json {name}")


def lines():
    return [*python_lines(), *flag_lines(), *json_lines()]


if __name__ == "__main__":
    print(*lines(), sep="\n")
