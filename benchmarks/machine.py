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
def _loop(isa: str) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, f"peak_{isa}.so")
        flags = [
            "-O3",
            "-march=native",
            "-ffp-contract=fast",
            "-shared",
            "-fPIC",
            f"-DVECTOR_BYTES={VECTOR_BYTES[isa]}",
        ]
        source = Path(__file__).with_name("peak.c")
        subprocess.run([os.environ.get("CC", "cc"), *flags, source, "-o", library], check=True)
        loop = ctypes.CDLL(str(library)).multiply_add
    loop.argtypes, loop.restype = [ctypes.c_long, ctypes.c_float], ctypes.c_double
    return loop


def peak_gflops(isa: str, threads: int) -> float:
    """The float32 multiply-add rate of so many cores at once: the best of three tries of about 0.1 s."""
    loop, rates = _loop(isa), []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(3):
            start = time.perf_counter()
            operations = sum(pool.map(lambda _: loop(50_000_000, 0.5), range(threads)))
            rates.append(operations / (time.perf_counter() - start) / 1e9)
    return float(max(rates))
