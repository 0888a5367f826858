"""What this build and this machine can do."""

from __future__ import annotations

from typing import Any

from . import _native, _triton
from ._execution import Execution


def host_info() -> dict[str, Any]:
    """The part of `info` that needs no GPU, and so touches none."""
    with Execution("info", "cpu") as execution:
        _, isa, _, threads, _ = execution.check()
    return {
        "version": _native.version(),
        "arithmetic_version": _native.arithmetic_version(),
        "isa": isa,
        "available_isas": _native.instruction_sets(),
        "threads": threads,
        "nvtx": _native.has_nvtx(),
    }


def info() -> dict[str, Any]:
    """The version, the back ends, the instruction set and the number of threads that a call would use here.

    `backends` lists those that can run, and `unavailable` maps each other one to the reason. To tell, it starts CUDA
    on the current GPU, if there is one, and runs the self-test.
    """
    facts = host_info()
    backends, unavailable = [], {}
    for name in ("cpu", "reference", "cuda", "triton"):
        try:
            with Execution("info", name) as execution:
                _triton.require_available() if name == "triton" else execution.check()
            backends.append(name)
        except (RuntimeError, MemoryError) as reason:  # a card may also be full or faulty
            unavailable[name] = str(reason)
    return facts | {"backends": backends, "unavailable": unavailable}
