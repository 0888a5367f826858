"""Fails if an import or an include points against the layers of docs/architecture.md. Usage: check_layers.py [ROOT]"""

from __future__ import annotations

import ast
import importlib.util
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# What each layer may use besides itself.
PYTHON_LAYERS = {
    "cli": {"studies", "analysis", "sweeps", "inputs", "thin"},
    "studies": {"analysis", "sweeps", "inputs", "thin"},
    "analysis": {"inputs", "thin"},
    "sweeps": {"inputs", "thin"},
    "inputs": {"thin"},
    "kernels": {"thin"},
    "thin": set(),
}
NATIVE_LAYERS = {
    "bindings": {"include"},
    "api": {"reference", "cpu", "cuda", "host", "core", "include"},
    "reference": {"host", "core", "include"},
    "cpu": {"host", "core", "include"},
    "cuda": {"core", "include"},
    "host": {"core", "include"},
    "core": {"include"},
    "include": set(),
}
# The package's two front doors, and the one place that loads the Triton back end.
DOORS = {"orderengine.__init__", "orderengine.__main__", "orderengine._triton"}
# Names at the top of the package that belong to an upper layer.
RAISED = dict.fromkeys(("bracket", "commute", "merge", "train_parallel"), "analysis") | {"sweep": "sweeps"}

Use = tuple[Path, int, str, str]  # the file, the line, its layer and the layer used


def python_layer(module: str) -> str:
    name = f"{module}.".split(".")[1]
    return name if name in PYTHON_LAYERS else RAISED.get(name, "thin")


def imported(node: ast.AST, package: str) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        return [f"{source}.{alias.name}" for alias in node.names]
    return []


def python_uses(root: Path) -> Iterator[Use]:
    for folder, top in (
        (root / "python/orderengine", "orderengine"),
        (root / "triton_backend/kernels", "orderengine.kernels"),
    ):
        for path in sorted(folder.rglob("*.py")):
            module = ".".join([top, *path.relative_to(folder).with_suffix("").parts])
            for node in () if module in DOORS else ast.walk(ast.parse(path.read_bytes())):
                for name in imported(node, module.rpartition(".")[0]):
                    if name.partition(".")[0] == "orderengine":
                        yield path, getattr(node, "lineno", 0), python_layer(module), python_layer(name)


def native_uses(root: Path) -> Iterator[Use]:
    for path in sorted((root / "csrc").rglob("*")):
        if path.suffix in (".h", ".hpp", ".cpp", ".cu", ".cuh"):
            for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
                if found := re.match(r'\s*#\s*include\s*[<"](?:\.\./)*(\w+)/', line):
                    used = "include" if found[1] == "orderengine" else found[1]
                    if used in NATIVE_LAYERS:
                        yield path, number, path.relative_to(root / "csrc").parts[0], used


def main(root: Path) -> None:
    faults = [
        f"{path}:{line}: {layer} may not use {used}"
        for uses, allowed in ((python_uses(root), PYTHON_LAYERS), (native_uses(root), NATIVE_LAYERS))
        for path, line, layer, used in uses
        if used != layer and used not in allowed.get(layer, ())
    ]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parent.parent)
