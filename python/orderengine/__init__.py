"""Train thousands of networks at once, each on its own ordering of the data.

A *run* is one network trained on one order. A *book* is a data set that is read as one block. A *delta* is a run's
final weights minus its first.
"""

import importlib
from typing import TYPE_CHECKING

from . import _native, nn, orders, schedules
from ._data import Dataset
from ._ensemble import Ensemble
from ._errors import BackendUnavailable
from ._gpu import GpuArray
from ._influence import Influence, influence
from ._info import info
from ._layered import Network, Transformer
from ._network import MLP
from ._optimizer_base import Optimizer
from ._optimizers import SGD, Adam, AdamW, Lion, Muon, RMSprop
from ._queries import Evaluation, evaluate, gradient, hvp, predict
from ._result import Result, Timings
from ._state import ARITHMETIC_VERSION, State
from ._torch import from_torch, to_torch
from ._train import train
from ._watch import Watch
from ._weights_file import load_weights, save_weights
from .orders import Orders

if TYPE_CHECKING:
    from . import analysis as analysis
    from . import studies as studies
    from . import sweeps as sweeps
    from .analysis import bracket, commute, merge, train_parallel
    from .sweeps import sweep
else:
    _LAYERS = {"analysis": ("bracket", "commute", "merge", "train_parallel"), "studies": (), "sweeps": ("sweep",)}

    def __getattr__(name: str) -> object:
        """The upper layers load when they are first used."""
        for layer, names in _LAYERS.items():
            if name == layer or name in names:
                module = importlib.import_module(f".{layer}", __name__)
                return module if name == layer else getattr(module, name)
        raise AttributeError(f"module 'orderengine' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__, *_LAYERS})


__version__: str = _native.version()

__all__ = [
    "ARITHMETIC_VERSION",
    "MLP",
    "SGD",
    "Adam",
    "AdamW",
    "BackendUnavailable",
    "Dataset",
    "Ensemble",
    "Evaluation",
    "GpuArray",
    "Influence",
    "Lion",
    "Muon",
    "Network",
    "Optimizer",
    "Orders",
    "RMSprop",
    "Result",
    "State",
    "Timings",
    "Transformer",
    "Watch",
    "bracket",
    "commute",
    "evaluate",
    "from_torch",
    "gradient",
    "hvp",
    "influence",
    "info",
    "load_weights",
    "merge",
    "nn",
    "orders",
    "predict",
    "save_weights",
    "schedules",
    "sweep",
    "to_torch",
    "train",
    "train_parallel",
]
