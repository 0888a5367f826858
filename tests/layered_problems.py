"""Problems for networks of any layers: chosen ones, and random ones for Hypothesis."""

import numpy as np
from hypothesis import strategies

import orderengine as oe
from orderengine import nn
from support import ACTIVATIONS, OPTIMIZERS, Problem

EXAMPLES = 24


def layered_data(net, labels="each", context=3, seed=0):
    """`labels` says which positions are scored: "each", "some", "last", or "targets" for numbers at each."""
    rng, shape = np.random.default_rng(seed), net._shape
    if shape.vocabulary:
        x = rng.integers(0, shape.vocabulary, (EXAMPLES, shape.context or context))
    else:
        x = rng.normal(size=(EXAMPLES, shape.features))
    positions = x.shape[1] if shape.outputs_sequence and labels != "last" else None
    if net.loss == "binary_cross_entropy" or shape.outputs == 1 or labels == "targets":
        return oe.Dataset(x, rng.random((EXAMPLES, (positions or 1) * shape.outputs)))
    y = rng.integers(0, shape.outputs, x.shape if positions else EXAMPLES)
    if positions and labels == "some":
        y[rng.random(y.shape) < 0.5] = -1
        y[::3], y[1, 0] = -1, 0
    return oe.Dataset(x, y)


def layered_problem(net, optimizer=None, labels="each", *, runs=2, batch_size=5, steps=4, gaps=0.2, context=3, seed=0):
    """Norms' scales and all biases start off their usual 1 and 0, which would hide mistakes."""
    rng = np.random.default_rng([seed, 1])
    orders = rng.integers(0, EXAMPLES, (runs, steps * batch_size - batch_size // 2))
    orders[rng.random(orders.shape) < gaps] = -1
    orders[0, batch_size : 2 * batch_size] = 0 if labels == "some" else -1  # a step with nothing to score
    init = net.init(range(seed, seed + runs))
    for name, tensor in net.unflatten(init).items():
        tensor[:] += rng.normal(size=tensor.shape) / 8 * (tensor.ndim == 2)
        tensor[:] /= 1 + ("embedding" in name or "positions" in name)
    data = layered_data(net, labels, context, seed)
    seeds = [2**63 + 7 * run for run in range(runs)]
    return Problem(net, data, orders, init, optimizer or oe.SGD(0.05, 0.9), batch_size, seeds)


def gpt(vocabulary=11, context=5, dim=12, heads=2, layers=2, **more):
    return oe.Transformer(vocabulary, context, dim=dim, heads=heads, layers=layers, **more)


def chosen_problems():
    adam = oe.AdamW(0.01, eps=1e-4)
    block = nn.Residual([nn.LayerNorm(19), nn.Linear(19, 19), nn.Activation("gelu"), nn.Dropout(0.2)])
    nested = nn.Residual([nn.Residual([nn.Linear(19, 19)]), block, nn.RMSNorm(19)])
    tokens = [nn.Embedding(9, 6), nn.Attention(6, 3)]
    after = [nn.Residual([nn.Attention(6, 2, causal=False)]), nn.LayerNorm(6, bias=False)]
    mixed = [nn.Linear(7, 20, False), nn.Activation("tanh"), nn.Linear(20, 9), nn.Activation("relu"), nn.Linear(9, 3)]
    networks = {
        "skips": oe.Network([nn.Linear(7, 19), block, nested, nn.Linear(19, 4)]),
        "skip first and last": oe.Network([nn.Dropout(0.3), block, nn.Activation("silu"), block], loss="mse"),
        "activation first": oe.Network([nn.Activation("relu"), nn.Residual([nn.Dropout(0.3)]), nn.Linear(4, 2)]),
        "mixed activations": oe.Network(mixed),
        "swiglu": oe.Network([tokens[0], nn.Residual([nn.Linear(6, 38), nn.Gated("silu"), nn.Linear(19, 6)])]),
        "flattened": oe.Network([*tokens, nn.Flatten(), nn.Activation("tanh"), nn.Linear(24, 3)]),
        "bigram": oe.Network([nn.Embedding(9, 9)]),
        "free context": oe.Network([*tokens, nn.TiedHead(bias=True)]),
        "norm after": oe.Network([tokens[0], *after * 2, nn.Linear(6, 2)], loss="binary_cross_entropy"),
        "no attention": oe.Network([tokens[0], nn.Positions(4, 6), nn.RMSNorm(6), nn.Linear(6, 5)], loss="mse"),
    }
    for name, net in networks.items():
        yield name, layered_problem(net, adam, "some")
    for labels in ("each", "some", "last", "targets"):
        yield f"gpt {labels}", layered_problem(gpt(), None, labels)
        yield f"encoder {labels}", layered_problem(gpt(causal=False, dropout=0.2, norm="rms"), adam, labels)
    yield "tied", layered_problem(gpt(37, dim=20, tied=True, bias=False, dropout=0.1), adam, "some")
    yield "tied sgd", layered_problem(gpt(200, 2, tied=True, layers=1), oe.SGD(0.05))
    yield "unread tokens", layered_problem(gpt(200, 2, norm=None, outputs=3), oe.SGD(0.05), "last")
    yield "context 1", layered_problem(gpt(context=1), adam, "some", batch_size=1)
    yield "many short examples", layered_problem(gpt(context=3, dim=8, layers=1), adam, "some", batch_size=90, steps=3)
    yield "wide heads", layered_problem(gpt(context=17, dim=70, layers=1, hidden=9), None, "some", runs=1)
    yield "long context", layered_problem(gpt(context=130, dim=6, layers=1, dropout=0.1), adam, "some", batch_size=3)
    yield "two blocks", layered_problem(networks["skips"], adam, batch_size=300, steps=3, runs=1)


@strategies.composite
def layered_problems(draw, widest=24):
    integers, one_of, flags = strategies.integers, strategies.sampled_from, strategies.booleans()
    context = draw(one_of([None, 1, 2, 3, 7, 18]))  # None for features
    width = draw(integers(3, widest))

    def layers(width, is_sequence, depth):
        """Some layers, and their last width."""
        made = []
        for _ in range(draw(integers(1, 3))):
            kinds = ["linear", "activation", "gated", "norm", "dropout"] + ["skip"] * 2 * (depth < 2)
            match draw(one_of(kinds + ["attention"] * 3 * is_sequence)):
                case "linear":
                    made.append(nn.Linear(width, width := draw(integers(3, widest)), draw(flags)))
                case "activation":
                    made.append(nn.Activation(draw(one_of([name for name in ACTIVATIONS if name != "square"]))))
                case "gated":
                    made += [nn.Linear(width, 2 * (width := draw(integers(3, widest)))), nn.Gated("gelu")]
                case "norm":
                    made.append(nn.LayerNorm(width, 1e-2, draw(flags)) if draw(flags) else nn.RMSNorm(width, 1e-2))
                case "dropout":
                    made.append(nn.Dropout(draw(one_of([0.0, 0.25]))))
                case "attention":
                    heads = draw(one_of([count for count in range(1, 6) if width % count == 0]))
                    dropout = draw(one_of([0.0, 0.25]))
                    made.append(nn.Attention(width, heads, draw(flags), draw(flags), dropout, draw(flags)))
                case "skip":
                    inner, last = layers(width, is_sequence, depth + 1)
                    made.append(nn.Residual(inner + [nn.Linear(last, width)] * (last != width)))
        return made, width

    start = [nn.Embedding(7, width)] + [nn.Positions(context, width)] * draw(flags) if context else []
    body, last = layers(width, context is not None, 0)
    heads = [[nn.Linear(last, draw(integers(2, 20)))]]
    if context:
        heads += [[nn.Flatten(), nn.Linear(last * context, 3)], [nn.Linear(last, width), nn.TiedHead(draw(flags))]]
    net = oe.Network(start + body + draw(one_of(heads)), loss=draw(one_of(["cross_entropy", "mse"])))
    rule = draw(one_of(["sgd", "momentum_decay", "adam_decay"]))
    return layered_problem(
        net,
        OPTIMIZERS[rule](0.01),
        draw(one_of(["each", "some", "last"])),
        batch_size=draw(integers(1, 17)),
        context=context,
        seed=draw(integers(0, 1000)),
    )
