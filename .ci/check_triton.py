"""Compiles the Triton kernels for the A100 and the H100, which needs no GPU. The interpreter accepts more than this."""

import importlib
import itertools
import re
import runpy
import sys
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

import orderengine as oe

plans, programs, rules, stepper, tally = (
    importlib.import_module(f"orderengine.kernels.{name}") for name in ("plan", "programs", "rules", "stepper", "tally")
)

SHARED_BYTES = 99 << 10  # a consumer card's limit; the A100 has 163 KiB and the H100 227
LION = runpy.run_path("examples/lion.py")["lion"]

Form, nn = plans.Form, oe.nn
GPT = oe.Transformer(11, 40, dim=128, heads=2, layers=1, tied=True, dropout=0.1)
GATED = oe.Network([nn.Linear(3, 6), nn.Gated("silu"), nn.RMSNorm(3), nn.Activation("gelu")], loss="mse")
RECIPE = {"drops": True, "clips": True, "smooths": True, "has_scales": True, "has_factors": True}
WIDE_HEAD = oe.Network([nn.Embedding(3, 128), nn.Attention(128, 1, causal=False)])
PRODUCTS = {"forward", "backward", "update", "update_embedding", "attention_forward", "attention_backward", "fused"}

# Between them: every stage, task, activation, loss and rule, and the largest and smallest tiles.
SLOW_CASES = [
    (oe.MLP([784, 512, 10]), 128, "learn", Form(moments=2), rules.adam, "tiled", ("ieee", "tf32", "bf16")),
    (WIDE_HEAD, 2, "learn", Form(40), rules.sgd, "tiled", ("ieee", "tf32", "bf16")),
]
CASES = [
    *SLOW_CASES,
    (GPT, 2, "learn", Form(40, True, True, 2, **RECIPE), rules.adamw, "tiled", ("tf32",)),
    (GATED, 9, "learn", Form(1, False, moments=3), rules.centred_rmsprop, "fused", ("ieee",)),
    (
        oe.MLP([40, 100, 10], activation="tanh", embedding=(77, 8)),
        100,
        "learn",
        Form(5, moments=2),
        rules.rmsprop,
        "fused",
        ("tf32",),
    ),
    (
        oe.MLP([3, 5, 1], activation="gelu_tanh", loss="mse"),
        1,
        "learn",
        Form(1, False, moments=1),
        rules.nesterov,
        "fused",
        ("ieee", "bf16"),
    ),
    (
        oe.MLP([4, 2], loss="binary_cross_entropy", bias=False, embedding=(3, 2)),
        3,
        "learn",
        Form(2, False),
        rules.sgd,
        "tiled",
        ("ieee",),
    ),
    (oe.MLP([3, 5, 70], activation="sigmoid"), 9, "score", Form(1, False), rules.accumulate, "fused", ("ieee",)),
    (oe.MLP([3, 5, 2], activation="square"), 9, "predict", Form(), rules.accumulate, "fused", ("tf32",)),
    *(
        (oe.MLP([3, 2]), 9, "learn", Form(moments=1), rule, "fused", ("ieee",))
        for rule in (rules.accumulate, rules.lion, LION)
    ),
]


def compiled(kernel: Any, model: Any, constants: dict[str, Any], architecture: int) -> Any:
    types = dict.fromkeys(["steps", "runs", "x_stride", "y_stride"], "i32")
    types |= dict.fromkeys(["clock", "slots", "seeds", "counters"], "*i64")
    types |= {"x": "*i32" if model.vocabulary else "*fp32", "y": "*i32" if model.has_labels else "*fp32"}
    arrays = programs.Arrays(*(types.get(name, "*fp32") for name in programs.Arrays._fields))
    signature = {name: "constexpr" if name in constants else types.get(name, arrays) for name in kernel.arg_names}
    place = kernel.arg_names.index("arrays")
    aligned = {(place, index): [["tt.divisibility", 16]] for index, kind in enumerate(arrays) if kind[0] == "*"}
    source = ASTSource(kernel, signature, constants, aligned)
    return triton.compile(source, target=GPUTarget("cuda", architecture, 32), options=stepper.LAUNCH_OPTIONS)


def faults_of(job: tuple[int, int]) -> list[str]:
    index, architecture = job
    net, batch, task, form, rule, kernel, precisions = CASES[index]
    faults = []
    for precision in precisions:
        plan = plans.make_plan(net, batch, task, form, precision=precision, kernel=kernel)
        launches = [("fused", programs.fused, {"PLAN": plan})]
        if kernel == "tiled":
            unlike = {(stage.kind, stage.operation, stage.tile_rows): stage for stage in plan.stages}.values()
            launches = [(stage.kind, programs.tiled, {"M": plan.model, "S": stage}) for stage in unlike]
        for kind, program, parts in launches:
            constants = {name: programs.as_constants(part) for name, part in parts.items()}
            result = compiled(program, plan.model, constants | {"RULE": rule}, architecture)
            ptx = result.asm["ptx"]
            wants_tensor_cores = precision != "ieee" and kind in PRODUCTS
            problems = {
                f"{result.metadata.shared} bytes of shared memory": result.metadata.shared > SHARED_BYTES,
                "the wrong use of tensor cores": ("mma." in ptx) != wants_tensor_cores,
                f"no {precision} instruction": wants_tensor_cores and not re.search(rf"mma\..*\.{precision}\b", ptx),
                "an atomic": re.search(r"\b(atom|red)\.", ptx),
                "a load that may be stale": kernel == "fused" and "ld.global.nc" in ptx,
            }
            where = f"{kind} of case {index} in {precision} on sm_{architecture}"
            faults += [f"{where} has {problem}" for problem, is_there in problems.items() if is_there]
    return faults


def compile_tally() -> None:
    types = dict.fromkeys(["counts", "counters", "tallies", "closed_records"], "*i64") | {
        "numbers": "*fp32",
        "scores": "*fp32",
    }
    types |= dict.fromkeys(["settings", "schedule", "interval_losses", "curves"], "*fp64")
    for kernel in (tally.plan_steps, tally.count_steps):
        source = ASTSource(kernel, {name: types.get(name, "i32") for name in kernel.arg_names})
        triton.compile(source, target=GPUTarget("cuda", 90, 32))


if __name__ == "__main__":
    jobs = list(itertools.product(range(len(CASES)), (80, 90)))
    if "--quick" in sys.argv:  # without the largest tiles, or the A100
        jobs = [
            (index, architecture) for index, architecture in jobs if index >= len(SLOW_CASES) and architecture == 90
        ]
    with ProcessPoolExecutor() as pool:
        found = list(itertools.chain(*pool.map(faults_of, jobs)))
    compile_tally()
    print(f"Triton {triton.__version__}: {len(found)} faults")
    sys.exit("\n".join(found) or None)
