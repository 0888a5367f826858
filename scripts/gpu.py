"""Builds, tests, sanitizes, profiles and benchmarks on a GPU, in under ten minutes and with no network.

It needs nvcc, CMake, scikit-build-core, pybind11, NumPy and pytest; the benchmark also needs JAX, PyTorch and Triton.
Each step's log and summary.json are written as it goes. A tool that is absent or refused is recorded as not run.
"""

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SITE = ROOT / "build" / "gpu" / "site"
SUITE = [
    "tests/gpu/test_cuda.py",
    "tests/thin_layer/test_ensemble.py",
    *(f"tests/engine/test_{name}.py" for name in ("same_bits", "arithmetic_version", "independence", "known_faults")),
]
REFUSALS = (
    "not supported|ERR_NVGPUCTRPERM|Failed to initialize|[Pp]ermission|LibraryNotLoaded"
    "|does not contain CUDA|does not exist"  # from nsys stats, after a capture that was refused
)


@dataclass(frozen=True)
class Step:
    name: str
    command: list[str]
    seconds: float
    is_tool: bool = False  # the machine may refuse it
    expected: tuple[str, ...] = ()  # patterns that the output must have


def steps(out: Path) -> list[Step]:
    python = [sys.executable, "-m"]
    pytest = [*python, "pytest", "-q", "-p", "no:cacheprovider"]
    install = [*python, "pip", "install", "--no-build-isolation", "--no-deps", "--no-index", "--upgrade"]
    settings = [f"-Cbuild-dir={SITE.parent / 'cmake'}", "-Ccmake.define.ORDERENGINE_CUDA=ON"]
    sample = [sys.executable, str(ROOT / "scripts" / "gpu_sample.py")]
    sanitizer = ["compute-sanitizer", "--error-exitcode", "1", "--tool"]
    capture = str(out / "nsys")
    nsys = ["nsys", "profile", "-t", "cuda,nvtx", "-s", "none", "--cpuctxsw=none", "-f", "true", "-o", capture]
    ncu = ["ncu", "--clock-control", "none", "--nvtx", "--nvtx-include", "orderengine@training/", "-k", "regex:train_"]
    under_our_range = tuple(rf"training.*train_{kernel}" for kernel in ("warp", "block", "tiled"))
    return [
        Step("build", [*install, *settings, "--target", str(SITE), str(ROOT)], 180),
        Step("tests", [*pytest, "-m", "cuda", *SUITE], 90),
        Step("exchange", [*pytest, "tests/gpu/test_cuda_peers.py"], 40, expected=("passed",)),
        Step("triton", [*pytest, "-m", "triton", "tests/gpu/test_triton.py", "tests/engine/test_known_faults.py"], 100),
        *(Step(tool, [*sanitizer, tool, *sample], 40, True) for tool in ("memcheck", "racecheck", "synccheck")),
        Step("nsys", [*nsys, *sample], 30, True),
        Step(
            "nsys-stats",
            ["nsys", "stats", "-r", "nvtx_kern_sum", "-f", "csv", f"{capture}.nsys-rep"],
            20,
            True,
            under_our_range,
        ),
        Step("ncu", [*ncu, "-c", "1", "-f", "-o", str(out / "ncu"), *sample], 30, True, (r'Profiling "\S*train_',)),
        Step("benchmark", [*python, "benchmarks", "gpu", "--rounds", "2", "--out", str(out)], 300),
    ]


def run(step: Step, seconds: float, log: Path) -> str:
    if shutil.which(step.command[0]) is None:
        return f"not run: {step.command[0]} is not installed"
    if seconds < 1:
        return "not run: no time was left"
    environment = os.environ | {"PYTHONPATH": str(SITE), "PYTHONUNBUFFERED": "1"}
    with log.open("w") as file:
        process = subprocess.Popen(
            step.command, cwd=ROOT, env=environment, stdout=file, stderr=file, start_new_session=True
        )
        try:
            status = process.wait(seconds)
        except subprocess.TimeoutExpired:
            return f"failed: stopped after {seconds:.0f} s"
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
    text = log.read_text(errors="replace")
    missing = [pattern for pattern in step.expected if not re.search(pattern, text)]
    if status == 0 and not missing:
        return "passed"
    if step.is_tool and (refusal := re.search(f".*(?:{REFUSALS}).*", text)):
        return f"not run: {refusal[0].strip()}"
    return f"failed: exit status {status}" if status != 0 else f"failed: the output lacks {missing}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "build" / "gpu" / "results")
    parser.add_argument("--seconds", type=float, default=570, help="for all steps together")
    parser.add_argument("--only", nargs="+", choices=[step.name for step in steps(ROOT)], help="steps to take")
    options = parser.parse_args()
    out = options.out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + options.seconds
    summary: dict[str, str] = {}
    for step in steps(out):
        if options.only and step.name not in options.only:
            continue
        start = time.monotonic()
        summary[step.name] = run(step, min(step.seconds, deadline - start), out / f"{step.name}.log")
        print(f"{step.name}: {summary[step.name]} ({time.monotonic() - start:.0f} s)", flush=True)
        (out / "summary.json").write_text(json.dumps(summary, indent=1) + "\n")
        if step.name == "build" and summary["build"] != "passed":
            break
    return int(any(outcome.startswith("failed") for outcome in summary.values()))


if __name__ == "__main__":
    sys.exit(main())
