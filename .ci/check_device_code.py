"""Checks the device code in the installed library: it is there, and every float operation is exactly rounded."""

import re
import subprocess
import sys
from importlib import metadata

PROBLEMS = {
    "an approximation": r"\.approx\b",
    "an inexact division": r"\bdiv\.full\b",
    "flushing to zero": r"\.ftz\b",
    "an operation that may be fused": r"\b(?:add|sub|mul|mad)(?:\.sat)?\.f(?:32|64)\b",
    "an atomic on floats": r"\b(?:atom|red)\.\S*f(?:32|64)\b",
}


def installed(package: str, name: str) -> str:
    return next(str(file.locate()) for file in metadata.files(package) or () if file.name == name)


def dump(option: str) -> str:
    command = [installed("nvidia-cuda-cuobjdump", "cuobjdump"), option, installed("orderengine", "liborderengine.so")]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def faults(ptx: str) -> list[str]:
    return [f"{what}: {found[0]}" for what, pattern in PROBLEMS.items() if (found := re.search(f".*{pattern}.*", ptx))]


def main() -> None:
    bad = "ex2.approx.f32 a;\ndiv.full.f32 a;\nadd.rn.ftz.f32 a;\nmul.f32 a;\natom.global.add.f32 a;"
    assert len(faults(bad)) == len(PROBLEMS), "the patterns miss what they are for"
    ptx, machine_code = dump("--dump-ptx"), dump("--list-elf")
    found = faults(ptx)
    found += [f"no machine code for {arch}" for arch in ("sm_80", "sm_90") if arch not in machine_code]
    found += [
        f"no {text} in the PTX"
        for text in ("train_warp", "train_block", "train_registers", "tiled_forward", "fma.rn.f32", ".loc")
        if text not in ptx
    ]
    sys.exit("\n".join(found) or None)


if __name__ == "__main__":
    main()
