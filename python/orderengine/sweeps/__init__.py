"""Sweeps over seeds, orders and settings, in shards that resume. docs/sweeps.md is the guide."""

from .estimates import Estimate, estimate
from .finding import Findings, Score, Setting, findings
from .keep import Keep, Run
from .predicting import predict
from .reading import Status, load, status
from .retraining import retrain
from .running import sweep
from .tables import export

__all__ = [
    "Estimate",
    "Findings",
    "Keep",
    "Run",
    "Score",
    "Setting",
    "Status",
    "estimate",
    "export",
    "findings",
    "load",
    "predict",
    "retrain",
    "status",
    "sweep",
]
