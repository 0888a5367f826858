import tracemalloc

import numpy as np
import pytest

import oracle
import orderengine as oe
from support import random_data

NET = oe.MLP([4, 9, 7, 3], activation="tanh")
DATA = random_data(NET)


def test_pairwise_distances_keep_small_ones_and_their_memory():
    weights = np.random.default_rng(0).normal(size=(60, 20_000)).astype(np.float32)
    weights[1] = weights[0]
    weights[1, 0] = np.nextafter(weights[0, 0], np.float32(9))
    oe.analysis.pairwise_distances(weights[:1])
    tracemalloc.start()
    distances = oe.analysis.pairwise_distances(weights, memory=1 << 21)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 21 < weights.nbytes
    np.testing.assert_allclose(distances, [np.linalg.norm(weights - row.astype(float), axis=1) for row in weights])


def test_aligning_undoes_a_permutation_and_removes_its_barrier():
    orders = oe.orders.shuffled(30, epochs=50, seeds=0)
    weights = oe.train(NET, DATA, orders, init=NET.init(0), optimizer=oe.Adam(0.01), batch_size=5).weights
    permuted = weights.copy()
    named = NET.unflatten(permuted[0])
    for layer, width in enumerate(NET.widths[1:-1]):
        units = np.random.default_rng(layer).permutation(width)
        for name, axis in (
            (f"layers.{layer}.weight", 0),
            (f"layers.{layer}.bias", 0),
            (f"layers.{layer + 1}.weight", 1),
        ):
            named[name][:] = named[name].take(units, axis)
    np.testing.assert_array_equal(oe.analysis.align(NET, permuted, weights), weights)
    plain = oe.analysis.barrier(NET, weights, permuted, DATA, points=3)
    ends, middle = oracle.evaluate(NET, [weights[0], (weights + permuted)[0] / 2], DATA)[0]
    assert plain.barrier.item() == pytest.approx(middle - ends, rel=1e-4)
    assert oe.analysis.barrier(NET, weights, permuted, DATA, aligned=True).barrier.item() < 1e-5 < 0.1 < middle - ends


def test_units_of_any_size_are_aligned():
    net = oe.MLP([3, 4, 2], bias=False)
    weights = net.init(0)
    permuted = weights.copy()
    for row, units in ((weights, [0, 1, 2, 3]), (permuted, [1, 0, 3, 2])):
        into, out_of = net.unflatten(row).values()
        sizes = np.float32([1, 1, 1e-6, 1e-6])
        into[:], out_of[:] = (into * sizes[:, np.newaxis])[units], (out_of * sizes)[:, units]
    np.testing.assert_array_equal(oe.analysis.align(net, permuted, weights)[0], weights)


def test_the_variance_split_recovers_planted_parts():
    normal = np.random.default_rng(0).normal
    values = normal(0, 3, (4, 1, 5000)) + normal(0, 1, (1, 3, 5000)) + normal(0, 2, (4, 3, 5000)) + 7
    assert (oe.analysis.split_variance(values).variance / 5000).values == pytest.approx([9, 1, 4], rel=0.1)
    values[0, 0] = np.nan
    with pytest.raises(ValueError, match="1 of the 12 runs diverged"):
        oe.analysis.split_variance(values)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_fisher_and_the_noise_scale_match_gradients_taken_one_by_one(dtype):
    weights = NET.init([0]).astype(dtype)
    each = np.vstack([oracle.gradient(NET, weights, oe.Dataset(DATA.x[[k]], DATA.y[[k]])) for k in range(len(DATA))])
    oracle.assert_close(oe.analysis.fisher(NET, weights, DATA), np.square(each).mean(axis=0, keepdims=True), dtype)
    expected = each.var(axis=0).sum() / np.square(each.mean(axis=0)).sum()
    assert oe.analysis.noise_scale(NET, weights, DATA).item() == pytest.approx(expected, rel=1e-4)


def test_the_critical_batch_size_of_a_planted_curve():
    sizes = np.array([1, 4, 16, 64, 256])
    assert oe.analysis.critical_batch_size(sizes, 100 * (1 + 48 / sizes)) == pytest.approx(48)
    with pytest.raises(ValueError, match="at least two"):
        oe.analysis.critical_batch_size([4], [100])


def test_trajectories_in_a_plane_keep_their_distances():
    random = np.random.default_rng(0)
    flat = random.normal(size=(2, 5, 2))
    paths = flat @ np.linalg.qr(random.normal(size=(30, 2)))[0].T + 3
    lines = oe.analysis.plot_trajectories(paths, ["AB", "BA"]).axes[0].lines
    drawn = np.array([line.get_xydata() for line in lines])
    np.testing.assert_allclose(np.linalg.norm(drawn[0] - drawn[1], axis=1), np.linalg.norm(flat[0] - flat[1], axis=1))
