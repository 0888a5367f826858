"""Sets up .venv for scripts/run, scripts/test and CI, doing only the steps whose inputs have changed.

Usage: prepare.py [GROUP ...] [project], where a GROUP is one of pyproject.toml's dependency groups.
"""

import sys

if sys.version_info < (3, 11):  # noqa: UP036
    sys.exit("orderengine needs Python 3.11 or newer; name one in the environment variable PYTHON")

import hashlib
import os
import re
import tomllib
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT, Popen

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
SOURCES = ["CMakeLists.txt", "pyproject.toml", "cmake/**/*", "csrc/**/*", "triton_backend/**/*", "python/**/*"]
BUILD_VARIABLES = ["CMAKE_ARGS", "ORDERENGINE_WERROR"]
PROGRESS = re.compile(r"Collecting [\w.-]+|Installing collected packages|\*\*\* Configuring CMake|\[\d+/\d+\] \w+")


def run(command: list[str]) -> None:
    """Shows how far the command has got, and all that it printed if it fails."""
    environment = os.environ | {"PATH": f"{VENV / 'bin'}{os.pathsep}{os.environ.get('PATH', os.defpath)}"}
    lines = []
    with Popen(command, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT, env=environment, errors="replace") as process:
        for line in process.stdout or ():
            lines.append(line)
            if progress := PROGRESS.match(line.strip()):
                print(f"  {progress[0]}", file=sys.stderr, flush=True)
    if process.returncode:
        sys.exit(f"{''.join(lines)}Setting up failed at: {' '.join(command)}")


def step(name: str, inputs: str, *commands: list[str]) -> None:
    """Runs the commands, unless they last succeeded with the same inputs."""
    stamp = VENV / f"{name}.stamp"
    if stamp.exists() and stamp.read_text() == inputs:
        return
    print(f"Setting up: {name}", file=sys.stderr, flush=True)
    stamp.unlink(missing_ok=True)
    for command in commands:
        run(command)
    stamp.write_text(inputs)


def pip_install(*arguments: str) -> list[str]:
    # Byte-compiling every module takes minutes, and Python does it for the few that are imported, if it may.
    options = ["--disable-pip-version-check", "--compile" if sys.dont_write_bytecode else "--no-compile"]
    return [str(VENV / "bin" / "python"), "-m", "pip", "install", *options, *arguments]


def install(name: str, requirements: list[str]) -> None:
    # Our torch goes first, or another package could ask for any torch and get a far larger build.
    torch = [requirement for requirement in requirements if requirement.startswith("torch==")]
    step(name, repr(requirements), *(pip_install(*batch) for batch in (torch, requirements) if batch))


def source_digest() -> str:
    digest = hashlib.sha256(repr([os.environ.get(name) for name in BUILD_VARIABLES]).encode())
    for path in sorted(path for pattern in SOURCES for path in ROOT.glob(pattern)):
        if path.is_file() and "__pycache__" not in path.parts:
            digest.update(bytes(path) + b"\0" + path.read_bytes())
    return digest.hexdigest()


def main(names: list[str]) -> None:
    config = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    step("environment", str(VENV), [sys.executable, "-m", "venv", "--clear", str(VENV)])
    for group in names:
        if group != "project":
            install(group, config["dependency-groups"][group])
    install("dependencies", [*config["project"]["dependencies"], *config["build-system"]["requires"], "cmake", "ninja"])
    if "project" in names:
        # An isolated build has new paths each time, and so would compile everything again.
        options = ["--no-build-isolation", "--no-deps", f"--config-settings=build-dir={ROOT}/build/{{wheel_tag}}"]
        step("project", source_digest(), pip_install("--verbose", *options, str(ROOT)))


if __name__ == "__main__":
    main(sys.argv[1:])
