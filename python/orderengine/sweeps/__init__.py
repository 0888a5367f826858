"""Sweeps over seeds, orders and settings, in shards that resume. docs/sweeps.md is the guide."""

from .estimates import Estimate, estimate
from .keep import Keep, Run
from .reading import Status, load, status
from .retraining import retrain
from .running import sweep
from .tables import export

__all__ = ["Estimate", "Keep", "Run", "Status", "estimate", "export", "load", "retrain", "status", "sweep"]
