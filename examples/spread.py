"""Is a result's spread over orders larger than that over starting weights?"""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import stats


def spread_ratio(first: Sequence[float], second: Sequence[float]) -> tuple[float, float, float]:
    """The ratio of two normal samples' standard deviations, and its 95% interval by the F distribution."""
    ratio = float(np.std(first, ddof=1) / np.std(second, ddof=1))
    low, high = ratio / np.sqrt(stats.f.ppf([0.975, 0.025], len(first) - 1, len(second) - 1))
    return ratio, low, high


def print_spreads(samples: Mapping[str, Sequence[float]], style: str = ".4f") -> None:
    """`samples` has the results of the runs under `orders` and under `inits`."""
    for varied, found in samples.items():
        spread = f"deviation {np.std(found, ddof=1):{style}}, from {min(found):{style}} to {max(found):{style}}"
        print(f"  over {len(found)} {varied}: mean {np.mean(found):{style}}, standard {spread}")
    if all(np.ptp(found) > 0 for found in samples.values()):
        ratio, low, high = spread_ratio(samples["orders"], samples["inits"])
        verdict = "larger than" if low > 1 else "smaller than" if high < 1 else "not clearly different from"
        print(f"The spread over orders is {verdict} that over inits: {ratio:.2f} times (95%: {low:.2f} to {high:.2f})")
