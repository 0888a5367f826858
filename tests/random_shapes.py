"""Problems of any shape, for Hypothesis."""

from hypothesis import strategies

import orderengine as oe
from support import ACTIVATIONS, LOSSES, OPTIMIZERS, random_problem


@strategies.composite
def problems(
    draw, *, widest, largest_batch, most_runs, embeddings=True, activations=ACTIVATIONS, optimizers=OPTIMIZERS
):
    """Problems of any shape."""
    integers, one_of = strategies.integers, strategies.sampled_from
    widths = draw(strategies.lists(integers(1, widest), min_size=2, max_size=4))
    embedding = None
    if embeddings and draw(integers(0, 2)) == 2:
        embedding = draw(integers(1, 40)), draw(integers(1, 20))
        widths[0] = embedding[1] * draw(integers(1, 4))
    loss = draw(one_of(LOSSES))
    widths[-1] = max(widths[-1], 2 if loss == "cross_entropy" else 1)
    net = oe.MLP(
        widths,
        activation=draw(one_of(activations)),
        loss=loss,
        bias=draw(strategies.booleans()),
        embedding=embedding,
    )
    return random_problem(
        net,
        OPTIMIZERS[draw(one_of(list(optimizers)))](0.01),
        runs=draw(integers(1, most_runs)),
        batch_size=draw(integers(1, largest_batch)),
        steps=4,
        gaps=draw(one_of([0.0, 0.4])),
        soft=draw(strategies.booleans()),
        seed=draw(integers(0, 1000)),
    )
