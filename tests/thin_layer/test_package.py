"""What is installed, what an import loads, and what the engine says of the machine."""

import ast
import importlib.resources
import os
import sys

import pytest

import orderengine as oe
from orderengine import _native
from support import Target, random_problem, run_python

PROBLEM = random_problem(oe.MLP([3, 2]))


def test_importing_and_training_load_only_numpy_and_the_extension():
    script = """
        import sys
        train(1)
        print(*{name.partition(".")[0] for name in sys.modules})
        print(*(name for name in sys.modules if name.startswith("orderengine.")))
    """
    packages, ours = (set(line.split()) for line in run_python(script).stdout.splitlines())
    # Private names are hooks of the environment, such as an editable install's finder.
    outside = {name for name in packages - sys.stdlib_module_names if not name.startswith("_")}
    assert outside - {"sitecustomize", "usercustomize", "cython_runtime"} == {"numpy", "orderengine"}
    assert {name for name in ours if "._" not in name} == {
        "orderengine.nn",
        "orderengine.orders",
        "orderengine.schedules",
    }


def test_type_stubs_ship_and_cover_the_extension():
    files = importlib.resources.files("orderengine")
    assert files.joinpath("py.typed").is_file()
    stub = ast.parse(files.joinpath("_native.pyi").read_text())
    declared = {node.name for node in stub.body if isinstance(node, (ast.ClassDef, ast.FunctionDef))}
    assert declared == {name for name in dir(_native) if not name.startswith("_")}


@pytest.mark.parametrize("module", [oe, oe.orders])
def test_public_names_are_documented(module):
    assert [name for name in module.__all__ if not getattr(module, name).__doc__] == []


def test_info_names_what_a_call_uses(monkeypatch):
    monkeypatch.delenv("ORDERENGINE_ISA", raising=False)
    info = oe.info()
    assert info["version"] == oe.__version__
    assert {"cpu", "reference"} <= set(info["backends"])
    assert sorted([*info["backends"], *info["unavailable"]]) == ["cpu", "cuda", "reference", "triton"]
    assert "scalar" in info["available_isas"]
    assert info["isa"] != "scalar" or info["available_isas"] == ["scalar"]
    result = PROBLEM.train()
    assert (result.backend, result.isa) == ("cpu", info["isa"])


def test_an_unavailable_back_end_gives_its_reason():
    script = """
        import os
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        try:
            train(1, backend="cuda")
        except oe.BackendUnavailable as error:
            print(str(error) == oe.info()["unavailable"]["cuda"], error)
    """
    agrees, reason = run_python(script).stdout.split(maxsplit=1)
    assert agrees == "True"
    assert "'cpu'" in reason


def test_an_instruction_set_that_the_machine_lacks():
    absent = "avx2" if "neon" in oe.info()["available_isas"] else "neon"
    with pytest.raises(oe.BackendUnavailable, match=f"{absent}.*ORDERENGINE_ISA"):
        PROBLEM.train(Target("cpu", absent))


def test_an_unknown_instruction_set():
    with pytest.raises(ValueError, match=r"sse9.*avx2"):
        PROBLEM.train(Target("cpu", "sse9"))


def test_threads_follow_the_cores_that_the_process_may_use():
    script = """
        import os
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(oe.info()["threads"], train(50, runs=32).threads)
    """
    assert run_python(script).stdout.split() == ["1", "1"]
    assert 1 <= oe.info()["threads"] <= len(os.sched_getaffinity(0))


@pytest.mark.parametrize(("absence", "remedy"), [("sys.modules['triton'] = None", "orderengine[triton]"), ("", "")])
def test_triton_without_its_package_or_a_gpu_gives_the_remedy(absence, remedy):
    script = f"""
        import os, sys
        os.environ.update(CUDA_VISIBLE_DEVICES="", TRITON_INTERPRET="0")
        {absence}
        try:
            train(1, backend="triton")
        except oe.BackendUnavailable as error:
            print(error)
    """
    reason = run_python(script).stdout
    assert remedy in reason
    assert ("pip install" in reason) != ("TRITON_INTERPRET=1" in reason)
