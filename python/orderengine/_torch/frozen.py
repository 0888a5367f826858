"""A network has no frozen weights of its own, so a module's are pointed out."""

from __future__ import annotations

import warnings
from collections.abc import Sequence


def tell_of_frozen(whole: Sequence[str], partly: Sequence[str]) -> None:
    """Both name tensors of the network. The warning points at the caller of `from_torch`, three calls up."""
    told = [f"to keep them so, give the optimizer lr_scale={dict.fromkeys(whole, 0)}"] if whole else []
    if partly:
        told.append(f"{', '.join(map(repr, partly))} would be frozen only in part, which lr_scale can't do")
    if told:
        warnings.warn(f"module has frozen parameters, which train like any other here; {'; '.join(told)}", stacklevel=4)
