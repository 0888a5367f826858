"""The score of a network that ignores its inputs."""

from __future__ import annotations

import math

import numpy as np

from .._convert import Array
from .._data import Dataset
from .._network import MLP
from .._queries import evaluate

_LEAST_SHARE = 1e-12


def constant_guess(trained: Array, scored: Array, outputs: int, loss: str) -> dict[str, float | None]:
    """The `loss` and `accuracy` on the targets `scored` of the constant that suits the targets `trained` best."""
    are_labels = trained.ndim == 1 and outputs > 1
    with np.errstate(all="ignore"):
        mean = (
            np.bincount(trained, minlength=outputs) / len(trained) if are_labels else trained.mean(axis=0, dtype=float)
        )
        share = np.clip(mean, _LEAST_SHARE, 1 - _LEAST_SHARE)
        answer = {"mse": mean, "cross_entropy": np.log(share)}.get(loss, np.log(share / (1 - share)))
    weights = np.append(np.zeros(outputs), answer)
    try:
        data = Dataset(np.zeros((len(scored), 1), np.uint8), scored)
        scores = evaluate(MLP([1, outputs], loss=loss), weights, data, dtype="float64", backend="cpu", progress=False)
    except ValueError:  # the sweep refuses such targets too, in its own words
        return {"loss": None, "accuracy": None}
    found = {"loss": scores.loss, "accuracy": scores.accuracy}
    return {
        name: None if each is None or not math.isfinite(each[0]) else float(each[0]) for name, each in found.items()
    }
