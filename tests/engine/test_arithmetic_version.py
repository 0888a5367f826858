"""One pinned hash of everything that the arithmetic version covers."""

import hashlib
import itertools

import numpy as np

import orderengine as oe
from support import ACTIVATIONS, LOSSES, OPTIMIZERS, REFERENCE, Problem, all_outputs, assert_same_bits

# If a change moves the hash, raise the arithmetic version and pin both anew.
PINNED = (1, "70f1498c8dcaf3f4469bed088223c1e3f30e124a5af1202e5999f21752307407")

EXAMPLES = 300
SEEDS = [1, 2**63 + 5]


def exact(shape, modulus):
    """Scrambled integers that no library's random stream can change."""
    counter = np.arange(np.prod(shape), dtype=np.int64).reshape(shape)
    return (counter * counter * 7919 + counter * 104729) % 1_000_003 % modulus


def pinned_data(net, soft):
    if net.embedding:
        x = exact((EXAMPLES, net.widths[0] // net.embedding[1]), net.embedding[0])
    else:
        x = (exact((EXAMPLES, net.widths[0]), 255) - 127) / 64
    outputs = net.widths[-1]
    return oe.Dataset(x, exact((EXAMPLES, outputs), 17) / 16 if soft else exact((EXAMPLES,), outputs))


def pinned_problems():
    orders = [
        (oe.orders.sequential(20, epochs=2), 1),
        (oe.orders.shuffled(40, epochs=2, seeds=SEEDS), 3),
        (oe.orders.shuffled(EXAMPLES, epochs=2, seeds=SEEDS), 270),
        (oe.orders.shuffled_once(40, epochs=2, seeds=SEEDS), 16),
        (oe.orders.with_replacement(EXAMPLES, 30, epochs=2, seeds=SEEDS), 4),
        (oe.orders.blocks([10, 290], [1, 0, 0], seeds=SEEDS), 64),
        (oe.orders.alternating([20, 9, 14], 2, seeds=SEEDS) + (exact((2, 15), 4) - 1), 2),
    ]
    choices = zip(itertools.product(LOSSES, ACTIVATIONS), itertools.cycle(OPTIMIZERS.values()), itertools.cycle(orders))
    for index, ((loss, activation), make, (order, batch_size)) in enumerate(choices):
        embedding = (13, 3) if index % 5 == 2 else None
        net = oe.MLP([6, 19, 7, 4], activation=activation, loss=loss, bias=index % 4 != 3, embedding=embedding)
        data = pinned_data(net, soft=loss == "binary_cross_entropy" or index % 2 == 1)
        optimizer = make([0.01, 0.003], schedule=(exact((40,), 8) + 1) / 8)
        yield Problem(net, data, order, net.init(SEEDS), optimizer, batch_size)


def test_no_bit_changes_without_a_new_arithmetic_version():
    digest = hashlib.sha256()
    for problem, dtype in itertools.product(pinned_problems(), ("float32", "float64")):
        arrays = all_outputs(problem, REFERENCE, dtype)
        assert np.isfinite(arrays["weights"]).all()  # NaNs would hide a change
        arrays |= {"init": problem.init, "orders": problem.orders.to_array(problem.batch_size)}
        for name in sorted(arrays):
            digest.update(arrays[name].astype(arrays[name].dtype.newbyteorder("<")).tobytes())
    assert (oe.ARITHMETIC_VERSION, digest.hexdigest()) == PINNED


def test_every_target_gives_the_pinned_bits(fast_target):
    for problem, dtype in itertools.product(pinned_problems(), fast_target.dtypes):
        if fast_target.takes(problem.net):
            assert_same_bits(all_outputs(problem, fast_target, dtype), all_outputs(problem, REFERENCE, dtype))


def test_results_and_states_carry_the_version():
    result = next(pinned_problems()).train()
    assert result.arithmetic_version == result.state[0].arithmetic_version == PINNED[0]
    assert oe.info()["arithmetic_version"] == PINNED[0]
