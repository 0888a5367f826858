"""The one list of places where the engine can run, and the settings that all tests share."""

import functools

import pytest
from hypothesis import HealthCheck, settings

import orderengine as oe
from support import CUDA, REFERENCE, Target

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")

ISAS = oe.info()["available_isas"]
TARGETS = [REFERENCE] + [
    target
    for isa in ISAS
    for target in (
        Target("cpu", isa, "tiles"),
        Target("cpu", isa, "crew", threads=2),
        Target("cpu", isa, "crew", threads=3),
        Target("cpu", isa, "lanes", embeddings=False),
    )
]
TARGETS += [Target("cuda", "", kernel, dtypes=("float32",)) for kernel in ("warp", "block", "tiled")]


# Triton's bits are its own, and its interpreter is slow. It takes the tests whose oracle is PyTorch or itself.
# Its two kernels run the same stages, so the longest modules take one each.
FUSED, TILED = (Target("triton", "", kernel, dtypes=("float32",)) for kernel in ("fused", "tiled"))
TRITON_TARGETS = {
    "test_training": [FUSED],
    "test_records": [TILED],
    "test_queries": [FUSED],
    "test_recipes": [FUSED],
    "test_known_faults": [FUSED, TILED],
    "test_timings": [FUSED],
    "test_sweep": [FUSED],
}


OPTIONAL = ("system", "slow")


def pytest_addoption(parser):
    parser.addoption("--also", action="append", default=[], choices=OPTIONAL, help="run the tests with this marker too")
    parser.addoption("--only", choices=OPTIONAL, help="run just the tests with this marker")


def pytest_collection_modifyitems(config, items):
    only = config.getoption("only")
    unasked = set(OPTIONAL) - {*config.getoption("also"), only}

    def is_wanted(item):
        return not any(map(item.get_closest_marker, unasked)) and (only is None or item.get_closest_marker(only))

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


# These modules hold every instruction set and CUDA kernel to the reference's bits, so the others need try only one.
SAME_BITS = ("test_any_shape", "test_arithmetic_version", "test_layer_bits", "test_recipes", "test_same_bits")


def pytest_generate_tests(metafunc):
    """`target` is each back end, instruction set and kernel. A `fast_target` must equal the reference."""
    module = metafunc.module.__name__
    targets = TARGETS + TRITON_TARGETS.get(module, [])
    general = [target for target in TARGETS if target.backend != "cuda"] + [CUDA]
    choices = {
        "target": targets,
        "fast_target": [target for target in TARGETS if target != REFERENCE],
        "recipe_target": general,
        "embedding_target": [target for target in targets if target.embeddings],
        "layer_target": [target for target in general if target.embeddings],
    }
    for name in choices.keys() & metafunc.fixturenames:
        marked = [pytest.param(target, id=str(target), marks=_marks(target, module)) for target in choices[name]]
        metafunc.parametrize(name, marked)


def _marks(target, module):
    marks = [getattr(pytest.mark, target.backend)] if target.backend in ("cuda", "triton") else []
    if target.backend == "triton":
        repeats = module not in ("test_queries", "test_recipes")  # and gpu/test_triton.py trains
    elif module in SAME_BITS:
        repeats = target.kernel == "crew" and target.isa != ISAS[0]
    elif target.backend == "cuda":
        repeats = target.kernel not in ("auto", "block")
    else:
        repeats = target.backend == "cpu" and (target.isa != ISAS[0] or target.threads == 3)
    return marks + [pytest.mark.slow] * repeats


def pytest_runtest_setup(item):
    """Without a GPU its tests skip, unless `-m cuda` or `-m triton` asks for them."""
    for backend in ("cuda", "triton"):
        if item.get_closest_marker(backend) and item.config.option.markexpr != backend and _unavailable(backend):
            pytest.skip(_unavailable(backend))


@functools.cache
def _unavailable(backend):
    return oe.info()["unavailable"].get(backend)
