"""The analyses on sequences with skipped labels, on dropout, and on networks that only spell out an MLP."""

import numpy as np
import pytest
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view

import orderengine as oe
from orderengine import analysis, nn
from orderengine._data import joined
from orderengine.analysis import experiment
from orderengine.analysis.scoring import scored_positions
from support import assert_same_bits, random_data

SIZES = {"dim": 4, "heads": 2, "layers": 1}
GPT, DROPPING = (oe.Transformer(5, 3, **SIZES, dropout=p) for p in (0, 0.3))
WEIGHTS = GPT.init([0, 1]).astype(np.float64)
STRIDE = 0x9E3779B97F4A7C15  # docs/analysis.md
QUICK = {"optimizer": oe.SGD(0.1), "carry_optimizer": False, "batch_size": 2, "dtype": "float64"}


def book(seed, labels="skipping"):
    """With skipped labels, examples 2 and 3 have none at all: an empty step at a batch of 2."""
    random = np.random.default_rng(seed)
    x, y = random.integers(0, 5, (2, 8, 3))
    if labels == "skipping":
        y[2:4] = y[0, :2] = y[5, 1] = y[6, 2] = -1
    return oe.Dataset(x, y[:, -1] if labels == "last" else y)


def rows(data, chosen):
    return oe.Dataset(data.x[chosen], data.y[chosen])


def further(seed, number):
    return (seed + number * STRIDE) % 2**64


A, B = book(0), book(1)
BOTH = joined([A, B])
NOTHING = oe.Dataset(A.x, np.full((8, 3), -1))


def read(net, sequence, *, init, shuffle, masks, carry, optimizer):
    for place, number in enumerate(sequence):
        order, seed = oe.orders.blocks([8, 8], [number], seeds=shuffle), masks if carry else further(masks, place)
        settings = {"optimizer": optimizer, "batch_size": 2, "dtype": "float64", "dropout_seeds": seed}
        result = oe.train(net, BOTH, order, init=init, **settings)
        init = result.state if carry else result.weights
    return result.weights[0]


@pytest.mark.parametrize("carry", [True, False])
def test_arms_share_their_masks_and_the_dropout_control_does_not(carry):
    optimizer, seed, start = oe.Adam(0.01), 7, DROPPING.init(7, "gpt2").astype(np.float64)
    settings, fractions = QUICK | {"optimizer": optimizer, "carry_optimizer": carry}, []
    result = oe.commute(DROPPING, [A, B], seeds=[3, seed], init_scheme="gpt2", progress=fractions.append, **settings)
    same = {"init": start, "shuffle": seed, "masks": seed, "carry": carry, "optimizer": optimizer}
    changes = {
        "rounding": {"init": np.nextafter(start, np.inf)},
        "reshuffle": {"shuffle": seed + 2**63},
        "dropout": {"masks": seed + 2**63},
    }
    given, one = read(DROPPING, [0, 1], **same), result.sel(seed=seed)
    expected = [np.linalg.norm(read(DROPPING, [0, 1], **same | change) - given) for change in changes.values()]
    assert list(result.control.values) == list(changes)
    np.testing.assert_allclose(one.control_distance, expected, rtol=1e-12)
    assert expected[2] > 0.01
    assert one.commutator[1] == pytest.approx(np.linalg.norm(read(DROPPING, [1, 0], **same) - given), rel=1e-12)
    assert "dropout control" in analysis.summary(result)
    assert max(fractions) <= 1

    mixed = start
    for restarts, steps in enumerate([(0, 8)] if carry else [(0, 4), (4, 8)]):
        part = {"steps": steps, "dropout_seeds": further(seed, restarts), "batch_size": 2, "dtype": "float64"}
        mixed = oe.train(
            DROPPING, BOTH, oe.orders.shuffled(16, seeds=seed), init=mixed, optimizer=optimizer, **part
        ).weights
    assert one.loss.sel(arm="mixed", book="B") == oe.evaluate(GPT, mixed, B).loss[0]


def test_a_pair_read_late_has_the_masks_of_one_that_begins_an_order():
    books = [A, B, book(2)]
    every, two = (oe.commute(DROPPING, books, seeds=[1, 2], max_orders=most, **QUICK) for most in (6, 2))
    assert_same_bits(two.pair_commutator.values, every.pair_commutator.values)


@pytest.mark.parametrize("labels", ["skipping", "every", "last"])
def test_answers_are_compared_where_they_are_scored(labels, monkeypatch):
    monkeypatch.setattr(experiment, "_OUTPUTS_AT_ONCE", 50)
    tails, optimizer = [book(5, labels), book(6, labels)], oe.SGD(0.5)
    result = oe.commute(GPT, [A, B], held_out=tails, seeds=0, **QUICK | {"optimizer": optimizer})
    same = {"init": WEIGHTS[0], "shuffle": 0, "masks": 0, "carry": False, "optimizer": optimizer}
    finals, held = np.stack([read(GPT, order, **same) for order in ([0, 1], [1, 0])]), joined(tails)
    differs = np.not_equal(*oe.predict(GPT, finals, held).argmax(axis=-1))
    expected = (differs[:, -1] if labels == "last" else differs[held.y >= 0]).mean()
    assert 0 < expected == result.disagreement[1, 0]
    assert list(result.control.values) == ["rounding", "reshuffle"]
    gaps = GPT.unflatten(finals[0] - finals[1])
    for layer in result.layer.values:
        own = np.concatenate([gap.ravel() for name, gap in gaps.items() if name.startswith(f"{layer}.")])
        assert result.layer_commutator.sel(layer=layer)[1, 0] == pytest.approx(np.linalg.norm(own))
    assert np.linalg.norm(result.layer_commutator[1]) == pytest.approx(result.commutator[1].item())


@pytest.mark.parametrize(
    ("outputs", "loss", "y"),
    [
        (3, "cross_entropy", np.array([[0, -1, 2]])),
        (3, "cross_entropy", np.array([[0.5, 0.25, 0.25]])),
        (4, "cross_entropy", np.array([[-1.0, 3, 1]])),
        (4, "mse", np.array([[1]])),
        (3, "binary_cross_entropy", np.array([[0, 1, 1]])),
        (1, "mse", np.array([[-1, 0, 2]])),
        (2, "mse", np.ones((1, 6))),
    ],
)
def test_the_scored_positions_are_those_that_the_engine_learns_from(outputs, loss, y):
    net, data = oe.Network([nn.Embedding(3, outputs)], loss=loss), oe.Dataset([[0, 1, 2]], y)
    by_position = oe.gradient(net, net.init(0), data).reshape(3, outputs)
    assert scored_positions(net, data)[0].tolist() == by_position.any(axis=1).tolist()


def test_regression_on_sequences_has_no_answers_to_compare():
    net = oe.Transformer(5, 3, **SIZES, outputs=1, loss="mse")
    assert "disagreement" not in oe.commute(net, [A, B], seeds=0, **QUICK)


def each_gradient(data):
    counts = (data.y >= 0).sum(axis=1) if data.y.ndim == 2 else np.ones(len(data), int)
    found = [oe.gradient(GPT, WEIGHTS, rows(data, [k])) if count else 0 * WEIGHTS for k, count in enumerate(counts)]
    return np.array(found), counts


@pytest.mark.parametrize("labels", ["skipping", "every", "last"])
def test_fisher_and_noise_follow_from_each_sequences_gradient_without_dropout(labels):
    data = book(0, labels)
    gradients, counts = each_gradient(data)
    expected = np.square(gradients[counts > 0]).mean(axis=0)
    np.testing.assert_allclose(analysis.fisher(DROPPING, WEIGHTS, data), expected, rtol=1e-9, atol=1e-30)
    whole = np.average(gradients, axis=0, weights=counts)
    deviations = (gradients - whole) * (counts / counts.mean())[:, None, None]
    expected = np.square(deviations).sum(axis=2).mean(axis=0) / np.square(whole).sum(axis=1)
    np.testing.assert_allclose(analysis.noise_scale(DROPPING, WEIGHTS, data), expected, rtol=1e-9)


def test_the_noise_scale_is_what_batches_of_uneven_sequences_show():
    batch, runs = 64, 300
    draws = oe.orders.with_replacement(8, batch, seeds=range(runs))
    steps = oe.train(GPT, A, draws, init=WEIGHTS[0], optimizer=oe.SGD(1), batch_size=batch, dtype="float64").deltas
    whole = oe.gradient(GPT, WEIGHTS[0], A)
    seen = batch * np.square(steps + whole).sum(axis=1).mean() / np.square(whole).sum()
    assert analysis.noise_scale(GPT, WEIGHTS[0], A)[0] == pytest.approx(seen, rel=0.15)


@pytest.mark.parametrize("at", ["start", "path"])
def test_the_predicted_order_counts_no_empty_step(at):
    a, b = rows(A, [0, 1, 2, 3]), rows(B, [2, 3, 4, 5])  # each has one step with labels, and one without
    settings = {"init": WEIGHTS, "optimizer": oe.SGD(1e-5), "batch_size": 2, "dtype": "float64"}
    ab, ba = (oe.train(GPT, joined(pair), np.arange(8), **settings).weights for pair in ([a, b], [b, a]))
    predicted = analysis.predict_order(DROPPING, WEIGHTS, a, b, A, lr=1e-5, batch_size=2, at=at)
    assert np.linalg.norm(predicted.difference - (ab - ba)) < 0.01 * np.linalg.norm(ab - ba)
    assert np.linalg.norm(1e-10 * oe.bracket(DROPPING, WEIGHTS, a, b) - (ab - ba)) < 0.01 * np.linalg.norm(ab - ba)


def test_merges_that_read_the_books_count_each_seeds_own_steps():
    seeds, rate = [5, 6], 0.01  # the second shuffles both unscored examples of B into one step
    settings = {"optimizer": oe.SGD(rate), "batch_size": 2, "dtype": "float64"}
    result = oe.commute(GPT, [A, B], seeds=seeds, merges=["second_order", "fisher"], **QUICK | settings)
    counts = set()
    for seed in seeds:
        start = GPT.init(seed).astype(np.float64)
        orders = oe.orders.blocks([8, 8], [[0], [1]], seeds=seed)
        alone = oe.train(GPT, BOTH, orders, init=start, **settings)
        steps = alone.state.steps_taken.tolist()
        counts.add(steps[1])
        given = oe.train(GPT, BOTH, oe.orders.blocks([8, 8], seeds=seed), init=start, **settings).deltas
        shares = np.vstack([analysis.fisher(GPT, *pair) for pair in zip(alone.weights, [A, B], strict=True)])
        merged = [
            oe.merge(alone.deltas, "second_order", net=GPT, weights=start, books=[A, B], lr=rate, steps=steps),
            oe.merge(alone.deltas, "fisher", fisher=shares),
        ]
        scores = analysis.score_merge(GPT, start, merged, given, B)
        np.testing.assert_allclose(result.merge_distance.sel(seed=seed), scores.distance, rtol=1e-9)
        np.testing.assert_allclose(result.loss.sel(seed=seed, book="B")[-2:], scores.loss, rtol=1e-9)
    assert counts == {3, 4}


@pytest.mark.parametrize("carry", [True, False])
def test_no_two_workers_or_rounds_share_masks(carry):
    """Every step reads the same examples, so only masks tell them apart."""
    settings = {"optimizer": oe.SGD(0.1), "batch_size": 2, "dtype": "float64"}
    order, seeds = np.tile([1, 4], 4), [5, 2**64 - 1]
    scheme = {"workers": 2, "merge_every": 1, "carry_optimizer": carry, "init": WEIGHTS[0]}
    result = oe.train_parallel(DROPPING, A, order, dropout_seeds=seeds, **scheme, **settings)
    for run, seed in enumerate(seeds):
        init = weights = WEIGHTS[0]
        for turn in range(2):
            masks = [further(seed, worker if carry else 2 * turn + worker) for worker in range(2)]
            step = oe.train(DROPPING, A, order[:2], init=init, dropout_seeds=masks, **settings)
            assert not np.array_equal(*step.deltas)
            weights = step.state.weights[:] = weights + step.deltas.mean(axis=0)
            init = step.state if carry else weights
        np.testing.assert_allclose(result.weights[run], weights, rtol=1e-12, atol=1e-15)
    reader = oe.train(DROPPING, A, order, init=WEIGHTS[0], dropout_seeds=seeds, **settings)
    assert_same_bits(result.reader_loss.values, oe.evaluate(GPT, reader.weights, A).loss)
    with pytest.raises(ValueError, match="dropout_seeds"):
        oe.train_parallel(DROPPING, A, order, compare=False, **scheme, **settings)


@pytest.mark.parametrize("rule", ["mean", "fisher", "second_order"])
def test_a_worker_with_nothing_scored_has_no_say(rule):
    settings = QUICK | {"init": WEIGHTS, "merge_every": 1, "merge": rule}
    two, one = (oe.train_parallel(GPT, A, np.arange(4), workers=count, **settings) for count in (2, 1))
    assert_same_bits(two.weights.values, one.weights.values)
    assert np.isfinite(two.loss).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: analysis.align(GPT, WEIGHTS, WEIGHTS[0]), r"align .* layers\[1\] of this Transformer is Positions"),
        (lambda: analysis.barrier(GPT, *WEIGHTS, A, aligned=True), "Transformer is Positions"),
        (lambda: oe.commute(GPT, [A, B], held_out=[A, NOTHING], **QUICK), r"every label of held_out\['B'\] is -1"),
        (lambda: oe.commute(GPT, [A, book(1, "last")], **QUICK), r"books\['B'\] has x \(3,\) and y \(\)"),
        (lambda: oe.commute(GPT, [A, B], init=WEIGHTS[0], init_scheme="he", **QUICK), "only one will do"),
        (lambda: oe.commute(GPT, [A, B], init_scheme="glorot", **QUICK), "glorot"),
        (lambda: oe.bracket(GPT, WEIGHTS, A, NOTHING), "every label of book_b"),
        (lambda: analysis.predict_order(GPT, WEIGHTS, A, B, NOTHING, lr=1, batch_size=1), "every label of target"),
        (lambda: analysis.fisher(GPT, WEIGHTS, NOTHING), "every label of data"),
        (lambda: analysis.noise_scale(GPT, WEIGHTS, NOTHING), "every label of data"),
        (lambda: analysis.barrier(GPT, *WEIGHTS, NOTHING), "every label of data"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_barrier_between_transformers():
    line = analysis.barrier(DROPPING, *WEIGHTS, A, points=3)
    expected = oe.evaluate(GPT, [WEIGHTS[0], WEIGHTS.mean(axis=0), WEIGHTS[1]], A).loss
    np.testing.assert_allclose(line.loss[0], expected, rtol=1e-12)


def test_a_network_that_spells_out_an_mlp_gives_its_figures():
    mlp = oe.MLP([6, 5, 4, 3], activation="tanh", embedding=(7, 2))
    tanh = nn.Activation("tanh")
    net = oe.Network([nn.Embedding(7, 2), nn.Flatten(), nn.Linear(6, 5), tanh, nn.Linear(5, 4), tanh, nn.Linear(4, 3)])
    books, weights = [random_data(mlp, 8, seed=seed) for seed in range(2)], mlp.init(range(3))
    ours, theirs = (oe.commute(one, books, seeds=[0, 1], **QUICK).drop_vars("layer") for one in (net, mlp))
    xr.testing.assert_identical(ours, theirs)
    assert_same_bits(analysis.align(net, weights, weights[0]), analysis.align(mlp, weights, weights[0]))


def test_align_undoes_a_shuffle_of_units_in_any_chain():
    first = [nn.Linear(3, 6, bias=False), nn.Activation("gelu"), nn.Dropout(0.1)]
    net = oe.Network([*first, nn.Linear(6, 5), nn.Activation("tanh"), nn.Linear(5, 2)])
    weights = net.init(0)
    into, between, bias, out_of, _ = net.unflatten(shuffled := weights.copy()).values()
    into[:], between[:], bias[:], out_of[:] = (
        np.flip(view, axes).copy() for view, axes in ((into, 0), (between, (0, 1)), (bias, 0), (out_of, 1))
    )
    assert_same_bits(analysis.align(net, shuffled, weights)[0], weights)


@pytest.mark.parametrize("stride", [1, 3])
def test_books_cut_from_one_text_stay_as_small_as_it(stride):
    text = np.random.default_rng(0).integers(0, 5, 200)
    whole = oe.Dataset(*(sliding_window_view(part, 16)[::stride] for part in (text[:-1], text[1:])))
    parts = [rows(whole, part) for part in (slice(0, 20), slice(20, 21), slice(21, None))]
    again, turned = joined(parts), joined(parts[::-1])
    assert again.x.strides == again.y.strides == (stride * text.itemsize, text.itemsize)
    assert_same_bits({"x": again.x, "y": again.y}, {"x": whole.x, "y": whole.y})
    assert_same_bits(turned.y, np.vstack([part.y for part in parts[::-1]]))
