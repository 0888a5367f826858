"""Checks the device code in the installed library: it is there, exactly rounded, and tight in its big products."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

PROBLEMS = {
    "an approximation": r"\.approx\b",
    "an inexact division": r"\bdiv\.full\b",
    "flushing to zero": r"\.ftz\b",
    "an operation that may be fused": r"\b(?:add|sub|mul|mad)(?:\.sat)?\.f(?:32|64)\b",
    "an atomic on floats": r"\b(?:atom|red)\.\S*f(?:32|64)\b",
}
LEAST_SHARE = 0.75  # of multiply-adds among a loop's instructions
LONGEST_STEP = 1350  # with every activation and loss, of which a run takes one
BIG_LOOP = 1024  # multiply-adds: a stage of 16 terms for a patch of 8 x 8


def installed(package: str, name: str) -> str:
    return next(str(file.locate()) for file in metadata.files(package) or () if file.name == name)


def dump(*options: str) -> str:
    program, library = installed("nvidia-cuda-cuobjdump", "cuobjdump"), installed("orderengine", "liborderengine.so")
    environment = os.environ | {"NVDISASM_PATH": str(Path(installed("nvidia-cuda-nvdisasm", "nvdisasm")).parent)}
    return subprocess.run(
        [program, *options, library], capture_output=True, text=True, check=True, env=environment
    ).stdout


def loops(sass: str, pattern: str) -> Iterator[tuple[re.Match[str], list[str]]]:
    """The instructions of each loop, branches and all, in the kernels whose names match."""
    for function in sass.split("Function : ")[1:]:
        code = [(int(place, 16), text) for place, text in re.findall(r"/\*([0-9a-f]{4,})\*/\s+(.*?);", function)]
        for end, text in code if (name := re.match(pattern, function)) else ():
            if name and (branch := re.search(r"BRA.* 0x([0-9a-f]+)", text)):
                yield name, [other for place, other in code if int(branch[1], 16) <= place <= end]


def big_loops(sass: str) -> dict[str, float]:
    """The share of multiply-adds in the loop over stages of each tiled kernel with large patches."""
    shares: dict[str, float] = {}
    for name, loop in loops(sass, r"\S*(tiled_[a-z]+)ILi(\d+)"):
        multiply_adds = sum("FFMA" in other for other in loop)
        if multiply_adds >= BIG_LOOP and any("LDGSTS" in other for other in loop):
            shares.setdefault(f"{name[1]}<{name[2]}>", multiply_adds / len(loop))
    return shares


def smallest_step(sass: str) -> int:
    """The instructions in the loop over steps of the leanest register kernel: the first that also fetches examples."""
    found = (loop for _, loop in loops(sass, r"\S*train_registersILi0\S*DescentILb0ELb0EEELb0"))
    return min(
        len(loop) for loop in found if all(any(kind in text for text in loop) for kind in ("LDG", "FFMA", "DADD"))
    )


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
        for text in (
            "train_warp",
            "train_block",
            "train_registers",
            "tiled_forward",
            "tiled_operation",
            "fma.rn.f32",
            ".loc",
        )
        if text not in ptx
    ]
    sass = dump("--dump-sass", "--gpu-architecture", "sm_90")
    shares, step = big_loops(sass), smallest_step(sass)
    print(f"A step in registers: {step} instructions")
    found += [f"a step in registers has grown to {step} instructions"] * (step > LONGEST_STEP)
    print("Multiply-adds:", ", ".join(f"{name} {share:.0%}" for name, share in sorted(shares.items())))
    found += [f"{name} is only {share:.0%} multiply-adds" for name, share in shares.items() if share < LEAST_SHARE]
    if {name.partition("<")[0] for name in shares} != {"tiled_forward", "tiled_backward", "tiled_gradient"}:
        found.append("a product has no loop with large patches and asynchronous copies")
    sys.exit("\n".join(found) or None)


if __name__ == "__main__":
    main()
