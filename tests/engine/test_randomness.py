"""Shuffles, draws and starting weights: their distributions, and the stream behind them."""

import math

import numpy as np
import pytest
import torch
from scipy import stats

import oracle
import orderengine as oe
from support import assert_same_bits

UNLIKELY = 1e-4  # the seeds are fixed, so a test passes or fails for good


def assert_uniform(values, kinds):
    counts = np.unique(values, return_counts=True)[1]
    assert len(counts) == kinds
    assert stats.chisquare(counts).pvalue > UNLIKELY


def shuffles(n, count, across):
    if across == "seeds":
        return oe.orders.shuffled(n, seeds=range(count)).to_array()
    if across == "epochs":
        return oe.orders.shuffled(n, epochs=count, seeds=0).to_array().reshape(count, n)
    return oe.orders.blocks([n] * count, seeds=0).to_array().reshape(count, n) % n


@pytest.mark.parametrize("across", ["seeds", "epochs", "books"])
@pytest.mark.parametrize("n", [2, 3, 4, 5])
def test_small_shuffles_are_uniform(n, across):
    assert_uniform(shuffles(n, 60_000, across) @ n ** np.arange(n), math.factorial(n))


@pytest.mark.parametrize("n", [255, 256, 257, 511, 512, 513, 2048, 2049, 100_003])
def test_large_shuffles_are_permutations(n):
    assert (np.sort(shuffles(n, 4, "seeds")) == np.arange(n)).all()


@pytest.mark.parametrize("across", ["seeds", "epochs"])
@pytest.mark.parametrize("n", [256, 257, 512, 600])
def test_large_shuffles_look_uniform(n, across):
    count = 10_000
    array = shuffles(n, count, across)
    places = np.bincount((array + n * np.arange(n)).ravel(), minlength=n * n)
    # Rows and columns have fixed sums, which scales the statistic and takes degrees of freedom.
    assert stats.chi2.sf(stats.chisquare(places).statistic * (n - 1) / n, (n - 1) ** 2) > UNLIKELY
    for distance in (1, 16, 32):  # a weak Feistel network links places that share a digit
        assert_uniform((array[:, distance:] - array[:, :-distance]) % n, n - 1)
    assert (array == np.arange(n)).sum() == pytest.approx(count, abs=4 * math.sqrt(count))


@pytest.mark.parametrize("n", [300, 512])
def test_large_shuffles_are_odd_as_often_as_even(n):
    inversions = [np.triu(row[:, None] > row).sum() for row in shuffles(n, 200, "seeds")]
    assert_uniform(np.array(inversions) % 2, 2)


def test_draws_with_replacement_are_uniform_and_independent():
    first, second = oe.orders.with_replacement(7, 100_000, seeds=0).to_array().reshape(-1, 2).T
    assert_uniform(7 * first + second, 49)


def philox(seed, purpose, epoch, book, count):
    """64-bit words from NumPy, which steps its counter before each block."""
    counter = ((epoch << 64) + (book << 128) - 1) % 2**256
    return np.random.Philox(key=seed + (purpose << 64), counter=counter).random_raw(count)


def halves(words):
    return np.stack([words & np.uint64(2**32 - 1), words >> np.uint64(32)], axis=1).ravel().tolist()


@pytest.mark.parametrize("seed", [0, 12345, 2**64 - 1])
class TestAgainstNumpysPhilox:
    @pytest.mark.parametrize("n", [10, 2**40 + 1])
    def test_draws(self, seed, n):
        expected = [word * n >> 64 for epoch in range(2) for word in philox(seed, 4, epoch, 0, 9).tolist()]
        assert oe.orders.with_replacement(n, 9, epochs=2, seeds=seed).to_array()[0].tolist() == expected

    def test_a_small_shuffle_is_fisher_yates(self, seed):
        expected = list(range(3, 259))
        for item, draw in enumerate(halves(philox(seed, 3, 5, 1, 128))):
            place = draw * (item + 1) >> 32
            expected[item], expected[place] = expected[place], expected[item]
        assert oe.orders.blocks([3, 256], [1], seeds=seed, first_epoch=5).to_array()[0].tolist() == expected

    def test_starting_weights(self, seed):
        layers = [np.array(halves(philox(seed, 1, layer, 0, size // 2))) for layer, size in enumerate([80, 34])]
        expected = np.concatenate([(layers[0] / 2**31 - 1) / 2, (layers[1] / 2**31 - 1) / 4])
        np.testing.assert_allclose(oe.MLP([4, 16, 2]).init(seed), expected, rtol=0, atol=2**-24)


def test_starting_weights_have_pytorchs_distributions():
    net = oe.MLP([24, 50, 7], embedding=(101, 3))
    torch.manual_seed(0)
    theirs = net.unflatten(np.array([oracle.Model(net).weights() for _ in range(300)]))
    for name, ours in net.unflatten(net.init(range(300))).items():
        assert stats.ks_2samp(ours.ravel()[:50_000], theirs[name].ravel()[:50_000]).pvalue > UNLIKELY, name


def test_embeddings_start_as_independent_standard_normals():
    net = oe.MLP([10, 2], embedding=(20_000, 10))
    values = net.unflatten(net.init(0))["embedding.weight"].ravel()
    assert stats.kstest(values, "norm").pvalue > UNLIKELY
    assert stats.pearsonr(values[::2], values[1::2]).pvalue > UNLIKELY
    assert 4 < np.abs(values).max() < 6.5


def test_layers_and_neighbouring_seeds_are_uncorrelated():
    layers = oe.MLP([100, 100, 100]).init([0, 1]).reshape(4, -1)
    assert np.abs(np.corrcoef(layers) - np.eye(4)).max() < 0.04


def test_starting_weights_depend_on_the_seed_alone(monkeypatch):
    net = oe.MLP([6, 40, 3], embedding=(9, 3))
    crowd = net.init(range(5000))
    assert (crowd.shape, crowd.dtype) == ((5000, net.n_params), np.float32)
    assert_same_bits(net.init([4999, 3, 3]), crowd[[4999, 3, 3]])
    assert_same_bits(oe.MLP([6, 40, 3], embedding=(9, 3), activation="tanh", loss="mse").init(3), crowd[3])
    for isa in oe.info()["available_isas"]:
        monkeypatch.setenv("ORDERENGINE_ISA", isa)
        assert_same_bits(net.init(np.int16(3)), crowd[3])
