"""Builds, tests, sanitizes, profiles and benchmarks on a GPU, in under ten minutes and with no network.

It needs nvcc, CMake, scikit-build-core, pybind11, NumPy, SciPy, pytest-xdist, Hypothesis, JAX, PyTorch and Triton. The
results folder gets summary.json, log.txt, the benchmarks' figures and the profilers' reports, as the steps end. A
tool that is absent or refused is recorded as not run.
"""

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SITE = ROOT / "build" / "gpu" / "site"
CUDA_SUITE = ["tests/gpu", "tests/engine", "tests/thin_layer/test_ensemble.py"]
TRITON_SUITE = ["tests/gpu/test_triton.py", "tests/engine/test_known_faults.py"]
REFUSALS = "not supported|ERR_NVGPUCTRPERM|Failed to initialize|[Pp]ermission|LibraryNotLoaded|[Ii]mporter"


@dataclass(frozen=True)
class Step:
    name: str
    command: list[str]
    seconds: float
    is_tool: bool = False  # the machine may refuse it
    expected: tuple[str, ...] = ()  # patterns that the output must have


def find_tool(name: str) -> str:
    """Nsight's installers leave its programs off the PATH."""
    toolkit = Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").resolve().parent.parent
    places = [toolkit / "bin"]
    for pattern in ("nsight-systems*/bin", "nsight-systems/*/bin", "nsight-compute*", "nsight-compute/*"):
        places += sorted([*toolkit.glob(pattern), *Path("/opt/nvidia").glob(pattern)], reverse=True)
    return shutil.which(name) or shutil.which(name, path=os.pathsep.join(map(str, places))) or name


def steps(out: Path, rehearse: bool) -> list[Step]:
    """The most telling come first. Their limits add up to the default of --seconds."""
    python = [sys.executable, "-m"]
    workers = min(12, os.cpu_count() or 1)  # Triton's compiler needs them; each has a context on the GPU
    pytest = [*python, "pytest", "-q", "-p", "no:cacheprovider", "--tb=short", f"-n{workers}", "--dist=worksteal"]
    install = [*python, "pip", "install", "--no-build-isolation", "--no-deps", "--no-index", "--upgrade"]
    settings = [f"-Cbuild-dir={SITE.parent / 'cmake'}", "-Ccmake.define.ORDERENGINE_CUDA=ON"]
    sample = [sys.executable, str(ROOT / "scripts" / "gpu_sample.py")]
    benchmark = [*python, "benchmarks", *(["--rehearse", "--only", "toy"] if rehearse else []), "--out", str(out)]
    not_all_skipped = () if rehearse else ("passed",)
    every_variant = [] if rehearse else ["--also", "slow"]
    sanitizer = [find_tool("compute-sanitizer"), "--error-exitcode", "1", "--require-cuda-init", "no", "--tool"]
    nsys = [find_tool("nsys"), "profile", "-t", "cuda,nvtx", "-s", "none", "--cpuctxsw=none", "-f", "true"]
    statistics = [find_tool("nsys"), "stats", "-r", "nvtx_kern_sum", "-f", "csv", "--force-export=true"]
    ncu = [find_tool("ncu"), "--clock-control", "none", "--nvtx", "--nvtx-include", "orderengine@training/"]
    ncu += ["-c", "4", "-k", "regex:train_|tiled_forward", "-f", "-o", str(out / "ncu")]
    under_our_range = [rf"training.*{name}" for name in ("train_registers", "train_warp", "train_block", "tiled_")]
    return [
        Step("build", [*install, *settings, "--target", str(SITE), str(ROOT)], 120),
        Step("self-test", sample, 10),
        Step("runs", [*benchmark, "gpu-runs", "--rounds", "1"], 40),
        Step("tests", [*pytest, "-m", "cuda", *every_variant, *CUDA_SUITE], 75, expected=("passed",)),
        Step("exchange", [*pytest, "-n0", "tests/gpu/test_cuda_peers.py"], 30, expected=not_all_skipped),
        Step("triton", [*pytest, "-m", "triton", *TRITON_SUITE], 75, expected=("passed",)),
        *(Step(tool, [*sanitizer, tool, *sample], 20, True) for tool in ("memcheck", "racecheck", "synccheck")),
        Step("nsys", [*nsys, "-o", str(out / "nsys"), *sample], 10, True),
        Step("nsys-stats", [*statistics, str(out / "nsys.nsys-rep")], 5, True, tuple(under_our_range)),
        Step("ncu", [*ncu, *sample], 15, True, ('Profiling ".*train_registers', 'Profiling ".*tiled_')),
        Step("benchmark", [*benchmark, "gpu", "--rounds", "2"], 130),
    ]


def run(step: Step, seconds: float) -> tuple[str, str]:
    """The outcome, and what the step printed."""
    if shutil.which(step.command[0]) is None:
        return f"not run: {step.command[0]} is not installed", ""
    if seconds < 1:
        return "not run: no time was left", ""
    path = os.pathsep.join(filter(None, [str(SITE), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path, "PYTHONUNBUFFERED": "1"}
    with tempfile.TemporaryFile("w+", errors="replace") as file:
        process = subprocess.Popen(
            step.command, cwd=ROOT, env=environment, stdout=file, stderr=file, start_new_session=True
        )
        try:
            status = process.wait(seconds)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
        file.seek(0)
        text = file.read()
    return f"failed: stopped after {seconds:.0f} s" if status is None else judge(step, status, text), text


def judge(step: Step, status: int, text: str) -> str:
    missing = [pattern for pattern in step.expected if not re.search(pattern, text)]
    if status == 0 and not missing:
        return "passed"
    if step.is_tool and (refusal := re.search(f".*(?:{REFUSALS}).*", text)):
        return f"not run: {refusal[0].strip()}"
    return f"failed: exit status {status}" if status != 0 else f"failed: the output lacks {missing}"


def main() -> int:
    names = [step.name for step in steps(ROOT, False)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "build" / "gpu" / "results", help="the results folder")
    parser.add_argument("--seconds", type=float, default=570, help="for all steps; one may use what others left")
    parser.add_argument("--only", nargs="+", choices=names, default=names, help="steps to take")
    parser.add_argument("--rehearse", action="store_true", help="tiny benchmarks, for the emulator and the interpreter")
    options = parser.parse_args()
    out = options.out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    chosen = [step for step in steps(out, options.rehearse) if step.name in options.only]
    stretch = options.seconds / sum(step.seconds for step in chosen)
    deadline = time.monotonic()
    summary: dict[str, str] = {}
    with (out / "log.txt").open("w") as log:
        for step in (replace(step, seconds=step.seconds * stretch) for step in chosen):
            start = time.monotonic()
            deadline += step.seconds
            summary[step.name], text = run(step, deadline - start)
            line = f"{step.name}: {summary[step.name]} ({time.monotonic() - start:.0f} s)"
            print(line, flush=True)
            print(f"==== {line}\n{text}", file=log, flush=True)
            (out / "summary.json").write_text(json.dumps(summary, indent=1) + "\n")
            (out / "nsys.sqlite").unlink(missing_ok=True)
            if step.name == "build" and summary["build"] != "passed":
                break
    return int(any(outcome.startswith("failed") for outcome in summary.values()))


if __name__ == "__main__":
    sys.exit(main())
