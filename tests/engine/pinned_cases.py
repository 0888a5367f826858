"""The cases of fixtures/pinned-bits.txt. Run it to print the table.

A released case never changes, so nothing here is built from a list that other tests extend. To pin something new,
append cases, and append their lines to the table.
"""

import functools
import hashlib
import itertools

import numpy as np

import orderengine as oe
from orderengine import nn
from support import REFERENCE, Problem, all_outputs, state_arrays

EXAMPLES = 300
SEEDS = [1, 2**63 + 5]
WIDTHS = [6, 19, 7, 4]
TRACED_RECIPES = ("clipped", "scaled", "rmsprop centred", "muon", "objective")
TYPES = ("float32", "float64")


def exact(shape, modulus):
    """Scrambled integers that no library's random stream can change."""
    counter = np.arange(np.prod(shape), dtype=np.int64).reshape(shape)
    return (counter * counter * 7919 + counter * 104729) % 1_000_003 % modulus


def fractions(shape):
    return (exact(shape, 255) - 127) / 64


def digest(arrays):
    total = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        assert np.isfinite(array).all(), f"{name} is not finite, which would hide a change"
        total.update(f"{name} {array.shape}".encode() + array.astype(array.dtype.newbyteorder("<")).tobytes())
    return total.hexdigest()[:32]


def dense_problem(optimizer=None, *, soft=False, batch_size=3, **shape):
    net = oe.MLP(WIDTHS, **shape)
    x = exact((EXAMPLES, 2), 13) if net.embedding else fractions((EXAMPLES, 6))
    y = exact((EXAMPLES, 4), 17) / 16 if soft or net.loss == "binary_cross_entropy" else exact((EXAMPLES,), 4)
    orders = oe.orders.shuffled(min(EXAMPLES, 7 * batch_size - 1), epochs=2, seeds=SEEDS)
    return Problem(net, oe.Dataset(x, y), orders, net.init(SEEDS), optimizer or oe.SGD([0.01, 0.003]), batch_size)


def dense_networks():
    activations = ("relu", "tanh", "gelu_tanh", "sigmoid", "square", "identity")
    for activation, loss in itertools.product(activations, ("cross_entropy", "mse", "binary_cross_entropy")):
        yield f"{activation} {loss}", dense_problem(activation=activation, loss=loss)
    for loss in ("cross_entropy", "mse"):
        yield f"soft targets {loss}", dense_problem(activation="tanh", loss=loss, soft=True)
    yield "no bias", dense_problem(bias=False)
    yield "embedding", dense_problem(activation="tanh", embedding=(13, 3))


def dense_recipes():
    rates = [0.01, 0.003]
    optimizers = {
        "sgd decay": oe.SGD(rates, weight_decay=0.1),
        "sgd schedule": oe.SGD(rates, schedule=(exact((40,), 8) + 1) / 8),
        "momentum": oe.SGD(rates, momentum=0.9),
        "momentum decay": oe.SGD(rates, momentum=[0.5, 0], weight_decay=0.1),
        "nesterov": oe.SGD(rates, momentum=0.8, nesterov=True),
        "adam": oe.Adam(rates),
        "adam decay": oe.Adam(rates, betas=(0.7, 0.95), eps=1e-4, weight_decay=0.1),
        "adamw": oe.AdamW(rates, weight_decay=0.2),
        "adamw schedule": oe.AdamW(rates, schedule=(exact((2, 40), 8) + 1) / 8),
    }
    for name, optimizer in optimizers.items():
        yield name, dense_problem(optimizer)
    yield "batch 1", dense_problem(optimizers["momentum"], batch_size=1)
    yield "batch 270", dense_problem(optimizers["adam"], batch_size=270)
    yield "batch 270 embedding", dense_problem(optimizers["adamw"], batch_size=270, embedding=(13, 3))
    yield "empty slots", dense_problem(optimizers["adam"]).but(orders=exact((2, 30), 3) ** 7 - 1)


def cpu_recipes():
    """Those that no GPU runs."""
    scales = {"lr_scale": {"*0.weight": [0, 2]}, "decay_scale": {"*.bias": 0}}
    optimizers = {
        "clipped": oe.SGD(0.01, clip_norm=[0.1, 2]),
        "scaled": oe.AdamW(0.01, schedule=oe.schedules.cosine(warmup=3, end=0.1), **scales),
        "rmsprop": oe.RMSprop(0.001, schedule=oe.schedules.linear()),
        "rmsprop centred": oe.RMSprop(0.001, momentum=0.5, centered=True, schedule=oe.schedules.step(3, 0.7)),
        "muon": oe.Muon(0.01, clip_norm=0.5),
        "lion": oe.Lion(0.001, weight_decay=0.1),
    }
    for name, optimizer in optimizers.items():
        yield name, dense_problem(optimizer)
    yield (
        "objective",
        dense_problem().but(recipe={"label_smoothing": 0.1, "example_weights": exact((EXAMPLES,), 7) / 3}),
    )


def layered_networks():
    for activation in ("gelu", "silu", "leaky_relu"):
        yield activation, dense_problem(activation=activation)
    block = nn.Residual([nn.LayerNorm(19), nn.Linear(19, 19), nn.Activation("gelu"), nn.Dropout(0.1)])
    net = oe.Network([nn.Linear(6, 19), block, nn.RMSNorm(19), nn.Linear(19, 4)])
    yield "skips", dense_problem().but(net=net, init=net.init(SEEDS), dropout_seeds=SEEDS)
    net = oe.Network([nn.Linear(6, 38), nn.Gated("silu"), nn.Linear(19, 4)])
    yield "gated", dense_problem().but(net=net, init=net.init(SEEDS))
    x, each = exact((40, 7), 13), exact((40, 7), 14) - 1
    transformers = {
        "gpt": ({}, each, 3),
        "gpt in two blocks": ({"dropout": 0.1, "tied": True}, each, 40),
        "encoder": ({"causal": False, "norm": "rms", "bias": False}, exact((40,), 13), 3),
    }
    for name, (settings, y, batch_size) in transformers.items():
        net, orders = oe.Transformer(13, 7, dim=18, heads=2, layers=2, **settings), oe.orders.shuffled(40, seeds=SEEDS)
        yield name, Problem(net, oe.Dataset(x, y), orders, net.init(SEEDS), oe.AdamW(0.01), batch_size, SEEDS)


def hvp_arrays(problem, target, dtype):
    vectors = fractions(problem.init.shape)
    with target.environment():
        return {"hvp": oe.hvp(problem.net, problem.init, problem.data, vectors, dtype=dtype, backend=target.backend)}


def influence_arrays(problem, target, dtype):
    inputs = {name: getattr(problem, name) for name in ("init", "optimizer", "batch_size", "dropout_seeds")}
    inputs |= {"target": problem.data[:9], "probes": problem.data[9:12], "dtype": dtype, "backend": target.backend}
    with target.environment():
        found = oe.influence(problem.net, problem.data, problem.orders, **inputs | problem.recipe)
    return {name: array for name, array in vars(found).items() if isinstance(array, np.ndarray)}


def output_gradient_arrays(problem, target, dtype):
    ensemble = target.call(oe.Ensemble, problem.net, init=problem.init, optimizer=oe.Adam(), batch_size=3, dtype=dtype)
    for x, gradient in zip(fractions((4, 2, 3, 6)), fractions((4, 2, 3, 4)), strict=True):
        ensemble.step(x, output_gradient=gradient)
    return state_arrays(ensemble.state)


@functools.cache
def engine_cases():
    """{name: (problem, outputs, dtype)}, where outputs(problem, target, dtype) gives the arrays to pin."""
    cases = [(f"train {name}", problem, all_outputs) for name, problem in (*dense_networks(), *dense_recipes())]
    cases += [(f"hvp {name}", problem, hvp_arrays) for name, problem in dense_networks()]
    for kind, outputs in (("train", all_outputs), ("hvp", hvp_arrays)):
        cases += [(f"{kind} {name}", problem, outputs) for name, problem in layered_networks()]
    cases += [(f"recipe {name}", problem, all_outputs) for name, problem in cpu_recipes()]
    traced = [*layered_networks(), *((name, problem) for name, problem in cpu_recipes() if name in TRACED_RECIPES)]
    cases += [(f"influence {name}", problem, influence_arrays) for name, problem in traced]
    cases.append(("step output_gradient", dense_problem(), output_gradient_arrays))
    return {f"{name} {dtype}": (problem, outputs, dtype) for name, problem, outputs in cases for dtype in TYPES}


def random_cases():
    """{name: array} of starting weights and orders."""
    orders = {
        "sequential": oe.orders.sequential(20, epochs=2),
        "shuffled 40": oe.orders.shuffled(40, epochs=2, seeds=SEEDS),
        "shuffled 3000": oe.orders.shuffled(3000, epochs=2, seeds=SEEDS, first_epoch=7),
        "shuffled_once": oe.orders.shuffled_once(300, epochs=2, seeds=SEEDS),
        "with_replacement": oe.orders.with_replacement(300, 31, epochs=2, seeds=SEEDS),
        "blocks": oe.orders.blocks([10, 290], [[1, 0, 0], [0, 1, 1]], epochs=2, seeds=SEEDS),
        "blocks 2000 visits": oe.orders.blocks(exact((50,), 30) + 1, exact((2, 2000), 50), seeds=SEEDS),
        "alternating": oe.orders.alternating([20, 9, 300], 2, epochs=2, seeds=SEEDS),
        "alternating 1200 books": oe.orders.alternating(exact((1200,), 40) + 1, 3, seeds=SEEDS),
        "subsets": oe.orders.subsets(300, keep=0.5, seeds=SEEDS),
        "folds": oe.orders.folds(40, 3),
        "concatenated": oe.orders.shuffled(9, seeds=SEEDS) + (exact((2, 15), 4) - 1) + oe.orders.sequential(5),
    }
    gpt = oe.Transformer(13, 7, dim=18, heads=2, layers=2)
    return {
        **{f"init transformer {scheme}": gpt.init(SEEDS, scheme) for scheme in ("pytorch", "he", "xavier", "gpt2")},
        "init": oe.MLP(WIDTHS).init(SEEDS),
        "init no bias": oe.MLP(WIDTHS, bias=False).init(SEEDS),
        "init embedding": oe.MLP(WIDTHS, embedding=(13, 3)).init(SEEDS),
    } | {f"orders {name}": order.to_array(4) for name, order in orders.items()}


def is_beyond(target, name):
    if target.backend == "cuda" and target.kernel != "tiled":  # they would hand these to that one
        return name.startswith(("hvp", "recipe", "influence"))
    return target.kernel == "lanes" and "muon" in name


def engine_digests(target):
    return {
        name: digest(outputs(problem, target, dtype))
        for name, (problem, outputs, dtype) in engine_cases().items()
        if dtype in target.dtypes and target.takes(problem.net) and not is_beyond(target, name)
    }


def random_digests():
    return {name: digest({"array": array}) for name, array in random_cases().items()}


if __name__ == "__main__":
    for name, value in (engine_digests(REFERENCE) | random_digests()).items():
        print(value, name)
