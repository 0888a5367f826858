"""From deltas to answers. docs/analysis.md is the guide. xarray, SciPy and Matplotlib load when they are needed."""

from .brackets import OrderPrediction, bracket, predict_order
from .commutation import commute
from .influence_check import check_influence
from .influence_plots import plot_influence, plot_probes
from .merges import merge, score_merge
from .noise import critical_batch_size, fisher, noise_scale
from .ordering import best_order
from .overlaps import overlap
from .parallel import train_parallel
from .plots import plot_frontier, plot_heat_map, plot_orders, plot_stages, plot_trajectories
from .population import align, barrier, pairwise_distances, split_variance
from .summaries import summary

__all__ = [
    "OrderPrediction",
    "align",
    "barrier",
    "best_order",
    "bracket",
    "check_influence",
    "commute",
    "critical_batch_size",
    "fisher",
    "merge",
    "noise_scale",
    "overlap",
    "pairwise_distances",
    "plot_frontier",
    "plot_heat_map",
    "plot_influence",
    "plot_orders",
    "plot_probes",
    "plot_stages",
    "plot_trajectories",
    "predict_order",
    "score_merge",
    "split_variance",
    "summary",
    "train_parallel",
]
