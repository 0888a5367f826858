"""What the benchmark ran on."""

from __future__ import annotations

import ctypes
import functools
import os
import platform
import re
import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

import orderengine as oe

VECTOR_BYTES = {"avx512": 64, "avx2": 32, "neon": 16, "scalar": 16}


def describe(*packages: str) -> dict[str, Any]:
    cpuinfo = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    fields = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)$", cpuinfo, re.MULTILINE))
    name = (
        "{model name}, family {cpu family} model {model}".format(**fields) if len(fields) == 3 else platform.machine()
    )
    versions = {package: metadata.version(package) for package in packages}
    return {"cpu": name, "cores": oe.info()["threads"], "isa": oe.info()["isa"], **versions}


def gpu_name() -> str:
    if shutil.which("nvidia-smi") is None:
        return "unknown"
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    return subprocess.run(query, capture_output=True, text=True, check=True).stdout.strip()


@functools.cache
def _loops(isa: str) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, f"peak_{isa}.so")
        flags = [
            "-O3",
            "-march=native",
            *(["-mprefer-vector-width=512"] if isa == "avx512" else []),
            "-ffp-contract=fast",
            "-fno-math-errno",
            "-shared",
            "-fPIC",
            f"-DVECTOR_BYTES={VECTOR_BYTES[isa]}",
        ]
        source = Path(__file__).with_name("peak.c")
        subprocess.run([os.environ.get("CC", "cc"), *flags, source, "-o", library], check=True)
        return ctypes.CDLL(str(library))


def rate(name: str, isa: str, threads: int, size: int = 64) -> float:
    """Numbers a second through a loop of peak.c, each thread with `size` bytes: the best of three tries of 0.05 s."""
    loop = _loops(isa)[name]
    loop.argtypes, loop.restype = [ctypes.c_long, ctypes.c_void_p, ctypes.c_long], ctypes.c_double
    huge_page = 2 << 20  # NumPy asks for them from 4 MiB up, as the engine does for its larger states
    memories = [np.full(size // 4 + huge_page, 0.5, np.float32) for _ in range(threads)]
    starts = [memory.ctypes.data + -memory.ctypes.data % huge_page for memory in memories]
    rounds, rates = 1, list[float]()
    with ThreadPoolExecutor(threads) as pool:
        while len(rates) < 3:
            start = time.perf_counter()
            numbers = sum(pool.map(loop, [rounds] * threads, starts, [size // VECTOR_BYTES[isa]] * threads))
            seconds = time.perf_counter() - start
            if seconds < 0.025:
                rounds = int(rounds * min(1000, 0.05 / seconds))
            else:
                rates.append(numbers / seconds)
    return max(rates)


def peak_gflops(isa: str, threads: int) -> float:
    return 2 * rate("multiply_add", isa, threads) / 1e9
