"""Every kernel on every instruction set gives the bytes of the reference."""

import functools
import itertools

import numpy as np
import pytest

import orderengine as oe
from support import ACTIVATIONS, LOSSES, OPTIMIZERS, REFERENCE, all_outputs, assert_same_bits, random_problem


def optimizers(lr):
    return itertools.cycle(make(lr) for make in OPTIMIZERS.values())


def widths():
    """Every width to 35, and those around each later vector boundary, as inputs, hidden units and outputs."""
    edges = [edge + offset for edge in range(48, 145, 16) for offset in (-1, 0, 1)]
    for width, optimizer in zip([*range(1, 36), *edges, 150], optimizers(0.05), strict=False):
        for shape, batch_size in (([width, 7, width], 1), ([5, width, 9, 3], 7)):
            net = oe.MLP(shape, loss="cross_entropy" if shape[-1] > 1 else "mse")
            yield random_problem(net, optimizer, batch_size=batch_size, steps=3, seed=width)


def batches():
    net = oe.MLP([9, 37, 18, 5])
    for batch_size, optimizer in zip([*range(1, 41), 255, 256, 257, 513], optimizers(0.05), strict=False):
        yield random_problem(net, optimizer, runs=1, batch_size=batch_size, steps=2, seed=batch_size)


def functions():
    for activation, loss, soft in itertools.product(ACTIVATIONS, LOSSES, (False, True)):
        net = oe.MLP([6, 19, 5, 18], activation=activation, loss=loss, bias=soft)
        yield random_problem(net, batch_size=5, steps=3, soft=soft)


def update_rules():
    for make, batch_size, embedding in itertools.product(OPTIMIZERS.values(), (1, 6, 300), (None, (11, 3))):
        optimizer = make([0.01, 0.1, 0], schedule=[1, 0.5, 0])
        net = oe.MLP([6, 17, 3], embedding=embedding)
        yield random_problem(net, optimizer, runs=3, batch_size=batch_size, steps=3, gaps=0.14)


def crowds():
    """Run counts around the number of SIMD lanes, with steps that are empty in some runs only."""
    for runs, optimizer in zip([1, 3, 4, 5, 8, 9, 15, 16, 17, 33], optimizers(0.05), strict=False):
        yield random_problem(oe.MLP([3, 8, 2]), optimizer, runs=runs, batch_size=2, gaps=0.5)


def large_layers():
    """Enough work in each product that a crew shares it."""
    yield random_problem(oe.MLP([300, 200, 70]), runs=1, batch_size=1, steps=3)
    yield random_problem(oe.MLP([90, 150, 130, 10]), oe.Adam(0.01), runs=1, batch_size=19, steps=2)
    yield random_problem(oe.MLP([40, 140, 20]), oe.SGD(0.1, 0.9), runs=1, batch_size=270, steps=1)
    yield random_problem(oe.MLP([160, 90, 70], embedding=(3000, 20)), oe.AdamW(0.01), runs=1, batch_size=24, steps=2)


def embeddings():
    yield random_problem(oe.MLP([4, 3]))
    for dim, optimizer in zip([1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 33, 65], optimizers(0.05), strict=False):
        for vocabulary, context, batch_size in ((2, 3, 5), (70, 1, 1)):
            net = oe.MLP([dim * context, 6, 4], embedding=(vocabulary, dim))
            yield random_problem(net, optimizer, batch_size=batch_size, steps=4)


def divergence():
    rates = [0.01, 1e3, 1e12, 1e30, 1e38, 1e150]
    for activation, loss, optimizer in zip(ACTIVATIONS * 3, np.repeat(LOSSES, 6), optimizers(rates), strict=False):
        for embedding in (None, (9, 2)):
            net = oe.MLP([4, 9, 5, 3], activation=activation, loss=str(loss), embedding=embedding)
            yield random_problem(net, optimizer, runs=6, gaps=0.2)
    yield random_problem(oe.MLP([4, 9, 3]), oe.Adam(0.01, eps=[0, 1e-8]))


def tiny_numbers():
    """Signed zeros, subnormals, and moments that decay towards them."""
    for scale, make in itertools.product((0.0, -0.0, 1e-20, 1e-41), OPTIMIZERS.values()):
        problem = random_problem(oe.MLP([3, 5, 2], loss="mse"), make(0.1), gaps=0.3)
        yield problem.but(init=problem.init * np.float32(scale))
    for optimizer in (oe.SGD(0.5, 0.01, weight_decay=1.9), oe.Adam(0.5, betas=(0.01, 0.01))):
        yield random_problem(oe.MLP([3, 5, 2]), optimizer, batch_size=1, steps=200)


def sparse_inputs():
    """Plain SGD at batch 1 skips zeros, which must hide no weight that has overflowed."""
    rates = oe.SGD([0.05, 1e3, 1e9, 1e12, 1e30, 1e38, 1e150])
    for activation, loss, bias, scale in itertools.product(("relu", "tanh"), LOSSES[:2], (True, False), (1, 1e25)):
        net = oe.MLP([70, 67, 65, 3], activation=activation, loss=loss, bias=bias)
        problem = random_problem(net, rates, runs=7, batch_size=1, steps=12, gaps=0.1)
        x = problem.data.x
        kept = np.random.default_rng(0).random(x.shape) < np.resize([0.03, 0.5, 0, 0.1, 1], (len(x), 1))
        yield problem.but(data=oe.Dataset(x * kept * scale, problem.data.y))
    yield random_problem(oe.MLP([5, 600, 300, 2]), oe.SGD(0.05), runs=1, batch_size=2, gaps=0.4)


def sparse_blocks():
    """A block of features that are nearly all zero is multiplied without them, unless an overflow would go unseen."""
    rates = [0.05, 1e3, 1e12, 1e38, 1e150]
    cases = itertools.product((True, False), (6, 40, 300), (1, 1e25))
    for (bias, batch_size, scale), optimizer in zip(cases, itertools.cycle(optimizers(rates)), strict=False):
        net = oe.MLP([70, 150, 3], activation="square", loss="mse", bias=bias)
        problem = random_problem(net, optimizer, runs=5, batch_size=batch_size, steps=5, gaps=0.2)
        x = problem.data.x
        kept = np.random.default_rng(0).random(x.shape) < np.resize([0.02, 0.1, 0, 0.01] * 4 + [1], (len(x), 1))
        yield problem.but(data=oe.Dataset(x * kept * scale, problem.data.y))


@functools.cache
def references(family, dtype):
    return [(problem, all_outputs(problem, REFERENCE, dtype)) for problem in family()]


@pytest.mark.parametrize(
    "family",
    [
        widths,
        batches,
        functions,
        update_rules,
        crowds,
        large_layers,
        embeddings,
        divergence,
        tiny_numbers,
        sparse_inputs,
        sparse_blocks,
    ],
)
def test_target_equals_the_reference(fast_target, family):
    for dtype in fast_target.dtypes:
        cases = [case for case in references(family, dtype) if fast_target.takes(case[0].net)]
        assert cases
        for problem, expected in cases:
            context = f"in {dtype} for {problem.net}, {problem.optimizer}, batch {problem.batch_size}"
            assert_same_bits(all_outputs(problem, fast_target, dtype), expected, context)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_divergence_cases_diverge_at_several_steps(dtype):
    assert {-1, 1, 2} <= {step for _, arrays in references(divergence, dtype) for step in arrays["diverged_at"]}


def test_the_result_names_what_ran(fast_target):
    result = random_problem(oe.MLP([4, 3])).train(fast_target)
    assert (result.backend, result.kernel) == (fast_target.backend, fast_target.kernel)
    assert result.isa == fast_target.isa or not fast_target.isa
    assert result.threads == fast_target.threads or not fast_target.threads
