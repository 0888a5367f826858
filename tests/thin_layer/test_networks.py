"""Networks of layers as values, and what they refuse."""

import functools
import json
import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import orderengine as oe
from layered_problems import chosen_problems, gpt, layered_problem
from orderengine import nn
from orderengine._layered import as_plain_data, from_plain_data
from support import assert_same_bits

TOKENS, DENSE = nn.Embedding(5, 6), nn.Linear(6, 6)
PROBLEM = layered_problem(gpt())


def nested(depth):
    return functools.reduce(lambda inner, _: nn.Residual([inner]), range(depth), DENSE)


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([DENSE, nn.Linear(7, 2)], r"layers\[1\] \(linear\): inputs is 7, but the layer before gives 6"),
        ([DENSE, nn.Residual([DENSE, nn.RMSNorm(5)])], r"layers\[1\].layers\[1\] \(rms_norm\): width is 5"),
        (
            [DENSE, nn.Residual([nn.Linear(6, 5)])],
            r"layers\[1\] \(residual\): it reads 6 numbers, but .* give 5",
        ),
        ([DENSE, nn.Residual([])], r"layers\[1\] \(residual\): the number of its layers is 0"),
        ([TOKENS, nn.Residual([nn.Flatten()]), DENSE], r"layers\[1\] \(residual\): its layers flatten"),
        ([TOKENS, nn.Attention(6, 4)], r"layers\[1\] \(attention\): dim is 6, but must be divisible by heads, 4"),
        ([TOKENS, nn.Attention(6, 0)], r"layers\[1\] \(attention\): heads is 0"),
        ([TOKENS, nn.Attention(6, 2, dropout=1)], r"layers\[1\] \(attention\): dropout is 1"),
        ([DENSE, nn.Attention(6, 2)], r"layers\[1\] \(attention\): it needs a sequence"),
        ([TOKENS, nn.Flatten(), nn.Positions(2, 6)], r"layers\[2\] \(positions\): it needs a sequence"),
        ([DENSE, TOKENS], r"layers\[1\] \(embedding\): only the first"),
        ([DENSE, nn.TiedHead()], r"layers\[1\] \(tied_head\): it needs an embedding"),
        ([TOKENS, nn.Positions(3, 6), nn.Positions(4, 6)], r"layers\[2\] \(positions\): context is 4, but an earlier"),
        ([TOKENS, nn.Positions(2**16 + 1, 6)], r"context is 65537, but must be at most 65536"),
        ([TOKENS, nn.Flatten(), nn.Linear(13, 2)], r"layers\[2\] \(linear\): inputs is 13, but must be the context"),
        ([TOKENS, nn.Flatten()], "the context is unknown"),
        *(([DENSE, nn.Dropout(p)], r"layers\[1\] \(dropout\): p is .*from 0 to below 1") for p in (-0.1, 1, np.nan)),
        ([nn.LayerNorm(6, eps=0)], r"layers\[0\] \(layer_norm\): eps is 0"),
        ([DENSE, nn.Activation("swish")], r"layers\[1\] \(activation\): activation is 'swish', but must be one of"),
        ([nn.Linear(0, 3)], r"layers\[0\] \(linear\): inputs is 0"),
        ([nn.Linear(6, 7), nn.Gated("silu")], r"layers\[1\] \(gated\): it needs two halves, but .* gives 7"),
        ([nn.Gated("silu"), DENSE], r"layers\[0\] \(gated\): it needs a layer before it"),
        ([nested(17)], "nest at most 16 deep"),
        ([nn.Activation("relu")], "no weights"),
        ([], "the number of layers is 0"),
    ],
)
def test_layers_that_do_not_fit_are_refused_with_their_place(layers, message):
    with pytest.raises(ValueError, match=message):
        oe.Network(layers)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nn.Linear(6.0, 2), "Linear's inputs must be an integer"),
        (lambda: nn.Dropout("0.1"), "Dropout's p must be a number"),
        (lambda: nn.Residual(DENSE), "Residual's layers must be a list"),
        (lambda: oe.Network([DENSE, nn.Flatten]), r"layers\[1\] must be a layer of orderengine.nn"),
        (lambda: gpt(norm="batch"), "norm is 'batch'"),
        (lambda: gpt(tied=True, outputs=3), "outputs is 3, but a tied head"),
        (lambda: gpt().init(0, "kaiming"), "scheme is 'kaiming', but must be one of 'pytorch', 'he'"),
    ],
)
def test_wrong_arguments_are_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def changed(array, value):
    array = array.copy()
    array[3, 2] = value
    return array


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (changed(PROBLEM.data.x, 11), PROBLEM.data.y, r"x\[3, 2\] is 11, but a token id must be"),
        (PROBLEM.data.x, changed(PROBLEM.data.y, 11), r"y\[3, 2\] is 11, but a label must be .* or -1 to skip"),
        (PROBLEM.data.x, changed(PROBLEM.data.y, -100), r"y\[3, 2\] is -100, but a label must be .* or -1 to skip"),
        (PROBLEM.data.x, np.full(24, -1), r"y\[0\] is -1"),
        (PROBLEM.data.x[:, :4], PROBLEM.data.y[:, :4], "but the network reads 5 tokens"),
        (PROBLEM.data.x, PROBLEM.data.y[:, :4], r"needs \(24, 5\) labels for every position, or for the last"),
    ],
)
def test_data_that_does_not_fit_is_refused(x, y, message):
    with pytest.raises(ValueError, match=message):
        PROBLEM.but(data=oe.Dataset(x, y)).train()


def test_dropout_needs_seeds():
    problem = layered_problem(gpt(dropout=0.1))
    with pytest.raises(ValueError, match="needs dropout_seeds"):
        problem.but(dropout_seeds=None).train()
    with pytest.raises(ValueError, match="needs dropout_seeds"):
        oe.Ensemble(problem.net, init=problem.init, optimizer=problem.optimizer)
    with pytest.raises(ValueError, match="dropout_seeds has 3 runs, but orders has 2"):
        problem.but(dropout_seeds=[1, 2, 3]).train()


def test_networks_are_values():
    for net in {problem.net for _, problem in chosen_problems()}:
        stored = from_plain_data(json.loads(json.dumps(as_plain_data(net))))
        for copy in (eval(repr(net), vars(oe) | vars(nn)), pickle.loads(pickle.dumps(net)), stored):
            assert (copy, type(copy), hash(copy), copy.shapes) == (net, type(net), hash(net), net.shapes)
    assert gpt() == oe.Network(gpt().layers) != gpt(causal=False)
    assert oe.Network([nested(16)]).n_params == 42


def test_a_transformer_has_gpt2s_size():
    assert oe.Transformer(50257, 1024, dim=768, heads=12, layers=12, tied=True).n_params == 124_439_808


def test_tensors_are_named_by_place_and_kind():
    assert oe.Network([TOKENS, nn.Residual([nn.RMSNorm(6), nn.Attention(6, 2)]), nn.TiedHead(True)]).shapes == {
        "0.embedding.weight": (5, 6),
        "1.0.rms_norm.weight": (6,),
        "1.1.attention.in_proj.weight": (18, 6),
        "1.1.attention.in_proj.bias": (18,),
        "1.1.attention.out_proj.weight": (6, 6),
        "1.1.attention.out_proj.bias": (6,),
        "2.tied_head.bias": (5,),
    }


def test_windows_of_a_text_stay_as_small_as_the_text():
    text, net = np.arange(100_000, dtype=np.uint8) % 11, gpt(context=64, layers=1)
    x, y = sliding_window_view(text[:-1], 64), sliding_window_view(text[1:], 64)
    tracemalloc.start()
    data = pickle.loads(pickle.dumps(oe.Dataset(x, y)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12 * text.nbytes
    settings = {"init": net.init(0), "optimizer": oe.SGD(0.1), "batch_size": 2}
    copied = oe.Dataset(x[[5, 99_000]], y[[5, 99_000]])
    assert_same_bits(oe.train(net, data, [5, 99_000], **settings), oe.train(net, copied, [0, 1], **settings))


def test_a_context_as_long_as_the_outputs_goes_by_the_type_of_y():
    net, x = gpt(5, 5), np.arange(10).reshape(2, 5) % 5
    one_hot = np.eye(5)[[3, 1]]
    forms = one_hot, [3, 1], one_hot.astype(bool), one_hot.astype(int)
    losses = [oe.evaluate(net, net.init(0), oe.Dataset(x, y)).loss[0] for y in forms]
    assert losses[0] == losses[1] == losses[2] != losses[3]
